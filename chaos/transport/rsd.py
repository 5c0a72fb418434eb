"""Remote Service Discovery, from iOS 17: which services are on which ports, and checking in to one."""

import asyncio
import collections
import functools
import uuid
from collections.abc import Callable, Mapping
from typing import Literal

import msgspec
from hyperframe.exceptions import HyperframeError
from hyperframe.frame import DataFrame, Frame, GoAwayFrame, HeadersFrame, SettingsFrame

from perfowl.chaos.instruments import serve_instruments
from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import FaultKind
from perfowl.chaos.transport import xpc
from perfowl.chaos.transport.connections import BadRequest, Handler, Route
from perfowl.chaos.transport.identity import offers_instruments, rsd_properties
from perfowl.chaos.transport.lockdown import refuse_service, serve_remote_lockdown
from perfowl.chaos.transport.plists import read_body, read_plist, send_plist
from perfowl.chaos.transport.refusals import closes_handshake, is_wedged, note_struck
from perfowl.chaos.transport.services import plain_services

RSD = "com.apple.remoted"

_REMOTE_LOCKDOWN = "com.apple.mobile.lockdown.remote.trusted"
_INSTRUMENTS = "com.apple.instruments.dtservicehub"

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FRAME_HEADER_BYTES = 9
_ROOT_STREAM, _REPLY_STREAM = 1, 3
_OPENING_MESSAGES = 3


class _Checkin(msgspec.Struct, frozen=True, rename="pascal"):
    request: Literal["RSDCheckin"]


class Discovery:
    """RSD on one tunnel, and so for one host address. Its owner fills in `ports`, for every handler."""

    def __init__(self, phone: Phone, route: Route) -> None:
        self._phone = phone
        self.ports: dict[str, int] = {}
        services = {f"{name}.shim.remote": handler for name, handler in plain_services(phone).items()}
        services[_REMOTE_LOCKDOWN] = functools.partial(serve_remote_lockdown, phone)
        services[_INSTRUMENTS] = functools.partial(serve_instruments, phone)
        self.handlers: dict[str, Handler] = {
            name: functools.partial(self._serve_service, functools.partial(_start, phone, route, name, each))
            for name, each in services.items()
        }
        self.handlers[RSD] = self._serve_rsd
        self._rsd_tasks: set[asyncio.Task[None]] = set()
        self._service_tasks: set[asyncio.Task[None]] = set()
        self._host_uuid: object = None

    async def _serve_service(
        self, handler: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        _join(self._service_tasks)
        await handler(reader, writer)

    async def _serve_rsd(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if closes_handshake(self._phone, "connect"):
            return
        self._evict(self._rsd_tasks)
        _join(self._rsd_tasks)
        await _converse(self._phone, self._greeting, self._hear, reader, writer)

    def _evict(self, tasks: set[asyncio.Task[None]]) -> None:
        if tasks and (fault := self._phone.conditions.get(FaultKind.RSD_EVICTION)):
            note_struck(self._phone, fault)
            for task in tasks:
                task.cancel()

    def _hear(self, body: Mapping[str, object]) -> None:
        if body.get("MessageType") != "Handshake":
            raise BadRequest("an RSD message that is not a handshake")
        earlier, self._host_uuid = self._host_uuid, body.get("UUID")
        if (
            earlier != self._host_uuid
            and self._phone.conditions.variant(FaultKind.RSD_EVICTION) == "services"
        ):
            self._evict(self._service_tasks)

    def _greeting(self) -> xpc.Message:
        phone = self._phone
        handshake = {
            "MessageType": "Handshake",
            "MessagingProtocolVersion": 3,
            "UUID": uuid.uuid5(uuid.NAMESPACE_OID, phone.udid),
            "Properties": rsd_properties(phone),
            "Services": {
                name: {"Port": str(port), "Properties": {"UsesRemoteXPC": False}}
                for name, port in self.ports.items()
                if name != RSD and (name != _INSTRUMENTS or offers_instruments(phone))
            },
        }
        return xpc.Message(xpc.ALWAYS_SET | xpc.DATA_PRESENT, 2, handshake)


def _join(tasks: set[asyncio.Task[None]]) -> None:
    task = asyncio.current_task()
    assert task is not None
    tasks.add(task)
    task.add_done_callback(tasks.discard)


async def _start(
    phone: Phone,
    route: Route,
    name: str,
    handler: Handler,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    # Instruments speaks DTX from the first byte; the services that lockdown owns want a check-in.
    if name != _INSTRUMENTS:
        await read_plist(reader, _Checkin)
        await send_plist(writer, {"Request": "RSDCheckin"})
        started = {"Request": "StartService"}
        if phone.scenario.device.locked and name != _REMOTE_LOCKDOWN:
            await send_plist(writer, started | refuse_service(phone, route, name, "PasswordProtected"))
            return
        await send_plist(writer, started)
    elif not offers_instruments(phone):
        # The client has the port from an earlier listing.
        refuse_service(phone, route, name, "InvalidService")
        return
    elif await is_wedged(phone, reader):
        return
    phone.truth.note("service-started", route=route.value, service=name)
    await handler(reader, writer)


async def _converse(
    phone: Phone,
    greeting: Callable[[], xpc.Message],
    hear: Callable[[Mapping[str, object]], None],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    """XPC messages in HTTP/2 frames. The headers are empty, so an HTTP/2 library would refuse them."""
    if await reader.readexactly(len(_PREFACE)) != _PREFACE:
        raise BadRequest("not an HTTP/2 connection")
    settings = SettingsFrame(settings={SettingsFrame.MAX_CONCURRENT_STREAMS: 100}).serialize()
    if closes_handshake(phone, "first-reply"):
        writer.write(settings[: len(settings) // 2])
        return
    writer.write(settings)
    streams: dict[int, bytearray] = collections.defaultdict(bytearray)
    opened = 0
    while not isinstance(frame := await _read_frame(reader), GoAwayFrame):
        known_stream = frame.stream_id in (_ROOT_STREAM, _REPLY_STREAM)
        if isinstance(frame, SettingsFrame) and "ACK" not in frame.flags:
            writer.write(SettingsFrame(flags=["ACK"]).serialize())
        elif isinstance(frame, HeadersFrame) and known_stream:
            writer.write(HeadersFrame(frame.stream_id, flags=["END_HEADERS"]).serialize())
        elif isinstance(frame, DataFrame) and known_stream:
            streams[frame.stream_id] += frame.data
            while message := xpc.take_message(streams[frame.stream_id]):
                if message.body:
                    hear(message.body)
                    continue
                # The empty messages that open the streams are mirrored. Then the phone lists its services
                # unasked: go-ios sends no handshake of its own, and waits for the phone's.
                writer.write(DataFrame(frame.stream_id, xpc.pack_message(message)).serialize())
                opened += 1
                if opened == _OPENING_MESSAGES:
                    writer.write(DataFrame(_ROOT_STREAM, xpc.pack_message(greeting())).serialize())
        await writer.drain()


async def _read_frame(reader: asyncio.StreamReader) -> Frame:
    try:
        header = await reader.readexactly(_FRAME_HEADER_BYTES)
        frame, size_bytes = Frame.parse_frame_header(memoryview(header))
        frame.parse_body(memoryview(await read_body(reader, size_bytes)))
    except HyperframeError as error:
        raise BadRequest(f"a damaged HTTP/2 frame: {error}") from error
    return frame
