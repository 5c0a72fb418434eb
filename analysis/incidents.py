"""The app's deaths and resource reports. Several records may each tell part of one incident."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context
from perfowl.analysis.ledger import Emit
from perfowl.protocol.derived import IncidentClosed
from perfowl.protocol.events import IncidentSeen
from perfowl.protocol.records import AppExit, CrashReport, IncidentKind, Stored
from perfowl.protocol.report import LISTED, Incident, IncidentScreenshot

# A report can still reclassify any of this many latest incidents.
_OPEN_INCIDENTS = 64
# Darwin's numbers, which are not the host's.
_SIGNALS = dict(
    enumerate(
        ["HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "EMT", "FPE", "KILL", "BUS", "SEGV", "SYS", "PIPE"], 1
    )
) | {14: "ALRM", 15: "TERM", 24: "XCPU", 25: "XFSZ"}


@dataclass
class _Open:
    number: int
    pid: int | None
    host_ns: int
    time: int | None = None
    exit: AppExit | None = None
    report: CrashReport | None = None
    footprint_bytes: int | None = None
    screenshots: list[IncidentScreenshot] = field(default_factory=list)

    def verdict(self) -> tuple[IncidentKind, str]:
        ended, report = self.exit, self.report
        if ended and ended.by_recorder:
            return IncidentKind.KILLED, "replaced by the cold launch"
        if report:
            return report.verdict, report.reason or "no reason in the report"
        if ended and ended.signal:
            name = _SIGNALS.get(ended.signal)
            return IncidentKind.CRASH, f"SIG{name}" if name else f"signal {ended.signal}"
        code = ended.exit_code if ended else None
        return IncidentKind.EXIT, "the phone gave no cause" if code is None else f"exit code {code}"


class Incidents:
    def __init__(
        self, clock: Clock, context: Context, emit: Emit, announce: Callable[[IncidentSeen], None]
    ) -> None:
        self._clock = clock
        self._context = context
        self._emit = emit
        self._announce = announce
        self._open: list[_Open] = []
        self._numbered = 0
        self._listed: list[Incident] = []
        self._closed: Counter[IncidentKind] = Counter()
        # Of each recent process of the app: its pid, and its last footprint.
        self._pids: dict[int, int] = {}
        self._footprints: dict[int, int] = {}

    def followed(self, process: int, pid: int) -> None:
        self._pids[process] = pid
        for table in (self._pids, self._footprints):
            table.pop(process - 2 * _OPEN_INCIDENTS, None)

    def footprint(self, process: int, size_bytes: int) -> None:
        self._footprints[process] = size_bytes

    def exited(self, record: AppExit) -> None:
        incident = next((i for i in reversed(self._open) if self._awaits(i, record)), None)
        incident = incident or self._begin(record.pid, record.host_ns)
        before = incident.verdict() if incident.exit or incident.report else None
        if earlier := incident.exit:
            record = AppExit(
                process=record.process,
                pid=record.pid,
                host_ns=earlier.host_ns,
                ticks=earlier.ticks or record.ticks,
                exit_code=record.exit_code if earlier.exit_code is None else earlier.exit_code,
                signal=earlier.signal or record.signal,
                by_recorder=earlier.by_recorder or record.by_recorder,
            )
        incident.exit, incident.host_ns = record, record.host_ns
        if record.ticks is not None:
            incident.time = self._clock.from_ticks(record.ticks)
        self._tell(incident, before)

    def reported(self, record: CrashReport) -> None:
        time = None if record.unix_s is None else self._clock.from_unix(record.unix_s)
        deaths = [i for i in self._open if i.exit and not i.report and i.pid == record.pid]
        if deaths and record.verdict is not IncidentKind.RESOURCE:
            # A pid can be reused, so take the death that is nearest in time.
            near = self._clock.from_host(record.host_ns) if time is None else time
            incident = min(deaths, key=lambda death: abs(self._time(death) - near))
            before = incident.verdict()
        elif record.pid in self._pids.values() if time is None else time >= 0:
            incident, before = self._begin(record.pid, record.host_ns), None
            process = max((process for process, pid in self._pids.items() if pid == record.pid), default=0)
            incident.footprint_bytes = self._footprints.get(process)
            # A report's clock is too coarse to be trusted over the moment that it was found.
            incident.time = None if time is None else min(time, self._clock.from_host(record.host_ns))
        else:
            return
        incident.report = record
        self._tell(incident, before)

    def illustrate(self, number: int, time: int, stored: Stored) -> None:
        for incident in self._open:
            if incident.number == number:
                incident.screenshots.append(IncidentScreenshot(self._clock.seconds(time), stored))

    def advance(self) -> None:
        """Date by the host's clock while the mappings around that moment are still at hand."""
        for incident in self._open:
            if incident.time is None and incident.host_ns <= self._clock.mapped_host_ns:
                incident.time = self._clock.from_host(incident.host_ns)

    def finish(self) -> None:
        while self._open:
            self._close_oldest()

    def kinds(self) -> Counter[IncidentKind]:
        return self._closed + Counter(
            i.verdict()[0] for i in self._open if self._time(i) < self._context.horizon
        )

    def listed(self) -> list[Incident]:
        return sorted(self._listed, key=lambda incident: incident.time_s)

    @staticmethod
    def _awaits(incident: _Open, record: AppExit) -> bool:
        if incident.exit:
            return (incident.exit.process, incident.pid) == (record.process, record.pid)
        return incident.pid == record.pid and incident.verdict()[0] is not IncidentKind.RESOURCE

    def _begin(self, pid: int | None, host_ns: int) -> _Open:
        if len(self._open) == _OPEN_INCIDENTS:
            self._close_oldest()
        self._numbered += 1
        self._open.append(_Open(self._numbered, pid, host_ns))
        return self._open[-1]

    def _time(self, incident: _Open) -> int:
        return self._clock.from_host(incident.host_ns) if incident.time is None else incident.time

    def _tell(self, incident: _Open, before: tuple[IncidentKind, str] | None) -> None:
        kind, reason = incident.verdict()
        if (kind, reason) != before:
            self._announce(
                IncidentSeen(incident.number, kind, self._clock.seconds(self._time(incident)), reason)
            )

    def _close_oldest(self) -> None:
        held = self._open.pop(0)
        time, cutoff = self._time(held), self._context.cutoff
        if cutoff is not None and time >= cutoff:
            return
        kind, reason = held.verdict()
        ended, report = held.exit, held.report
        # A dead process's last row may follow the news of its death.
        sampled = self._footprints.get(ended.process) if ended and ended.process else held.footprint_bytes
        incident = Incident(
            number=held.number,
            kind=kind,
            time_s=self._clock.seconds(time),
            reason=reason,
            pid=held.pid,
            exit_code=ended.exit_code if ended else None,
            signal=ended.signal if ended else None,
            last_footprint_bytes=(report.footprint_bytes if report else None) or sampled,
            report_file=report.stored if report else None,
            screenshots=sorted(held.screenshots, key=lambda screenshot: screenshot.time_s),
        )
        self._emit(IncidentClosed(incident.time_s, incident))
        self._closed[kind] += 1
        if len(self._listed) < LISTED:
            self._listed.append(incident)
