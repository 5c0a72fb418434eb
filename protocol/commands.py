"""What a user asks of a recorder. The command line, the Python API, `agent` and HTTP all send these.

Each command gets exactly one reply, `Done` or `ControlRejected`, which echoes its request id.
"""

from enum import StrEnum
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, field

from perfowl.protocol.durations import LONGEST_NS, SECOND_NS
from perfowl.protocol.errors import InputError
from perfowl.protocol.plan import CapturePlan, LaunchMode, ScreenshotMode, make_plan
from perfowl.protocol.toml_files import explain
from perfowl.protocol.values import Message, Value

MOST_LABELS = 100
MOST_LAUNCHES = 1000
LONGEST_TEXT = 4096

Text = Annotated[str, Meta(max_length=LONGEST_TEXT)]
Name = Annotated[str, Meta(min_length=1, max_length=LONGEST_TEXT)]
Seconds = Annotated[float, Meta(gt=0, le=LONGEST_NS // SECOND_NS)]
RequestID = Annotated[int, Meta(ge=-(2**63), lt=2**63 - 1)] | Text


class OnExit(StrEnum):
    """What to do when the app dies."""

    WAIT = "wait"
    RELAUNCH = "relaunch"
    STOP = "stop"


class LaunchSeries(Value, frozen=True, forbid_unknown_fields=True):
    """`count` launches are measured, after `warmup` that are set aside. The app is dead for `pause_s` before each."""

    count: Annotated[int, Meta(ge=1, le=MOST_LAUNCHES)]
    warmup: Annotated[int, Meta(ge=0, le=MOST_LAUNCHES)] = 1
    pause_s: Annotated[float, Meta(ge=0, le=3600)] = 1.0


class _Command(Message, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A command that names a generation or a plan hash is rejected if that is no longer the current one."""

    request_id: RequestID = 0
    device_generation: int | None = None
    app_generation: int | None = None
    capture_plan_hash: Text | None = None


class Greet(_Command, frozen=True, kw_only=True, tag="hello"):
    """Optional. It is rejected if the recorder speaks another schema version."""

    schema_version: int


class ListDevices(_Command, frozen=True, kw_only=True):
    """Replies with `devices`."""


class SelectDevice(_Command, frozen=True, kw_only=True):
    """Connects to a phone: the only one, if none is named. With `wait_s`, it waits that long for it."""

    udid: Name | None = None
    tunneld: Name | None = None
    wait_s: Seconds | None = None


class ListApps(_Command, frozen=True, kw_only=True):
    """Replies with the selected phone's `apps`."""


class Prepare(_Command, frozen=True, kw_only=True):
    """Chooses the app and the plan, and prepares every source. It launches nothing and samples nothing."""

    bundle_id: Name | None = None
    metrics: Annotated[tuple[Name, ...], Meta(max_length=1000)] = ()
    launch: LaunchMode = LaunchMode.COLD
    startup: bool = True
    screenshots: ScreenshotMode = ScreenshotMode.PREVIEW
    compare_frames_s: Seconds | None = None

    def plan(self) -> CapturePlan:
        return make_plan(
            self.metrics,
            launch_mode=self.launch,
            startup=self.startup,
            screenshots=self.screenshots,
            compare_frames_ns=round((self.compare_frames_s or 0) * SECOND_NS),
        )


class ListConditions(_Command, frozen=True, kw_only=True):
    """Replies with the `conditions` that the phone offers."""


class Start(_Command, frozen=True, kw_only=True):
    """Replies, with `sessionID` and `folder`, once it is recording. `out` is the session folder itself.

    With `wait_for_app`, attaching to an app that is not running records the phone until it is.
    """

    out: Name | None = None
    duration_s: Seconds | None = None
    labels: Annotated[dict[Name, Text], Meta(max_length=MOST_LABELS)] = field(default_factory=dict)
    on_exit: OnExit = OnExit.WAIT
    condition: Name | None = None
    launches: LaunchSeries | None = None
    previous_session_id: Name | None = None
    wait_for_app: bool = False


class Activate(_Command, frozen=True, kw_only=True):
    """While recording, brings an app to the front and kills nothing: the recorded one, if none is named."""

    bundle_id: Name | None = None


class BeginScene(_Command, frozen=True, kw_only=True):
    """Replies with the `scene`'s number. Scenes may nest or overlap. A condition holds until the scene ends."""

    name: Name
    condition: Name | None = None


class EndScene(_Command, frozen=True, kw_only=True):
    scene: int
    outcome: Name | None = None


class Mark(_Command, frozen=True, kw_only=True):
    """Ends the scene that the last mark began, and begins another if a name is given."""

    name: Name | None = None
    condition: Name | None = None


class Note(_Command, frozen=True, kw_only=True):
    """Puts a line of text on the timeline."""

    text: Name


class Stop(_Command, frozen=True, kw_only=True):
    """Acknowledged at once by `stopping`. It replies when the session is saved, also if it already was."""

    cause: Name = "requested"


ScriptCommand = BeginScene | EndScene | Mark | Note
UserCommand = (
    Greet
    | ListDevices
    | SelectDevice
    | ListApps
    | Prepare
    | ListConditions
    | Start
    | Activate
    | ScriptCommand
    | Stop
)
Checked = TypeVar("Checked", bound=_Command)


def checked(command: Checked) -> Checked:
    """Holds a command made in Python to the types and limits that one read from JSON must meet."""
    try:
        return msgspec.json.decode(msgspec.json.encode(command), type=type(command))
    except UnicodeEncodeError as error:
        raise InputError(
            "bad-text", "An argument holds bytes that are not UTF-8 text; type it again."
        ) from error
    except msgspec.ValidationError as error:
        cause, remedy = explain(str(error), type(command))
        raise InputError("bad-command", f"An argument is wrong: {cause}; {remedy}.") from error
    except TypeError as error:
        sentence = "An argument is an object that JSON cannot carry; give text, a number or a list of them."
        raise InputError("bad-command", sentence) from error


def parse_labels(pairs: list[str] | None) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not key.strip() or not equals:
            raise InputError("bad-label", f"The label {pair!r} is not KEY=VALUE; write it like build=1234.")
        if labels.setdefault(key.strip(), value) != value:
            raise InputError("bad-label", f"The label {key!r} has two values; give it once.")
    return labels
