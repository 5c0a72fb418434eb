import asyncio
import contextlib
import uuid

import pytest
from pymobiledevice3 import exceptions, usbmux
from pymobiledevice3.remote.remote_service_discovery import RemoteServiceDiscoveryService
from pymobiledevice3.services.diagnostics import DiagnosticsService
from pymobiledevice3.services.dvt.instruments.device_info import DeviceInfo
from pymobiledevice3.services.dvt.instruments.dvt_provider import DvtProvider
from pymobiledevice3.services.dvt.instruments.screenshot import Screenshot
from pymobiledevice3.services.mobile_image_mounter import DeveloperDiskImageMounter, MobileImageMounterService
from pymobiledevice3.tunneld.api import get_tunneld_tunnels

from perfowl.chaos.scenario import Device, Duration, Fault, FaultKind, Scenario, Screenshots
from tests.chaos.instruments.client import fault_end, start_app
from tests.chaos.transport.host import IOS_BY_ROUTE, connect, phone_in_this_process, run

NOW = Duration(0)
BRIEFLY = Duration(150_000_000)
CUT_OFF = (exceptions.PyMobileDevice3Exception, OSError, EOFError)


@contextlib.asynccontextmanager
async def by_tunneld(phone, tunneld):
    """The look-up by UDID blocks the loop, which this phone shares."""
    [tunnel] = (await get_tunneld_tunnels(tunneld))[phone.udid]
    async with RemoteServiceDiscoveryService((tunnel["tunnel-address"], tunnel["tunnel-port"])) as rsd:
        yield rsd


@pytest.fixture
def play(monkeypatch, caplog):
    """Runs `story(phone, reach)`. Timed faults wait for it to start the app."""

    def play(route, story, *faults, **keys):
        async def main():
            scenario = Scenario(ios=IOS_BY_ROUTE[route], faults=faults, **keys)
            async with phone_in_this_process(scenario, monkeypatch) as (phone, tunneld):
                world = asyncio.create_task(phone.run())
                await story(
                    phone, lambda: by_tunneld(phone, tunneld) if route == "tunneld" else connect(phone, route)
                )
                assert world.cancel()

        run(main())
        assert [record for record in caplog.records if record.name.startswith("perfowl")] == []

    return play


async def timebase(provider):
    async with DvtProvider(provider) as dvt, DeviceInfo(dvt) as info:
        return (await info.mach_time_info())[1:3]


async def battery_percent(provider):
    async with DiagnosticsService(provider) as diagnostics:
        return (await diagnostics.get_battery())["CurrentCapacity"]


def begin_faults(phone):
    start_app(phone)
    with phone.clock.moment():
        pass


@pytest.mark.parametrize("variant", ["connection", "services"])
def test_a_second_rsd_connection_evicts_the_first(play, variant):
    async def story(phone, reach):
        async with reach() as first, DiagnosticsService(first) as diagnostics:
            await diagnostics.get_battery()
            async with RemoteServiceDiscoveryService(
                first.service.address, handshake_uuid=uuid.uuid4()
            ) as second:
                with pytest.raises(CUT_OFF):
                    await first.service.receive_response()
                with pytest.raises(CUT_OFF) if variant == "services" else contextlib.nullcontext():
                    await diagnostics.get_battery()
                assert await battery_percent(second) == 82

    play("tunneld", story, Fault(FaultKind.RSD_EVICTION, variant=variant))


@pytest.mark.parametrize(
    ("route", "variant"), [("usbmux", "stall"), ("usbmux", "close"), ("tunnel", "close")]
)
@pytest.mark.parametrize("count", [0, 1])
def test_instruments_wedges_alone_and_until_a_reboot(play, route, variant, count):
    async def story(phone, reach):
        async with reach() as provider:
            for _ in range(count):
                assert await timebase(provider) == [125, 3]
            with pytest.raises(TimeoutError if variant == "stall" else CUT_OFF):
                await asyncio.wait_for(timebase(provider), 0.2 if variant == "stall" else None)
            assert await battery_percent(provider) == 82
        start_app(phone)
        await fault_end(phone)
        assert [device.devid for device in await usbmux.list_devices()] == [2]
        async with reach() as provider:
            assert await timebase(provider) == [125, 3]

    wedge = Fault(FaultKind.INSTRUMENTS_WEDGE, variant=variant, count=count)
    play(route, story, wedge, Fault(FaultKind.REBOOT, NOW, NOW))


@pytest.mark.parametrize("route", ["usbmux", "tunnel", "tunneld"])
@pytest.mark.parametrize("kind", [FaultKind.BLACK_HOLE, FaultKind.SLEEP])
def test_a_request_waits_out_a_black_hole_or_a_sleep(play, route, kind):
    async def story(phone, reach):
        async with reach() as provider, DiagnosticsService(provider) as diagnostics:
            await diagnostics.get_battery()
            begin_faults(phone)
            assert (await diagnostics.get_battery())["CurrentCapacity"] == 82
            assert not phone.conditions.get(kind)
            assert await timebase(provider) == [125, 3]

    play(route, story, Fault(kind, NOW, BRIEFLY))


