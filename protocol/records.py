"""The records of the raw log: everything that the analysis may know.

`host_ns` is the host's monotonic clock. `ticks` are mach absolute time unless the name says continuous.
`process` numbers the app's processes in the order that they were followed, since a pid can be reused.
"""

from enum import StrEnum

from perfowl.protocol.commands import LaunchSeries
from perfowl.protocol.device import App, Device
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.sources import Actor, Source
from perfowl.protocol.values import Failure as Failure
from perfowl.protocol.values import Message, Value

Field = int | float | list[float] | None

# Fields that a source adds to its readings for the analysis.
PAGE_SIZE = "pageSize"
EXTERNAL_SUPPLY = "ExternalConnected"
GAUGE_TIME = "time"
GAUGE_DELTA = "net.bytes.delta"

# Reasons that one process gives and another acts on.
UNSUPPORTED_SCHEMA = "unsupported-schema"
COLUMNS_MISMATCH = "columns-mismatch"
ROW_ABSENT = "row-absent"
ATTACHMENT_LOST = "attachment-lost"


class PreparationState(StrEnum):
    PENDING = "pending"
    PREPARING = "preparing"
    PREPARED = "prepared"
    NOT_APPLICABLE = "not-applicable"
    UNSUPPORTED = "unsupported"
    FAILED = "failed"


class AppState(StrEnum):
    FOREGROUND = "foreground"
    BACKGROUND = "background"
    SUSPENDED = "suspended"
    NOT_RUNNING = "not-running"
    # Running, but not known to be in front or behind. Recent iOS says no more in its notifications.
    UNKNOWN = "unknown"


class IncidentKind(StrEnum):
    CRASH = "crash"
    JETSAM = "jetsam"
    WATCHDOG = "watchdog"
    RESOURCE = "resource"
    EXIT = "exit"
    KILLED = "killed"


class ClockMapping(Message, frozen=True):
    """The phone's clocks at the middle of one call.

    `rate` is device time per host time as measured, to within `rate_error`.
    """

    host_ns: int
    round_trip_ns: int
    rate: float
    rate_error: float
    ticks: int
    continuous_ticks: int | None
    unix_s: float | None
    timebase: tuple[int, int]


class SessionStarted(Message, frozen=True):
    """Always the first record. Its clock mapping is time zero."""

    session_id: str
    started_at: str
    plan: CapturePlan
    device: Device
    app: App
    labels: dict[str, str]
    planned_ns: int | None
    previous_session_id: str | None
    clock: ClockMapping
    launches: LaunchSeries | None = None


class Tick(Message, frozen=True):
    """The supervisor has said all that it will about earlier times."""

    host_ns: int


class RecordingBegan(Message, frozen=True):
    """The app is attached. The planned duration counts from here."""

    host_ns: int


class SceneBegan(Message, frozen=True):
    number: int
    name: str
    host_ns: int


class SceneEnded(Message, frozen=True):
    """A scene without one of these ends at the cutoff."""

    number: int
    host_ns: int
    outcome: str | None


class Noted(Message, frozen=True):
    host_ns: int
    text: str


class ConditionChanged(Message, frozen=True):
    """The phone has confirmed a condition, or its end. The end of dvt's connection ends one too."""

    host_ns: int
    condition: str | None


class LaunchAttempt(Message, frozen=True):
    """One launch of a series, numbered from 1 with the warm-ups. The kernel trace of that number is its own."""

    number: int
    pid: int | None
    failure: Failure | None


class TraceBegan(Message, frozen=True):
    """The kernel records that follow are those of this launch of a series."""

    number: int


class StopAccepted(Message, frozen=True):
    host_ns: int
    cause: str


class Recovered(Message, frozen=True):
    """The last record of a session that was rebuilt from an interrupted one. It is a stop, if none came."""

    host_ns: int


class ActorEnded(Message, frozen=True):
    """The writer has taken the last record of an actor. No failure means that it confirmed its end."""

    actor: Actor
    failure: Failure | None


