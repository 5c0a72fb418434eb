"""The frame statistics of one scope, a session or a scene, accumulated as the frames come."""

import math
from fractions import Fraction
from typing import TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from perfowl.analysis.statistics.frame_definitions import FRAME_STATISTICS
from perfowl.analysis.statistics.integers import Integers, require_integers
from perfowl.analysis.statistics.janks import JankLevel, Judged
from perfowl.analysis.statistics.mode import Mode
from perfowl.analysis.statistics.moments import Moments, Tally
from perfowl.analysis.statistics.order_index import OrderIndex, Scratch
from perfowl.analysis.statistics.percentiles import middle_two, nearest_rank
from perfowl.analysis.statistics.ticks import ms_per_tick
from perfowl.protocol.report import Statistic

_FPS_LEVELS = (18, 25)
_DROP_OVER_FRAMES = 8
_SMOOTH_NEEDS_INTERVALS = 4


class _Missing(msgspec.Struct, frozen=True):
    reason: str


_Value: TypeAlias = Fraction | float | int | _Missing

_NO_FRAMES = _Missing("no-frames")
_TOO_FEW_FRAMES = _Missing("too-few-frames")
_NO_WHOLE_SECOND = _Missing("no-whole-second")
_NO_COVERED_TIME = _Missing("no-covered-time")
_NO_REFRESH_INTERVAL = _Missing("no-refresh-interval")

# The statistics of the FPS series. Their samples are seconds, where those of the others are frames.
_SERIES_IDS = frozenset(
    [f"fps.{name}" for name in ("avg", "var", "std", "min", "drop_per_hour", "idle_seconds")]
    + [f"fps.ge_{level}" for level in _FPS_LEVELS]
)


class _FpsSeries:
    def __init__(self) -> None:
        self.moments = Moments()
        self._fewest = 1 << 63
        self._seconds_at_least = dict.fromkeys(_FPS_LEVELS, 0)
        self._idle_seconds = 0
        self._drops = 0
        self._previous = 0

    def add(self, frames: int, continues: bool) -> None:
        self.moments.add([frames])
        self._fewest = min(self._fewest, frames)
        for level in _FPS_LEVELS:
            self._seconds_at_least[level] += frames >= level
        self._idle_seconds += frames == 0
        self._drops += continues and self._previous - frames > _DROP_OVER_FRAMES
        self._previous = frames

    def values(self) -> dict[str, _Value]:
        seconds, mean, variance = self.moments.count, self.moments.mean, self.moments.variance
        if mean is None or variance is None:
            return dict.fromkeys(_SERIES_IDS, _NO_WHOLE_SECOND)
        return {
            "fps.avg": mean,
            "fps.var": variance,
            "fps.std": math.sqrt(variance),
            "fps.min": self._fewest,
            **{f"fps.ge_{level}": 100 * count / seconds for level, count in self._seconds_at_least.items()},
            "fps.drop_per_hour": 3600 * self._drops / seconds,
            "fps.idle_seconds": self._idle_seconds,
        }


class _JankTotals:
    """What one rule found."""

    def __init__(self) -> None:
        self.tiny = self.janks = self.big = self.jank_ticks = 0

    def add(self, intervals: Integers, levels: NDArray[np.uint8]) -> None:
        for at in levels.nonzero()[0].tolist():
            level = int(levels[at])
            self.tiny += 1
            self.big += level >= JankLevel.BIG
            if level >= JankLevel.JANK:
                self.janks += 1
                self.jank_ticks += int(intervals[at])


