"""What a recording tells its user. `--json` prints each event as one line."""

from perfowl.protocol.device import App, AttachedDevice, Condition, Device
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.judgement import Judgement
from perfowl.protocol.plan import LaunchMode, UnknownMetricsError
from perfowl.protocol.records import IncidentKind, Limitation
from perfowl.protocol.report import Completeness, Snapshot
from perfowl.protocol.sources import Actor
from perfowl.protocol.values import Failure, Message, Value

EVENT_SCHEMA_VERSION = 1


class Hello(Message, frozen=True):
    schema_version: int = EVENT_SCHEMA_VERSION
    capabilities: tuple[str, ...] = ("record", "snapshots", "incidents", "scenes", "conditions", "launches")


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


class Verdict(Message, frozen=True):
    """A saved session has been judged against its budgets."""

    judgement: Judgement


class LaunchFinished(Message, frozen=True):
    """One launch of a series is over. Its phases are in the report."""

    number: int
    total: int
    failure: Failure | None


class _Reply(Message, frozen=True, kw_only=True):
    """The generations and the hash are those that held when the command was settled."""

    request_id: int | str | None = None
    device_generation: int = 0
    app_generation: int = 0
    capture_plan_hash: str | None = None


class Answer(Value, frozen=True, omit_defaults=True):
    """Each command fills in only what it was asked for."""

    device: Device | None = None
    devices: list[AttachedDevice] | None = None
    apps: list[App] | None = None
    conditions: list[Condition] | None = None
    session_id: str | None = None
    folder: str | None = None
    data_completeness: Completeness | None = None
    scene: int | None = None


class Done(_Reply, frozen=True, kw_only=True):
    answer: Answer


class ControlRejected(_Reply, frozen=True, kw_only=True):
    """`wrong_input` says that the command itself is at fault, and not the phone or the host."""

    reason: str
    message: str
    wrong_input: bool
    unknown_metric_ids: tuple[str, ...] = ()


class Error(Message, frozen=True):
    """A session has failed and is not saved, or, without a session id, the whole run has."""

    reason: str
    message: str
    session_id: str | None = None
    folder: str | None = None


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
    | Verdict
    | LaunchFinished
    | Done
    | ControlRejected
    | Error
)


def answer_of(reply: Done | ControlRejected) -> Answer:
    """A rejection is raised as the error that it was."""
    if isinstance(reply, Done):
        return reply.answer
    if reply.unknown_metric_ids:
        raise UnknownMetricsError(list(reply.unknown_metric_ids))
    raise (InputError if reply.wrong_input else PerfowlError)(reply.reason, reply.message)
