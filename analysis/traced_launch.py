"""One launch's kernel records to its phases on the session's timeline, and those to samples."""

import msgspec

from perfowl.analysis.books import Books
from perfowl.analysis.clock import Clock
from perfowl.analysis.launch import LaunchDecoder, Phase, PhaseResult, Reason
from perfowl.analysis.readings import Provenance, Sample
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import Failure
from perfowl.protocol.report import LaunchPhase, Quality
from perfowl.protocol.sources import Source

_LATEST_TRACE_S = 3600
_EVENTS_LOST = Failure(Reason.EVENTS_LOST, "The kernel trace lost events during the launch.")
_IN_DOUBT = "attribution-in-doubt"


def metric_id_of(phase: str) -> str:
    return f"ios.startup.{phase}"


def absent_phases(reason: str) -> list[LaunchPhase]:
    """The nine, and then the total."""
    return [LaunchPhase(phase, None, Quality.MISSING, reason, []) for phase in Phase]


class TracedLaunch:
    def __init__(self, plan: CapturePlan, clock: Clock, books: Books, began: int = 0) -> None:
        self._plan = plan
        self._clock = clock
        self._books = books
        self._began = began
        self._offset = clock.from_ticks(0)
        self.decoder = LaunchDecoder()
        self.provenance = Provenance(0, 0)

    def phases(self, cutoff: int | None = None) -> list[LaunchPhase]:
        """The nine, and then the total."""
        return [self._phase(phase, result, cutoff) for phase, result in self.decoder.phases().items()]

    def commit(self, phases: list[LaunchPhase], missing_at: int) -> None:
        """Only a trusted phase is a sample. The others are nulls at `missing_at`."""
        results, ledger = self.decoder.phases(), self._books.ledger
        for phase in phases:
            metric_id, result, time = metric_id_of(phase.name), results[Phase(phase.name)], missing_at
            if metric_id not in self._plan.metric_ids:
                continue
            trusted = phase.quality is Quality.VALID
            reasons = {} if trusted else {metric_id: phase.reason or _IN_DOUBT}
            ledger.tracks[metric_id].windows.close()
            if trusted and result.start_ticks is not None and result.end_ticks is not None:
                ledger.tracks[metric_id].windows.extend(self.time(result.start_ticks), self.provenance.epoch)
                time = self.time(result.end_ticks)
            sample = Sample({metric_id: phase.duration_ms if trusted else None}, reasons, self.provenance)
            self._books.commit(Source.STARTUP, time, sample)
        if any(phase.reason == Reason.EVENTS_LOST for phase in phases):
            ledger.problem(Source.STARTUP, _EVENTS_LOST)

    def time(self, ticks: int) -> int:
        """Kernel records are said to be in mach absolute time. Disbelieve it only if it misses the trace."""
        time, origin = ticks + self._offset, self._clock.origin_continuous_ticks
        if origin is None or abs(time - self._began) <= self._clock.ticks(_LATEST_TRACE_S):
            return time
        return min(time, ticks - origin, key=lambda candidate: abs(candidate - self._began))

    def _phase(self, phase: Phase, result: PhaseResult, cutoff: int | None) -> LaunchPhase:
        absent, ledger = LaunchPhase(phase, None, Quality.MISSING, result.reason, []), self._books.ledger
        if result.ticks is None or result.end_ticks is None:
            failed = ledger.source_reason(ledger.tracks[metric_id_of(Phase.TOTAL)])
            unseen = failed and result.reason == Reason.NOT_SEEN
            return msgspec.structs.replace(absent, reason=failed) if unseen else absent
        if cutoff is not None and self.time(result.end_ticks) >= cutoff:
            return msgspec.structs.replace(absent, reason="after-cutoff")
        seconds = self._clock.seconds
        return LaunchPhase(
            name=phase,
            duration_ms=self._clock.milliseconds(result.ticks),
            quality=Quality.VALID if result.trusted else Quality.DEGRADED,
            reason=None if result.trusted else _IN_DOUBT,
            spans_s=[(seconds(self.time(begin)), seconds(self.time(end))) for begin, end in result.spans],
        )
