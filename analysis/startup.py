"""The launch: its kernel records to phases, and the phases to samples once they can no longer change."""

import msgspec

from perfowl.analysis.books import Books
from perfowl.analysis.clock import Clock
from perfowl.analysis.kernel_frames import frame_ticks
from perfowl.analysis.launch import LaunchDecoder, Phase, PhaseResult, Reason
from perfowl.analysis.readings import Provenance, Sample
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import AppLaunched, Failure, KernelRecords
from perfowl.protocol.report import Latest, Launch, LaunchPhase, Quality
from perfowl.protocol.sources import Source

_KEPT_KERNEL_FRAMES = 20_000
_LATEST_TRACE_S = 3600
_EVENTS_LOST = Failure(Reason.EVENTS_LOST, "The kernel trace lost events during the launch.")
_IN_DOUBT = "attribution-in-doubt"


def _metric_id(phase: Phase) -> str:
    return f"ios.startup.{phase}"


class Startup:
    def __init__(self, plan: CapturePlan, clock: Clock, books: Books) -> None:
        self._plan = plan
        self._clock = clock
        self._books = books
        self._decoder = LaunchDecoder()
        self._untraced = plan.untraced_reason()
        self._offset = clock.from_ticks(0)
        self._provenance = Provenance(0, 0)
        self._pid: int | None = None
        self._launch_count = 0
        self._cutoff: int | None = None
        self._frame_ticks: list[int] = []
        self._shown: dict[str, Latest] | None = None
        self.trace_starts = 0

    def launched(self, record: AppLaunched) -> None:
        self._launch_count += 1
        if self._pid is None:
            self._pid, self._shown = record.pid, None
            if record.fresh:
                self._decoder.bind(record.pid)
            else:
                self._untraced = self._untraced or "already-running"

    def add(self, provenance: Provenance, record: KernelRecords) -> None:
        self._provenance, self._shown = provenance, None
        self._decoder.feed(record.packed)
        if self._plan.compare_frames_ns and len(self._frame_ticks) < _KEPT_KERNEL_FRAMES:
            self._frame_ticks += frame_ticks(record.packed).tolist()

    def note_loss(self) -> None:
        self._decoder.note_loss()

    def kernel_frame_times(self) -> list[int]:
        return [self._time(ticks) for ticks in sorted(set(self._frame_ticks))]

    def show(self) -> dict[str, Latest]:
        """Each phase as soon as it has closed. Until the app reaches UIKit, dyld's may be xpcproxy's."""
        if self._shown is None:
            self._shown = {
                _metric_id(Phase(phase.name)): Latest(phase.duration_ms, phase.quality, phase.reason)
                for phase in (self._phases() if self._decoder.settled else [])
            }
        return self._shown

    def finish(self, cutoff: int) -> None:
        self._cutoff, self._shown = cutoff, None
        results = self._decoder.phases()
        for phase in self._phases():
            metric_id, result = _metric_id(Phase(phase.name)), results[Phase(phase.name)]
            if metric_id not in self._plan.metric_ids or self._plan.untraced_reason():
                continue
            trusted = phase.quality is Quality.VALID
            reasons = {} if trusted else {metric_id: phase.reason or _IN_DOUBT}
            sample = Sample({metric_id: phase.duration_ms if trusted else None}, reasons, self._provenance)
            time = cutoff
            if trusted and result.start_ticks is not None and result.end_ticks is not None:
                windows = self._books.ledger.tracks[metric_id].windows
                windows.extend(self._time(result.start_ticks), self._provenance.epoch)
                time = self._time(result.end_ticks)
            self._books.commit(Source.STARTUP, time, sample)
        if not self._untraced and any(result.reason == Reason.EVENTS_LOST for result in results.values()):
            self._books.ledger.problem(Source.STARTUP, _EVENTS_LOST)

    def report(self) -> Launch:
        *phases, total = self._phases()
        return Launch(
            mode="process-cold" if self._plan.launch_mode == "cold" else self._plan.launch_mode,
            pid=self._pid,
            launch_count=self._launch_count,
            core_profile_starts=min(self.trace_starts, 1),
            core_profile_restarts=max(self.trace_starts - 1, 0),
            phases=phases,
            total=total,
            mapping_audit=None if self._untraced else self._audit(),
        )

    def _audit(self) -> dict[str, object]:
        audit = self._decoder.audit()
        return {
            "attributed": audit.attributed,
            "unattributed": audit.unattributed,
            "unknown": audit.unknown,
            "unknownIDs": {f"{debug_id:#010x}": count for debug_id, count in audit.unknown_ids},
            "budget": audit.budget,
            "cutShort": audit.cut_short,
            "tableVersion": audit.table_version,
            "tableHash": audit.table_hash,
        }

    def _phases(self) -> list[LaunchPhase]:
        return [self._phase(phase, result) for phase, result in self._decoder.phases().items()]

    def _phase(self, phase: Phase, result: PhaseResult) -> LaunchPhase:
        absent = LaunchPhase(phase, None, Quality.MISSING, self._untraced, [])
        if self._untraced:
            return absent
        if result.ticks is None or result.end_ticks is None:
            failed = self._books.ledger.source_reason(self._books.ledger.tracks[_metric_id(Phase.TOTAL)])
            reason = failed if failed and result.reason == Reason.NOT_SEEN else result.reason
            return msgspec.structs.replace(absent, reason=reason)
        if self._cutoff is not None and self._time(result.end_ticks) >= self._cutoff:
            return msgspec.structs.replace(absent, reason="after-cutoff")
        seconds = self._clock.seconds
        return LaunchPhase(
            name=phase,
            duration_ms=self._clock.milliseconds(result.ticks),
            quality=Quality.VALID if result.trusted else Quality.DEGRADED,
            reason=None if result.trusted else _IN_DOUBT,
            spans_s=[(seconds(self._time(begin)), seconds(self._time(end))) for begin, end in result.spans],
        )

    def _time(self, ticks: int) -> int:
        """Kernel records are said to be in mach absolute time. Disbelieve it only if it misses the session."""
        time, origin = ticks + self._offset, self._clock.origin_continuous_ticks
        if origin is None or abs(time) <= self._clock.ticks(_LATEST_TRACE_S):
            return time
        return min(time, ticks - origin, key=abs)
