"""What a recording tells its user. `--json` prints each event as one line."""

from perfowl.protocol.device import App, Device
from perfowl.protocol.plan import LaunchMode
from perfowl.protocol.records import IncidentKind, Limitation
from perfowl.protocol.report import Completeness, Snapshot
from perfowl.protocol.sources import Actor
from perfowl.protocol.values import Message

EVENT_SCHEMA_VERSION = 1


class Hello(Message, frozen=True):
    schema_version: int = EVENT_SCHEMA_VERSION
    capabilities: tuple[str, ...] = ("record", "snapshots", "incidents")


class ActorStarted(Message, frozen=True):
    name: Actor
    pid: int
    epoch: int


class AppReady(Message, frozen=True):
    device: Device
    app: App
    state: str
    device_generation: int
    app_generation: int
    capture_plan_hash: str
    limitations: list[Limitation]


class StartAccepted(Message, frozen=True):
    session_id: str
    folder: str


class LaunchRequested(Message, frozen=True):
    mode: LaunchMode


class LaunchAcknowledged(Message, frozen=True):
    pid: int


class Attached(Message, frozen=True):
    pid: int


class Recording(Message, frozen=True):
    session_id: str
    planned_s: float | None


class IncidentSeen(Message, frozen=True, tag="incident"):
    """Sent again under the same number when a crash report reclassifies the incident."""

    number: int
    incident_kind: IncidentKind
    time_s: float
    reason: str


class Diagnostic(Message, frozen=True):
    """Something went wrong, and the recording goes on. `about` names a source or an actor."""

    reason: str
    message: str
    about: str | None = None


class Stopping(Message, frozen=True):
    cause: str


class ReportSealed(Message, frozen=True):
    session_id: str
    final_sequence: int
    seal_hash: str


class SessionSaved(Message, frozen=True):
    session_id: str
    folder: str
    data_completeness: Completeness


class SessionRecovered(Message, frozen=True):
    """A session that failed has been rebuilt, as partial, in another folder."""

    session_id: str
    folder: str
    recovered_folder: str


class ControlRejected(Message, frozen=True):
    """A request was refused before anything was recorded."""

    reason: str
    message: str
    unknown_metric_ids: tuple[str, ...] = ()


class Error(Message, frozen=True):
    """A session or the whole run has failed. With `continues`, a recovery or a next session follows."""

    reason: str
    message: str
    continues: bool = False


Event = (
    Hello
    | ActorStarted
    | AppReady
    | StartAccepted
    | LaunchRequested
    | LaunchAcknowledged
    | Attached
    | Recording
    | Snapshot
    | IncidentSeen
    | Diagnostic
    | Stopping
    | ReportSealed
    | SessionSaved
    | SessionRecovered
    | ControlRejected
    | Error
)
