"""Device time, and the events that are due in it.

Every time in the world is mach absolute ticks. Events run in order and each sees `now` as the moment it was
due, however late the host is, so load delays what the phone sends and never changes it.

Absolute time pauses in sleep and starts again at a reboot. Beneath it runs world time, which does neither.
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
from typing import NamedTuple

from perfowl.chaos.scenario import Scenario

ZONE_NAME = "Asia/Tokyo"
ZONE = timezone(timedelta(hours=9))
# Absolute time stops while a phone sleeps, so the two clocks drift days apart.
_ASLEEP_S = 3 * 86_400 + 1234
# A host that cannot keep up with `speed` plays this long at a stretch, and the device's clock falls behind.
_LONGEST_STRETCH_S = 0.25
# What both mach clocks read when a phone that has rebooted can first be reached.
_BOOT_S = 5


class Timer:
    def __init__(self, action: Callable[[], object], in_world_time: bool = False) -> None:
        self.in_world_time = in_world_time
        self.action: Callable[[], object] | None = action

    def cancel(self) -> None:
        self.action = None


class _Era(NamedTuple):
    """How the other clocks stood to absolute time, up to a sleep or a step."""

    end_ticks: int
    continuous_offset: int
    wall_offset: int


class Clock:
    def __init__(self, scenario: Scenario) -> None:
        numer, denom = scenario.timebase
        self._seed = scenario.seed
        self._ticks_per_ns = Fraction(denom, numer)
        self._ticks_per_host_ns = denom / numer * scenario.speed
        self.ticks_per_second = 1e9 * denom / numer
        self._first_ticks = self.world = self.power_on = self.now = scenario.clock.absolute_ticks
        continuous = scenario.clock.continuous_ticks or self.power_on + self.ticks(seconds=_ASLEEP_S)
        self.continuous_offset = continuous - self.power_on
        self.boot = 1
        self.paused = False
        self._world_offset = self._wall_offset = 0
        self._eras: list[_Era] = []
        self._held: list[tuple[int, int, Timer]] = []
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
        return self._power_on_unix + self.seconds(self.wall_ticks(ticks) - self._first_ticks)

    def wall_ticks(self, ticks: int) -> int:
        """The wall clock at a moment of this boot, from an arbitrary zero."""
        return ticks + next((e.wall_offset for e in self._eras if ticks < e.end_ticks), self._wall_offset)

    def continuous(self, ticks: int) -> int:
        """Continuous time at a past moment of this boot. The tick at which a sleep began counts as before it."""
        for era in self._eras:
            if ticks <= era.end_ticks:
                return ticks + era.continuous_offset
        return ticks + self.continuous_offset

    def pause(self) -> None:
        """Stop absolute time, and with it every event but those in world time."""
        self._end_era()
        self.paused = True
        self._held = [
            (at - self._world_offset, order, t) for at, order, t in self._due if not t.in_world_time
        ]
        self._due = sorted(entry for entry in self._due if entry[2].in_world_time)

    def resume(self) -> None:
        self.paused = False
        held, self._held = self._held, []
        for ticks, order, timer in held:
            heapq.heappush(self._due, (ticks + self._world_offset, order, timer))

    def restart(self) -> None:
        """Begin a new boot, while paused. What the last one had planned never happens."""
        ticks = self.ticks(seconds=_BOOT_S)
        self._world_offset += self.now - ticks
        self._wall_offset += self.now - ticks
        self.power_on = self.now = ticks
        self.continuous_offset = 0
        self.boot += 1
        self._eras.clear()
        self._held.clear()

    def step_wall(self, seconds: float) -> None:
        self._end_era()
        self._wall_offset += self.ticks(seconds=seconds)

    def local_time(self, ticks: int) -> datetime:
        return datetime.fromtimestamp(self.unix(ticks), ZONE)

    def dice(self, *subject: object) -> random.Random:
        """Chance that depends on the seed and the subject alone."""
        return random.Random(repr((self._seed, subject)))

    def at(self, ticks: int, action: Callable[[], object]) -> Timer:
        timer, ticks = Timer(action), max(ticks, self.now)
        if self.paused:
            self._held.append((ticks, next(self._order), timer))
        else:
            self._plan(ticks + self._world_offset, timer)
        return timer

    def after_in_world(self, ns: int, action: Callable[[], object]) -> None:
        """For what is done to the phone, whether or not it is awake."""
        self._plan(self.world + self.ticks(ns=ns), Timer(action, in_world_time=True))

    def after(self, ns: int, action: Callable[[], object]) -> Timer:
        return self.at(self.now + self.ticks(ns=ns), action)

    def every(self, period_ticks: int, action: Callable[[], object]) -> Timer:
        def repeat() -> None:
            heapq.heappush(self._due, (self.world + period_ticks, next(self._order), timer))
            action()

        timer = self.at(self.now + period_ticks, repeat)
        return timer

    def reading(self) -> int:
        """World time: that of the event being played or, between events, what the host's clock gives."""
        if self._playing:
            return self.world
        host_ns = time.monotonic_ns()
        if self._power_on_host_ns is None:
            # The clock starts at its first reading, so the first moment is power-on exactly.
            self._power_on_host_ns = host_ns
        return self._first_ticks + int((host_ns - self._power_on_host_ns) * self._ticks_per_host_ns)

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
                world, _, timer = heapq.heappop(self._due)
                self._reach(world)
                if timer.action:
                    timer.action()
            else:
                self._reach(target)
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

    def _plan(self, world: int, timer: Timer) -> None:
        if not self._due or world < self._due[0][0]:
            self._changed.set()
        heapq.heappush(self._due, (world, next(self._order), timer))

    def _reach(self, world: int) -> None:
        passed, self.world = world - self.world, world
        if self.paused:
            self._world_offset += passed
            self._wall_offset += passed
            self.continuous_offset += passed
        else:
            self.now += passed

    def _end_era(self) -> None:
        self._eras.append(_Era(self.now, self.continuous_offset, self._wall_offset))
