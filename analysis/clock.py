"""Puts the host's clock and the phone's clocks on session time: ticks since the first clock mapping."""

from bisect import bisect_left
from fractions import Fraction
from typing import NamedTuple

from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.records import ClockMapping, TraceClock

# Session time stays within this, so that sums of a few times fit in 64 bits.
FARTHEST = 1 << 60

_KEPT_ANCHORS = 512
_NS_A_TICK = (Fraction(1, 1000), Fraction(1_000_000))
_FASTEST_RATE = 100_000
# Mappings further apart than either of these say nothing about what lies between them.
_LONGEST_BRIDGE_NS = 20 * SECOND_NS
_LONGEST_BRIDGE_S = 3600
# The host's clock stands while the host is suspended, so the phone's may leap ahead, but not further.
_LONGEST_LEAP_S = 86_400
# The phone reads its two clocks one after the other, so their distance wobbles a little when awake.
_SHORTEST_SLEEP_S = 0.05
# A time this far beyond the moment that it arrived is from another clock, or is no time at all.
_TOLERANCE_S = 30
_SLACK_NS = SECOND_NS // 4
_LONGEST_DELIVERY_NS = 3 * SECOND_NS
_DRIFT = 1e-3


class _Anchor(NamedTuple):
    host_ns: int
    time: int
    # Add it to mach absolute time to get session time. It changes when the phone sleeps or reboots.
    offset: int
    rate: float
    unix_s: float | None


def is_timebase(timebase: tuple[int, int]) -> bool:
    return min(timebase) > 0 and _NS_A_TICK[0] <= Fraction(*timebase) <= _NS_A_TICK[1]


