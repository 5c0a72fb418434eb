"""Finds the time between each metric's windows, and its reason, in one pass over the derived log."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from perfowl.api.session import Session
from perfowl.protocol.derived import Samples, WindowClosed
from perfowl.protocol.metric import Scope
from perfowl.protocol.records import AppState
from perfowl.protocol.registry import APP_STATE, METRICS
from perfowl.protocol.report import CollectionState, Quality
from perfowl.protocol.sources import Source

_OUTLIVE_THE_APP = (Source.LIFECYCLE, Source.CRASH_REPORTS)
_OF_THE_PROCESS = {
    metric.id for metric in METRICS if metric.scope is Scope.PROCESS and metric.source not in _OUTLIVE_THE_APP
}
_UNEXPLAINED = "not-measured"
# The app's states are committed a few seconds ahead of the frames, at most.
_KEPT_STATES = 256


class Gap(NamedTuple):
    metric_id: str
    start_s: float
    end_s: float
    reason: str


class Gaps:
    """A window of the display is the app's time in front. Any other runs from one value to another."""

    def __init__(self, session: Session) -> None:
        report = session.report
        self._end_s = report.timeline.cutoff_s or 0.0
        self._problems = report.problems
        # A launch phase is one event, with nothing to measure before or after it.
        self._ledger = {
            row.metric_id: row
            for row in report.coverage
            if row.requested and Source.STARTUP not in row.source_ids
        }
        self._display = [name for name, row in self._ledger.items() if Source.DISPLAY in row.source_ids]
        self._display_windows = session.windows(self._display[0]) if self._display else iter(())
        next(self._display_windows, None)
        self._states: deque[tuple[float, object]] = deque(maxlen=_KEPT_STATES)
        self._open_since_s: dict[str, float] = {}
        self._null_reasons: dict[str, str] = {}

    def after(self, closed: WindowClosed) -> Iterator[Gap]:
        start_s, names = closed.window.end_s, [name for name in closed.metric_ids if name in self._ledger]
        if not names or names[0] not in self._display:
            self._open_since_s |= dict.fromkeys(names, start_s)
            return
        following = next(self._display_windows, None)
        if following or start_s < self._end_s:
            state = next((state for time_s, state in reversed(self._states) if time_s <= start_s), None)
            left = state not in (None, AppState.FOREGROUND)
            reason = Quality.NOT_FOREGROUND.value if left else self._loss(names[0])
            reason = "app-not-running" if state == AppState.NOT_RUNNING else reason
            for name in names:
                yield Gap(name, start_s, following.start_s if following else self._end_s, reason)

    def before(self, samples: Samples) -> Iterator[Gap]:
        if APP_STATE in samples.values:
            self._states.append((samples.time_s, samples.values[APP_STATE]))
        for name in [name for name in self._open_since_s if name in samples.values]:
            if samples.values[name] is not None:
                yield self._close(name, samples.time_s)
            # A warm-up follows a gap, and does not explain it.
            elif (reason := samples.reasons[name]) != Quality.WARMUP:
                self._null_reasons.setdefault(name, reason)

    def at_the_end(self) -> Iterator[Gap]:
        """A metric that ran to the end has no gap after its last sample."""
        for name, row in self._ledger.items():
            if not row.window_count:
                yield Gap(name, 0.0, self._end_s, row.reason or _UNEXPLAINED)
            elif name in self._open_since_s and (
                name in self._null_reasons or row.collection_state is CollectionState.FAILED
            ):
                yield self._close(name, self._end_s)

    def _close(self, name: str, end_s: float) -> Gap:
        start_s, reason = self._open_since_s.pop(name), self._null_reasons.pop(name, None)
        # An app can die and be back between two samples, and leave no null.
        if reason is None and name in _OF_THE_PROCESS:
            states = (state for time_s, state in self._states if start_s <= time_s <= end_s)
            reason = "app-not-running" if AppState.NOT_RUNNING in states else None
        return Gap(name, start_s, end_s, reason or self._loss(name))

    def _loss(self, name: str) -> str:
        """The report does not date a source's problems, so where it had several, any may be the cause."""
        sources = self._ledger[name].source_ids
        reasons = [
            problem.reason for problem in self._problems if problem.source in sources and problem.loses_data
        ]
        return " or ".join(reasons) or _UNEXPLAINED
