"""Every statistic that can be budgeted or compared, and the metrics that are its evidence."""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

from perfowl.analysis import definitions
from perfowl.analysis.definitions import FOOTPRINT, FRAME_TIME, STARTUP_IDS, STATISTICS
from perfowl.protocol.registry import APP_STATE, METRICS
from perfowl.protocol.report import Figures, Statistic, all_statistics
from perfowl.protocol.verdicts import Growth, LeakVerdict

# The metric behind each statistic of the summary. The first prefix that fits holds.
_METRIC_BY_PREFIX = {
    **dict.fromkeys(("fps.med", "fps.one_percent_low", "frame.", "perfdog."), FRAME_TIME),
    "fps.": "ios.foreground.fps",
    "display.": "ios.display.refresh_rate",
    "cpu.app.": definitions.APP_CPU,
    "cpu.total.": definitions.TOTAL_CPU,
    "memory.": FOOTPRINT,
    "network.": "ios.process.network.send_rate",
    "power.system.": "ios.battery.system_power",
    "power.": "ios.battery.power",
    "graphics.": definitions.GRAPHICS_FPS,
    "app.": APP_STATE,
    **{metric_id.removeprefix("ios."): metric_id for metric_id in STARTUP_IDS},
}
_LEAKS = {
    "leaks.footprint": FOOTPRINT,
    "leaks.threads": "ios.process.threads",
    "leaks.mach_ports": "ios.process.mach_ports",
}
_LONGEST_COMPARED = 80


class Entry(NamedTuple):
    unit: str
    metric_ids: tuple[str, ...]


def _entries() -> Iterator[tuple[str, Entry]]:
    for statistic in STATISTICS:
        name = statistic.id
        metric_id = next(found for prefix, found in _METRIC_BY_PREFIX.items() if name.startswith(prefix))
        # Only its report tells a jetsam from a crash.
        yield (
            name,
            Entry(statistic.unit, (metric_id, f"ios.{name}") if name == "app.jetsams" else (metric_id,)),
        )
        if metric_id in STARTUP_IDS:
            yield f"{name}.p90", Entry(statistic.unit, (metric_id,))
    yield "leaks", Entry("count", tuple(_LEAKS.values()))
    for name, metric_id in _LEAKS.items():
        yield name, Entry("count", (metric_id,))
    for metric in (metric for metric in METRICS if metric.numeric):
        yield f"{metric.id}.count", Entry("count", (metric.id,))
        for aspect in ("mean", "min", "max", *(["total"] if definitions.counts_events(metric) else [])):
            yield f"{metric.id}.{aspect}", Entry(metric.unit, (metric.id,))


CATALOGUE = dict(_entries())


def metrics_behind(name: str, figures: Figures) -> tuple[str, ...]:
    if name.startswith("network."):
        scope = figures.network_scope or "process"
        return f"ios.{scope}.network.send_rate", f"ios.{scope}.network.recv_rate"
    return CATALOGUE[name].metric_ids


def statistics_of(figures: Figures) -> dict[str, Statistic]:
    """`all_statistics`, and the leak verdicts as the number of quantities that leak."""
    growths = [figures.leaks.footprint, figures.leaks.threads, figures.leaks.mach_ports]
    each = {name: _leaking([growth]) for name, growth in zip(_LEAKS, growths, strict=True)}
    return all_statistics(figures) | each | {"leaks": _leaking(growths)}


def _leaking(growths: list[Growth]) -> Statistic:
    leaking = sum(growth.verdict is LeakVerdict.LEAK for growth in growths)
    unsure = next((growth for growth in growths if growth.verdict is LeakVerdict.INCONCLUSIVE), None)
    samples, seconds = growths[0].sample_count, growths[0].judged_seconds
    if unsure and not leaking:
        return Statistic(None, "count", samples, seconds, unsure.reason or unsure.verdict)
    return Statistic(leaking, "count", samples, seconds)


def nearest_statistic(typed: str) -> str | None:
    typed = typed[:_LONGEST_COMPARED].strip().lower()
    family, _, aspect = typed.rpartition(".")
    # The summary says `avg` and `peak` where a metric's figures say `mean` and `max`.
    synonym = {"mean": "avg", "average": "avg", "avg": "mean", "max": "peak", "peak": "max"}.get(aspect)
    meant = [typed, f"{family}.{synonym}", f"ios.{typed}", f"{typed}.mean"]
    meant += difflib.get_close_matches(typed, CATALOGUE, n=1)
    return next((name for name in meant if name in CATALOGUE), None)
