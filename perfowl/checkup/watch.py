"""Waiting on a session by the phone's own clock, so that a fast virtual iPhone is done sooner."""

import math
from collections.abc import Callable

import trio

from perfowl.protocol import events
from perfowl.protocol.report import Snapshot

# A phone that has gone must not hold up a wait for ever.
PATIENCE_S = 10


class Watch:
    """Give `hear` to the controller. Every wait also ends with the session, and after `interrupt`."""

    def __init__(self) -> None:
        self.snapshot: Snapshot | None = None
        self.attached = self.interrupted = False
        self._over = False
        self._news = trio.Event()

    def hear(self, event: events.Event) -> None:
        match event:
            case events.StartAccepted():
                self.snapshot, self.attached, self._over = None, False, False
            case events.Attached():
                self.attached = True
            case Snapshot():
                self.snapshot = event
            case events.Stopping() | events.Error():
                self._over = True
        self._wake()

    def interrupt(self, _cause: str) -> None:
        self.interrupted = True
        self._wake()

    async def until(self, condition: Callable[[Snapshot], bool], within_s: float = PATIENCE_S) -> None:
        with trio.move_on_after(within_s):
            while not (self._over or self.interrupted or (self.snapshot and condition(self.snapshot))):
                await self._news.wait()

    async def let_pass(self, seconds: float) -> None:
        """By the host's clock or the phone's, whichever is first. No snapshot comes while nothing changes."""
        stale = self.snapshot
        with trio.move_on_after(seconds):
            await self.until(lambda snapshot: snapshot is not stale, math.inf)
            end_s = (self.snapshot.time_s if self.snapshot else 0) + seconds
            await self.until(lambda snapshot: snapshot.time_s >= end_s, math.inf)

    def _wake(self) -> None:
        self._news.set()
        self._news = trio.Event()
