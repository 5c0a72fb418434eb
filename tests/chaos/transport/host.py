"""The host's side of these tests: pymobiledevice3, pointed at one virtual iPhone and at nothing else."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from pymobiledevice3.lockdown import create_using_usbmux
from pymobiledevice3.remote.userspace_tunnel import UserspaceRsdTunnel
from pymobiledevice3.tunneld.api import get_tunneld_device_by_udid

from perfowl.chaos.phone import Phone
from perfowl.chaos.transport.server import serve_transports
from perfowl.chaos.transport.socket_file import listen_at

DEADLINE_S = 60
IOS_BY_ROUTE = {"usbmux": "16.7", "tunnel": "17.5", "tunneld": "17.2"}


def run(coroutine):
    """pymobiledevice3 never times out by itself."""
    return asyncio.run(asyncio.wait_for(coroutine, DEADLINE_S))


def host_and_port(address):
    host, port = address.split(":")
    return host, int(port)


@contextlib.asynccontextmanager
async def connect(phone, route):
    """A service provider for the phone that USBMUXD_SOCKET_ADDRESS names."""
    if route == "tunnel":
        async with UserspaceRsdTunnel(phone.udid, autopair=False, remotepairing_fallback=False) as provider:
            yield provider
        return
    if route == "usbmux":
        provider = await create_using_usbmux(phone.udid, autopair=False)
    else:
        provider = await get_tunneld_device_by_udid(phone.udid, host_and_port(phone.tunneld))
    try:
        yield provider
    finally:
        await provider.close()


@contextlib.asynccontextmanager
async def phone_in_this_process(scenario, monkeypatch):
    """For tests that pull the cable at a moment of their choosing. Yields the phone and its tunneld."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, listen_at(Path(folder, "mux")) as listener:
        monkeypatch.setenv("USBMUXD_SOCKET_ADDRESS", listener.getsockname())
        phone = Phone(scenario, None)
        async with serve_transports(phone, listener, tunneld=True) as tunneld:
            yield phone, host_and_port(tunneld)
