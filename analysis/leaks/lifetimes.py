"""One verdict for all the process lifetimes of a session."""

from math import sqrt
from typing import NamedTuple

import msgspec

from perfowl.analysis.leaks.quantity import Quantity
from perfowl.analysis.leaks.slopes import Slope
from perfowl.analysis.leaks.trend import TOO_SHORT, unmeasured
from perfowl.protocol.verdicts import Growth, LeakVerdict

# False alarms are far rarer than this, so they do not add up to such a share of the lifetimes.
_RECURRING_SHARE = 0.25
_STABLE_SHARE = 0.75


class _Pool(NamedTuple):
    """Rates weighted by time. Ends of intervals are averaged too, since lifetimes may all err the same way."""

    lifetimes: int = 0
    seconds: float = 0.0
    weighted: Slope = Slope(0.0, 0.0, 0.0)

    def plus(self, slope: Slope, seconds: float) -> "_Pool":
        weighted = (total + end * seconds for total, end in zip(self.weighted, slope, strict=True))
        return _Pool(self.lifetimes + 1, self.seconds + seconds, Slope(*weighted))

    def mean(self) -> Slope:
        return Slope(*(total / self.seconds for total in self.weighted))


class _Totals(NamedTuple):
    sample_count: int = 0
    short: _Pool = _Pool()
    judged: _Pool = _Pool()
    leaking: _Pool = _Pool()
    stable_seconds: float = 0.0
    clearest_leak: Slope | None = None
    latest_measured: Growth | None = None

    def plus(self, growth: Growth) -> "_Totals":
        totals = self._replace(sample_count=self.sample_count + growth.sample_count)
        if growth.per_hour is None or growth.low is None or growth.high is None:
            return totals
        slope, seconds = Slope(growth.per_hour, growth.low, growth.high), growth.judged_seconds
        totals = totals._replace(latest_measured=growth)
        if growth.reason == TOO_SHORT:
            return totals._replace(short=self.short.plus(slope, seconds))
        totals = totals._replace(judged=self.judged.plus(slope, seconds))
        if growth.verdict is LeakVerdict.STABLE:
            return totals._replace(stable_seconds=self.stable_seconds + seconds)
        if growth.verdict is LeakVerdict.LEAK:
            clearest = max(self.clearest_leak or slope, slope, key=lambda leak: leak.low / leak.value)
            return totals._replace(leaking=self.leaking.plus(slope, seconds), clearest_leak=clearest)
        return totals


class Lifetimes:
    """A leak in one lifetime counts if it stands out the more clearly, the more lifetimes were judged."""

    __slots__ = ("_quantity", "_totals")

    def __init__(self, quantity: Quantity) -> None:
        self._quantity = quantity
        self._totals = _Totals()

    def include(self, growth: Growth) -> None:
        self._totals = self._totals.plus(growth)

    def overall(self, also: Growth | None = None) -> Growth:
        """`also` is the lifetime that is still open; it is not kept."""
        if also and also.per_hour is not None and not self._totals.sample_count:
            return also
        totals = self._totals if also is None else self._totals.plus(also)
        if totals.latest_measured is None:
            return unmeasured(self._quantity, totals.sample_count)
        growth = msgspec.structs.replace(totals.latest_measured, sample_count=totals.sample_count)
        if totals.short.lifetimes + totals.judged.lifetimes == 1:
            return growth
        verdict, slope, reason = _conclude(totals)
        return msgspec.structs.replace(
            growth,
            verdict=verdict,
            per_hour=slope.value,
            low=slope.low,
            high=slope.high,
            judged_seconds=totals.judged.seconds or totals.short.seconds,
            reason=reason,
            per_repeat=None,
        )


def _conclude(totals: _Totals) -> tuple[LeakVerdict, Slope, str | None]:
    judged, leaking = totals.judged, totals.leaking
    if not judged.lifetimes:
        return LeakVerdict.INCONCLUSIVE, totals.short.mean(), TOO_SHORT
    if leaking.lifetimes >= max(2, _RECURRING_SHARE * judged.lifetimes):
        return LeakVerdict.LEAK, leaking.mean(), None
    if totals.clearest_leak:
        # Bonferroni's correction, for errors whose tails are no heavier than an inverse square.
        widening = sqrt(judged.lifetimes)
        value, low, high = totals.clearest_leak
        widened = Slope(value, value - (value - low) * widening, value + (high - value) * widening)
        if widened.low > 0:
            return LeakVerdict.LEAK, widened, None
        return LeakVerdict.INCONCLUSIVE, judged.mean(), "unconfirmed-leak"
    if totals.stable_seconds >= _STABLE_SHARE * (judged.seconds + totals.short.seconds):
        return LeakVerdict.STABLE, judged.mean(), None
    return LeakVerdict.INCONCLUSIVE, judged.mean(), "too-few-stable-lifetimes"
