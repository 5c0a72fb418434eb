"""The growth of one quantity within one process lifetime, over time or over the repeats of a scene."""

from abc import ABC, abstractmethod
from math import inf

import msgspec

from perfowl.analysis.leaks.buckets import Buckets
from perfowl.analysis.leaks.quantity import Quantity
from perfowl.analysis.leaks.slopes import CONFIDENCE, Fit, Slope, drift, lasting_slope
from perfowl.protocol.verdicts import Growth, LeakVerdict

TOO_FEW_SAMPLES = "too-few-samples"
TOO_SHORT = "too-short"

LEAST_SAMPLES = 10
# Just under ten minutes, so that a ten-minute recording is judged.
LEAST_JUDGED_SECONDS = 570.0
LEAST_JUDGED_SAMPLES = 120
LEAST_REPEATS = 4
LEAST_JUDGED_REPEATS = 10

_HOUR_S = 3600.0
_WARM_UP_SHARE = 0.1
_BLOCKS = 32
# The lowest sample of a block follows a saw-tooth's troughs only if the block is as long as a tooth.
_LONG_BLOCKS = 12
_DRIFT_BLOCKS = 8
# Growth that has fallen below this share of its overall rate is levelling off.
_LASTING_SHARE = 0.5
# So is growth that has fallen less far, if it did so along a smooth curve, as a cache that fills slowly does.
_BENT_LASTING_SHARE, _LEAST_BEND = 0.75, 0.6
# A slow warm-up or a single tooth can fill a shorter lifetime, so there a leak must be straighter and cleaner.
_BRIEF_S = 90 * 60.0
# There, as shares of the rate: the least for the last third, for the top of its interval, and for the whole's bottom.
_BRIEF_LATEST, _BRIEF_LATEST_HIGH, _BRIEF_LOW = 0.85, 0.95, 0.6


class _Series(ABC):
    __slots__ = ("_buckets", "_first_s", "_fitted", "_last_s", "_quantity")

    def __init__(self, quantity: Quantity) -> None:
        self._quantity = quantity
        self._buckets = Buckets()
        self._first_s = self._last_s = -inf
        self._fitted: tuple[int, tuple[Fit, float] | None] = 0, None

    def _add(self, time_s: float, position: float, value: float) -> None:
        if not (self._last_s <= time_s and -inf < time_s < inf):
            raise ValueError(f"times must be finite and in order, but {time_s} s follows {self._last_s} s")
        self._buckets.add(position, value)
        if self._last_s == -inf:
            self._first_s = time_s
        self._last_s = time_s

    def _growth(self, has_rate: bool, has_verdict: bool, per_hour: float, negligible: float) -> Growth:
        """`per_hour` is the positions in an hour; a rise that is surely under `negligible` is stable."""
        buckets, scale = self._buckets, self._quantity.scale
        if has_verdict and (found := self._fit()):
            fit, span = found
            slope = self._resolved(fit.slope, span)
            verdict, reason = self._judge(fit._replace(slope=slope), span, per_hour, negligible)
        elif has_rate and (points := buckets.means(0, _DRIFT_BLOCKS)).positions[-1] > points.positions[0]:
            slope = self._resolved(drift(points), points.positions[-1] - points.positions[0])
            verdict, reason = LeakVerdict.INCONCLUSIVE, TOO_SHORT
        else:
            return unmeasured(self._quantity, buckets.count)
        value, low, high = (end * per_hour for end in slope)
        seconds = float(self._last_s - self._first_s)
        return Growth(
            verdict, value, low, high, CONFIDENCE, f"{scale.unit}/h", buckets.count, seconds, reason
        )

    def _fit(self) -> tuple[Fit, float] | None:
        """A recording asks each second, and the answer changes only when a bucket closes."""
        if (closed_samples := len(self._buckets) * self._buckets.width) != self._fitted[0]:
            self._fitted = closed_samples, self._best_fit()
        return self._fitted[1]

    def _best_fit(self) -> tuple[Fit, float] | None:
        """The tightest of three views, and the span of the positions after the warm-up.

        Means are best under even noise, floors under spikes and saw-teeth.
        """
        buckets = self._buckets
        first = int(len(buckets) * _WARM_UP_SHARE)
        views = [buckets.means(first, _BLOCKS)]
        span = views[0].positions[-1] - views[0].positions[0]
        for blocks in (_BLOCKS, _LONG_BLOCKS):
            if (len(buckets) - first) * buckets.width >= 2 * blocks:
                views.append(buckets.floors(first, blocks))
        fits = [fit for view in views if (fit := lasting_slope(view))]
        return (min(fits, key=lambda fit: fit.slope.high - fit.slope.low), span) if fits and span else None

    def _resolved(self, slope: Slope, span: float) -> Slope:
        """However clean the series, growth of less than one step of the reading could have been missed."""
        margin = self._quantity.scale.resolution / span
        return Slope(slope.value, min(slope.low, slope.value - margin), max(slope.high, slope.value + margin))

    def _judge(
        self, fit: Fit, span: float, per_hour: float, negligible: float
    ) -> tuple[LeakVerdict, str | None]:
        scale, slope = self._quantity.scale, fit.slope
        least = scale.least_per_hour / per_hour
        if slope.low > 0 and slope.value >= least:
            if slope.value * span < scale.least_rise:
                return LeakVerdict.INCONCLUSIVE, "too-little-growth"
            bent = fit.bend >= _LEAST_BEND and fit.latest.value < _BENT_LASTING_SHARE * slope.value
            if bent or fit.latest.high < _LASTING_SHARE * slope.value:
                return LeakVerdict.INCONCLUSIVE, "levelling-off"
            if not self._steady_enough(fit):
                return LeakVerdict.INCONCLUSIVE, "unsteady-growth"
            return LeakVerdict.LEAK, None
        if slope.high >= max(least, negligible / span):
            return LeakVerdict.INCONCLUSIVE, "wide-interval"
        if fit.unsettled_rise >= scale.least_rise:
            return LeakVerdict.INCONCLUSIVE, "late-growth"
        return LeakVerdict.STABLE, "slow-growth" if slope.low * span >= scale.least_rise else None

    @abstractmethod
    def _steady_enough(self, fit: Fit) -> bool:
        """Whether growth that is certain is also regular enough to be a leak, given how little was seen."""


