import asyncio

import pytest
from pymobiledevice3 import exceptions, usbmux
from pymobiledevice3.remote.remote_service_discovery import RemoteServiceDiscoveryService
from pymobiledevice3.services.diagnostics import DiagnosticsService
from pymobiledevice3.services.dvt.instruments.dvt_provider import DvtProvider
from pymobiledevice3.services.dvt.instruments.process_control import ProcessControl
from pymobiledevice3.tunneld.api import get_tunneld_tunnels

from perfowl.chaos.scenario import Duration, Fault, FaultKind, Scenario
from tests.chaos.transport.host import connect, phone_in_this_process, run


async def assert_cut_off(service):
    with pytest.raises(exceptions.ConnectionTerminatedError):
        await service.recvall(1)


def test_an_unplug_drops_connections_and_a_replug_has_a_new_device_id(monkeypatch):
    async def main():
        async with (
            phone_in_this_process(Scenario(ios="16.7"), monkeypatch) as (phone, _),
            await usbmux.create_mux() as listener,
            connect(phone, "usbmux") as lockdown,
            DiagnosticsService(lockdown) as diagnostics,
        ):
            await listener.listen()
            await listener.receive_device_state_update()
            [before] = listener.devices
            await diagnostics.get_battery()
            started = await lockdown.get_service_connection_attributes(DiagnosticsService.SERVICE_NAME)

            phone.set_plugged(False)
            await assert_cut_off(lockdown.service)
            await assert_cut_off(diagnostics.service)
            await listener.receive_device_state_update()
            assert listener.devices == await usbmux.list_devices() == []

            phone.set_plugged(True)
            await listener.receive_device_state_update()
            [after] = listener.devices
            assert after.serial == before.serial and after.devid != before.devid
            with pytest.raises(exceptions.BadDevError):
                await before.connect(lockdown.port)
            with pytest.raises(exceptions.ConnectionFailedError):
                await after.connect(started["Port"])
            async with connect(phone, "usbmux") as again:
                assert again.paired

    run(main())


def test_an_unplug_ends_the_tunnel_and_the_next_has_new_ports(monkeypatch):
    def ports(rsd):
        return {rsd.service.address[1], *map(rsd.get_service_port, rsd.peer_info["Services"])}

    async def main():
        async with phone_in_this_process(Scenario(ios="17.5"), monkeypatch) as (phone, _):
            async with connect(phone, "tunnel") as rsd, DiagnosticsService(rsd) as diagnostics:
                before = ports(rsd)
                await diagnostics.get_battery()
                phone.set_plugged(False)
                await assert_cut_off(diagnostics.service)
            phone.set_plugged(True)
            async with connect(phone, "tunnel") as rsd:
                assert not ports(rsd) & before

    run(main())


def test_tunneld_lists_the_phone_only_while_it_is_plugged_in(monkeypatch):
    async def open_rsd(phone, tunneld):
        [tunnel] = (await get_tunneld_tunnels(tunneld))[phone.udid]
        assert tunnel["tunnel-address"] == "127.0.0.1"
        return RemoteServiceDiscoveryService((tunnel["tunnel-address"], tunnel["tunnel-port"]))

    async def main():
        async with phone_in_this_process(Scenario(ios="17.2"), monkeypatch) as (phone, tunneld):
            async with await open_rsd(phone, tunneld) as before:
                phone.set_plugged(False)
                await assert_cut_off(before.lockdown.service)
            assert await get_tunneld_tunnels(tunneld) == {}
            phone.set_plugged(True)
            async with await open_rsd(phone, tunneld) as after:
                assert after.peer_info["Services"] != before.peer_info["Services"]

    run(main())


def test_a_scenarios_unplug_cuts_instruments_off_and_the_phone_comes_back(start_phone):
    unplug = Fault(FaultKind.UNPLUG, at_ns=Duration(100_000_000), duration_ns=Duration(100_000_000))
    phone = start_phone(Scenario(ios="16.7", faults=(unplug,)))

    async def launch_and_wait(lockdown):
        async with DvtProvider(lockdown) as dvt, ProcessControl(dvt) as control:
            await control.launch(phone.bundle_id)
            await dvt.dtx.wait_disconnected()

    async def main():
        async with await usbmux.create_mux() as listener, connect(phone, "usbmux") as lockdown:
            await listener.listen()
            # On a busy host the cable can go before the launch's reply has been read.
            await asyncio.gather(launch_and_wait(lockdown), return_exceptions=True)
            listed = []
            for _ in range(3):
                await listener.receive_device_state_update()
                listed.append([device.devid for device in listener.devices])
        assert listed == [[1], [], [2]]

    run(main())
    story = [note["kind"] for note in phone.truth()]
    assert story.index("fault") < story.index("instruments-closed")
