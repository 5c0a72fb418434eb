"""Reads the signpost stream, and passes on the frames alone."""

import re
import time
from typing import Any

from perfowl.actors.activity_trace.frames import FrameDecoder, StreamError
from perfowl.actors.instruments import SERVICES, Tap, integer, number, tap_error
from perfowl.actors.post import Post
from perfowl.actors.source import Feed, SourceActor, Stream
from perfowl.protocol.control import Prepare
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.records import UNSUPPORTED_SCHEMA, Frames, Limitation, Loss, TraceClock
from perfowl.protocol.sources import Source

# The predicate would spare the link most of the stream, but no phone is known to honour it, and one that
# rejects it sends nothing. So ask for every signpost, and filter here.
CONFIG: dict[str, object] = {
    "bm": 0,
    "ur": 500,
    "onlySignposts": 1,
    "signpostsAndLogs": 0,
    "predicate": "",
    "targetPID": -3,
    "trackExpiredPIDs": 1,
    "trackPidToExecNameMapping": True,
    "enableHTTPArchiveLogging": False,
    "combineDataScope": 0,
    "pidToInjectCombineDYLIB": "-1",
}

_TIME_MAPPING = 0x90000005
_MESSAGES_LOST = 0x88000064
_ERRORS = (0x800001F4, 0x80000393, 0x8000038E, 0x80000384, 0x80000000)
_TIMEBASE = ("com.apple.instruments.target.mtb.numer", "com.apple.instruments.target.mtb.denom")
# Data without frames only shows that the stream is alive, which need not be said at every message.
_QUIET_RECORD_NS = 400_000_000


def read_time_mapping(info: object, host_ns: int) -> TraceClock:
    def field(name: str) -> object:
        return info.get(f"DTActivityTraceTapDevice{name}Key") if isinstance(info, dict) else None

    names = ("MachAbsoluteTime", "MachContinuousTime", "MachTimebaseNumerator", "MachTimebaseDenominator")
    ticks, continuous, numerator, denominator = (integer(field(name)) for name in names)
    if ticks is None or continuous is None or not numerator or not denominator:
        raise PerfowlError(
            UNSUPPORTED_SCHEMA, "The signpost stream's time mapping lacks a clock or the timebase."
        )
    return TraceClock(
        host_ns, ticks, continuous, number(field("TimeIntervalSince1970")), (numerator, denominator)
    )


class _Signposts:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._decoder = FrameDecoder()
        self._mapped = False
        self._latest_ticks: int | None = None
        self._wire_bytes = 0
        self._recorded_ns = 0

    def on_control(self, message: dict[str, Any]) -> None:
        status = (integer(message.get("status")) or 0) & 0xFFFFFFFF
        if status == _TIME_MAPPING and not self._mapped:
            self._feed.put(read_time_mapping(message.get("info"), time.monotonic_ns()))
            self._mapped = True
            self._feed.started()
        elif status == _MESSAGES_LOST:
            count = re.match(r"[0-9]{1,18}", str(message.get("notice")))
            self._feed.put(Loss(Source.DISPLAY, "signposts-lost", int(count[0]) if count else None))
        elif status in _ERRORS:
            raise tap_error("signpost stream", message)
        elif "heart" in message and self._mapped:
            self._record(b"", integer(message["heart"]))

    def on_data(self, data: bytes) -> None:
        try:
            decoded = self._decoder.feed(data)
        except StreamError as error:
            raise PerfowlError("bad-stream", f"The signpost stream could not be read: {error}") from error
        if len(decoded.frames) and not self._mapped:
            raise PerfowlError(UNSUPPORTED_SCHEMA, "Frames came before the signpost stream's time mapping.")
        self._wire_bytes += len(data)
        if self._mapped:
            self._record(decoded.frames.tobytes(), integer(decoded.latest_ticks))
        if decoded.schema_error:
            raise PerfowlError(
                UNSUPPORTED_SCHEMA, f"This phone's frames have a new form. {decoded.schema_error}"
            )

    def _record(self, packed: bytes, latest_ticks: int | None) -> None:
        self._latest_ticks = latest_ticks or self._latest_ticks
        now_ns = time.monotonic_ns()
        if packed or now_ns - self._recorded_ns > _QUIET_RECORD_NS:
            self._feed.offer(Source.DISPLAY, Frames(packed, self._latest_ticks, self._wire_bytes))
            self._wire_bytes, self._recorded_ns = 0, now_ns


class ActivityTrace(SourceActor):
    async def prepare(self, command: Prepare) -> tuple[list[Stream], list[Limitation]]:
        instruments = await self.instruments(command.link_path)
        tap: Tap = await instruments.open(SERVICES + "activitytracetap")
        numerator, denominator = map(instruments.capability, _TIMEBASE)
        # Every arm64 iPhone so far has 125/3. The stream's time mapping is checked against the clock's.
        config = CONFIG | {"machTimebaseNumer": numerator or 125, "machTimebaseDenom": denominator or 3}

        async def run(feed: Feed) -> None:
            signposts = _Signposts(feed)
            await tap.start(config)
            # The decoder's cost is mostly for each call, and one flush can come as several messages.
            await tap.read(
                lambda data: signposts.on_data(tap.with_queued_data(data)),
                signposts.on_control,
                feed.stopping,
            )

        return [Stream((Source.DISPLAY,), run, vital=True)], []


def create(post: Post) -> ActivityTrace:
    return ActivityTrace(post)
