"""Holds the signpost stream back until the session's clock mappings can place the stream's own.

After a sleep or a reboot the stream may open before or after the mapping that tells of it.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context
from perfowl.analysis.display.chain import Rows
from perfowl.analysis.display.live import LiveDisplay
from perfowl.analysis.display.runs import Runs
from perfowl.analysis.readings import Provenance
from perfowl.protocol.records import Entry, Failure, Frames, TraceClock


class Intake:
    def __init__(
        self,
        clock: Clock,
        context: Context,
        runs: Runs,
        live: LiveDisplay | None,
        on_frames: Callable[[Rows], None],
    ) -> None:
        self._clock = clock
        self._context = context
        self._runs = runs
        self._live = live
        self._on_frames = on_frames
        # Each step of the stream, with the host time that must be placed before it, if any.
        self._held: deque[tuple[int | None, Callable[[], None]]] = deque()

    def start(self, mapping: TraceClock, epoch: int) -> None:
        self._then(partial(self._start, mapping, epoch), mapping.host_ns)

    def add(self, entry: Entry, record: Frames) -> None:
        self._then(partial(self._add, entry, record))

    def interrupt(self, loss: Failure | None) -> None:
        self._then(partial(self._interrupt, loss))

    def confirm_end(self, received_ns: int) -> None:
        self._then(partial(self._runs.confirm_end, received_ns))

    def release(self) -> None:
        held = self._held
        while held and ((host_ns := held[0][0]) is None or self._context.can_date(host_ns)):
            held.popleft()[1]()

    def _then(self, step: Callable[[], None], host_ns: int | None = None) -> None:
        self._held.append((host_ns, step))
        self.release()

    def _start(self, mapping: TraceClock, epoch: int) -> None:
        self._interrupt(None)
        self._runs.start(self._clock.add_trace_clock(mapping), mapping.continuous_ticks, epoch)

    def _add(self, entry: Entry, record: Frames) -> None:
        for rows in self._runs.add(record, Provenance(entry.epoch, entry.source_sequence), entry.received_ns):
            self._on_frames(rows)
            if self._live:
                self._live.add(rows, entry.received_ns)
        if self._live:
            self._live.hear(entry.received_ns)

    def _interrupt(self, loss: Failure | None) -> None:
        self._runs.interrupt(loss)
        if self._live:
            self._live.clear()
