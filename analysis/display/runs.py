"""Cuts the frame stream into runs: stretches of time for which every frame has reached us."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from perfowl.analysis.clock import Clock
from perfowl.analysis.context import FOREVER
from perfowl.analysis.display.chain import Chain, Link, Rows
from perfowl.analysis.readings import Provenance
from perfowl.protocol.frames import FRAME
from perfowl.protocol.records import Entry, Failure, Frames

# A copy of a frame may follow it, and change it, for this long.
_SETTLING_S = 1
# Lost frames look like a still screen until the next frame names them. So a still screen is believed
# only when a frame chains across it, the stream confirms its end, or it has lasted this long.
_STILL_DOUBT_S = 30
# The stream may open with frames from just before it.
_BACKDATED_S = 60

_HOLE = Failure("frames-missing", "A frame names one before it that never arrived.")
_MISPLACED = Failure("frames-misplaced", "Frames came with times far from the phone's clock.")


class Run:
    def __init__(self, start: int, epoch: int) -> None:
        self.start = start
        self.epoch = epoch
        # Every frame before this is in `batches`, or has been taken.
        self.complete = start
        self.ended = False
        self.loss: Failure | None = None
        self.batches: deque[tuple[Rows, Provenance]] = deque()

    def take(self, until: int) -> Iterator[tuple[Rows, Provenance]]:
        while self.batches:
            rows, provenance = self.batches[0]
            count = int(rows["position"].searchsorted(until))
            if count < len(rows):
                self.batches[0] = (rows[count:], provenance)
                if count:
                    yield rows[:count], provenance
                return
            self.batches.popleft()
            yield rows, provenance


class Runs:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._settling_ticks = clock.ticks(_SETTLING_S)
        self._doubt_ticks = clock.ticks(_STILL_DOUBT_S)
        self._open: Run | None = None
        self._opened_at: int | None = None
        self._last_frame: int | None = None
        self._floor = 0
        self.chain = Chain()
        self.queue: deque[Run] = deque()
        # Until a frame has been seen, silence may only mean that this phone signposts them in a new way.
        self.proven = False
        self.wire_bytes = 0
        self.frame_count = self.mismatches = 0

    def start(self, time: int, epoch: int) -> None:
        self.chain.restart()
        self._opened_at = self._floor = max(time, self._floor)
        self._begin_run(self._floor, epoch)

    def interrupt(self, loss: Failure | None) -> None:
        """End the run at its last frame. The next frame, if any comes, begins another."""
        if run := self._open:
            if self._last_frame is not None:
                run.complete = max(run.complete, self._last_frame + 1)
            run.ended, run.loss, self._floor, self._open = True, loss, run.complete, None
        elif loss:
            self._report(loss)

    def confirm_end(self) -> None:
        if (run := self._open) and self.proven:
            run.complete, run.ended, self._open = FOREVER, True, None
        self.interrupt(None)

    def add(self, entry: Entry, record: Frames) -> Rows:
        """Returns the frames that were kept."""
        offset = self._clock.continuous_offset
        if offset is None or self._opened_at is None:
            raise ValueError("frames came before the stream's time mapping")
        self.wire_bytes += record.wire_bytes
        frames = np.frombuffer(record.packed, FRAME)
        earliest = self._opened_at - self._clock.ticks(_BACKDATED_S)
        latest = self._clock.latest_plausible(entry.received_ns)
        placed = (frames["present_ticks"] >= earliest - offset) & (frames["present_ticks"] <= latest - offset)
        rows = self.chain.link(frames[placed], offset)
        if len(rows):
            rows = self._queue_rows(rows, Provenance(entry.epoch, entry.source_sequence))
        if not placed.all():
            self.interrupt(_MISPLACED)
        if (run := self._open) and self.proven:
            if self._last_frame is not None:
                run.complete = max(run.complete, self._last_frame - self._settling_ticks)
            if record.latest_continuous_ticks and record.latest_continuous_ticks + offset <= latest:
                run.complete = max(run.complete, record.latest_continuous_ticks + offset - self._doubt_ticks)
        return rows

    def _queue_rows(self, rows: Rows, provenance: Provenance) -> Rows:
        self.proven = True
        floor = self._open.complete if self._open else self._floor
        behind = int(rows["position"].searchsorted(floor))
        if behind and self._opened_at is not None and floor > self._opened_at and self._open:
            self.interrupt(_MISPLACED)
        rows = rows[behind:]
        self.frame_count += len(rows)
        unlinked = rows["link"].nonzero()[0].tolist()
        self.mismatches += len(unlinked) - (0 in unlinked and self._last_frame is None)
        start = 0
        for end in [*(at for at in unlinked if rows["link"][at] == Link.HOLE), len(rows)]:
            if end > start:
                run = self._open or self._begin_run(int(rows["position"][start]), provenance.epoch)
                run.batches.append((rows[start:end], provenance))
                self._last_frame = int(rows["position"][end - 1])
            if end < len(rows) and self._open:
                self.interrupt(_HOLE)
            start = end
        return rows

    def _begin_run(self, time: int, epoch: int) -> Run:
        self._open, self._last_frame = Run(time, epoch), None
        self.queue.append(self._open)
        return self._open

    def _report(self, loss: Failure) -> None:
        """A loss between runs takes its place among them as an empty one."""
        empty = Run(self._floor, 0)
        empty.ended, empty.loss = True, loss
        self.queue.append(empty)
