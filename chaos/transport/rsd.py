"""Remote Service Discovery, from iOS 17: which services are on which ports, and checking in to one."""

import asyncio
import collections
import functools
import uuid
from collections.abc import Mapping
from typing import Literal

import msgspec
from hyperframe.exceptions import HyperframeError
from hyperframe.frame import DataFrame, Frame, GoAwayFrame, HeadersFrame, SettingsFrame

from perfowl.chaos.instruments import serve_instruments
from perfowl.chaos.phone import Phone
from perfowl.chaos.transport import xpc
from perfowl.chaos.transport.connections import BadRequest, Handler, Route
from perfowl.chaos.transport.identity import has_developer_image, rsd_properties
from perfowl.chaos.transport.lockdown import refuse_service, serve_remote_lockdown
from perfowl.chaos.transport.plists import read_body, read_plist, send_plist
from perfowl.chaos.transport.services import plain_services

RSD = "com.apple.remoted"

_REMOTE_LOCKDOWN = "com.apple.mobile.lockdown.remote.trusted"
_INSTRUMENTS = "com.apple.instruments.dtservicehub"

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FRAME_HEADER_BYTES = 9
_ROOT_STREAM, _REPLY_STREAM = 1, 3


class _Checkin(msgspec.Struct, frozen=True, rename="pascal"):
    request: Literal["RSDCheckin"]


def remote_services(phone: Phone, route: Route) -> dict[str, Handler]:
    """The services that RSD lists, by name."""
    handlers = {f"{name}.shim.remote": handler for name, handler in plain_services(phone).items()}
    handlers[_REMOTE_LOCKDOWN] = functools.partial(serve_remote_lockdown, phone)
    if has_developer_image(phone):
        handlers[_INSTRUMENTS] = functools.partial(serve_instruments, phone)
    return {name: functools.partial(_start, phone, route, name, each) for name, each in handlers.items()}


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
    phone.truth.note("service-started", route=route.value, service=name)
    await handler(reader, writer)


async def serve_rsd(
    phone: Phone, ports: Mapping[str, int], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """XPC messages in HTTP/2 frames. The headers are empty, so an HTTP/2 library would refuse them."""
    if await reader.readexactly(len(_PREFACE)) != _PREFACE:
        raise BadRequest("not an HTTP/2 connection")
    writer.write(SettingsFrame(settings={SettingsFrame.MAX_CONCURRENT_STREAMS: 100}).serialize())
    streams: dict[int, bytearray] = collections.defaultdict(bytearray)
    while not isinstance(frame := await _read_frame(reader), GoAwayFrame):
        known_stream = frame.stream_id in (_ROOT_STREAM, _REPLY_STREAM)
        if isinstance(frame, SettingsFrame) and "ACK" not in frame.flags:
            writer.write(SettingsFrame(flags=["ACK"]).serialize())
        elif isinstance(frame, HeadersFrame) and known_stream:
            writer.write(HeadersFrame(frame.stream_id, flags=["END_HEADERS"]).serialize())
        elif isinstance(frame, DataFrame) and known_stream:
            streams[frame.stream_id] += frame.data
            while message := xpc.take_message(streams[frame.stream_id]):
                reply = xpc.pack_message(_answer(phone, ports, message))
                writer.write(DataFrame(frame.stream_id, reply).serialize())
        await writer.drain()


async def _read_frame(reader: asyncio.StreamReader) -> Frame:
    try:
        header = await reader.readexactly(_FRAME_HEADER_BYTES)
        frame, size_bytes = Frame.parse_frame_header(memoryview(header))
        frame.parse_body(memoryview(await read_body(reader, size_bytes)))
    except HyperframeError as error:
        raise BadRequest(f"a damaged HTTP/2 frame: {error}") from error
    return frame


def _answer(phone: Phone, ports: Mapping[str, int], message: xpc.Message) -> xpc.Message:
    if not message.body:
        # The empty messages that open each stream are mirrored.
        return message
    if message.body.get("MessageType") != "Handshake":
        raise BadRequest("an RSD message that is not a handshake")
    handshake = {
        "MessageType": "Handshake",
        "MessagingProtocolVersion": 3,
        "UUID": uuid.uuid5(uuid.NAMESPACE_OID, phone.udid),
        "Properties": rsd_properties(phone),
        "Services": {
            name: {"Port": str(port), "Properties": {"UsesRemoteXPC": False}} for name, port in ports.items()
        },
    }
    return xpc.Message(xpc.ALWAYS_SET | xpc.DATA_PRESENT, message.message_id + 1, handshake)
