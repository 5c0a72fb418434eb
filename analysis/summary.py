"""Accumulates the statistics of one stretch of a session: all of it, a scene, or a scene's repeats."""

from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec

from perfowl.analysis.clock import Clock
from perfowl.analysis.definitions import (
    APP_CPU,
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
from perfowl.analysis.statistics.median import Median
from perfowl.analysis.statistics.moments import Tally
from perfowl.analysis.statistics.network import Direction, NetworkJoin, Scope
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.analysis.statistics.percentiles import median
from perfowl.protocol.records import IncidentKind
from perfowl.protocol.registry import APP_STATE, METRICS
from perfowl.protocol.report import Figures, MetricFigures, Statistic
from perfowl.protocol.verdicts import Growth

# The covered seconds behind a metric's statistics, and the reason to give where nothing is.
Evidence = tuple[float, str]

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
_MORE_THAN_TALLIED = frozenset((APP_CPU, GRAPHICS_FPS, *_NETWORK, *LEAKING, *STARTUP_IDS))
_STARTUP_NAMES = {metric_id: metric_id.removeprefix("ios.") for metric_id in STARTUP_IDS}


class Summary:
    def __init__(self, clock: Clock, scratch: Scratch, growths: Growths | None = None) -> None:
        self._clock = clock
        self.frames = FrameStatistics(clock.timebase, scratch)
        self.tallies: dict[str, Tally] = defaultdict(Tally, {FRAME_TIME: self.frames.times_ms})
        self.growths = growths or Growths(Trend)
        self.launches: dict[str, list[float]] = defaultdict(list)
        # A sample of these holds a value for each core, and their tallies count the values.
        self.list_counts: Counter[str] = Counter()
        self._cpu_at_most = dict.fromkeys(CPU_LEVELS, 0)
        self._graphics_fps = Median(scratch)
        self._network = NetworkJoin()
        self._last_second_end: int | None = None
        self._kept_frames: tuple[object, dict[str, Statistic]] = None, {}

    def follow(self, metric_id: str, time: int, value: float, process: int | None) -> None:
        """Keep what this metric's statistics need beside its tally."""
        if metric_id == APP_CPU:
            for level in CPU_LEVELS:
                self._cpu_at_most[level] += value <= level
        elif metric_id == GRAPHICS_FPS:
            self._graphics_fps.add(round(value * _FPS_STEPS))
        elif metric_id in _NETWORK:
            self._network.add(*_NETWORK[metric_id], time, value)
        elif metric_id in LEAKING:
            self.growths.add(metric_id, process, self._clock.seconds(time), value)
        else:
            self.launches[metric_id].append(value)

    def add_second(self, begin: int, end: int, fps: int, *, first_in_window: bool) -> None:
        continues = not first_in_window and begin == self._last_second_end
        self.frames.add_second(fps, continues)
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
                count=self.list_counts.get(metric.id, tally.count),
                mean=mean,
                min=tally.minimum,
                max=tally.maximum,
                covered_seconds=covered_seconds,
                reason=reason if mean is None else None,
                total=(None if mean is None else round(mean * tally.count)) if has_total else msgspec.UNSET,
            )
        joined = self._network.summary()
        return Figures(
            summary=self.statistics(evidence, incidents, watched),
            metrics=metrics,
            network_scope=joined.scope if joined.pair_count else None,
            leaks=self.growths.leaks(lambda metric_id: evidence(metric_id)[1]),
        )

    def statistics(
        self, evidence: Callable[[str], Evidence], incidents: Counter[IncidentKind], watched: bool
    ) -> dict[str, Statistic]:
        """The figures' summary alone, which a recording asks for each second."""
        summary, tallies = dict(self._frame_statistics(evidence(FRAME_TIME)[1])), self.tallies

        def put(metric_id: str, values: dict[str, float | None], count: int) -> None:
            covered_seconds, reason = evidence(metric_id)
            for name, value in values.items():
                summary[name] = Statistic(
                    value, _UNITS[name], count, covered_seconds, reason if value is None else None
                )

        def put_mean(name: str, metric_id: str) -> None:
            put(metric_id, {name: tallies[metric_id].mean}, tallies[metric_id].count)

        cpu, memory, fps = tallies[APP_CPU], tallies[FOOTPRINT], tallies[GRAPHICS_FPS]
        shares = {
            f"cpu.app.le_{level}": 100 * count / cpu.count if cpu.count else None
            for level, count in self._cpu_at_most.items()
        }
        put(APP_CPU, {"cpu.app.avg": cpu.mean, **shares}, cpu.count)
        put_mean("cpu.total.avg", TOTAL_CPU)
        average, peak = _scaled(memory.mean, 1 / _MIB), _scaled(memory.maximum, 1 / _MIB)
        put(FOOTPRINT, {"memory.avg": average, "memory.peak": peak}, memory.count)
        covered_seconds, reason = evidence(FOOTPRINT)
        growth = self.growths.growth(FOOTPRINT, reason)
        summary["memory.growth_per_hour"] = _growth_statistic(growth, covered_seconds)
        joined = self._network.summary()
        rates = {
            "network.kb_per_s": _scaled(joined.mean_bytes_per_s, 1 / 1024),
            "network.kb_per_10min": _scaled(joined.mean_bytes_per_s, 600 / 1024),
        }
        put(f"ios.{joined.scope}.network.send_rate", rates, joined.pair_count)
        put_mean("power.avg", "ios.battery.power")
        put_mean("power.system.avg", "ios.battery.system_power")
        middle = _scaled(self._graphics_fps.value(), 1 / _FPS_STEPS)
        put(GRAPHICS_FPS, {"graphics.fps.avg": fps.mean, "graphics.fps.median": middle}, fps.count)
        for metric_id, name in _STARTUP_NAMES.items():
            lengths = sorted(self.launches.get(metric_id, ()))
            put(metric_id, {name: median(lengths.__getitem__, len(lengths))}, len(lengths))
        crashes = incidents.get(IncidentKind.CRASH, 0) + incidents.get(IncidentKind.WATCHDOG, 0)
        for name, count in (("app.crashes", crashes), ("app.jetsams", incidents.get(IncidentKind.JETSAM, 0))):
            put(APP_STATE, {name: count if watched or count else None}, count)
        return summary

    def _frame_statistics(self, reason: str) -> dict[str, Statistic]:
        """Where no frame was measured at all, the ledger knows why."""
        has_seconds = self.tallies["ios.foreground.fps"].count and reason != "not-requested"
        why = None if self.frames.times_ms.count or has_seconds else reason
        if (revision := (self.frames.revision, why)) != self._kept_frames[0]:
            statistics = self.frames.summary()
            for name, statistic in statistics.items():
                if why and statistic.value is None:
                    statistics[name] = msgspec.structs.replace(statistic, reason=why)
            self._kept_frames = revision, statistics
        return self._kept_frames[1]


def add_sample(
    summaries: list[Summary],
    metric_id: str,
    time: int,
    value: float | list[float],
    process: int | None = None,
) -> None:
    if isinstance(value, list):
        for summary in summaries:
            summary.list_counts[metric_id] += 1
            for core in value:
                summary.tallies[metric_id].add(core)
        return
    for summary in summaries:
        summary.tallies[metric_id].add(value)
    if metric_id in _MORE_THAN_TALLIED:
        for summary in summaries:
            summary.follow(metric_id, time, value, process)


def _growth_statistic(growth: Growth, covered_seconds: float) -> Statistic:
    if growth.per_hour is None or growth.low is None or growth.high is None:
        return Statistic(None, growth.unit, growth.sample_count, covered_seconds, growth.reason)
    interval = growth.low, growth.high
    return Statistic(growth.per_hour, growth.unit, growth.sample_count, covered_seconds, None, interval)


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor
