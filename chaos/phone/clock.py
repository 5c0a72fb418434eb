"""Device time, and the events that are due in it.

Every time in the world is mach absolute ticks. Events run in order and each sees `now` as the moment it was
due, however late the host is, so load delays what the phone sends and never changes it.
"""

import asyncio
import contextlib
import heapq
import itertools
import random
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, timezone
from fractions import Fraction

from perfowl.chaos.scenario import Scenario

ZONE_NAME = "Asia/Tokyo"
ZONE = timezone(timedelta(hours=9))
# Absolute time stops while a phone sleeps, so the two clocks drift days apart.
_ASLEEP_S = 3 * 86_400 + 1234
# A host that cannot keep up with `speed` plays this long at a stretch, and the device's clock falls behind.
_LONGEST_STRETCH_S = 0.25


class Timer:
    def __init__(self, action: Callable[[], object]) -> None:
        self.action: Callable[[], object] | None = action

    def cancel(self) -> None:
        self.action = None


class Clock:
    def __init__(self, scenario: Scenario) -> None:
        numer, denom = scenario.timebase
        self._seed = scenario.seed
        self._ticks_per_ns = Fraction(denom, numer)
        self._ticks_per_host_ns = denom / numer * scenario.speed
        self.ticks_per_second = 1e9 * denom / numer
        self.power_on = self.now = scenario.clock.absolute_ticks
        continuous = scenario.clock.continuous_ticks or self.power_on + self.ticks(seconds=_ASLEEP_S)
        self.continuous_offset = continuous - self.power_on
        self._power_on_unix = scenario.clock.unix_time or time.time()
        self._power_on_host_ns: int | None = None
        self._due: list[tuple[int, int, Timer]] = []
        self._order = itertools.count()
        self._playing = False
        self._changed = asyncio.Event()

    def ticks(self, *, seconds: float = 0, ms: float = 0, ns: int = 0) -> int:
        return round((Fraction(seconds) * 10**9 + Fraction(ms) * 10**6 + ns) * self._ticks_per_ns)

    def seconds(self, ticks: int) -> float:
        return ticks / self.ticks_per_second

    def unix(self, ticks: int) -> float:
        return self._power_on_unix + self.seconds(ticks - self.power_on)

    def local_time(self, ticks: int) -> datetime:
        return datetime.fromtimestamp(self.unix(ticks), ZONE)

    def dice(self, *subject: object) -> random.Random:
        """Chance that depends on the seed and the subject alone."""
        return random.Random(repr((self._seed, subject)))

    def at(self, ticks: int, action: Callable[[], object]) -> Timer:
        timer = Timer(action)
        if not self._due or ticks < self._due[0][0]:
            self._changed.set()
        heapq.heappush(self._due, (max(ticks, self.now), next(self._order), timer))
        return timer

    def after(self, ns: int, action: Callable[[], object]) -> Timer:
        return self.at(self.now + self.ticks(ns=ns), action)

    def every(self, period_ticks: int, action: Callable[[], object]) -> Timer:
        def repeat() -> None:
            heapq.heappush(self._due, (self.now + period_ticks, next(self._order), timer))
            action()

        timer = self.at(self.now + period_ticks, repeat)
        return timer

    def reading(self) -> int:
        """The time of the event being played or, between events, the time that the host's clock gives."""
        if self._playing:
            return self.now
        host_ns = time.monotonic_ns()
        if self._power_on_host_ns is None:
            # The clock starts at its first reading, so the first moment is power-on exactly.
            self._power_on_host_ns = host_ns
        return self.power_on + int((host_ns - self._power_on_host_ns) * self._ticks_per_host_ns)

    @contextlib.contextmanager
    def moment(self) -> Iterator[None]:
        """Play what is due, and hold time still for whatever observes or changes the world from outside."""
        if self._playing:
            yield
            return
        target, deadline = self.reading(), time.thread_time() + _LONGEST_STRETCH_S
        self._playing = True
        try:
            while self._due and self._due[0][0] <= target:
                if time.thread_time() > deadline:
                    break
                self.now, _, timer = heapq.heappop(self._due)
                if timer.action:
                    timer.action()
            else:
                self.now = target
            yield
        finally:
            self._playing = False

    async def run(self) -> None:
        while True:
            with self.moment():
                self._changed.clear()
            wait_s = (self._due[0][0] - self.reading()) / self._ticks_per_host_ns / 1e9 if self._due else None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await self._changed.wait()
