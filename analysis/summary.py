"""Accumulates the statistics of one stretch of a session: all of it, a scene, or a scene's repeats."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from perfowl.analysis.clock import Clock
from perfowl.analysis.definitions import (
    APP_CPU,
    APP_STATE,
    CPU_LEVELS,
    FOOTPRINT,
    FRAME_TIME,
    GRAPHICS_FPS,
    STARTUP_IDS,
    STATISTICS,
    TOTAL_CPU,
    counts_events,
)
from perfowl.analysis.growth import LEAKING, Growths
from perfowl.analysis.leaks import Trend
from perfowl.analysis.statistics.frames import FrameStatistics
from perfowl.analysis.statistics.janks import Judged
from perfowl.analysis.statistics.moments import Tally
from perfowl.analysis.statistics.network import Direction, NetworkJoin, Scope
from perfowl.analysis.statistics.order_index import OrderIndex, Scratch
from perfowl.analysis.statistics.percentiles import middle_two
from perfowl.analysis.statistics.ticks import ms_per_tick
from perfowl.protocol.records import IncidentKind
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import Figures, MetricFigures, Statistic
from perfowl.protocol.verdicts import Growth

_MIB = 1 << 20
_UNITS = {definition.id: definition.unit for definition in STATISTICS}
_NUMERIC = [(metric, counts_events(metric)) for metric in METRICS if metric.numeric]
_NETWORK: dict[str, tuple[Scope, Direction]] = {
    "ios.process.network.send_rate": ("process", "send"),
    "ios.process.network.recv_rate": ("process", "receive"),
    "ios.device.network.send_rate": ("device", "send"),
    "ios.device.network.recv_rate": ("device", "receive"),
}
# The order index takes integers. The phone's FPS is whole, but may come as a float.
_FPS_STEPS = 1 << 32
_EMPTY = Tally()


class Evidence(NamedTuple):
    """What stands behind a metric's statistics, and the reason to give where nothing does."""

    covered_seconds: float
    reason: str


