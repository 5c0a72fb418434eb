"""Puts one phone's transports together, and passes each unplug and replug on to them."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import AsyncIterator

from perfowl.chaos.instruments import serve_instruments
from perfowl.chaos.phone import Phone
from perfowl.chaos.transport.connections import TUNNEL_SERVICE, Connections, Handler
from perfowl.chaos.transport.lockdown import INSTRUMENTS, Lockdown
from perfowl.chaos.transport.pairing import Pairing
from perfowl.chaos.transport.services import plain_services
from perfowl.chaos.transport.tunnel import serve_tunnel
from perfowl.chaos.transport.tunneld import Tunneld
from perfowl.chaos.transport.usbmux import Usbmuxd


@contextlib.asynccontextmanager
async def serve_transports(
    phone: Phone, listener: socket.socket, *, tunneld: bool
) -> AsyncIterator[str | None]:
    """Serves usbmuxd on the listener. Yields the virtual tunneld's address, if one was asked for."""
    connections = Connections(phone)
    pairing = Pairing()
    lockdown = Lockdown(phone, pairing, connections, _lockdown_services(phone, connections))
    usbmuxd = Usbmuxd(phone, pairing, lockdown)
    tunnel_daemon = Tunneld(phone, connections)

    def on_plug(plugged: bool) -> None:
        if not plugged:
            connections.unplug()
            lockdown.unplug()
            tunnel_daemon.unplug()
        usbmuxd.announce(plugged)

    phone.on_plug(on_plug)
    phone.connections_dropped.listen(lambda _: connections.unplug())
    server = await asyncio.start_unix_server(connections.acceptor(usbmuxd.serve), sock=listener)
    try:
        yield await tunnel_daemon.start() if tunneld else None
    finally:
        server.close()
        tunnel_daemon.close()
        await connections.close()


def _lockdown_services(phone: Phone, connections: Connections) -> dict[str, Handler]:
    """From iOS 17, Instruments is reached only through RSD; until 17.4, RSD only through a tunneld."""
    services = plain_services(phone)
    if phone.scenario.ios_version < (17,):
        instruments = functools.partial(serve_instruments, phone)
        services[INSTRUMENTS] = instruments
    if phone.scenario.ios_version >= (17, 4):
        tunnel = functools.partial(serve_tunnel, phone, connections)
        services[TUNNEL_SERVICE] = tunnel
    return services
