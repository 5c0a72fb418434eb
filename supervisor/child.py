"""One actor's process, as the supervisor holds it: its lifeline, and its commands and replies."""

import contextlib
import logging
import math
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec
import trio

from perfowl.protocol.channel import Channel, ChannelError
from perfowl.protocol.codec import Decoder
from perfowl.protocol.control import (
    BEAT,
    BEAT_S,
    TERMINATED,
    Birth,
    Command,
    Done,
    Finished,
    News,
    Outcome,
    Rejected,
    Reply,
    Request,
    Stamp,
)
from perfowl.protocol.errors import InputError, PerfowlError, PoisonedError
from perfowl.protocol.records import Failure
from perfowl.protocol.sources import Actor
from perfowl.supervisor.spawner import Spawner

Expected = TypeVar("Expected", bound=Outcome)

BIRTH_S = 60
_SILENCE_S, _LAST_CHANCE_S = 2 * BEAT_S, BEAT_S
# If the supervisor got the same SIGTERM it is stopping by then, and the child stays to be drained.
_SIGTERM_GRACE_S = 0.5
_DEATH_S = 5

_decode: Decoder[Reply | News] = Decoder(Reply | News)
_log = logging.getLogger("perfowl")


class Parent(Protocol):
    spawner: Spawner
    stopping: bool
    on_news: Callable[[News], None]

    def stamp(self) -> Stamp: ...


