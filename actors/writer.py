"""The single point of order. Numbers each record, logs it, forwards it, and publishes checkpoints and the seal.

Nothing here is retried. Any failure ends the process, which poisons the session and leaves its files as
they are.
"""

import math
import time
from collections import deque
from functools import partial
from pathlib import Path

import anyio
import trio

from perfowl.actors.logs import move_log
from perfowl.actors.post import Post, unknown_command
from perfowl.protocol.barriers import Barrier, BarrierPassed, ReportFinished
from perfowl.protocol.channel import Channel, ChannelEnded, ChannelError, batch_of
from perfowl.protocol.codec import Decoder, encode
from perfowl.protocol.control import (
    PROGRESS_EVERY_S,
    Admit,
    Checkpointed,
    Command,
    Dismiss,
    OpenSession,
    Outcome,
    Sealed,
    SealSession,
)
from perfowl.protocol.records import ActorEnded, Failure, Record, Tick
from perfowl.protocol.sources import Actor
from perfowl.store.journal import Journal
from perfowl.store.seal import WRITER_SEAL

CHECKPOINT_S = 1.0
# A checkpoint comes this much early or late to travel with a record, which saves waking two processes.
CHECKPOINT_LEEWAY_S = 0.05
CHECKPOINT_BYTES = 4 << 20
CHECKPOINT_SPACING_S = 0.25
# What a dead actor had sent is still in the socket. This long without any of it means that there is no more.
_STRAGGLER_S = 0.05

_decode_record: Decoder[Record] = Decoder(Record)
_decode_answer: Decoder[BarrierPassed | ReportFinished] = Decoder(BarrierPassed | ReportFinished)


class _Inlet:
    def __init__(self, admit: Admit) -> None:
        self.actor, self.epoch = admit.actor, admit.epoch
        self.channel = Channel(
            admit.address, listen=True, actor=self.actor, epoch=self.epoch, decode=_decode_record
        )
        self.drained = trio.Event()
        self.dismissed = trio.Event()
        self.failure: Failure | None = None
        self._waiting = trio.CancelScope()
        self._greeted = False

    def dismiss(self, failure: Failure) -> None:
        self.failure = failure
        self._waiting.deadline = trio.current_time() + _STRAGGLER_S
        self.dismissed.set()

    async def next(self) -> Record | None:
        """None when a dismissed actor has no more."""
        with trio.move_on_after(_STRAGGLER_S if self.failure else math.inf) as self._waiting:
            if not self._greeted:
                await self.channel.greet()
                self._greeted = True
            return await self.channel.receive()
        return None


