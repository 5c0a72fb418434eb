"""Puts the host's clock and the phone's clocks on session time: ticks since the first clock mapping."""

from bisect import bisect_left
from fractions import Fraction
from typing import NamedTuple

from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.records import ClockMapping, TraceClock

_KEPT_ANCHORS = 512
# The phone reads its two clocks one after the other, so their distance wobbles a little when awake.
_SHORTEST_SLEEP_S = 0.05
# A time this far beyond the moment that it arrived is from another clock, or is no time at all.
_FUTURE_TOLERANCE_S = 30
_SLACK_NS = SECOND_NS // 4
_LONGEST_DELIVERY_NS = 3 * SECOND_NS
_DRIFT = 1e-3


class _Anchor(NamedTuple):
    host_ns: int
    time: int
    ticks_per_host_ns: float


class Clock:
    def __init__(self, first: ClockMapping) -> None:
        self.timebase = Fraction(*first.timebase)
        self._numerator = self.timebase.numerator
        self._denominator = self.timebase.denominator * SECOND_NS
        self._last = first
        self._offset = -first.ticks
        self._anchors = [self._anchor(first, 0)]
        self._unix = None if first.unix_s is None else (first.unix_s, 0)
        self._continuous_offset: int | None = None
        self.origin_ticks = first.ticks
        # Counts the jumps of mach absolute time against session time. No difference may span one.
        self.era = 0

    def add(self, mapping: ClockMapping) -> None:
        last = self._last
        if mapping.continuous_ticks is not None and last.continuous_ticks is not None:
            slept = (mapping.continuous_ticks - mapping.ticks) - (last.continuous_ticks - last.ticks)
            if slept > self.ticks(_SHORTEST_SLEEP_S):
                self._offset += slept
                self.era += 1
        # A reboot starts the phone's clocks again, and an older phone does not say how long it slept.
        expected = self.from_host(mapping.host_ns)
        earliest = expected - self._slack(mapping.host_ns, last.round_trip_ns + mapping.round_trip_ns)
        if self.from_ticks(mapping.ticks) < max(earliest, self._anchors[-1].time):
            self._offset = expected - mapping.ticks
            self.era += 1
        self._last = mapping
        time = self.from_ticks(mapping.ticks)
        self._anchors.append(self._anchor(mapping, time))
        if len(self._anchors) > 2 * _KEPT_ANCHORS:
            del self._anchors[:_KEPT_ANCHORS]
        if mapping.unix_s is not None:
            self._unix = (mapping.unix_s, time)

    def add_trace_clock(self, mapping: TraceClock) -> int:
        """Returns the time of the mapping."""
        time, expected = self.from_ticks(mapping.ticks), self.from_host(mapping.host_ns)
        # After a reboot or a sleep, this may come before the mapping that tells of it.
        if abs(time - expected) > self._slack(mapping.host_ns, _LONGEST_DELIVERY_NS):
            time = expected
        self._continuous_offset = time - mapping.continuous_ticks
        if self._unix is None and mapping.unix_s is not None:
            self._unix = (mapping.unix_s, time)
        return time

    @property
    def continuous_offset(self) -> int | None:
        """Add it to a signpost's time to get session time."""
        return self._continuous_offset

    @property
    def mapped_host_ns(self) -> int:
        """Host times up to here are interpolated, and will never map differently."""
        return self._anchors[-1].host_ns

    def from_ticks(self, ticks: int) -> int:
        return ticks + self._offset

    def from_host(self, host_ns: int) -> int:
        anchors = self._anchors
        after = bisect_left(anchors, (host_ns,))
        if 0 < after < len(anchors):
            a, b = anchors[after - 1], anchors[after]
            return a.time + (host_ns - a.host_ns) * (b.time - a.time) // (b.host_ns - a.host_ns)
        nearest = anchors[-1 if after else 0]
        return nearest.time + round((host_ns - nearest.host_ns) * nearest.ticks_per_host_ns)

    def from_unix(self, unix_s: float) -> int | None:
        return None if self._unix is None else self._unix[1] + self.ticks(unix_s - self._unix[0])

    def latest_plausible(self, received_ns: int) -> int:
        """The latest time that something received then could carry."""
        return self.from_host(received_ns) + self.ticks(_FUTURE_TOLERANCE_S * max(self._last.rate, 1))

    def seconds(self, ticks: int) -> float:
        return ticks * self._numerator / self._denominator

    def milliseconds(self, ticks: int) -> float:
        return 1000 * ticks * self._numerator / self._denominator

    def ticks(self, seconds: float) -> int:
        """Rounded up, so that for whole seconds it is exactly the first tick at or after them."""
        return int(-(-seconds * self._denominator // self._numerator))

    def _slack(self, host_ns: int, delay_ns: int) -> int:
        """How far the phone's clock may be from what the last mapping predicts."""
        last = self._last
        drift_ns = abs(host_ns - last.host_ns) * (last.rate_error + _DRIFT)
        return self.ticks(((delay_ns + _SLACK_NS) * last.rate + drift_ns) / SECOND_NS)

    def _anchor(self, mapping: ClockMapping, time: int) -> _Anchor:
        return _Anchor(mapping.host_ns, time, mapping.rate / self.timebase)