class FrameStatistics:
    def __init__(self, timebase: Fraction, scratch: Scratch) -> None:
        self._tick_ms = ms_per_tick(timebase)
        self._series = _FpsSeries()
        self._moments = Moments()
        self.times_ms = Tally()
        self._index = OrderIndex(scratch)
        self._longest_ticks = 0
        self._janks = _JankTotals()
        self._perfdog_janks = _JankTotals()
        self._jumps = 0
        self._refresh = Mode(scratch)
        self._covered_ticks = 0

    def add_intervals(self, judged: Judged) -> None:
        if not len(judged):
            return
        self._index.add(judged.intervals)
        intervals = judged.intervals.tolist()
        self._moments.add(intervals)
        self.times_ms.add_scaled(intervals, self._tick_ms)
        self._longest_ticks = max(self._longest_ticks, max(intervals))
        self._janks.add(judged.intervals, judged.level)
        self._perfdog_janks.add(judged.intervals, judged.perfdog_level)
        self._jumps += int(np.count_nonzero(judged.jumped))

    def add_refresh(self, refresh_ticks: Integers) -> None:
        """Add each frame's refresh interval. One that is not positive gives no rate."""
        require_integers(refresh_ticks, "refresh_ticks")
        self._refresh.add(refresh_ticks[refresh_ticks > 0])

    def add_second(self, frames: int, continues: bool) -> None:
        """Extend the FPS series. `continues` says that this second follows the last one in one window."""
        self._series.add(frames, continues)

    def add_covered(self, ticks: int) -> None:
        """Add covered foreground time, which the rates and the stutter divide by."""
        if ticks < 0:
            raise ValueError(f"covered time cannot be negative, as {ticks} ticks is")
        self._covered_ticks += int(ticks)

    @property
    def revision(self) -> tuple[int, ...]:
        """The summary changes only when this does."""
        return self._series.moments.count, self._index.count, self._refresh.count, self._covered_ticks

    def summary(self) -> dict[str, Statistic]:
        """Every statistic of `FRAME_STATISTICS`, in its order, over what has been added so far."""
        covered_s = self._covered_ticks * self._tick_ms / 1000
        values = self._series.values() | self._interval_values() | self._jank_values(covered_s)
        refresh_ticks = self._refresh.most_common()
        values["display.refresh_rate"] = (
            _NO_REFRESH_INTERVAL if refresh_ticks is None else 1000 / (refresh_ticks * self._tick_ms)
        )
        seconds, covered_seconds = self._series.moments.count, float(covered_s)
        samples = dict.fromkeys(_SERIES_IDS, seconds) | {"display.refresh_rate": self._refresh.count}
        return {
            definition.id: _statistic(
                values.get(definition.id, _NO_FRAMES),
                definition.unit,
                samples.get(definition.id, self._index.count),
                float(seconds) if definition.id in _SERIES_IDS else covered_seconds,
            )
            for definition in FRAME_STATISTICS
        }

    def close(self) -> None:
        """Give the scope's share of the scratch back, after its last summary."""
        self._index.close()
        self._refresh.close()

    def _interval_values(self) -> dict[str, _Value]:
        index, count, tick_ms = self._index, self._index.count, self._tick_ms
        mean, variance = self._moments.mean, self._moments.variance
        if mean is None or variance is None:
            return {}
        lower, upper = middle_two(index.select, count)
        median = Fraction(lower + upper, 2)
        # The interval whose rate is the median rate, which is the mean of the middle two rates.
        at_median_rate = Fraction(2 * lower * upper, lower + upper)
        near_median = index.range_count(math.ceil(at_median_rate * 5 / 6), math.floor(at_median_rate * 5 / 4))
        slowest = (count + 99) // 100
        percentiles = {percent: nearest_rank(index.select, count, percent) for percent in (90, 95, 99)}
        long_count = index.range_count(math.ceil(100 / tick_ms), self._longest_ticks)
        variance_ms = variance * tick_ms**2
        return {
            "fps.median": 1000 / (at_median_rate * tick_ms),
            "fps.med_range": 100 * near_median / count,
            "fps.one_percent_low": 1000 * slowest / (index.largest_sum(slowest) * tick_ms),
            "frame.time.avg": mean * tick_ms,
            "frame.time.var": variance_ms,
            "frame.time.std": math.sqrt(variance_ms),
            "frame.time.max": self._longest_ticks * tick_ms,
            "frame.time.p50": median * tick_ms,
            **{f"frame.time.p{percent}": ticks * tick_ms for percent, ticks in percentiles.items()},
            "frame.jitter": (percentiles[95] - median) * tick_ms,
            "frame.time.ge_100ms": 100 * long_count / count,
            "frame.smooth": math.sqrt((variance + (mean - median) ** 2) * (100 / median) ** 2)
            if count >= _SMOOTH_NEEDS_INTERVALS
            else _TOO_FEW_FRAMES,
        }

    def _jank_values(self, covered_s: Fraction) -> dict[str, _Value]:
        if not self._index.count:
            return {}

        def per(seconds: int, count: int) -> _Value:
            return count * seconds / covered_s if covered_s else _NO_COVERED_TIME

        def stutter(totals: _JankTotals) -> _Value:
            return (
                min(100 * totals.jank_ticks / self._covered_ticks, 100.0) if covered_s else _NO_COVERED_TIME
            )

        counts = {
            "frame.tiny_jank": self._janks.tiny,
            "frame.jank": self._janks.janks,
            "frame.big_jank": self._janks.big,
            "perfdog.jank": self._perfdog_janks.janks,
            "perfdog.big_jank": self._perfdog_janks.big,
        }
        return {
            **counts,
            **{f"{name}_per_10min": per(600, count) for name, count in counts.items()},
            "frame.stutter": stutter(self._janks),
            "perfdog.stutter": stutter(self._perfdog_janks),
            "frame.time.delta_per_hour": per(3600, self._jumps),
        }


def _statistic(value: _Value, unit: str, sample_count: int, covered_seconds: float) -> Statistic:
    return Statistic(
        value=None if isinstance(value, _Missing) else value if isinstance(value, int) else float(value),
        unit=unit,
        sample_count=sample_count,
        covered_seconds=covered_seconds,
        reason=value.reason if isinstance(value, _Missing) else None,
    )