class Trend(_Series):
    """Growth over time, from samples about a second apart, with or without gaps."""

    __slots__ = ()

    def add(self, time_s: float, value: float) -> None:
        self._add(time_s, time_s - self._first_s if self._buckets.count else 0.0, value)

    def growth(self) -> Growth:
        count = self._buckets.count
        long_enough = count >= LEAST_JUDGED_SAMPLES and self._last_s - self._first_s >= LEAST_JUDGED_SECONDS
        return self._growth(count >= LEAST_SAMPLES, long_enough, _HOUR_S, negligible=0.0)

    def _steady_enough(self, fit: Fit) -> bool:
        if self._last_s - self._first_s >= _BRIEF_S:
            return True
        rate = fit.slope.value
        straight = fit.latest.value >= _BRIEF_LATEST * rate and fit.latest.high >= _BRIEF_LATEST_HIGH * rate
        return straight and min(fit.slope.low, fit.net) >= _BRIEF_LOW * rate


class RepeatTrend(_Series):
    """Growth from one repeat of a scene to the next; per hour at the pace at which the repeats came."""

    __slots__ = ()

    def add(self, time_s: float, level: float) -> None:
        self._add(time_s, self._buckets.count, level)

    def growth(self) -> Growth:
        count = self._buckets.count
        if count < LEAST_REPEATS or self._last_s == self._first_s:
            return unmeasured(self._quantity, count)
        per_hour = (count - 1) * _HOUR_S / (self._last_s - self._first_s)
        # A few short repeats can never bound an hourly rate, but can show that they left nothing behind.
        growth = self._growth(True, count >= LEAST_JUDGED_REPEATS, per_hour, self._quantity.scale.least_rise)
        if growth.per_hour is None:
            return growth
        return msgspec.structs.replace(growth, per_repeat=growth.per_hour / per_hour)

    def _steady_enough(self, fit: Fit) -> bool:
        """Few repeats may hold just one tooth, whose two slopes rise while its level does not."""
        return fit.net >= _LASTING_SHARE * fit.slope.value or self._buckets.count > _BLOCKS


def unmeasured(quantity: Quantity, sample_count: int) -> Growth:
    unit = f"{quantity.scale.unit}/h"
    return Growth(
        LeakVerdict.INCONCLUSIVE, None, None, None, CONFIDENCE, unit, sample_count, 0.0, TOO_FEW_SAMPLES
    )
