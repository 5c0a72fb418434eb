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


def as_json(news: News) -> bytes:
    """A phone's event is the one that `record` prints, with the phone's name, id and repeat added."""
    if isinstance(news, DeviceEvent):
        phone = msgspec.json.encode(
            {"deviceName": news.device_name, "udid": news.udid, "repeat": news.repeat}
        )
        # Two objects become one, which spares turning each snapshot into dictionaries first.
        return b"%b,%b" % (msgspec.json.encode(news.event)[:-1], phone[1:])
    return msgspec.json.encode(news)