@pytest.mark.parametrize("route", ["usbmux", "tunnel"])
def test_only_large_packets_are_dropped(play, route):
    async def story(phone, reach):
        async with reach() as provider, DvtProvider(provider) as dvt, Screenshot(dvt) as camera:
            begin_faults(phone)
            picture = asyncio.create_task(camera.get_screenshot())
            for _ in range(3):
                assert await battery_percent(provider) == 82
            assert not picture.done()
            phone.conditions.end(0)
            assert (await picture).startswith(b"\x89PNG")

    hole = Fault(FaultKind.BLACK_HOLE, NOW, variant="large", size_bytes=4000)
    play(route, story, hole, screenshots=Screenshots(64, 64, 0.05, NOW))


@pytest.mark.parametrize("route", ["usbmux", "tunnel"])
@pytest.mark.parametrize(
    "fault",
    [
        Fault(FaultKind.INSTRUMENTS_KILLED, NOW),
        Fault(FaultKind.CONNECTION_RESET, NOW, variant="mid-fragment"),
    ],
)
def test_instruments_is_reset_and_other_services_stay_up(play, route, fault):
    async def story(phone, reach):
        async with (
            reach() as provider,
            DvtProvider(provider) as dvt,
            DiagnosticsService(provider) as diagnostics,
        ):
            await diagnostics.get_battery()
            camera = await Screenshot(dvt).__aenter__()
            begin_faults(phone)
            with pytest.raises(CUT_OFF):
                await camera.get_screenshot()
            assert (await diagnostics.get_battery())["CurrentCapacity"] == 82
            assert await timebase(provider) == [125, 3]

    play(route, story, fault, screenshots=Screenshots(64, 64, 0.3, NOW))


def test_a_sleep_can_drop_the_connections_of_a_phone_that_stays_attached(play):
    async def story(phone, reach):
        async with reach() as lockdown:
            begin_faults(phone)
            with pytest.raises(CUT_OFF):
                await lockdown.service.recvall(1)
        async with reach() as lockdown:
            assert not phone.clock.paused
        assert [device.devid for device in await usbmux.list_devices()] == [1]

    play("usbmux", story, Fault(FaultKind.SLEEP, NOW, BRIEFLY, "disconnect"))


@pytest.mark.parametrize("route", ["usbmux", "tunneld"])
@pytest.mark.parametrize("image", [True, False])
def test_the_developer_service_is_refused_whatever_the_phone_says(play, route, image):
    async def story(phone, reach):
        async with reach() as provider, MobileImageMounterService(provider) as mounter:
            with pytest.raises(exceptions.InvalidServiceError):
                await timebase(provider)
            assert bool(await mounter.copy_devices()) == image
            assert (
                await provider.get_developer_mode_status()
                == await mounter.query_developer_mode_status()
                != image
            )
        phone.conditions.end(0)
        async with reach() as provider:
            assert await timebase(provider) == [125, 3]

    play(route, story, Fault(FaultKind.DEVELOPER_REFUSED, developer_image=image, developer_mode=not image))


@pytest.mark.parametrize("route", ["usbmux", "tunneld"])
@pytest.mark.parametrize("variant", ["connect", "first-reply"])
def test_a_listed_phone_closes_in_the_handshake(play, route, variant):
    async def story(phone, reach):
        assert len(await usbmux.list_devices()) == 1
        with pytest.raises(CUT_OFF):
            await reach().__aenter__()
        phone.conditions.end(0)
        async with reach() as provider:
            assert await battery_percent(provider) == 82

    play(route, story, Fault(FaultKind.HANDSHAKE_CLOSE, variant=variant))


def test_a_mounted_image_brings_instruments_until_a_reboot_unmounts_it(play, tmp_path):
    image, signature = tmp_path / "image.dmg", tmp_path / "image.signature"
    image.write_bytes(bytes(200_000))
    signature.write_bytes(b"signed")

    async def story(phone, reach):
        async with reach() as lockdown, DeveloperDiskImageMounter(lockdown) as mounter:
            with pytest.raises(exceptions.PyMobileDevice3Exception, match="received"):
                await mounter.mount_image("Developer", b"signed")
            with pytest.raises(exceptions.InvalidServiceError):
                await timebase(lockdown)
            await mounter.mount(image, signature)
            assert await timebase(lockdown) == [125, 3]
            with pytest.raises(exceptions.AlreadyMountedError):
                await mounter.mount(image, signature)
        start_app(phone)
        await fault_end(phone)
        async with reach() as lockdown:
            with pytest.raises(exceptions.InvalidServiceError):
                await timebase(lockdown)

    play(
        "usbmux", story, Fault(FaultKind.REBOOT, NOW, NOW, "unmounted"), device=Device(developer_image=False)
    )
