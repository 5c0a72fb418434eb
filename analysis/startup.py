"""The session's launch, or its series of launches, from kernel records to the report."""

from perfowl.analysis.books import Books
from perfowl.analysis.clock import Clock
from perfowl.analysis.kernel_frames import frame_ticks
from perfowl.analysis.launch_series import Launches
from perfowl.analysis.readings import Provenance
from perfowl.analysis.traced_launch import TracedLaunch, absent_phases, metric_id_of
from perfowl.protocol.records import AppLaunched, KernelRecords, LaunchAttempt, SessionStarted, TraceBegan
from perfowl.protocol.report import Latest, Launch, LaunchPhase, Series, Statistic

_KEPT_KERNEL_FRAMES = 20_000


class Startup:
    def __init__(self, started: SessionStarted, clock: Clock, books: Books) -> None:
        self._plan = plan = started.plan
        self._clock = clock
        self._trace = TracedLaunch(plan, clock, books)
        self._series = started.launches and Launches(
            started.launches, books, lambda: TracedLaunch(plan, clock, books, clock.mapped_time)
        )
        self._untraced = "see-series" if self._series else plan.untraced_reason()
        self._pid: int | None = None
        self._launch_count = self._series_traces = 0
        self._cutoff: int | None = None
        self._frame_ticks: list[int] = []
        self._shown: dict[str, Latest] | None = None
        self.trace_starts = 0

    def launched(self, record: AppLaunched) -> None:
        self._launch_count += 1
        if self._pid is None and not self._series:
            self._pid, self._shown = record.pid, None
            if record.fresh:
                self._trace.decoder.bind(record.pid)
            else:
                self._untraced = self._untraced or "already-running"

    def step_series(self, record: TraceBegan | LaunchAttempt) -> None:
        if self._series and isinstance(record, TraceBegan):
            self._series_traces += 1
            self._trace = self._series.begin_trace(record.number, self._clock.mapped_time)
        elif self._series and isinstance(record, LaunchAttempt):
            self._series.attempted(record, self._clock.mapped_time)

    def add(self, provenance: Provenance, record: KernelRecords) -> None:
        self._trace.provenance, self._shown = provenance, None
        self._trace.decoder.feed(record.packed)
        if self._plan.compare_frames_ns and len(self._frame_ticks) < _KEPT_KERNEL_FRAMES:
            self._frame_ticks += frame_ticks(record.packed).tolist()

    def note_loss(self) -> None:
        self._trace.decoder.note_loss()

    def kernel_frame_times(self) -> list[int]:
        return [self._trace.time(ticks) for ticks in sorted(set(self._frame_ticks))]

    def show(self) -> dict[str, Latest]:
        """Each phase as soon as it has closed. Until the app reaches UIKit, dyld's may be xpcproxy's."""
        if self._shown is None:
            self._shown = {
                metric_id_of(phase.name): Latest(phase.duration_ms, phase.quality, phase.reason)
                for phase in (self._phases() if self._trace.decoder.settled else [])
            }
        return self._shown

    def finish(self, cutoff: int) -> None:
        self._cutoff, self._shown = cutoff, None
        if self._series:
            self._series.finish(cutoff)
        elif not self._plan.untraced_reason():
            self._trace.commit(self._phases(), cutoff)

    def report(self) -> Launch:
        *phases, total = self._phases()
        return Launch(
            mode="process-cold" if self._plan.launch_mode == "cold" else self._plan.launch_mode,
            pid=self._pid,
            launch_count=self._launch_count,
            core_profile_starts=self._series_traces if self._series else min(self.trace_starts, 1),
            core_profile_restarts=max(self.trace_starts - 1, 0),
            phases=phases,
            total=total,
            mapping_audit=None if self._untraced else self._audit(),
        )

    def series_report(self, summary: dict[str, Statistic]) -> Series | None:
        return self._series.report(summary) if self._series else None

    def _audit(self) -> dict[str, object]:
        audit = self._trace.decoder.audit()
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
        return absent_phases(self._untraced) if self._untraced else self._trace.phases(self._cutoff)
