"""The present state of each phone, for the live table and for Prometheus, which read it from other threads."""

import time
from enum import StrEnum

from msgspec.structs import replace

from perfowl.protocol import events
from perfowl.protocol.records import IncidentKind
from perfowl.protocol.report import Snapshot
from perfowl.protocol.status import Status
from perfowl.protocol.values import Value
from perfowl.rig.jobs import Result
from perfowl.rig.news import DeviceEvent, DeviceFound, News


class Stage(StrEnum):
    WAITING = "waiting"
    STARTING = "starting"
    RECORDING = "recording"
    RECONNECTING = "reconnecting"
    SAVING = "saving"
    FINISHED = "finished"
    MISSING = "missing"


class Row(Value, frozen=True):
    """Times are `time.monotonic()`."""

    phone: DeviceFound
    stage: Stage = Stage.WAITING
    repeat: int = 1
    began: float | None = None
    snapshot: Snapshot | None = None
    snapshot_at: float | None = None
    incidents: int = 0
    last_incident: int = 0
    diagnostics: int = 0
    statuses: tuple[Status, ...] = ()

    def value(self, metric_id: str) -> float | None:
        """Only what is being measured now."""
        latest = self.snapshot and self.stage is Stage.RECORDING and self.snapshot.metrics.get(metric_id)
        return latest.value if latest and isinstance(latest.value, int | float) else None

    @property
    def lost_data(self) -> bool | None:
        return (
            None if self.snapshot is None else any(problem.loses_data for problem in self.snapshot.problems)
        )


class Board:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, bool], Row] = {}

    def rows(self) -> list[Row]:
        return list(self._rows.copy().values())

    def take(self, news: News) -> None:
        match news:
            case DeviceFound():
                self._rows[news.device_name, True] = Row(news)
            case Result(repeat=None):
                phone = DeviceFound(news.device_name, news.udid or "", None, None, 0)
                self._rows[news.device_name, False] = Row(
                    phone, Stage.MISSING, statuses=(news.outcome.status,)
                )
            case Result():
                row = self._rows[news.device_name, True]
                statuses = (*row.statuses, news.outcome.status)
                stage = Stage.FINISHED if len(statuses) == row.phone.repeats else Stage.WAITING
                self._rows[news.device_name, True] = replace(
                    row, stage=stage, statuses=statuses, snapshot=None
                )
            case DeviceEvent():
                row = self._rows[news.device_name, True]
                # From another host, an event may come after its job's result.
                if news.repeat > len(row.statuses):
                    self._rows[news.device_name, True] = _after(replace(row, repeat=news.repeat), news.event)


def _after(row: Row, event: events.Event) -> Row:
    match event:
        case Snapshot():
            return replace(row, snapshot=event, snapshot_at=time.monotonic())
        case events.AppReady():
            return replace(row, stage=Stage.STARTING, snapshot=None, last_incident=0)
        case events.Recording():
            return replace(row, stage=Stage.RECORDING, began=time.monotonic())
        case events.IncidentSeen() if (
            event.number > row.last_incident and event.incident_kind is not IncidentKind.KILLED
        ):
            return replace(row, incidents=row.incidents + 1, last_incident=event.number)
        case events.Diagnostic():
            stage = row.stage
            if stage is Stage.RECORDING and event.reason == "no-device":
                stage = Stage.RECONNECTING
            elif stage is Stage.RECONNECTING and event.reason == "reconnected":
                stage = Stage.RECORDING
            return replace(row, stage=stage, diagnostics=row.diagnostics + 1)
        case events.Stopping() | events.Error():
            return replace(row, stage=Stage.SAVING)
    return row
