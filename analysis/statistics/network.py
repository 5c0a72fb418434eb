"""Pairs send and receive rates by exact timestamp, in process and device scope separately."""

import math
from array import array
from bisect import bisect_left
from typing import Literal, TypeAlias, get_args

import msgspec

from perfowl.analysis.statistics.moments import Sum, require_finite

Scope: TypeAlias = Literal["process", "device"]
Direction: TypeAlias = Literal["send", "receive"]

# A scope remembers this many of its latest timestamps: 17 minutes of samples at 1 Hz, in 24 KiB.
OPEN_TIMESTAMPS = 1024
_DIRECTIONS = frozenset(get_args(Direction))


class NetworkSummary(msgspec.Struct, frozen=True):
    scope: Scope
    pair_count: int
    mean_bytes_per_s: float | None  # Of send plus receive; None with no pair.
    late_count: int  # Values left out because their timestamp had already been forgotten.


class _ScopeJoin:
    def __init__(self) -> None:
        self.pair_count = 0
        self.pair_sum = Sum()
        self.directions: set[Direction] = set()
        self.late_count = 0
        # In order of time, with NaN for a rate that has not come. Every pool of scenes has these, so they are small.
        self._times = array("q")
        self._rates = {direction: array("d") for direction in get_args(Direction)}
        self._forgotten_ticks: int | None = None

    def add(self, direction: Direction, time_ticks: int, bytes_per_s: float) -> None:
        self.directions.add(direction)
        if self._forgotten_ticks is not None and time_ticks <= self._forgotten_ticks:
            self.late_count += 1
            return
        at = bisect_left(self._times, time_ticks)
        if at == len(self._times) or self._times[at] != time_ticks:
            self._times.insert(at, time_ticks)
            for rates in self._rates.values():
                rates.insert(at, math.nan)
        self._count(at, -1)
        self._rates[direction][at] = bytes_per_s
        self._count(at, 1)
        if len(self._times) > OPEN_TIMESTAMPS:
            self._forgotten_ticks = self._times.pop(0)
            for rates in self._rates.values():
                del rates[0]

    def _count(self, at: int, sign: int) -> None:
        pair = self._rates["send"][at], self._rates["receive"][at]
        if not any(map(math.isnan, pair)):
            self.pair_count += sign
            for rate in pair:
                self.pair_sum.add((sign * rate).as_integer_ratio())


class NetworkJoin:
    def __init__(self) -> None:
        self._scopes: dict[Scope, _ScopeJoin] = {scope: _ScopeJoin() for scope in get_args(Scope)}

    def add(self, scope: Scope, direction: Direction, time_ticks: int, bytes_per_s: float) -> None:
        """Add one rate. It replaces an earlier one of the same scope, direction and time."""
        if scope not in self._scopes or direction not in _DIRECTIONS:
            raise ValueError(f"there is no network series {scope!r} {direction!r}")
        require_finite(bytes_per_s)
        self._scopes[scope].add(direction, time_ticks, bytes_per_s)

    def summary(self) -> NetworkSummary:
        """Process scope if both its series have a value, even with no timestamp shared; else device scope."""
        scope: Scope = "process" if self._scopes["process"].directions == _DIRECTIONS else "device"
        join = self._scopes[scope]
        return NetworkSummary(
            scope=scope,
            pair_count=join.pair_count,
            mean_bytes_per_s=join.pair_sum.over(join.pair_count),
            late_count=join.late_count,
        )
