"""The display metrics of one second, for the stored series and the live view alike."""

from bisect import bisect_left

import numpy as np

from perfowl.analysis.clock import Clock
from perfowl.analysis.display.chain import ROW, VALID, Rows, forward
from perfowl.analysis.statistics.janks import JankLevel
from perfowl.analysis.statistics.percentiles import pacing
from perfowl.analysis.statistics.ticks import ms_per_tick
from perfowl.protocol.report import MetricValue, Quality

FPS = "ios.foreground.fps"
_P95, _JITTER = "ios.frame.time.p95", "ios.frame.pacing_jitter"
_REFRESH_RATE = "ios.display.refresh_rate"
_PACING_S = 10
_PACING_NEEDS_INTERVALS = 5

Values = tuple[dict[str, MetricValue], dict[str, str]]


class Trailing:
    """The judged frames of the last ten seconds of one window."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._rows: Rows = np.zeros(0, ROW)
        self._tick_ms = ms_per_tick(clock.timebase)
        self._pacing_ticks = clock.ticks(_PACING_S)

    def add(self, rows: Rows) -> None:
        # Concatenating structured arrays spends most of its time comparing their fields.
        self._rows = np.frombuffer(self._rows.tobytes() + forward(rows).tobytes(), ROW)

    def forget_before(self, time: int) -> None:
        """No second that ends before this will be asked for."""
        self._rows = self._rows[self._index(time - self._pacing_ticks) :]

    def counts(self, begin: int, end: int) -> dict[str, int]:
        return _counts(self._rows[self._index(begin) : self._index(end)])

    def second(self, begin: int, end: int) -> Values:
        """The values of the half-open second from `begin` to `end`, and the reason for each null."""
        last = self._index(end)
        rows = self._rows[self._index(begin) : last]
        values: dict[str, MetricValue] = {FPS: len(rows), **_counts(rows)}
        reasons: dict[str, str] = {}

        janky = (
            int(rows["interval_ticks"][rows["jank"] >= JankLevel.JANK].sum())
            if values["ios.frame.jank"]
            else 0
        )
        values["ios.frame.stutter"] = min(self._clock.seconds(100 * janky), 100.0)

        if len(rows) and (refresh_ticks := int(rows["refresh_ticks"][-1])) > 0:
            numerator, denominator = self._tick_ms.as_integer_ratio()
            values[_REFRESH_RATE] = 1000 * denominator / (refresh_ticks * numerator)
        else:
            values[_REFRESH_RATE] = None
            reasons[_REFRESH_RATE] = "no-refresh-interval" if len(rows) else Quality.NO_NEW_FRAME

        recent = self._rows[self._index(end - self._pacing_ticks) : last]
        intervals = recent["interval_ticks"][recent["quality"] == VALID]
        if len(intervals) >= _PACING_NEEDS_INTERVALS and (paced := pacing(intervals, self._tick_ms)):
            values[_P95], values[_JITTER] = paced.p95_ms, paced.jitter_ms
        else:
            values[_P95] = values[_JITTER] = None
            reasons[_P95] = reasons[_JITTER] = Quality.WARMUP
        return values, reasons

    def _index(self, time: int) -> int:
        # searchsorted would first copy the column, which is strided.
        return bisect_left(self._rows["time_ticks"].data, time)


def _counts(rows: Rows) -> dict[str, int]:
    levels = rows["jank"].tobytes()
    big = levels.count(JankLevel.BIG)
    return {
        "ios.frame.tiny_jank": len(levels) - levels.count(JankLevel.NONE),
        "ios.frame.jank": levels.count(JankLevel.JANK) + big,
        "ios.frame.big_jank": big,
        "ios.frame.stall": int(np.count_nonzero(rows["late"])),
    }