class Clock:
    def __init__(self, first: ClockMapping, *, usable: bool) -> None:
        """Without a usable first mapping, session time is the host's and nothing is dated by the phone."""
        if not usable:
            first = ClockMapping(first.host_ns, 0, 1.0, 0.0, 0, None, None, (1, 1))
        self.usable = usable
        self.timebase = Fraction(*first.timebase)
        self._numerator = self.timebase.numerator
        self._denominator = self.timebase.denominator * SECOND_NS
        self._ticks_a_ns = float(1 / self.timebase)
        self._longest_bridge = self.ticks(_LONGEST_BRIDGE_S)
        self._last = first
        self._rate, self._rate_error = _pace(first)
        self._anchors = [_Anchor(first.host_ns, 0, -first.ticks, self._rate, first.unix_s)]
        self._trace_unix: tuple[float, int] | None = None
        self.origin_host_ns = first.host_ns
        self.origin_continuous_ticks: int | None = None

    def has_timebase(self, timebase: tuple[int, int]) -> bool:
        numerator, denominator = timebase
        same = numerator * self.timebase.denominator == denominator * self._numerator
        return self.usable and denominator > 0 and same

    def add(self, mapping: ClockMapping) -> bool:
        """Returns whether the phone is known to have been awake since the mapping before."""
        last, before = self._last, self._anchors[-1]
        if mapping.host_ns <= before.host_ns:
            return True
        offset = before.offset
        if mapping.continuous_ticks is not None and last.continuous_ticks is not None:
            slept = (mapping.continuous_ticks - mapping.ticks) - (last.continuous_ticks - last.ticks)
            if slept > self.ticks(_SHORTEST_SLEEP_S):
                offset += slept
        # A reboot starts the phone's clocks again, and an older phone does not say how long it slept.
        expected = self.from_host(mapping.host_ns)
        slack = self._slack(mapping.host_ns - before.host_ns, last.round_trip_ns + mapping.round_trip_ns)
        latest = min(expected + slack + self.ticks(_LONGEST_LEAP_S), FARTHEST)
        if not max(expected - slack, before.time) <= mapping.ticks + offset <= latest:
            offset = expected - mapping.ticks
        # A restarted source measures the rate afresh, and at first knows less than we do.
        rate, error = _pace(mapping)
        if error <= self._rate_error or abs(rate - self._rate) > error + self._rate_error:
            self._rate, self._rate_error = rate, error
        anchor = _Anchor(mapping.host_ns, mapping.ticks + offset, offset, self._rate, mapping.unix_s)
        self._last = mapping
        self._anchors.append(anchor)
        if len(self._anchors) > 2 * _KEPT_ANCHORS:
            del self._anchors[:_KEPT_ANCHORS]
        return offset == before.offset and self._bridges(before, anchor)

    def add_trace_clock(self, mapping: TraceClock) -> int:
        """Returns the time of the mapping."""
        time = self.date(mapping.host_ns, mapping.ticks)
        if self.origin_continuous_ticks is None:
            self.origin_continuous_ticks = mapping.continuous_ticks - time
        if self._trace_unix is None and mapping.unix_s is not None:
            self._trace_unix = (mapping.unix_s, time)
        return time

    @property
    def mapped_host_ns(self) -> int:
        """Host times up to here lie between two mappings, and will never map differently."""
        return self._anchors[-1].host_ns

    @property
    def speed(self) -> float:
        """The phone's seconds in one of the host's. A real phone's drift is rounded away."""
        return 1.0 if abs(self._rate - 1) < 0.01 else float(f"{self._rate:.3g}")

    @property
    def mapped_time(self) -> int:
        return self._anchors[-1].time

    def from_ticks(self, ticks: int) -> int:
        """For a time that comes in the mappings' own stream, with no sleep or reboot since the last."""
        return ticks + self._anchors[-1].offset

    def from_host(self, host_ns: int) -> int:
        return self._between(*self._around(host_ns), host_ns)

    def place(self, ticks: int, host_ns: int) -> int | None:
        """A mach absolute time that reached the host at `host_ns`; None if it fits no mapping around then."""
        before, after = self._around(host_ns)
        expected, time = self._between(before, after, host_ns), ticks + before.offset
        tolerance = self._tolerance()
        if after and after.offset == before.offset:
            earliest = -tolerance
        else:
            earliest = expected - self._slack(host_ns - before.host_ns, _LONGEST_DELIVERY_NS)
            if after and abs(ticks + after.offset - expected) < abs(time - expected):
                time = ticks + after.offset
        fits = max(earliest, -FARTHEST) <= time <= min(expected + tolerance, FARTHEST)
        return time if fits and self.usable else None

    def date(self, host_ns: int, ticks: int | None = None) -> int:
        """By the phone's time where there is one that fits, else by the host's."""
        time = None if ticks is None else self.place(ticks, host_ns)
        return self.from_host(host_ns) if time is None else time

    def era(self, host_ns: int) -> int | None:
        """It differs across a sleep or a reboot, and is None between the mappings that enclose one."""
        before, after = self._around(host_ns)
        jumped = after and after.offset != before.offset and self._bridges(before, after)
        return None if jumped else before.offset

    def from_unix(self, unix_s: float, host_ns: int) -> int | None:
        """By the phone's calendar as it stood at `host_ns`."""
        anchor = self._around(host_ns)[0]
        known = self._trace_unix if anchor.unix_s is None else (anchor.unix_s, anchor.time)
        return None if known is None else known[1] + self.ticks(unix_s - known[0])

    def latest_plausible(self, received_ns: int) -> int:
        """The latest time that something received then could carry."""
        return min(self.from_host(received_ns) + self._tolerance(), FARTHEST)

    def seconds(self, ticks: int) -> float:
        return ticks * self._numerator / self._denominator

    def milliseconds(self, ticks: int) -> float:
        return 1000 * ticks * self._numerator / self._denominator

    def ticks(self, seconds: float) -> int:
        """Rounded up, so that for whole seconds it is exactly the first tick at or after them."""
        numerator, denominator = seconds.as_integer_ratio()
        return -(-numerator * self._denominator // (denominator * self._numerator))

    def _around(self, host_ns: int) -> tuple[_Anchor, _Anchor | None]:
        anchors = self._anchors
        if host_ns > anchors[-1].host_ns:
            return anchors[-1], None
        after = bisect_left(anchors, (host_ns,))
        return anchors[max(after - 1, 0)], anchors[after] if after else None

    def _bridges(self, before: _Anchor, after: _Anchor) -> bool:
        return (
            after.host_ns - before.host_ns <= _LONGEST_BRIDGE_NS
            and after.time - before.time <= self._longest_bridge
        )

    def _between(self, before: _Anchor, after: _Anchor | None, host_ns: int) -> int:
        elapsed_ns = host_ns - before.host_ns
        if after and self._bridges(before, after):
            return before.time + elapsed_ns * (after.time - before.time) // (after.host_ns - before.host_ns)
        # Part of a long silence is committed before it ends, so the mapping that ends it must change nothing.
        time = before.time + round(_bounded(elapsed_ns) * before.rate * self._ticks_a_ns)
        return min(time, after.time) if after else _bounded(time)

    def _tolerance(self) -> int:
        return round(_TOLERANCE_S * SECOND_NS * max(self._rate + self._rate_error, 1) * self._ticks_a_ns)

    def _slack(self, elapsed_ns: int, delay_ns: int) -> int:
        """How far the phone's clock may be from what a mapping that old predicts."""
        drift_ns = _bounded(abs(elapsed_ns)) * (self._rate_error + _DRIFT * self._rate)
        return round(((delay_ns + _SLACK_NS) * (self._rate + self._rate_error) + drift_ns) * self._ticks_a_ns)


def _pace(mapping: ClockMapping) -> tuple[float, float]:
    return min(max(mapping.rate, 0), _FASTEST_RATE), min(abs(mapping.rate_error), _FASTEST_RATE)


def _bounded(value: int) -> int:
    return max(-FARTHEST, min(value, FARTHEST))
