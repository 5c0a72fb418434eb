"""The app's deaths and resource reports. Several records may each tell part of one incident."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context, Waiting
from perfowl.analysis.ledger import Emit
from perfowl.protocol.derived import IncidentClosed
from perfowl.protocol.events import IncidentSeen
from perfowl.protocol.records import AppExit, CrashReport, IncidentKind, Stored
from perfowl.protocol.report import LISTED, Incident, IncidentScreenshot

# A report can still reclassify any of this many latest incidents.
_OPEN_INCIDENTS = 64
_KEPT_FOOTPRINTS = 4096
# An app that died every two seconds all night would not have this many in one scene.
_KEPT_FOR_SCENES = 20_000
# A report gives its time to the second, and is written a while after the death.
_COARSE_S = 2
_WRITTEN_WITHIN_S = 120
# Darwin's numbers, which are not the host's.
_SIGNALS = dict(
    enumerate(
        ["HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "EMT", "FPE", "KILL", "BUS", "SEGV", "SYS", "PIPE"], 1
    )
) | {14: "ALRM", 15: "TERM", 24: "XCPU", 25: "XFSZ"}


@dataclass
class _Life:
    """One process of the app. It was alive at or after `followed_at`."""

    pid: int
    followed_at: int
    footprint_bytes: int | None = None


@dataclass
class _Open:
    number: int
    pid: int | None
    life: _Life | None
    exit: AppExit | None = None
    exited_at: int | None = None
    report: CrashReport | None = None
    reported_at: int = 0
    # The last sample before `reported_at`, for an incident that the process may outlive.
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
        self._recently_closed: deque[tuple[int, IncidentKind]] = deque(maxlen=_KEPT_FOR_SCENES)
        self._lives: dict[int | None, _Life] = {}
        self._footprints: deque[tuple[int, _Life, int]] = deque(maxlen=_KEPT_FOOTPRINTS)
        # A report waits until the polls have passed it, so that the death that it explains is known.
        self._reports: Waiting[CrashReport] = Waiting(clock, context)

    def followed(self, process: int, pid: int) -> None:
        self._lives[process] = _Life(pid, self._clock.mapped_time)
        if len(self._lives) > 2 * _OPEN_INCIDENTS:
            del self._lives[next(iter(self._lives))]

    def footprint(self, time: int, process: int, size_bytes: int) -> None:
        if life := self._lives.get(process):
            life.footprint_bytes = size_bytes
            self._footprints.append((time, life, size_bytes))
            for incident in self._open:
                if incident.life is life and time <= incident.reported_at:
                    incident.footprint_bytes = size_bytes

    def exited(self, record: AppExit) -> None:
        life = self._lives.get(record.process)
        incident = next((i for i in reversed(self._open) if self._awaits(i, record, life)), None)
        before = incident.verdict() if incident else None
        incident = incident or self._begin(record.pid, life)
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
        incident.exit, incident.exited_at, incident.life = record, None, life
        self._tell(incident, before)

    def reported(self, record: CrashReport) -> None:
        self._reports.add(record, record.host_ns)

    def illustrate(self, number: int, time: int, stored: Stored) -> None:
        for incident in self._open:
            if incident.number == number:
                incident.screenshots.append(IncidentScreenshot(self._clock.seconds(time), stored))

    def advance(self) -> None:
        # Date each exit while the mappings around that moment are still at hand.
        for incident in self._open:
            if (
                incident.exited_at is None
                and (ended := incident.exit)
                and self._context.can_date(ended.host_ns)
            ):
                incident.exited_at = self._clock.date(ended.host_ns, ended.ticks)
        # A report that is found after the cutoff can still explain a death before it.
        for found_at, record in self._reports.release():
            self._take_report(record, found_at)

    def finish(self) -> None:
        while self._open:
            self._close_oldest()

    def kinds(self) -> Counter[IncidentKind]:
        if not self._open:
            return self._closed
        return self._closed + Counter(
            i.verdict()[0] for i in self._open if self._time(i) < self._context.horizon
        )

    def kinds_between(self, start: int, end: int) -> Counter[IncidentKind]:
        dated = [*self._recently_closed, *((self._time(i), i.verdict()[0]) for i in self._open)]
        return Counter(kind for time, kind in dated if start <= time < end)

    def listed(self) -> list[Incident]:
        return sorted(self._listed, key=lambda incident: incident.time_s)

    def _take_report(self, record: CrashReport, found_at: int) -> None:
        written_at = None if record.unix_s is None else self._clock.from_unix(record.unix_s, record.host_ns)
        # A report's clock is too coarse to be trusted over the moment that it was found.
        time = found_at if written_at is None else min(written_at, found_at)
        # A pid can be reused, so a report is about a process that had it at the time.
        lives = [
            life for life in self._lives.values() if life.pid == record.pid and self._began_by(life, time)
        ]
        deaths = [
            i
            for i in self._open
            if IncidentKind.RESOURCE not in (record.verdict, i.verdict()[0])
            and record.pid is not None
            and i.pid == record.pid
            and self._began_by(i.life, time)
            and (written_at is None or time <= self._time(i) + self._clock.ticks(_WRITTEN_WITHIN_S))
        ]
        if deaths:
            incident = min(deaths, key=lambda death: abs(self._time(death) - time))
            if incident.report:
                return
            before = incident.verdict()
        elif lives if written_at is None else time >= 0:
            incident, before = self._begin(record.pid, lives[-1] if lives else None), None
            sizes = (
                size for at, life, size in reversed(self._footprints) if life is incident.life and at <= time
            )
            incident.footprint_bytes = next(sizes, None)
        else:
            return
        incident.report, incident.reported_at = record, time
        self._tell(incident, before)

    def _began_by(self, life: _Life | None, time: int) -> bool:
        return (life.followed_at if life else 0) <= time + self._clock.ticks(_COARSE_S)

    def _awaits(self, incident: _Open, record: AppExit, life: _Life | None) -> bool:
        if incident.pid != record.pid:
            return False
        if incident.exit:
            return incident.exit.process == record.process
        return incident.verdict()[0] is not IncidentKind.RESOURCE and self._began_by(
            life, incident.reported_at
        )

    def _begin(self, pid: int | None, life: _Life | None) -> _Open:
        if len(self._open) == _OPEN_INCIDENTS:
            self._close_oldest()
        self._numbered += 1
        self._open.append(_Open(self._numbered, pid, life))
        return self._open[-1]

    def _time(self, incident: _Open) -> int:
        if (ended := incident.exit) is None:
            return incident.reported_at
        time = (
            self._clock.date(ended.host_ns, ended.ticks) if incident.exited_at is None else incident.exited_at
        )
        # A death that only the process list told of may have been noticed long after.
        only_listed = (ended.ticks, ended.exit_code, ended.signal) == (None, None, None)
        return min(time, incident.reported_at) if only_listed and incident.report else time

    def _tell(self, incident: _Open, before: tuple[IncidentKind, str] | None) -> None:
        kind, reason = incident.verdict()
        if (kind, reason) != before:
            self._announce(
                IncidentSeen(incident.number, kind, self._clock.seconds(self._time(incident)), reason)
            )

    def _close_oldest(self) -> None:
        held = self._open.pop(0)
        time = self._time(held)
        if self._context.final and time >= self._context.horizon:
            return
        kind, reason = held.verdict()
        ended, report = held.exit, held.report
        # A dead process's last row may follow the news of its death.
        sampled = held.life.footprint_bytes if ended and held.life else held.footprint_bytes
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
        self._recently_closed.append((time, kind))
        if len(self._listed) < LISTED:
            self._listed.append(incident)
