"""usbmuxd: lists the phone, hands out its pair record and turns a connection into a pipe to a port."""

import asyncio
import plistlib
import struct

import msgspec

from perfowl.chaos.phone import Phone
from perfowl.chaos.transport.connections import BadRequest
from perfowl.chaos.transport.lockdown import Lockdown
from perfowl.chaos.transport.pairing import Pairing
from perfowl.chaos.transport.plists import Plist, parse_plist, read_body
from perfowl.chaos.transport.refusals import closes_handshake

# Total length, version, message type, tag.
_HEADER = struct.Struct("<4I")
_PLIST_VERSION = 1
_PLIST_MESSAGE = 8
_EVENT_TAG = 0
_IPHONE_PRODUCT_ID = 0x12A8

_OK, _BAD_COMMAND, _BAD_DEVICE, _CONNECTION_REFUSED = range(4)


class _Request(msgspec.Struct, frozen=True):
    kind: str = msgspec.field(name="MessageType")
    device_id: int = msgspec.field(name="DeviceID", default=0)
    swapped_port: int = msgspec.field(name="PortNumber", default=0)
    pair_record_id: str = msgspec.field(name="PairRecordID", default="")


class Usbmuxd:
    def __init__(self, phone: Phone, pairing: Pairing, lockdown: Lockdown) -> None:
        self._phone = phone
        self._pairing = pairing
        self._lockdown = lockdown
        self._device_id = 1
        self._listeners: set[asyncio.StreamWriter] = set()

    def announce(self, plugged: bool) -> None:
        """Tells listening clients of an unplug or a replug. Each attachment has its own device id."""
        if plugged:
            self._device_id += 1
        event = self._attached() if plugged else {"MessageType": "Detached", "DeviceID": self._device_id}
        for writer in self._listeners:
            writer.write(_pack(_EVENT_TAG, event))

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            size_bytes, version, message, tag = _HEADER.unpack(await reader.readexactly(_HEADER.size))
            if (version, message) != (_PLIST_VERSION, _PLIST_MESSAGE):
                raise BadRequest(f"usbmux version {version}, message {message}; only plists are spoken")
            request = parse_plist(await read_body(reader, size_bytes - _HEADER.size), _Request)
            if request.kind == "Listen":
                writer.write(_pack(tag, _result(_OK)))
                await self._listen(reader, writer)
                return
            if request.kind == "Connect" and self._phone.plugged and request.device_id == self._device_id:
                if closes_handshake(self._phone, "connect"):
                    return
                port = (request.swapped_port & 0xFF) << 8 | request.swapped_port >> 8
                if handler := self._lockdown.connect(port):
                    # No waiting here: a client's first TLS bytes must not land in the plain reader.
                    writer.write(_pack(tag, _result(_OK)))
                    await handler(reader, writer)
                    return
                reply = _result(_CONNECTION_REFUSED)
            else:
                reply = self._answer(request)
            writer.write(_pack(tag, reply))
            await writer.drain()

    def _answer(self, request: _Request) -> Plist:
        paired = self._phone.scenario.device.trusted and request.pair_record_id == self._phone.udid
        match request.kind:
            case "ReadBUID":
                return {"BUID": self._pairing.system_buid}
            case "ListDevices":
                return {"DeviceList": [self._attached()] if self._phone.plugged else []}
            case "ReadPairRecord" if paired:
                return {"PairRecordData": plistlib.dumps(self._pairing.record)}
            case "ReadPairRecord" | "Connect":
                return _result(_BAD_DEVICE)
            case _:
                return _result(_BAD_COMMAND)

    async def _listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._phone.plugged:
            writer.write(_pack(_EVENT_TAG, self._attached()))
        self._listeners.add(writer)
        try:
            while await reader.read(4096):
                pass
        finally:
            self._listeners.discard(writer)

    def _attached(self) -> Plist:
        return {
            "MessageType": "Attached",
            "DeviceID": self._device_id,
            "Properties": {
                "ConnectionSpeed": 480_000_000,
                "ConnectionType": "Network" if self._phone.scenario.device.wifi_only else "USB",
                "DeviceID": self._device_id,
                "LocationID": 0x10001,
                "ProductID": _IPHONE_PRODUCT_ID,
                "SerialNumber": self._phone.udid,
            },
        }


def _result(number: int) -> Plist:
    return {"MessageType": "Result", "Number": number}


def _pack(tag: int, fields: Plist) -> bytes:
    body = plistlib.dumps(fields)
    return _HEADER.pack(_HEADER.size + len(body), _PLIST_VERSION, _PLIST_MESSAGE, tag) + body
