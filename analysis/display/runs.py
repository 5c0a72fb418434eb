"""Cuts the frame stream into runs: stretches of time for which every frame has reached us."""

from collections import deque
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from perfowl.analysis.clock import FARTHEST, Clock
from perfowl.analysis.display.chain import SETTLING_S, Chain, Link, Rows, linked_by
from perfowl.analysis.readings import Provenance
from perfowl.protocol.frames import FRAME
from perfowl.protocol.records import Failure, Frames

# Lost frames look like a still screen until the next frame names them. So a still screen is believed
# only when a frame chains across it, the stream confirms its end, or it has lasted this long.
_STILL_DOUBT_S = 30
# Nor is it believed if the graphics service counted frames in this many of its seconds, clear of its edges.
_WITNESSES, _WITNESS_MARGIN_S = 2, 1.5
# The stream may open with frames from just before it.
_BACKDATED_S = 60

_HOLE = Failure("frames-missing", "A frame names one before it that never arrived.")
MUTE = Failure("frames-stopped", "Frames stopped coming while the graphics service still counted them.")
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
        self._settling_ticks = clock.ticks(SETTLING_S)
        self._doubt_ticks = clock.ticks(_STILL_DOUBT_S)
        self._backdated_ticks = clock.ticks(_BACKDATED_S)
        self._open: Run | None = None
        # Add it to a signpost's time to get session time.
        self._offset: int | None = None
        self._last_frame: int | None = None
        self._opened_at = self._floor = 0
        self._astray = False
        self._drawing: deque[int] = deque(maxlen=4096)
        self.chain = Chain(clock)
        self.queue: deque[Run] = deque()
        # Until a frame has been seen, silence may only mean that this phone signposts them in a new way.
        self.proven = False
        self.wire_bytes = 0

    def start(self, time: int, continuous_ticks: int, epoch: int) -> None:
        self.chain.restart()
        self._offset = time - continuous_ticks if abs(continuous_ticks) <= FARTHEST else None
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

    def confirm_end(self, received_ns: int) -> None:
        if (run := self._open) and self.proven:
            self._believe_still(
                run, self._clock.latest_plausible(received_ns), self._clock.from_host(received_ns)
            )
        self.interrupt(None)

    def witness(self, time: int) -> None:
        """Another source saw frames in the second before this time."""
        self._drawing.append(time)

    def _believe_still(self, run: Run, until: int, streamed: int) -> None:
        """No frame has come between the last one and `streamed`."""
        if until <= run.complete:
            return
        if self.is_mute(streamed):
            self.interrupt(MUTE)
        else:
            run.complete = until

    def is_mute(self, streamed: int) -> bool:
        since = max(self._last_frame or 0, self._floor) + self._clock.ticks(_WITNESS_MARGIN_S)
        later = takewhile(lambda time: time > since, reversed(self._drawing))
        return sum(time < streamed for time in later) >= _WITNESSES

    def add(self, record: Frames, provenance: Provenance, received_ns: int) -> list[Rows]:
        """Returns the frames that were kept."""
        self.wire_bytes += record.wire_bytes
        frames, offset = self.chain.of_main_display(np.frombuffer(record.packed, FRAME)), self._offset
        if offset is None:
            if len(frames):
                self._stray()
            return []
        earliest, latest = self._opened_at - self._backdated_ticks, self._clock.latest_plausible(received_ns)
        times = frames["present_ticks"]
        strays = ((times < earliest - offset) | (times > latest - offset)).nonzero()[0].tolist()
        kept, start = [], 0
        for end in [*strays, len(frames)]:
            if end > start:
                self._astray = False
                if len(rows := self.chain.link(frames[start:end], offset)):
                    kept.append(self._queue_rows(rows, provenance))
            if end < len(frames):
                self._stray()
            start = end + 1
        if (run := self._open) and self.proven:
            if self._last_frame is not None:
                run.complete = max(run.complete, self._last_frame - self._settling_ticks)
            if record.latest_continuous_ticks and record.latest_continuous_ticks + offset <= latest:
                streamed = record.latest_continuous_ticks + offset
                self._believe_still(run, streamed - self._doubt_ticks, streamed)
        return kept

    def _stray(self) -> None:
        """Frames in a row that cannot be placed are one loss."""
        if not self._astray:
            self.interrupt(_MISPLACED)
        self._astray = True

    def _queue_rows(self, rows: Rows, provenance: Provenance) -> Rows:
        self.proven = True
        floor = self._open.complete if self._open else self._floor
        if behind := int(rows["position"].searchsorted(floor)):
            if floor > self._opened_at and self._open:
                self.interrupt(_MISPLACED)
            rows = rows[behind:]
        start = 0
        for end in [*linked_by(rows, Link.HOLE), len(rows)]:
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