class Summary:
    def __init__(self, clock: Clock, scratch: Scratch, growths: Growths | None = None) -> None:
        self._clock = clock
        self._tick_ms = ms_per_tick(clock.timebase)
        self.frames = FrameStatistics(clock.timebase, scratch)
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self.growths = growths or Growths(Trend)
        self.launches: dict[str, list[float]] = defaultdict(list)
        self._samples: Counter[str] = Counter()
        self._cpu_at_most = dict.fromkeys(CPU_LEVELS, 0)
        self._graphics_fps = OrderIndex(scratch)
        self._network = NetworkJoin()
        self._last_second_end: int | None = None

    def add(self, metric_id: str, time: int, value: float | list[float], process: int | None = None) -> None:
        tally = self.tallies[metric_id]
        self._samples[metric_id] += 1
        if isinstance(value, list):
            for core in value:
                tally.add(core)
            return
        tally.add(value)
        if metric_id == APP_CPU:
            for level in CPU_LEVELS:
                self._cpu_at_most[level] += value <= level
        elif metric_id == GRAPHICS_FPS:
            self._graphics_fps.add(np.array([round(value * _FPS_STEPS)], np.int64))
        elif metric_id in _NETWORK:
            self._network.add(*_NETWORK[metric_id], time, value)
        elif metric_id in LEAKING:
            self.growths.add(metric_id, process, self._clock.seconds(time), value)
        elif metric_id in STARTUP_IDS:
            self.launches[metric_id].append(value)

    def add_intervals(self, judged: Judged) -> None:
        self.frames.add_intervals(judged)
        self.tallies[FRAME_TIME].add_integers(judged.intervals, self._tick_ms)
        self._samples[FRAME_TIME] += len(judged)

    def add_second(self, begin: int, end: int, fps: int, *, first_in_window: bool) -> None:
        continues = not first_in_window and begin == self._last_second_end
        self.frames.add_seconds(np.array([fps], np.int64), continues)
        self._last_second_end = end

    def close(self) -> None:
        self.frames.close()
        self._graphics_fps.close()

    def figures(
        self, evidence: Callable[[str], Evidence], incidents: Counter[IncidentKind], watched: bool
    ) -> Figures:
        """`watched` says that the app's life was followed, without which no incident is not none."""
        metrics = {}
        for metric, has_total in _NUMERIC:
            tally, (covered_seconds, reason) = self.tallies.get(metric.id, _EMPTY), evidence(metric.id)
            mean = tally.mean
            metrics[metric.id] = MetricFigures(
                unit=metric.unit,
                count=self._samples[metric.id],
                mean=mean,
                min=tally.minimum,
                max=tally.maximum,
                covered_seconds=covered_seconds,
                reason=reason if mean is None else None,
                total=(None if mean is None else round(mean * tally.count)) if has_total else msgspec.UNSET,
            )
        leaks, joined = (
            self.growths.leaks(lambda metric_id: evidence(metric_id).reason),
            self._network.summary(),
        )
        summary = self._frame_statistics(evidence)

        def put(name: str, metric_id: str, value: float | None, count: int | None = None) -> None:
            covered_seconds, reason = evidence(metric_id)
            samples = self._samples[metric_id] if count is None else count
            summary[name] = Statistic(
                value, _UNITS[name], samples, covered_seconds, reason if value is None else None
            )

        cpu_samples = self._samples[APP_CPU]
        put("cpu.app.avg", APP_CPU, metrics[APP_CPU].mean)
        for level, count in self._cpu_at_most.items():
            put(f"cpu.app.le_{level}", APP_CPU, 100 * count / cpu_samples if cpu_samples else None)
        put("cpu.total.avg", TOTAL_CPU, metrics[TOTAL_CPU].mean)
        put("memory.avg", FOOTPRINT, _scaled(metrics[FOOTPRINT].mean, 1 / _MIB))
        put("memory.peak", FOOTPRINT, _scaled(metrics[FOOTPRINT].max, 1 / _MIB))
        summary["memory.growth_per_hour"] = _growth_statistic(leaks.footprint, metrics[FOOTPRINT])
        for name, seconds in (("network.kb_per_s", 1), ("network.kb_per_10min", 600)):
            value = _scaled(joined.mean_bytes_per_s, seconds / 1024)
            put(name, f"ios.{joined.scope}.network.send_rate", value, joined.pair_count)
        put("power.avg", "ios.battery.power", metrics["ios.battery.power"].mean)
        put("power.system.avg", "ios.battery.system_power", metrics["ios.battery.system_power"].mean)
        put("graphics.fps.avg", GRAPHICS_FPS, metrics[GRAPHICS_FPS].mean)
        index = self._graphics_fps
        put("graphics.fps.median", GRAPHICS_FPS, _scaled(_median(index.select, index.count), 1 / _FPS_STEPS))
        for metric_id in STARTUP_IDS:
            lengths = sorted(self.launches.get(metric_id, ()))
            put(metric_id.removeprefix("ios."), metric_id, _median(lengths.__getitem__, len(lengths)))
        crashes = incidents[IncidentKind.CRASH] + incidents[IncidentKind.WATCHDOG]
        for name, count in (("app.crashes", crashes), ("app.jetsams", incidents[IncidentKind.JETSAM])):
            put(name, APP_STATE, count if watched or count else None, count)
        network_scope = joined.scope if joined.pair_count else None
        return Figures(summary=summary, metrics=metrics, network_scope=network_scope, leaks=leaks)

    def _frame_statistics(self, evidence: Callable[[str], Evidence]) -> dict[str, Statistic]:
        """Where no frame was measured at all, the ledger knows why."""
        statistics = self.frames.summary()
        reason = evidence(FRAME_TIME).reason
        if self._samples[FRAME_TIME] or (self._samples["ios.foreground.fps"] and reason != "not-requested"):
            return statistics
        return {
            name: msgspec.structs.replace(statistic, reason=reason) if statistic.value is None else statistic
            for name, statistic in statistics.items()
        }


def _growth_statistic(growth: Growth, footprint: MetricFigures) -> Statistic:
    if growth.per_hour is None or growth.low is None or growth.high is None:
        return Statistic(None, growth.unit, growth.sample_count, footprint.covered_seconds, growth.reason)
    interval = growth.low, growth.high
    return Statistic(
        growth.per_hour, growth.unit, growth.sample_count, footprint.covered_seconds, None, interval
    )


def _median(select: Callable[[int], float], count: int) -> float | None:
    if not count:
        return None
    lower, upper = middle_two(select, count)
    return (lower + upper) / 2


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor
