"""Accumulates the summary statistics of one stretch of a session."""

from collections import Counter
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
    STATISTICS,
    TOTAL_CPU,
    aspects,
)
from perfowl.analysis.statistics.frames import FrameStatistics
from perfowl.analysis.statistics.janks import Judged
from perfowl.analysis.statistics.moments import Tally
from perfowl.analysis.statistics.network import Direction, NetworkJoin, Scope
from perfowl.analysis.statistics.order_index import OrderIndex, Scratch
from perfowl.analysis.statistics.percentiles import middle_two
from perfowl.analysis.statistics.ticks import ms_per_tick
from perfowl.protocol.records import IncidentKind
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import Statistic
from perfowl.protocol.sources import Source

_MIB = 1 << 20
_UNITS = {definition.id: definition.unit for definition in STATISTICS}
_ASPECTS = [(metric, aspects(metric)) for metric in METRICS]
_NETWORK: dict[str, tuple[Scope, Direction]] = {
    "ios.process.network.send_rate": ("process", "send"),
    "ios.process.network.recv_rate": ("process", "receive"),
    "ios.device.network.send_rate": ("device", "send"),
    "ios.device.network.recv_rate": ("device", "receive"),
}
# The order index takes integers. The phone's FPS is whole, but may come as a float.
_FPS_STEPS = 1 << 32


class Evidence(NamedTuple):
    """What stands behind a metric's statistics, and the reason to give where nothing does."""

    covered_seconds: float
    reason: str


class Summary:
    def __init__(self, clock: Clock, scratch: Scratch) -> None:
        self.frames = FrameStatistics(clock.timebase, scratch)
        self.tallies = {metric.id: Tally() for metric in METRICS}
        self._tick_ms = ms_per_tick(clock.timebase)
        self._samples: Counter[str] = Counter()
        self._cpu_at_most = dict.fromkeys(CPU_LEVELS, 0)
        self._graphics_fps = OrderIndex(scratch)
        self._network = NetworkJoin()

    def add(self, metric_id: str, time: int, value: float | list[float]) -> None:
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

    def add_intervals(self, judged: Judged) -> None:
        self.frames.add_intervals(judged)
        self.tallies[FRAME_TIME].add_integers(judged.intervals, self._tick_ms)
        self._samples[FRAME_TIME] += len(judged)

    @property
    def network_scope(self) -> Scope | None:
        joined = self._network.summary()
        return joined.scope if joined.pair_count else None

    def statistics(
        self, evidence: Callable[[str], Evidence], incidents: Counter[IncidentKind], watched: bool
    ) -> dict[str, Statistic]:
        """`watched` says that the app's life was followed, without which no incident is not none."""
        result = self._frame_statistics(evidence)

        def put(
            name: str, metric_id: str, value: float | None, unit: str = "", count: int | None = None
        ) -> None:
            covered_seconds, reason = evidence(metric_id)
            samples = self._samples[metric_id] if count is None else count
            unit = unit or _UNITS[name]
            result[name] = Statistic(value, unit, samples, covered_seconds, reason if value is None else None)

        tallies, cpu_samples = self.tallies, self._samples[APP_CPU]
        put("cpu.app.avg", APP_CPU, tallies[APP_CPU].mean)
        for level, count in self._cpu_at_most.items():
            put(f"cpu.app.le_{level}", APP_CPU, 100 * count / cpu_samples if cpu_samples else None)
        put("cpu.total.avg", TOTAL_CPU, tallies[TOTAL_CPU].mean)
        put("memory.avg", FOOTPRINT, _scaled(tallies[FOOTPRINT].mean, 1 / _MIB))
        put("memory.peak", FOOTPRINT, _scaled(tallies[FOOTPRINT].maximum, 1 / _MIB))
        result["memory.growth_per_hour"] = Statistic(
            None, _UNITS["memory.growth_per_hour"], 0, 0.0, "not-computed"
        )
        joined = self._network.summary()
        for name, seconds in (("network.kb_per_s", 1), ("network.kb_per_10min", 600)):
            value = _scaled(joined.mean_bytes_per_s, seconds / 1024)
            put(name, f"ios.{joined.scope}.network.send_rate", value, count=joined.pair_count)
        put("power.avg", "ios.battery.power", tallies["ios.battery.power"].mean)
        put("power.system.avg", "ios.battery.system_power", tallies["ios.battery.system_power"].mean)
        put("graphics.fps.avg", GRAPHICS_FPS, tallies[GRAPHICS_FPS].mean)
        put("graphics.fps.median", GRAPHICS_FPS, self._graphics_median())
        for metric in METRICS:
            if metric.source is Source.STARTUP:
                put(metric.id.removeprefix("ios."), metric.id, tallies[metric.id].mean)
        crashes = incidents[IncidentKind.CRASH] + incidents[IncidentKind.WATCHDOG]
        for name, count in (("app.crashes", crashes), ("app.jetsams", incidents[IncidentKind.JETSAM])):
            put(name, APP_STATE, count if watched or count else None, count=count)

        for metric, names in _ASPECTS:
            tally = tallies[metric.id]
            mean = tally.mean
            values = {
                "count": self._samples[metric.id],
                "mean": mean,
                "min": tally.minimum,
                "max": tally.maximum,
            }
            if "total" in names:
                values["total"] = None if mean is None else round(mean * tally.count)
            for aspect in names:
                unit = "count" if aspect == "count" else metric.unit
                put(f"{metric.id}.{aspect}", metric.id, values[aspect], unit)
        return result

    def _frame_statistics(self, evidence: Callable[[str], Evidence]) -> dict[str, Statistic]:
        """Where no frame was measured at all, the ledger knows why."""
        statistics = self.frames.summary()
        if self._samples[FRAME_TIME] or self._samples["ios.foreground.fps"]:
            return statistics
        reason = evidence(FRAME_TIME).reason
        return {
            name: msgspec.structs.replace(statistic, reason=reason) if statistic.value is None else statistic
            for name, statistic in statistics.items()
        }

    def _graphics_median(self) -> float | None:
        index = self._graphics_fps
        return sum(middle_two(index.select, index.count)) / 2 / _FPS_STEPS if index.count else None


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor
