"""What the source actors share: prepare, start, run each source apart from the others, and drain."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio

from perfowl.actors.device_errors import as_failure
from perfowl.actors.failures import describe
from perfowl.actors.instruments import Instruments
from perfowl.actors.logs import log, move_log
from perfowl.actors.outbox import Outbox
from perfowl.actors.post import Post, unknown_command
from perfowl.protocol.control import Command, Finished, Handover, Outcome, Prepare, Prepared, Start, Stop
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import connection_lost
from perfowl.protocol.events import Diagnostic
from perfowl.protocol.records import (
    UNSUPPORTED_SCHEMA,
    Failure,
    Limitation,
    Reading,
    SourceEnded,
    SourceStarted,
)
from perfowl.protocol.sources import Source

_FIRST_RETRY_S = 1
_LONGEST_RETRY_S = 60


class Feed:
    """One run of a stream, as its code sees the actor."""

    def __init__(self, actor: "SourceActor", sources: tuple[Source, ...], begun: anyio.Event) -> None:
        self._actor = actor
        self._sources = sources
        self._begun = begun
        self.put = actor.outbox.put
        self.offer = actor.outbox.offer
        self.stopping = actor.stopping

    def started(self) -> None:
        """The phone is now sampling."""
        for source in self._sources:
            self.put(SourceStarted(source))
        self._begun.set()

    def read(self, reading: Reading) -> None:
        self.offer(reading.source, reading)

    async def rest(self, seconds: float) -> bool:
        """Wait for the next poll. Returns false if there is to be none."""
        with anyio.move_on_after(seconds):
            await self.stopping.wait()
        return not self.stopping.is_set()

    def now_ns(self) -> int:
        """For what is found while draining but happened before the stop."""
        cutoff_ns = self._actor.cutoff_ns
        return time.monotonic_ns() if cutoff_ns is None else cutoff_ns - 1_000_000


class Stream(NamedTuple):
    """`run` returns only after the stop, with its end confirmed, or because there is no more to record.

    The failure of a vital stream ends the actor, for the supervisor to restart. Any other is tried again
    here, and leaves the rest running.
    """

    sources: tuple[Source, ...]
    run: Callable[[Feed], Awaitable[None]]
    vital: bool = False


class SourceActor(ABC):
    def __init__(self, post: Post) -> None:
        self.post = post
        self.outbox = Outbox(post)
        self.stopping = anyio.Event()
        self.cutoff_ns: int | None = None
        self.handover = Handover()
        self.start: Start | None = None
        self._instruments: Instruments | None = None
        self._streams: list[Stream] = []
        self._failure: Failure | None = None

    @abstractmethod
    async def prepare(self, command: Prepare) -> tuple[list[Stream], list[Limitation]]: ...

    async def instruments(self, link_path: str) -> Instruments:
        """One connection serves every app and plan that this actor is prepared for."""
        if self._instruments is None:
            self._instruments = await Instruments.through(link_path)
            self.post.start_soon(partial(self._notice_idle_disconnection, self._instruments))
        return self._instruments

    async def _notice_idle_disconnection(self, instruments: Instruments) -> None:
        await instruments.wait_disconnected()
        if self.start is None:
            await self.post.tell(Finished(describe(connection_lost())))

    async def handle(self, command: Command) -> Outcome | None:
        match command:
            case Prepare():
                self._streams, limitations = await self.prepare(command)
                return Prepared(limitations)
            case Start():
                move_log(Path(command.folder), self.post.actor, self.post.epoch)
                self.start, self.handover = command, command.handover
                begun = [anyio.Event() for _ in self._streams]
                self.post.start_soon(partial(self._record, command.writer_address, begun))
                for event in begun:
                    await event.wait()
            case Stop():
                self.cutoff_ns = command.cutoff_ns
                self.stopping.set()
            case _:
                raise unknown_command(command)
        return None

    async def _record(self, address: str, begun: list[anyio.Event]) -> None:
        async with anyio.create_task_group() as delivery:
            delivery.start_soon(self.outbox.deliver, address)
            async with anyio.create_task_group() as streams:
                for stream, event in zip(self._streams, begun, strict=True):
                    streams.start_soon(self._keep, stream, event, streams.cancel_scope)
            self.outbox.close()
        await self.post.tell(Finished(self._failure))

    async def _keep(self, stream: Stream, begun: anyio.Event, all_streams: anyio.CancelScope) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            feed, began_ns = Feed(self, stream.sources, begun), time.monotonic_ns()
            failure = await self._run_once(stream, feed, begun)
            if failure is None or self.stopping.is_set():
                return
            if stream.vital and failure.reason != UNSUPPORTED_SCHEMA:
                self._failure = failure
                all_streams.cancel()
                return
            self.post.tell_soon(Diagnostic(failure.reason, failure.sentence, stream.sources[0]))
            if time.monotonic_ns() - began_ns > _LONGEST_RETRY_S * SECOND_NS:
                retry_s = _FIRST_RETRY_S
            if stream.vital or not await feed.rest(retry_s):
                return
            retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    async def _run_once(self, stream: Stream, feed: Feed, begun: anyio.Event) -> Failure | None:
        failure = None
        try:
            await stream.run(feed)
        except anyio.get_cancelled_exc_class():
            # Only a vital stream's failure should cancel the rest. Whatever else did, this is no clean end.
            failure = self._failure = self._failure or describe(connection_lost())
            raise
        except Exception as error:
            failure = as_failure(error)
            log.warning("%s failed: %s", stream.sources[0], failure.sentence)
        finally:
            for source in stream.sources:
                self.outbox.put(SourceEnded(source, failure))
            begun.set()
        return failure
