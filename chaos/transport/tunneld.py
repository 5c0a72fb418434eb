"""A stand-in for pymobiledevice3's tunneld, whose one tunnel is ordinary loopback TCP."""

import asyncio
import http
import socket

import msgspec

from perfowl.chaos.phone import Phone
from perfowl.chaos.transport.connections import Connections, Handler, Route
from perfowl.chaos.transport.rsd import RSD, Discovery

_LOOPBACK = "127.0.0.1"


class Tunneld:
    def __init__(self, phone: Phone, connections: Connections) -> None:
        self._phone = phone
        self._connections = connections
        self._http_server: asyncio.Server | None = None
        self._tunnel_servers: list[asyncio.Server] = []
        self._rsd_port: int | None = None
        self._opening = asyncio.Lock()

    async def start(self) -> str:
        """Listens on a free port, and returns it as HOST:PORT."""
        self._http_server, port = await self._listen(self._serve_http)
        return f"{_LOOPBACK}:{port}"

    def unplug(self) -> None:
        for server in self._tunnel_servers:
            server.close()
        self._tunnel_servers.clear()
        self._rsd_port = None

    def close(self) -> None:
        self.unplug()
        if self._http_server is not None:
            self._http_server.close()

    async def _serve_http(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await reader.readuntil(b"\r\n\r\n")
        status = http.HTTPStatus.OK if head.startswith(b"GET / ") else http.HTTPStatus.NOT_FOUND
        answer = await self._tunnels() if status is http.HTTPStatus.OK else {"detail": status.phrase}
        body = msgspec.json.encode(answer)
        writer.write(
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode()
            + body
        )

    async def _tunnels(self) -> object:
        scenario = self._phone.scenario
        if not (self._phone.plugged and scenario.device.trusted and scenario.ios_version >= (17,)):
            return {}
        async with self._opening:
            if self._rsd_port is None:
                await self._open_tunnel()
        if self._rsd_port is None:
            return {}
        tunnel = {"tunnel-address": _LOOPBACK, "tunnel-port": self._rsd_port, "interface": "virtual"}
        return {self._phone.udid: [tunnel]}

    async def _open_tunnel(self) -> None:
        discovery = Discovery(self._phone, Route.TUNNELD)
        servers = []
        for name, handler in discovery.handlers.items():
            on_cable = self._connections.over_cable(Route.TUNNELD, name, handler)
            server, discovery.ports[name] = await self._listen(on_cable)
            servers.append(server)
        self._tunnel_servers, self._rsd_port = servers, discovery.ports[RSD]
        if not self._phone.plugged:
            self.unplug()

    async def _listen(self, handler: Handler) -> tuple[asyncio.Server, int]:
        accept = self._connections.acceptor(handler)
        server = await asyncio.start_server(accept, _LOOPBACK, 0, family=socket.AF_INET)
        return server, server.sockets[0].getsockname()[1]
