"""Phones that cannot be used, and clients that break the protocol."""

import asyncio
import plistlib
import struct

import pytest
from pymobiledevice3 import exceptions, usbmux
from pymobiledevice3.lockdown import create_using_usbmux
from pymobiledevice3.remote.remote_service_discovery import RemoteServiceDiscoveryService
from pymobiledevice3.services.diagnostics import DiagnosticsService
from pymobiledevice3.services.dvt.instruments.dvt_provider import DvtProvider
from pymobiledevice3.services.mobile_image_mounter import MobileImageMounterService
from pymobiledevice3.tunneld.api import get_tunneld_tunnels

from perfowl.chaos.scenario import Device, Scenario
from tests.chaos.transport.host import connect, phone_in_this_process, run

TUNNEL = "com.apple.internal.devicecompute.CoreDeviceProxy"
BATTERY = "com.apple.mobile.diagnostics_relay"


@pytest.fixture
def with_phone(monkeypatch):
    async def served(scenario, question):
        async with phone_in_this_process(scenario, monkeypatch) as (phone, tunneld):
            await question(phone, tunneld)

    return lambda question, ios, **device: run(served(Scenario(ios=ios, device=Device(**device)), question))


def test_a_phone_that_is_not_attached_is_not_listed(with_phone):
    async def question(phone, tunneld):
        assert await usbmux.list_devices() == []
        assert await get_tunneld_tunnels(tunneld) == {}
        with pytest.raises(exceptions.NoDeviceConnectedError):
            await create_using_usbmux(autopair=False)
        with pytest.raises(exceptions.DeviceNotFoundError):
            await create_using_usbmux(phone.udid, autopair=False)

    with_phone(question, "17.5", attached=False)


def test_an_untrusted_phone_gives_its_name_and_nothing_else(with_phone):
    async def question(phone, tunneld):
        async with connect(phone, "usbmux") as lockdown:
            assert not lockdown.paired
            assert lockdown.all_values["DeviceName"] == phone.scenario.device.name
            with pytest.raises(exceptions.GetProhibitedError):
                await lockdown.get_value(key="SerialNumber")
            with pytest.raises(exceptions.PairingDialogResponsePendingError):
                await lockdown.pair(timeout=0)
            reply = await lockdown.service.send_recv_plist({"Request": "StartService", "Service": BATTERY})
            assert reply["Error"] == "SessionInactive"
        with pytest.raises(exceptions.NotPairedError):
            async with connect(phone, "tunnel"):
                pass
        assert await get_tunneld_tunnels(tunneld) == {}

    with_phone(question, "17.5", trusted=False)


def test_another_hosts_pair_record_gets_no_session(with_phone):
    async def question(phone, _):
        async with await create_using_usbmux(autopair=False, pair_record={"HostID": "other"}) as lockdown:
            assert not lockdown.paired
            reply = await lockdown.service.send_recv_plist({"Request": "StartSession", "HostID": "other"})
            assert reply["Error"] == "InvalidHostID"

    with_phone(question, "16.7")


def test_a_locked_phone_starts_no_service(with_phone):
    async def question(phone, tunneld):
        async with connect(phone, "usbmux") as lockdown:
            assert lockdown.paired and lockdown.all_values["PasswordProtected"] is True
            with pytest.raises(exceptions.PasswordRequiredError):
                await lockdown.start_lockdown_service(BATTERY)
        with pytest.raises(exceptions.PasswordRequiredError):
            async with connect(phone, "tunnel"):
                pass
        [tunnel] = (await get_tunneld_tunnels(tunneld))[phone.udid]
        async with RemoteServiceDiscoveryService((tunnel["tunnel-address"], tunnel["tunnel-port"])) as rsd:
            assert rsd.all_values["PasswordProtected"] is True
            with pytest.raises(exceptions.StartServiceError, match="PasswordProtected"):
                await DiagnosticsService(rsd).get_battery()

    with_phone(question, "17.5", locked=True)


