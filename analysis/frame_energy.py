"""Battery power over FPS. It needs two sources, so it waits for both and holds up neither."""

from collections import deque

from perfowl.analysis.books import Books
from perfowl.analysis.clock import Clock
from perfowl.analysis.display.committed import Display
from perfowl.analysis.readings import Sample
from perfowl.protocol.sources import Source

FRAME_ENERGY = "ios.battery.frame_energy"
# The first reading comes just before the launch, and the gauge's next one 20 s later.
_REACH_S = 3
# With this many readings waiting, minutes have passed, and the frames are not coming.
_MOST_WAITING = 256


class FrameEnergy:
    def __init__(self, clock: Clock, display: Display, books: Books) -> None:
        self._reach_ticks = clock.ticks(_REACH_S)
        self._display = display
        self._books = books
        self._waiting: deque[tuple[int, Sample]] = deque()
        self.latest: Sample | None = None

    def divert(self, time: int, sample: Sample) -> Sample:
        """Keep the power that a battery sample holds under this metric's id. Returns the rest."""
        if FRAME_ENERGY not in sample.values:
            return sample
        values, reasons = dict(sample.values), dict(sample.reasons)
        why = {FRAME_ENERGY: reasons.pop(FRAME_ENERGY)} if FRAME_ENERGY in reasons else {}
        own = sample._replace(values={FRAME_ENERGY: values.pop(FRAME_ENERGY)}, reasons=why, after_gap=False)
        self._waiting.append((time, own))
        return sample._replace(values=values, reasons=reasons)

    def advance(self, *, final: bool) -> None:
        while self._waiting:
            time, sample = self._waiting[0]
            power = sample.values[FRAME_ENERGY]
            if isinstance(power, int | float):
                fps = self._display.first_fps(time, time + self._reach_ticks)
                patient = not final and len(self._waiting) <= _MOST_WAITING
                if fps is None and self._display.cursor <= time + self._reach_ticks and patient:
                    return
                why = {} if fps else {FRAME_ENERGY: "no-fps" if fps is None else "zero-fps"}
                sample = sample._replace(values={FRAME_ENERGY: power / fps if fps else None}, reasons=why)
            self._waiting.popleft()
            self._books.commit(Source.BATTERY, time, sample)
            self.latest = sample