class Child:
    def __init__(self, parent: Parent, actor: Actor, epoch: int) -> None:
        self._parent = parent
        self.actor = actor
        self.epoch = epoch
        self.pid: int | None = None
        # Set by `Finished` or by death. `failure` is then what went wrong, if anything did.
        self.finished = trio.Event()
        self.failure: Failure | None = None
        self.dead = trio.Event()
        self.death = Failure("process-died", f"The {actor} process was killed.")
        self._greeted = trio.Event()
        self._doomed = False
        self._beats, self._silence = 0, trio.CancelScope()
        self._error = PoisonedError if actor in (Actor.WRITER, Actor.REPORT) else PerfowlError
        self._awaited: dict[Stamp, trio.MemorySendChannel[Outcome]] = {}

    async def run(self) -> None:
        """Hold the process from its birth to its death."""
        spawner, name = self._parent.spawner, f"{self.actor}-{self.epoch}"
        stem = f"{spawner.folder}/{name}"
        birth = Birth(self.actor, self.epoch, f"{stem}.ctl", f"{stem}.log", spawner.environment)
        try:
            with Channel(
                birth.control_path, listen=True, actor=self.actor, epoch=self.epoch, decode=_decode
            ) as self._channel:
                async with (
                    await spawner.template.new_lifeline() as lifeline,
                    trio.open_nursery() as self._nursery,
                ):
                    self._nursery.start_soon(self._listen)
                    await self._hold(lifeline, birth)
                    self._nursery.cancel_scope.cancel()
        finally:
            self.dead.set()
            self._greeted.set()
            self._finish(self.death)
            for replies in self._awaited.values():
                replies.close()
            Path(birth.log_path).unlink(missing_ok=True)

    async def born(self) -> None:
        for _ in range(BIRTH_S):
            with trio.move_on_after(1):
                await self._greeted.wait()
                break
            self._parent.spawner.template.wake()
        if not self._greeted.is_set():
            self.kill(Failure("process-hung", f"The {self.actor} process did not start in {BIRTH_S} s."))
        if self._doomed or self.dead.is_set():
            raise self._error(self.death.reason, self.death.sentence)

    async def ask(self, command: Command, expected: type[Expected], within_s: float = math.inf) -> Expected:
        """Never hangs on a dead child, and `watch` makes a hung one dead."""
        stamp, outcome = self._parent.stamp(), None
        self._awaited[stamp], replies = trio.open_memory_channel[Outcome](1)
        try:
            with trio.move_on_after(within_s) as waiting, contextlib.suppress(trio.EndOfChannel):
                if not self.dead.is_set():
                    self._nursery.start_soon(self._channel.send, Request(stamp, command))
                    outcome = await replies.receive()
        finally:
            del self._awaited[stamp]
        if waiting.cancelled_caught:
            raise PerfowlError("process-hung", f"The {self.actor} process gave no answer in {within_s:g} s.")
        if isinstance(outcome, Rejected):
            raise (InputError if outcome.wrong_input else self._error)(
                *msgspec.structs.astuple(outcome.failure)
            )
        if not isinstance(outcome, expected):
            raise self._error(self.death.reason, self.death.sentence)
        return outcome

    def tell(self, command: Command) -> None:
        """For a command whose reply says nothing."""
        if self._greeted.is_set() and not self.dead.is_set():
            self._nursery.start_soon(self._ask_and_forget, command)

    async def watch(self) -> None:
        """Kill the child if its loop stops turning."""
        while not self.dead.is_set():
            with trio.move_on_after(_SILENCE_S) as self._silence:
                await self.dead.wait()
            # It may have been this process that stood still, or the whole host.
            heard = self._beats
            await trio.sleep(_LAST_CHANCE_S)
            if heard == self._beats:
                self.kill(Failure("process-hung", f"The {self.actor} process hung, and was killed."))

    def kill(self, why: Failure | None = None) -> None:
        if not self.dead.is_set():
            if why and not self._doomed:
                self.death = why
            self._doomed = True
            if self.pid is not None:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGKILL)

    async def end(self, why: Failure | None = None) -> None:
        self.kill(why)
        # One that is not yet born dies at birth. One stuck in the kernel, on a dead disk, may never.
        with trio.move_on_after(_DEATH_S if self.pid else 0, shield=True):
            await self.dead.wait()

    async def _hold(self, lifeline: trio.SocketStream, birth: Birth) -> None:
        said = b""
        with contextlib.suppress(trio.BrokenResourceError):
            await lifeline.send_all(msgspec.json.encode(birth) + b"\n")
            async for data in lifeline:
                said += data
                if self.pid is None and b"\n" in said:
                    pid, _, said = said.partition(b"\n")
                    self.pid = int(pid)
                    if self._doomed:
                        self.kill()
                if BEAT in said:
                    said = said.replace(BEAT, b"")
                    self._beats += 1
                    self._silence.deadline = trio.current_time() + _SILENCE_S
                if TERMINATED in said:
                    said = said.replace(TERMINATED, b"")
                    self._nursery.start_soon(self._obey_sigterm)
        if self.pid is None:
            complaint = self._parent.spawner.template.last_complaint()
            self.death = Failure("process-died", f"The {self.actor} process could not start: {complaint}.")
        with contextlib.suppress(msgspec.DecodeError):
            failure = msgspec.json.decode(said, type=Failure)
            self.death = Failure(failure.reason, f"The {self.actor} process failed: {failure.sentence}")

    async def _listen(self) -> None:
        try:
            await self._channel.greet()
            self._greeted.set()
            while True:
                match await self._channel.receive():
                    case Reply(stamp, outcome) if stamp in self._awaited:
                        self._awaited[stamp].send_nowait(outcome)
                    case Reply(stamp):
                        _log.info("ignored a stale reply from %s: %s", self.actor, stamp)
                    case Finished(failure):
                        self._finish(failure)
                    case news:
                        self._parent.on_news(news)
        except ChannelError as error:
            self.kill(Failure(error.code, error.sentence))

    async def _ask_and_forget(self, command: Command) -> None:
        with contextlib.suppress(PerfowlError):
            await self.ask(command, Done)

    async def _obey_sigterm(self) -> None:
        await trio.sleep(_SIGTERM_GRACE_S)
        if not self._parent.stopping:
            self.kill()

    def _finish(self, failure: Failure | None) -> None:
        if not self.finished.is_set():
            self.failure = failure
            self.finished.set()