class Writer:
    def __init__(self, post: Post) -> None:
        self._post = post
        self._inlets: dict[Actor, _Inlet] = {}
        # Entries and barriers for the report actor, in order. Each inlet waits here after each of its batches.
        self._unsent: deque[bytes] = deque()
        self._forwarding = anyio.Lock(fast_acquire=True)
        self._checkpointing = anyio.Lock(fast_acquire=True)
        self._resting = trio.CancelScope()
        self._resting_since = math.inf
        self._told_at = -math.inf

    async def handle(self, command: Command) -> Outcome | None:
        match command:
            case OpenSession():
                await self._open(command)
            case Admit():
                inlet = self._inlets[command.actor] = _Inlet(command)
                self._post.start_soon(partial(self._take_records, inlet))
            case Dismiss():
                if inlet_to_close := self._inlets.get(command.actor):
                    inlet_to_close.dismiss(command.failure)
                    await inlet_to_close.drained.wait()
            case SealSession():
                return await self._seal()
            case _:
                raise unknown_command(command)
        return None

    async def _open(self, command: OpenSession) -> None:
        self._root = Path(command.folder)
        move_log(self._root, Actor.WRITER, self._post.epoch)
        self._journal = Journal(self._root, command.started, command.plan_file)
        self._report = Channel(
            command.report_address,
            listen=False,
            actor=Actor.WRITER,
            epoch=self._post.epoch,
            decode=_decode_answer,
        )
        await self._report.greet()
        self._append(Actor.WRITER, self._post.epoch, 0, command.started)
        await self._checkpoint()
        self._post.start_soon(self._keep_checkpoints)

    async def _take_records(self, inlet: _Inlet) -> None:
        unforwarded = False
        with inlet.channel:
            try:
                while (record := await inlet.next()) is not None:
                    self._append(inlet.actor, inlet.epoch, inlet.channel.received, record)
                    # A tick only says that time passes, and can go with the next entry or barrier.
                    unforwarded |= not isinstance(record, Tick)
                    if unforwarded and not inlet.channel.has_more:
                        unforwarded = False
                        if self._resting_since + CHECKPOINT_S - CHECKPOINT_LEEWAY_S <= trio.current_time():
                            self._end_rest()
                        else:
                            await self._forward()
                failure = inlet.failure
            except ChannelEnded:
                failure = None
            self._append(Actor.WRITER, inlet.epoch, 0, ActorEnded(inlet.actor, failure))
            await self._forward()
            inlet.drained.set()
            # Closing now could lose the acknowledgement of the end.
            await inlet.dismissed.wait()

    def _append(self, actor: Actor, epoch: int, source_sequence: int, record: Record) -> None:
        _, entry = self._journal.append(actor, epoch, source_sequence, time.monotonic_ns(), record)
        self._unsent.append(entry)
        if self._journal.unsynced_bytes >= CHECKPOINT_BYTES:
            self._end_rest()

    def _end_rest(self) -> None:
        """The checkpoint that follows forwards all that is unsent."""
        self._resting.cancel()
        self._resting_since = math.inf

    async def _forward(self) -> None:
        async with self._forwarding:
            while batch := batch_of(self._unsent):
                await self._report.send_batch(batch)
                for _ in batch:
                    self._unsent.popleft()

    async def _keep_checkpoints(self) -> None:
        began = trio.current_time()
        while True:
            if self._journal.unsynced_bytes < CHECKPOINT_BYTES:
                self._resting_since = began
                with trio.move_on_at(began + CHECKPOINT_S + CHECKPOINT_LEEWAY_S) as self._resting:
                    await trio.sleep_forever()
                self._resting_since = math.inf
            if trio.current_time() < began + CHECKPOINT_SPACING_S:
                await trio.sleep_until(began + CHECKPOINT_SPACING_S)
            began = trio.current_time()
            if self._journal.unsynced_bytes:
                await self._checkpoint()

    async def _checkpoint(self) -> None:
        async with self._checkpointing:
            sequence, make_durable = self._journal.sequence, self._journal.freeze()
            self._unsent.append(encode(Barrier(sequence, final=False)))
            await self._forward()
            passed = await self._report.receive()
            if not isinstance(passed, BarrierPassed) or passed.sequence != sequence:
                raise ChannelError(f"The report actor did not pass the barrier at record {sequence}.")
            files = passed.files
            await trio.to_thread.run_sync(lambda: self._journal.checkpoint(sequence, make_durable() + files))
        if trio.current_time() - self._told_at >= PROGRESS_EVERY_S:
            self._told_at = trio.current_time()
            self._post.tell_soon(Checkpointed(sequence))

    async def _seal(self) -> Sealed:
        for inlet in self._inlets.values():
            await inlet.drained.wait()
        # Never released: nothing may follow the seal.
        await self._checkpointing.acquire()
        self._unsent.append(encode(Barrier(self._journal.sequence, final=True)))
        await self._forward()
        self._journal.close()
        report = await self._report.receive()
        if not isinstance(report, ReportFinished):
            raise ChannelError("The report actor answered the last barrier without a report.")
        seal, seal_hash = self._journal.seal(report, WRITER_SEAL)
        return Sealed(seal.session_id, seal.final_sequence, seal_hash)


def create(post: Post) -> Writer:
    return Writer(post)
