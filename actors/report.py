"""Feeds each entry to the analysis once, logs what it derives, sends snapshots, and writes the final report."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import trio

from perfowl.actors.logs import move_log
from perfowl.actors.post import Post, unknown_command
from perfowl.analysis.session import Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.protocol.barriers import Barrier, BarrierPassed, FileState
from perfowl.protocol.channel import Channel
from perfowl.protocol.codec import Decoder
from perfowl.protocol.control import Command, OpenSession, Outcome
from perfowl.protocol.records import Entry
from perfowl.protocol.report import LiveReport, Snapshot
from perfowl.protocol.sources import Actor
from perfowl.store import layout
from perfowl.store.files import publish
from perfowl.store.results import Results

SNAPSHOT_SPACING_S = 0.25
LIVE_REPORT_SPACING_S = 1.0

_decode: Decoder[Entry | Barrier] = Decoder(Entry | Barrier)


class ReportActor:
    def __init__(self, post: Post) -> None:
        self._post = post
        self._changed = trio.Event()
        self._snapshots = trio.CancelScope()
        self._revision = 0
        self._published: Snapshot | None = None
        self._published_at = -math.inf
        self._summed_to: int | None = None

    async def handle(self, command: Command) -> Outcome | None:
        if not isinstance(command, OpenSession):
            raise unknown_command(command)
        self._root = Path(command.folder)
        move_log(self._root, Actor.REPORT, self._post.epoch)
        self._results = Results(self._root)
        # The session's own disk: the system's temporary folder may be memory.
        scratch = Scratch(self._root / layout.DERIVED)
        self._analysis = Analysis(command.started, scratch, self._results.append, self._post.tell_soon)
        self._writer = Channel(
            command.report_address, listen=True, actor=Actor.WRITER, epoch=self._post.epoch, decode=_decode
        )
        self._post.start_soon(self._consume)
        self._post.start_soon(self._show)
        return None

    async def _consume(self) -> None:
        await self._writer.greet()
        while True:
            match await self._writer.receive():
                case Entry() as entry:
                    self._analysis.consume(entry)
                    self._changed.set()
                case Barrier(final=False):
                    self._post.start_soon(
                        partial(self._pass, self._analysis.watermark, self._results.freeze())
                    )
                case Barrier():
                    self._snapshots.cancel()
                    watermark, report = self._analysis.watermark, self._analysis.finish()
                    snapshot = self._analysis.snapshot(self._revision + 1)
                    await self._writer.send(self._results.finish(watermark, report, snapshot))
                    return

    async def _pass(self, sequence: int, make_durable: Callable[[], list[FileState]]) -> None:
        await self._writer.send(BarrierPassed(sequence, await trio.to_thread.run_sync(make_durable)))

    async def _show(self) -> None:
        shown, shown_at = None, -math.inf
        with self._snapshots:
            while True:
                await self._changed.wait()
                if trio.current_time() < shown_at + SNAPSHOT_SPACING_S:
                    await trio.sleep_until(shown_at + SNAPSHOT_SPACING_S)
                # A task that was already woken misses a cancellation, and would replace a sealed file.
                await trio.lowlevel.checkpoint_if_cancelled()
                self._changed = trio.Event()
                snapshot = self._analysis.snapshot(self._revision + 1)
                if shown is None or _content(snapshot) != _content(shown):
                    shown, shown_at, self._revision = snapshot, trio.current_time(), snapshot.revision
                self._publish_live(shown)
                if shown is snapshot:
                    await self._post.tell(snapshot)

    def _publish_live(self, snapshot: Snapshot) -> None:
        """A tick comes each second, so a snapshot that was too soon for the file is written at the next."""
        if snapshot is self._published or trio.current_time() < self._published_at + LIVE_REPORT_SPACING_S:
            return
        if self._summed_to != self._analysis.horizon:
            self._summed_to, self._summary = self._analysis.horizon, self._analysis.statistics()
        # Whoever reads this wants the present, which a power cut ends anyway.
        publish(
            self._root, layout.LIVE, msgspec.json.encode(LiveReport(snapshot, self._summary)), durable=False
        )
        self._published, self._published_at = snapshot, trio.current_time()


def _content(snapshot: Snapshot) -> object:
    return (
        snapshot.metrics,
        snapshot.jank_count,
        snapshot.screenshot_count,
        snapshot.scenes,
        snapshot.problems,
    )


def create(post: Post) -> ReportActor:
    return ReportActor(post)
