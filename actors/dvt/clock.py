"""`deviceinfo`'s clock, read as mappings to the host's."""

import math
import time

import anyio

from perfowl.actors.instruments import Service, integer, number
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.records import ClockMapping

# Crystals differ by less than this, so measuring for longer adds nothing.
_FINEST_ERROR = 1e-4
_SLOW_NS = 200_000_000
_ATTEMPTS = 2


class DeviceClock:
    def __init__(self, device_info: Service) -> None:
        self._device_info = device_info
        self._reading = anyio.Lock()
        self._baseline: ClockMapping | None = None
        self._rate, self._rate_error = 1.0, math.inf
        self._disagreements = 0

    async def read(self) -> ClockMapping:
        # One at a time, so that mappings are in the order of both clocks.
        async with self._reading:
            # A slow answer may span a sleep, and then belongs to neither side of it.
            for _ in range(_ATTEMPTS):
                before_ns = time.monotonic_ns()
                reply = await self._device_info.call("machTimeInfo")
                round_trip_ns = time.monotonic_ns() - before_ns
                if round_trip_ns <= _SLOW_NS:
                    break
        # Absolute time and the timebase; newer releases add continuous time, Unix time and the zone.
        items = [*reply, *[None] * 5][:5] if isinstance(reply, list) else [None] * 5
        ticks, numerator, denominator, continuous_ticks = map(integer, items[:4])
        if ticks is None or not numerator or not denominator or min(numerator, denominator) < 0:
            raise PerfowlError("no-clock", "The phone did not tell its clock and timebase; restart it.")
        host_ns = before_ns + round_trip_ns // 2
        if baseline := self._baseline:
            self._measure(
                baseline, host_ns, round_trip_ns, (ticks - baseline.ticks) * numerator / denominator
            )
        mapping = ClockMapping(
            host_ns=host_ns,
            round_trip_ns=round_trip_ns,
            rate=self._rate,
            rate_error=min(self._rate_error, 1e6),
            ticks=ticks,
            continuous_ticks=continuous_ticks,
            unix_s=number(items[4]),
            timebase=(numerator, denominator),
        )
        if self._baseline is None or 4 * round_trip_ns < self._baseline.round_trip_ns:
            self._baseline = mapping
        return mapping

    def _measure(self, baseline: ClockMapping, host_ns: int, round_trip_ns: int, device_ns: float) -> None:
        elapsed_ns = host_ns - baseline.host_ns
        rate = device_ns / elapsed_ns
        # Each reading lies somewhere within its call.
        error = max(rate * ((baseline.round_trip_ns + round_trip_ns) / 2 / elapsed_ns), rate * _FINEST_ERROR)
        if rate <= 0 or abs(rate - self._rate) > 2 * (error + self._rate_error):
            # The phone has slept since the baseline, which says nothing about its pace. If the next
            # measurement disagrees as well, it is the pace that was wrong.
            self._baseline, self._disagreements = None, self._disagreements + 1
            if self._disagreements > 1 and rate > 0:
                self._rate, self._rate_error = rate, error
            return
        self._disagreements = 0
        if error <= self._rate_error:
            self._rate, self._rate_error = rate, error