@pytest.mark.parametrize(("ios", "route"), [("16.7", "usbmux"), ("17.5", "tunnel")])
@pytest.mark.parametrize("missing", ["developer_mode", "developer_image"])
def test_instruments_needs_developer_mode_and_the_image_but_the_battery_does_not(
    with_phone, ios, route, missing
):
    async def question(phone, _):
        async with connect(phone, route) as provider:
            with pytest.raises(exceptions.InvalidServiceError):
                await DvtProvider(provider).connect()
            developer_mode = missing != "developer_mode"
            assert await provider.get_developer_mode_status() is developer_mode
            async with MobileImageMounterService(provider) as mounter:
                assert await mounter.query_developer_mode_status() is developer_mode
                assert await mounter.copy_devices() == []
                with pytest.raises(exceptions.NotMountedError):
                    await mounter.lookup_image("Developer" if route == "usbmux" else "Personalized")
            async with DiagnosticsService(provider) as diagnostics:
                assert "Voltage" in await diagnostics.get_battery()

    with_phone(question, ios, **{missing: False})


@pytest.mark.parametrize(
    ("ios", "offered"),
    [
        ("15.8", [DvtProvider.SERVICE_NAME]),
        ("16.7", [DvtProvider.SERVICE_NAME]),
        ("17.0", []),
        ("17.3.1", []),
        ("17.4", [TUNNEL]),
        ("26.1", [TUNNEL]),
    ],
)
def test_the_release_decides_the_way_to_instruments(with_phone, ios, offered):
    async def question(phone, tunneld):
        async with connect(phone, "usbmux") as lockdown:
            for name in (DvtProvider.SERVICE_NAME, TUNNEL):
                reply = await lockdown.service.send_recv_plist({"Request": "StartService", "Service": name})
                assert reply.get("Error") == (None if name in offered else "InvalidService")
        if TUNNEL not in offered:
            with pytest.raises(exceptions.UserspaceTunnelUnavailableError):
                async with connect(phone, "tunnel"):
                    pass
        assert bool(await get_tunneld_tunnels(tunneld)) == (ios >= "17")

    with_phone(question, ios)


def test_a_started_service_takes_one_connection(with_phone):
    async def question(phone, _):
        async with connect(phone, "usbmux") as lockdown:
            port = (await lockdown.get_service_connection_attributes(BATTERY))["Port"]
            await (await lockdown.create_service_connection(port)).close()
            with pytest.raises(exceptions.ConnectionFailedError):
                await lockdown.create_service_connection(port)

    with_phone(question, "16.7")


def usbmux_packet(body):
    return struct.pack("<4I", 16 + len(body), 1, 8, 1) + body


def test_a_client_that_breaks_the_protocol_is_hung_up_on_and_harms_no_other(start_phone):
    phone = start_phone(Scenario(ios="17.5"))
    to_usbmuxd = [
        b"GET / HTTP/1.1\r\n",
        struct.pack("<4I", 2**31, 1, 8, 1),
        struct.pack("<4I", 3, 1, 8, 1),
        usbmux_packet(b"<plist><dict><key>"),
        usbmux_packet(plistlib.dumps(["not a dictionary"])),
        usbmux_packet(plistlib.dumps({"MessageType": "Connect", "PortNumber": "text"})),
    ]
    handshake = b'{"type": "clientHandshakeRequest", "mtu": 1500}'
    to_services = [
        (BATTERY, b"\xff\xff\xff\xff"),
        ("com.apple.crashreportcopymobile", bytes(40)),
        (TUNNEL, b"CDTunnel\0\2{]"),
        (TUNNEL, b"CDTunnel" + struct.pack(">H", len(handshake)) + handshake + bytes(40)),
    ]

    async def main():
        for request in to_usbmuxd:
            reader, writer = await asyncio.open_unix_connection(phone.address)
            writer.write(request)
            assert await reader.read() == b""
            writer.close()
        async with connect(phone, "usbmux") as lockdown:
            for name, request in to_services:
                async with await lockdown.start_lockdown_service(name) as service:
                    await service.sendall(request)
                    await service.reader.read()
            assert await lockdown.get_value(key="UniqueDeviceID") == phone.udid

    run(main())
    assert sum(note["kind"] == "bad-request" for note in phone.truth()) == len(to_usbmuxd + to_services)
