"""Feeds the leak detector: within each process lifetime, and across the repeats of a scene."""

from collections.abc import Callable

import msgspec

from perfowl.analysis.definitions import FOOTPRINT
from perfowl.analysis.leaks import Lifetimes, Quantity, RepeatTrend, Trend
from perfowl.protocol.report import Leaks, Lifetime
from perfowl.protocol.verdicts import Growth, LeakVerdict

# Each quantity's metric, and what one of the detector's units is in the metric's.
LEAKING = {
    FOOTPRINT: (Quantity.FOOTPRINT, 1 << 20),
    "ios.process.threads": (Quantity.THREADS, 1),
    "ios.process.mach_ports": (Quantity.MACH_PORTS, 1),
}


def _leaks(growths: list[Growth]) -> Leaks:
    verdicts = {growth.verdict for growth in growths if growth.sample_count}
    overall = LeakVerdict.LEAK if LeakVerdict.LEAK in verdicts else LeakVerdict.INCONCLUSIVE
    return Leaks(LeakVerdict.STABLE if verdicts == {LeakVerdict.STABLE} else overall, *growths)


class Growths:
    """No trend spans two processes. `on_lifetime` is told of each as it ends."""

    def __init__(
        self, kind: type[Trend | RepeatTrend], on_lifetime: Callable[[Lifetime], None] = lambda _: None
    ) -> None:
        self._kind = kind
        self._on_lifetime = on_lifetime
        self._ended = {metric_id: Lifetimes(quantity) for metric_id, (quantity, _) in LEAKING.items()}
        self._trends: dict[str, Trend | RepeatTrend] = {}
        self._start_s = self._end_s = 0.0
        self.process: int | None = None
        self.lifetimes = 0

    def add(self, metric_id: str, process: int | None, time_s: float, value: float) -> None:
        if process != self.process or not self._trends:
            self.end_lifetime()
            self._trends = {name: self._kind(quantity) for name, (quantity, _) in LEAKING.items()}
            self.process, self._start_s, self._end_s = process, time_s, time_s
            self.lifetimes += 1
        if time_s >= self._end_s:
            self._end_s = time_s
            self._trends[metric_id].add(time_s, value / LEAKING[metric_id][1])

    def end_lifetime(self) -> None:
        if growths := [trend.growth() for trend in self._trends.values()]:
            for ended, growth in zip(self._ended.values(), growths, strict=True):
                ended.include(growth)
            self._on_lifetime(Lifetime(self._start_s, self._end_s, _leaks(growths)))
        self._trends = {}

    def growth(self, metric_id: str, reason_for_none: str) -> Growth:
        growth = self._ended[metric_id].overall(self._trends[metric_id].growth() if self._trends else None)
        return growth if growth.sample_count else msgspec.structs.replace(growth, reason=reason_for_none)

    def leaks(self, reason_for_none: Callable[[str], str]) -> Leaks:
        return _leaks([self.growth(metric_id, reason_for_none(metric_id)) for metric_id in LEAKING])