class HighWater(Message, frozen=True):
    """The most that an actor's queue has held, and the longest that a record has waited in it."""

    queue_bytes: int
    lag_ns: int


class Limitation(Message, frozen=True):
    """Metrics of a source that will have no more values, or all of them if none is named."""

    source: Source
    state: PreparationState
    failure: Failure
    metric_ids: tuple[str, ...] = ()


class SourceStarted(Message, frozen=True):
    source: Source


class SourceEnded(Message, frozen=True):
    source: Source
    failure: Failure | None = None


class Loss(Message, frozen=True):
    """Data of a source went missing at this point of its stream."""

    source: Source
    reason: str
    count: int | None


class Reading(Message, frozen=True):
    """One sample, under the phone's own field names, or the reason that there is none.

    It is dated by `ticks` where the phone dates it, else by `host_ns`.
    """

    source: Source
    host_ns: int
    fields: dict[str, Field]
    ticks: int | None = None
    process: int | None = None
    missing: str | None = None


class TraceClock(Message, frozen=True):
    """The signpost stream's own time mapping. It comes before any frame."""

    host_ns: int
    ticks: int
    continuous_ticks: int
    unix_s: float | None
    timebase: tuple[int, int]


class Frames(Message, frozen=True):
    """The frames of one message, packed as `protocol.frames.FRAME`; none, if the stream only advanced."""

    packed: bytes
    latest_continuous_ticks: int | None
    wire_bytes: int


class KernelRecords(Message, frozen=True):
    """Whole 64-byte kernel records, with every argument that could hold text zeroed."""

    packed: bytes


class AppLaunched(Message, frozen=True):
    """The launch call returned. `fresh` is false if it only brought a running process to the front."""

    pid: int
    fresh: bool
    requested_host_ns: int
    acknowledged_host_ns: int


class AppFollowed(Message, frozen=True):
    """A process has been identified as the app."""

    process: int
    pid: int


class AppNotice(Message, frozen=True):
    process: int
    ticks: int
    state: AppState


class AppPoll(Message, frozen=True):
    """What the process list said at some moment between two readings of the clock."""

    begin_ticks: int
    end_ticks: int
    process: int | None
    foreground: bool


class AppExit(Message, frozen=True):
    """A process of the app ended. One that the launch replaced was never followed, so it has no number."""

    process: int | None
    pid: int
    host_ns: int
    ticks: int | None = None
    exit_code: int | None = None
    signal: int | None = None
    by_recorder: bool = False


class Stored(Value, frozen=True):
    """Where an attachment's bytes lie in the session."""

    pack: str
    name: str
    offset: int
    size: int
    sha256: str


class Attachment(Message, frozen=True, kw_only=True):
    """A record with a file. A source sends `content`; the writer moves it to a pack and fills in `stored`."""

    host_ns: int
    suffix: str = ""
    content: bytes | None = None
    stored: Stored | None = None


class Screenshot(Attachment, frozen=True, kw_only=True):
    """Without a file, the screen is as in the screenshot before, unless `missing` says otherwise."""

    missing: str | None = None
    incident: int | None = None


class CrashReport(Attachment, frozen=True, kw_only=True):
    verdict: IncidentKind
    pid: int | None
    unix_s: float | None
    reason: str | None
    footprint_bytes: int | None


Record = (
    SessionStarted
    | Tick
    | RecordingBegan
    | SceneBegan
    | SceneEnded
    | Noted
    | ConditionChanged
    | LaunchAttempt
    | TraceBegan
    | StopAccepted
    | Recovered
    | ActorEnded
    | HighWater
    | Limitation
    | SourceStarted
    | SourceEnded
    | Loss
    | ClockMapping
    | Reading
    | TraceClock
    | Frames
    | KernelRecords
    | AppLaunched
    | AppFollowed
    | AppNotice
    | AppPoll
    | AppExit
    | Screenshot
    | CrashReport
)


class Entry(Message, frozen=True):
    """A record with its place in the session's one order, and its place in its actor's own stream."""

    sequence: int
    actor: Actor
    epoch: int
    source_sequence: int
    received_ns: int
    record: Record
