"""The share of a session or a scene over which one metric was measured."""

from typing import NamedTuple

from perfowl.analysis.definitions import APP_STATE
from perfowl.protocol.registry import BY_ID
from perfowl.protocol.report import CollectionState, LedgerRow, PooledScene, Quality, Report, Scene
from perfowl.protocol.sources import Source

# The time from one sample to the next: that of the phone's own pace, and that of the host's polls.
_PERIODS_S = {
    Source.PROCESS_NETWORK: (0, 1),
    Source.ENERGY: (0, 1),
    Source.LIFECYCLE: (0, 2),
    Source.CRASH_REPORTS: (0, 5),
    Source.BATTERY: (20, 2),
}
_USUAL_PERIOD_S = (1, 0)
_ALLOWED_PERIODS = 2
# A scene closes without waiting for their next sample, so its own covered time lacks the last period.
_SLOW = (Source.BATTERY, Source.CRASH_REPORTS)


class Span(NamedTuple):
    start_s: float
    end_s: float

    @property
    def seconds(self) -> float:
        return max(self.end_s - self.start_s, 0.0)


class _Measured(NamedTuple):
    covered_s: float
    # Time before the first sample and after the last that is not held against the metric.
    allowed_s: float


def recorded(report: Report) -> Span:
    cutoff_s, attached_s = report.timeline.cutoff_s or 0.0, report.timeline.attached_s
    return Span(cutoff_s if attached_s is None else attached_s, cutoff_s)


def coverage(report: Report, scene: Scene | PooledScene | None, metric_id: str, unrecorded_s: float) -> float:
    """`unrecorded_s` is the time by which the run fell short, for which nothing is allowed."""
    row = next((row for row in report.coverage if row.metric_id == metric_id), None)
    if row is None or not row.sample_count:
        return 0.0
    whole = recorded(report)
    seconds, (covered_s, allowed_s) = whole.seconds, _measure(report, row, whole)
    if scene:
        missing_in_session_s = max(seconds - covered_s, 0.0)
        if isinstance(scene, Scene):
            span = Span(scene.start_s, scene.end_s)
            seconds, (in_windows_s, allowed_s) = span.seconds, _measure(report, row, span)
        else:
            # An allowance for each of many short repeats would forgive them all, so the session's holds.
            seconds, in_windows_s = scene.seconds, 0.0
        # The app's state is no number, so it has no figures of its own.
        figures = scene.summary["app.crashes"] if metric_id == APP_STATE else scene.metrics[metric_id]
        covered_s = figures.covered_seconds
        if BY_ID[metric_id].source in _SLOW:
            covered_s = max(covered_s, in_windows_s, seconds - missing_in_session_s)
    expected_s = max(seconds - allowed_s, covered_s) + unrecorded_s
    return covered_s / expected_s if expected_s > 0 else 1.0


def _measure(report: Report, row: LedgerRow, span: Span) -> _Measured:
    source, listed = BY_ID[row.metric_id].source, row.coverage
    inside = [
        Span(max(window.start_s, span.start_s), min(window.end_s, span.end_s))
        for window in listed
        if window.start_s <= span.end_s and span.start_s <= window.end_s
    ]
    if not inside:
        return _Measured(0.0, 0.0)
    covered_s = sum(window.seconds for window in inside)
    phone_s, host_s = _PERIODS_S.get(source, _USUAL_PERIOD_S)
    allowance_s = _ALLOWED_PERIODS * max(phone_s, host_s * report.timeline.speed)
    if source in _SLOW and row.value_quality is Quality.DEGRADED:
        # A pulled cable would fit into so long an allowance.
        allowance_s = 0.0
    before_s, after_s = inside[0].start_s - span.start_s, span.end_s - inside[-1].end_s
    if listed[-1].end_s < span.end_s:
        if row.window_count > len(listed):
            # The windows that the report does not list are known only by their sum.
            unlisted_s = row.covered_seconds - sum(window.end_s - window.start_s for window in listed)
            later_s = recorded(report).end_s - span.end_s
            covered_s, after_s = covered_s + max(unlisted_s - later_s, 0.0), 0.0
        elif row.collection_state is CollectionState.FAILED:
            after_s = 0.0
    return _Measured(covered_s, min(before_s, allowance_s) + min(after_s, allowance_s))
