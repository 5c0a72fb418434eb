"""What a rig tells its user. `--json` prints each as one line."""

import msgspec

from perfowl.protocol import events
from perfowl.protocol.status import Status
from perfowl.protocol.values import Message, Value
from perfowl.rig.host import Interrupted
from perfowl.rig.jobs import Result


class RigStarted(Message, frozen=True):
    folder: str
    prometheus: str | None


class WorkerReady(Message, frozen=True):
    name: str
    address: str
    folder: str


class Waiting(Message, frozen=True):
    missing: list[str]
    left_s: float


class DeviceFound(Message, frozen=True):
    device_name: str
    udid: str
    model: str | None
    ios: str | None
    repeats: int


class DeviceEvent(Value, frozen=True):
    device_name: str
    udid: str
    repeat: int
    event: events.Event


class Summary(Message, frozen=True, kw_only=True, tag="rig_summary"):
    schema_version: int = 1
    status: Status
    folder: str
    started_at: str
    seconds: float
    stop_cause: str | None
    results: list[Result]
    interrupted: list[Interrupted]


News = (
    events.Event
    | RigStarted
    | WorkerReady
    | Waiting
    | DeviceFound
    | DeviceEvent
    | Result
    | Interrupted
    | Summary
)


def json_line(news: News) -> bytes:
    """A phone's event is the one that `record` prints, with the phone's name, id and repeat added."""
    if isinstance(news, DeviceEvent):
        tagged = msgspec.to_builtins(news)
        return msgspec.json.encode(tagged.pop("event") | tagged) + b"\n"
    return msgspec.json.encode(news) + b"\n"
