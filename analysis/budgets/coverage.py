"""The share of a session or a scene over which one metric was measured."""

from typing import NamedTuple

from perfowl.protocol.registry import APP_STATE, BY_ID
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
_ROUNDING_S = 1e-6
# A scene closes without waiting for their next sample, so its own covered time lacks the last period.
_SLOW = (Source.BATTERY, Source.CRASH_REPORTS)


class Span(NamedTuple):
    start_s: float
    end_s: float

    @property
    def seconds(self) -> float:
        return max(self.end_s - self.start_s, 0.0)

    def within(self, other: "Span") -> "Span":
        return Span(max(self.start_s, other.start_s), min(self.end_s, other.end_s))


def recorded(report: Report) -> Span:
    cutoff_s, attached_s = report.timeline.cutoff_s or 0.0, report.timeline.attached_s
    return Span(cutoff_s if attached_s is None else attached_s, cutoff_s)


def coverage(report: Report, scene: Scene | PooledScene | None, metric_id: str, unrecorded_s: float) -> float:
    """`unrecorded_s` is the time by which the run fell short, for which nothing is allowed."""
    row = next((row for row in report.coverage if row.metric_id == metric_id), None)
    if row is None or not row.sample_count:
        return 0.0
    whole, slow = recorded(report), BY_ID[metric_id].source in _SLOW
    span = Span(scene.start_s, scene.end_s) if isinstance(scene, Scene) else whole
    seconds, covered_s = span.seconds, _in_windows_s(report, row, span)
    # A pulled cable would fit into a slow source's allowance, and most of a short scene into any.
    lost = row.value_quality is Quality.DEGRADED and (slow or scene is not None)
    allowed = [] if lost else _allowed_ends(report, row, span)
    if isinstance(scene, PooledScene):
        # An allowance for each of many short repeats would forgive them all, so only the session's holds.
        repeats = _listed_repeats(report, scene.name)
        allowed = [end.within(repeat) for end in allowed for repeat in repeats]
        # The repeats lack no more than the whole session does.
        seconds, covered_s = scene.seconds, scene.seconds - (whole.seconds - covered_s)
        covered_s = max(covered_s, sum(_in_windows_s(report, row, repeat) for repeat in repeats if slow))
    if scene:
        # The app's state is no number, so it has no figures of its own.
        own = scene.summary["app.crashes"] if metric_id == APP_STATE else scene.metrics[metric_id]
        covered_s = max(own.covered_seconds, covered_s) if slow else own.covered_seconds
    expected_s = max(seconds - sum(end.seconds for end in allowed), covered_s) + unrecorded_s
    return covered_s / expected_s if expected_s > _ROUNDING_S else 1.0


def _listed_repeats(report: Report, name: str) -> list[Span]:
    """One that begins inside another is not pooled."""
    repeats: list[Span] = []
    for scene in report.scenes:
        if scene.name == name and (not repeats or scene.start_s >= repeats[-1].end_s):
            repeats.append(Span(scene.start_s, scene.end_s))
    return repeats


def _in_windows_s(report: Report, row: LedgerRow, span: Span) -> float:
    """The windows that the report does not list are known only by their sum, so this is a lower bound."""
    listed = [Span(window.start_s, window.end_s) for window in row.coverage]
    covered_s = sum(window.within(span).seconds for window in listed)
    if row.window_count > len(listed):
        unlisted = Span(listed[-1].end_s, recorded(report).end_s)
        elsewhere_s = unlisted.seconds - unlisted.within(span).seconds
        covered_s += max(row.covered_seconds - sum(window.seconds for window in listed) - elsewhere_s, 0.0)
    return covered_s


def _allowed_ends(report: Report, row: LedgerRow, span: Span) -> list[Span]:
    """The time before the first sample and after the last that is not held against the metric."""
    phone_s, host_s = _PERIODS_S.get(BY_ID[row.metric_id].source, _USUAL_PERIOD_S)
    allowance_s = _ALLOWED_PERIODS * max(phone_s, host_s * (report.timeline.speed or 1))
    begun = [window for window in row.coverage if window.start_s <= span.end_s]
    if not begun:
        return []
    first_s = next((window.start_s for window in begun if window.end_s >= span.start_s), span.start_s)
    last_s = begun[-1].end_s
    ends = [Span(first_s - allowance_s, first_s), Span(last_s, last_s + allowance_s)]
    # After the last listed window there may be more, and a source that failed was not waiting for a sample.
    unsure = row.window_count > len(row.coverage) or row.collection_state is CollectionState.FAILED
    return [end.within(span) for end in (ends[:1] if unsure and len(begun) == len(row.coverage) else ends)]
