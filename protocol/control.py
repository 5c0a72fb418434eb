"""Commands from the supervisor to an actor, their replies, and what actors send unasked."""

from perfowl.protocol.barriers import WrittenFile
from perfowl.protocol.device import App, AttachedDevice, Condition, Device
from perfowl.protocol.events import Diagnostic, IncidentSeen
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import ClockMapping, Failure, Limitation, SessionStarted
from perfowl.protocol.report import Snapshot
from perfowl.protocol.sources import Actor
from perfowl.protocol.values import Message, Value

# A child's two signals on its lifeline. Neither byte can occur in JSON.
BEAT, TERMINATED = b"\1", b"\0"
BEAT_S = 2
PROGRESS_EVERY_S = 5


class Stamp(Value, frozen=True):
    """Carried by a command and echoed by its reply, so that a stale reply can be told from a fresh one."""

    request_id: int
    device_generation: int
    app_generation: int
    capture_plan_hash: str | None


class Birth(Value, frozen=True):
    """The first and only line from the supervisor on a child's lifeline."""

    actor: Actor
    epoch: int
    control_path: str
    log_path: str
    environment: dict[str, str]


class Connect(Message, frozen=True):
    """To the link: reach the phone, then serve Instruments streams on `socket_path`."""

    udid: str | None
    tunneld: tuple[str, int] | None
    socket_path: str


class Survey(Message, frozen=True):
    """To a link, connected or not: which phones are attached? The `known` are listed, but left alone."""

    known: tuple[str, ...] = ()


class ListInstalled(Message, frozen=True):
    pass


class OfferConditions(Message, frozen=True):
    """To dvt, prepared or not."""

    link_path: str


class SetCondition(Message, frozen=True):
    condition: Condition | None


class KillApp(Message, frozen=True):
    """To dvt: end the app, and reply once it is dead."""


class TraceLaunch(Message, frozen=True):
    """To core-profile, in a launch series: start a trace, and reply once it is recording."""

    number: int


class FindApp(Message, frozen=True):
    bundle_id: str


class Prepare(Message, frozen=True):
    """To a source actor: connect and open channels, but sample nothing yet."""

    plan: CapturePlan
    app: App
    link_path: str


class FindProcess(Message, frozen=True):
    """To dvt: is the app running?"""


class ReadClock(Message, frozen=True):
    pass


class OpenSession(Message, frozen=True):
    """To the writer and the report actor, which meet at `report_address`."""

    folder: str
    report_address: str
    started: SessionStarted
    plan_file: WrittenFile


class Admit(Message, frozen=True):
    """To the writer: take an actor's records at this address."""

    actor: Actor
    epoch: int
    address: str


class AppProcess(Value, frozen=True):
    """One life of the app. A pid can be reused, but not together with a start time. A dead one has pid 0."""

    number: int
    pid: int
    started_unix_s: float | None


class Handover(Message, frozen=True):
    """What a restarted actor needs to go on from its predecessor. As news, it holds only what has changed."""

    process: AppProcess | None = None
    known_reports: list[str] | None = None
    condition: Condition | None = None


class Start(Message, frozen=True):
    folder: str
    writer_address: str
    handover: Handover
    launch_series: bool = False


class LaunchApp(Message, frozen=True):
    kill_existing: bool
    unless_running: bool = False


class ActivateApp(Message, frozen=True):
    """To dvt: bring this app to the front, by a launch that kills nothing."""

    bundle_id: str


class AttachApp(Message, frozen=True):
    """To dvt: check that the launched or running process is the app, and follow it from now on."""


class Bind(Message, frozen=True):
    """To core-profile: this is the process whose launch to wait for, if there is one.

    It replies when the trace has ended.
    """

    pid: int | None


class Investigate(Message, frozen=True):
    """To screenshots and the link: keep the screens around this incident, and look for its report."""

    incident: int


class CheckLink(Message, frozen=True):
    """To the link: does the phone still answer?"""


class Stop(Message, frozen=True):
    """To a source actor: drain, and then say `Finished`."""

    cutoff_ns: int


class Abandon(Message, frozen=True):
    """To screenshots: wait no longer for the one in flight."""


class Dismiss(Message, frozen=True):
    """To the writer: this actor is dead and will not confirm its end."""

    actor: Actor
    failure: Failure


class SealSession(Message, frozen=True):
    pass


Command = (
    Connect
    | Survey
    | ListInstalled
    | OfferConditions
    | SetCondition
    | KillApp
    | TraceLaunch
    | FindApp
    | Prepare
    | FindProcess
    | ReadClock
    | OpenSession
    | Admit
    | Start
    | LaunchApp
    | ActivateApp
    | AttachApp
    | Bind
    | Investigate
    | CheckLink
    | Stop
    | Abandon
    | Dismiss
    | SealSession
)


class Done(Message, frozen=True):
    pass


class Rejected(Message, frozen=True):
    failure: Failure
    wrong_input: bool


class Connected(Message, frozen=True):
    device: Device


class Surveyed(Message, frozen=True):
    devices: list[AttachedDevice]


class Installed(Message, frozen=True):
    apps: list[App]


class Offered(Message, frozen=True):
    conditions: list[Condition]


class AppFound(Message, frozen=True):
    app: App


class Prepared(Message, frozen=True):
    limitations: list[Limitation]


class AppRunning(Message, frozen=True):
    pid: int | None
    fresh: bool


class Sealed(Message, frozen=True):
    session_id: str
    final_sequence: int
    seal_hash: str


Outcome = (
    Done
    | Rejected
    | Connected
    | Surveyed
    | Installed
    | Offered
    | AppFound
    | Prepared
    | ClockMapping
    | AppRunning
    | Sealed
)


class Request(Message, frozen=True):
    stamp: Stamp
    command: Command


class Reply(Message, frozen=True):
    stamp: Stamp
    outcome: Outcome


class Checkpointed(Message, frozen=True):
    """From the writer, every `PROGRESS_EVERY_S`: everything up to this sequence is durable."""

    sequence: int


class Finished(Message, frozen=True):
    """From a source actor: it has no more to record, and the writer has confirmed its end.

    A failure here is one that a restart may mend.
    """

    failure: Failure | None


News = Checkpointed | Finished | Handover | Snapshot | IncidentSeen | Diagnostic
