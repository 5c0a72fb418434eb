"""lockdownd: the phone's values, a TLS session for a trusted host, and a port for each started service."""

import asyncio
import uuid
from collections.abc import Mapping

import msgspec

from perfowl.chaos.phone import Phone
from perfowl.chaos.transport.connections import Connections, Handler, Route
from perfowl.chaos.transport.identity import lockdown_values, offers_instruments
from perfowl.chaos.transport.pairing import Pairing
from perfowl.chaos.transport.plists import Plist, pack_plist, requests, send_plist
from perfowl.chaos.transport.refusals import closes_handshake, is_wedged

LOCKDOWN = "com.apple.mobile.lockdown"
INSTRUMENTS = "com.apple.instruments.remoteserver.DVTSecureSocketProxy"

_PORT = 62078
# As a real lockdownd does, according to libimobiledevice's maintainer. It runs on the host's time.
_LONGEST_CONNECTION_S = 10
# Beyond this many started services that nobody has connected to, the oldest is forgotten.
_MAX_WAITING_SERVICES = 1024


class _Request(msgspec.Struct, frozen=True, rename="pascal"):
    request: str
    domain: str = ""
    key: str = ""
    service: str = ""
    host_id: str = msgspec.field(name="HostID", default="")


class Lockdown:
    def __init__(
        self, phone: Phone, pairing: Pairing, connections: Connections, services: Mapping[str, Handler]
    ) -> None:
        self._phone = phone
        self._pairing = pairing
        self._connections = connections
        self._services = services
        self._waiting: dict[int, str] = {}

    def connect(self, port: int) -> Handler | None:
        """What answers on a port reached through usbmuxd. A started service takes one connection."""
        if port == _PORT:
            return self._connections.over_cable(Route.USBMUX, LOCKDOWN, self._serve)
        if port not in self._waiting:
            return None
        name = self._waiting.pop(port)

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if name == INSTRUMENTS and await is_wedged(self._phone, reader):
                return
            await writer.start_tls(self._pairing.tls)
            self._phone.truth.note("service-started", route=Route.USBMUX.value, service=name)
            await self._services[name](reader, writer)

        return self._connections.over_cable(Route.USBMUX, name, serve)

    def unplug(self) -> None:
        self._waiting.clear()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        hang_up = asyncio.get_running_loop().call_later(_LONGEST_CONNECTION_S, writer.close)
        try:
            await self._converse(reader, writer)
        finally:
            hang_up.cancel()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        in_session = False
        cut_short = closes_handshake(self._phone, "first-reply")
        async for request in requests(reader, _Request):
            reply = {"Request": request.request} | self._answer(request, in_session)
            packed = pack_plist(reply)
            if cut_short:
                writer.write(packed[: len(packed) // 2])
                return
            writer.write(packed)
            if "SessionID" in reply:
                # Before any wait, so that the client's first TLS bytes do not land in the plain reader.
                await writer.start_tls(self._pairing.tls)
                in_session = True
            elif request.request == "StopSession":
                in_session = False
            await writer.drain()

    def _answer(self, request: _Request, in_session: bool) -> Plist:
        device = self._phone.scenario.device
        match request.request:
            case "GetValue" if request.key == "DevicePublicKey":
                return {"Key": request.key, "Value": self._pairing.device_public_key}
            case "Pair":
                # Nobody is there to tap Trust.
                return {"Error": "PasswordProtected" if device.locked else "PairingDialogResponsePending"}
            case "StartSession" if in_session:
                return {"Error": "SessionActive"}
            case "StartSession" if device.trusted and request.host_id == self._pairing.host_id:
                return {"SessionID": str(uuid.uuid4()).upper(), "EnableSessionSSL": True}
            case "StartSession":
                return {"Error": "InvalidHostID"}
            case "StopSession" | "StartService" if not in_session:
                return {"Error": "SessionInactive"}
            case "StopSession":
                return {"Result": "Success"}
            case "StartService":
                return {"Service": request.service} | self._start_service(request.service)
            case _:
                return _answer_query(self._phone, request, trusted=in_session)

    def _start_service(self, name: str) -> Plist:
        if self._phone.scenario.device.locked:
            return refuse_service(self._phone, Route.USBMUX, name, "PasswordProtected")
        if name not in self._services or (name == INSTRUMENTS and not offers_instruments(self._phone)):
            return refuse_service(self._phone, Route.USBMUX, name, "InvalidService")
        if len(self._waiting) == _MAX_WAITING_SERVICES:
            del self._waiting[next(iter(self._waiting))]
        while (port := self._connections.next_port()) == _PORT:
            pass
        self._waiting[port] = name
        return {"Port": port, "EnableServiceSSL": True}


def refuse_service(phone: Phone, route: Route, name: str, error: str) -> Plist:
    phone.truth.note("service-refused", route=route.value, service=name, error=error)
    return {"Error": error}


async def serve_remote_lockdown(
    phone: Phone, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """lockdownd behind RSD. The tunnel vouches for the host, so there is no session and no TLS."""
    async for request in requests(reader, _Request):
        await send_plist(writer, {"Request": request.request} | _answer_query(phone, request, trusted=True))


def _answer_query(phone: Phone, request: _Request, *, trusted: bool) -> Plist:
    if request.request == "QueryType":
        return {"Type": LOCKDOWN}
    if request.request != "GetValue":
        return {"Error": "InvalidRequest"}
    asked = {name: text for name, text in (("Domain", request.domain), ("Key", request.key)) if text}
    values = lockdown_values(phone, request.domain, trusted=trusted)
    if not request.key:
        return asked | {"Value": values}
    if request.key in values:
        return asked | {"Value": values[request.key]}
    return asked | {"Error": "MissingValue" if trusted else "GetProhibited"}
