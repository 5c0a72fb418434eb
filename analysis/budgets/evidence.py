"""Whether enough stands behind a statistic to rely on it. Budgets and comparisons both ask."""

from typing import NamedTuple

from perfowl.analysis.budgets.catalogue import metrics_behind, statistics_of
from perfowl.analysis.budgets.coverage import Span, coverage, recorded
from perfowl.analysis.definitions import STARTUP_IDS
from perfowl.analysis.scenes import POOLED_NAMES
from perfowl.protocol.plan import LaunchMode
from perfowl.protocol.records import IncidentKind
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import Incident, PooledScene, Report, Scene
from perfowl.protocol.sources import Source
from perfowl.protocol.values import Failure

USUAL_MIN_COVERAGE = 0.95
NO_VALUE = "no-value"

# Each has samples only while the app lives.
_SIGNS_OF_LIFE = [m.id for m in METRICS if m.source in (Source.SYSMON_PROCESS, Source.DISPLAY)]
_DEATHS = (IncidentKind.CRASH, IncidentKind.JETSAM, IncidentKind.WATCHDOG, IncidentKind.EXIT)
# Nobody chose these ends, so without a planned one there is no telling how much is missing.
_UNCHOSEN_STOPS = {
    "app-exit": "the app died",
    "disk-full": "the disk filled",
    "interrupted": "the recorder was interrupted",
    "client-gone": "the program that began it went away",
    "closed": "the program that began it went away",
}
_ROUNDING = 1e-9


class Finding(NamedTuple):
    """`coverage` is None where it does not apply. Without a doubt, the value can be relied on."""

    value: float | int | None
    coverage: float | None
    doubt: Failure | None


class Evidence:
    """Of a whole session, or of one scene in it."""

    def __init__(self, report: Report, scene: Scene | PooledScene | None = None) -> None:
        self._report, self._scene = report, scene
        self._figures = scene or report
        self.statistics = statistics_of(self._figures)
        whole, timeline = recorded(report), report.timeline
        self._span = Span(scene.start_s, scene.end_s) if isinstance(scene, Scene) else whole
        self._seconds = scene.seconds if isinstance(scene, PooledScene) else self._span.seconds
        # A scene that was over before the stop has lost nothing by it. Repeats may have.
        self._cut_short = self._span.end_s >= whole.end_s and timeline.stop_cause != "duration"
        planned_s = (timeline.planned_s or 0) * (timeline.speed or 1)
        self._unrecorded_s = max(planned_s - whole.seconds, 0.0) if self._cut_short else 0.0
        self._deaths = [i for i in report.incidents if i.kind in _DEATHS and i.time_s < self._span.end_s]

    def unexplained_deaths(self) -> list[Incident]:
        """Those that may be crashes or jetsams, though they are not counted as such."""
        return [
            death
            for death in self._deaths
            if death.time_s >= self._span.start_s and death.report_file is None and death.exit_code is None
        ]

    def find(self, name: str, min_coverage: float) -> Finding:
        statistic = self.statistics.get(name)
        if statistic is None or statistic.value is None:
            reason = statistic.reason if statistic else "not-a-launch-series"
            return Finding(None, None, Failure(NO_VALUE, f"It has no value ({reason})."))
        metric_ids = metrics_behind(name, self._figures)
        if metric_ids[0] in STARTUP_IDS:
            doubt = self._failed_launches() or self._absent_launches(statistic.sample_count, min_coverage)
            return Finding(statistic.value, None, doubt)
        measured = min(coverage(self._report, self._scene, each, self._unrecorded_s) for each in metric_ids)
        alive, pooled = self._alive_share(), self._pooled_share()
        least = min_coverage - _ROUNDING
        doubt = self._failed_launches() or self._unknown_length()
        if doubt is None and self._unrecorded_s > (1 - least) * (self._seconds + self._unrecorded_s):
            cause = self._report.timeline.stop_cause
            doubt = Failure("stopped-early", f"The run ended {self._unrecorded_s:,.1f} s early ({cause}).")
        elif doubt is None and alive < least:
            doubt = Failure("app-died", f"The app is known to have run for {_share(alive)} of the time.")
        elif doubt is None and measured * pooled < least:
            told = (
                f"It covers {_share(measured * pooled)} of the time, where {min_coverage * 100:g}% is needed"
            )
            doubt = Failure("low-coverage", f"{told}{self._cause(metric_ids)}.")
        return Finding(statistic.value, min(measured * pooled, alive), doubt)

    def _failed_launches(self) -> Failure | None:
        if (series := self._report.series) and series.failed:
            return Failure("failed-launches", f"{series.failed} of {series.count} launches failed.")
        return None

    def _absent_launches(self, measured: int, min_coverage: float) -> Failure | None:
        count = self._report.series.count if self._report.series else 1
        if measured and measured >= (min_coverage - _ROUNDING) * count:
            return None
        return Failure("too-few-launches", f"It was measured in {measured} of {count} launches.")

    def _unknown_length(self) -> Failure | None:
        timeline = self._report.timeline
        if timeline.attached_s is None:
            return Failure("never-attached", "The session ended before recording began.")
        why = _UNCHOSEN_STOPS.get(timeline.stop_cause or "interrupted")
        if not self._cut_short or timeline.planned_s is not None or why is None:
            return None
        if timeline.stop_cause == "app-exit" and self._ended_cleanly():
            return None
        return Failure("stopped-early", f"The run had no planned end, and stopped because {why}.")

    def _ended_cleanly(self) -> bool:
        return bool(self._deaths) and all(death.exit_code == 0 for death in self._deaths)

    def _alive_share(self) -> float:
        """The app lives until its first death, and after that only while it shows signs of life."""
        report, span = self._report, self._span
        first_death_s = min((death.time_s for death in self._deaths), default=span.end_s)
        if report.incident_count > len(report.incidents) and not report.series:
            first_death_s = min(first_death_s, report.incidents[-1].time_s)
        if report.capture_plan.launch_mode is LaunchMode.ATTACH and any(
            "app-not-running" in row.missing_counts for row in report.coverage
        ):
            first_death_s = first_death_s if self._deaths else span.start_s
        if first_death_s >= span.end_s:
            return 1.0
        until_death_s = 0.0 if isinstance(self._scene, PooledScene) else first_death_s - span.start_s
        metrics = self._figures.metrics
        alive_s = max(until_death_s, *(metrics[metric_id].covered_seconds for metric_id in _SIGNS_OF_LIFE))
        expected_s = self._seconds + self._unrecorded_s
        return min(alive_s / expected_s, 1.0) if expected_s else 0.0

    def _pooled_share(self) -> float:
        """Among very many names, a name's earlier repeats are forgotten. Else only nested ones are left out."""
        scene = self._scene
        if isinstance(scene, PooledScene) and self._report.scene_count > POOLED_NAMES:
            return scene.pooled_repeats / scene.repeats
        return 1.0

    def _cause(self, metric_ids: tuple[str, ...]) -> str:
        rows = [row for row in self._report.coverage if row.metric_id in metric_ids]
        reasons = [row.reason for row in rows if row.reason] or [
            reason for row in rows for reason in row.missing_counts if reason != "warmup"
        ]
        return f" ({reasons[0]})" if reasons else ""


def _share(share: float) -> str:
    """Rounded down, so that too little never reads as enough."""
    return f"{int(share * 1000) / 10:g}%"
