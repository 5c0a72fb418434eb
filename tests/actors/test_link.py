"""Reaching a virtual iPhone through pymobiledevice3, where that library has traps."""

import asyncio
import contextlib
import os
import signal
import socket

import anyio
import pytest
from pymobiledevice3.services.diagnostics import DiagnosticsService

from perfowl.actors.device_errors import device_call
from perfowl.actors.link.phone import reach
from perfowl.protocol.errors import PerfowlError
from tests.recording import fault, finish, perfowl, phone_playing, recording, wait_for_snapshot


async def battery(services):
    async with DiagnosticsService(services) as relay:
        return (await relay.get_battery())["CurrentCapacity"]


def test_two_callers_both_get_through_after_lockdownd_has_hung_up(tmp_path, monkeypatch):
    async def ask_together_after_the_hang_up():
        async with contextlib.AsyncExitStack() as cleanup:
            services = (await reach(None, None, cleanup)).services
            with contextlib.suppress(OSError):
                assert await services.service.reader.read() == b""
            return await asyncio.gather(battery(services), battery(services))

    with phone_playing(tmp_path, 'ios = "16.7"\nbattery.level_percent = 50') as phone:
        for name, value in phone.environment.items():
            monkeypatch.setenv(name, value)
        assert asyncio.run(ask_together_after_the_hang_up()) == pytest.approx([50, 50], abs=1)


def test_a_caller_that_gives_up_on_a_stalled_lockdownd_spoils_nothing_for_the_next(tmp_path, monkeypatch):
    async def give_up_and_ask_again():
        async with contextlib.AsyncExitStack() as cleanup:
            services = (await reach(None, None, cleanup)).services
            os.kill(phone.pid, signal.SIGSTOP)
            try:
                with anyio.move_on_after(0.2) as waiting:
                    await battery(services)
            finally:
                os.kill(phone.pid, signal.SIGCONT)
            return waiting.cancelled_caught, await battery(services)

    with phone_playing(tmp_path, 'ios = "16.7"\nbattery.level_percent = 50') as phone:
        for name, value in phone.environment.items():
            monkeypatch.setenv(name, value)
        assert asyncio.run(give_up_and_ask_again()) == (True, pytest.approx(50, abs=1))


def test_a_cancellation_that_nobody_asked_for_is_a_lost_connection():
    async def await_a_cancelled_future():
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        with device_call("the call"):
            await future

    with pytest.raises(PerfowlError, match="connection to the phone was lost"):
        asyncio.run(await_a_cancelled_future())


def test_a_phone_on_wifi_alone_is_not_attached(tmp_path):
    with phone_playing(tmp_path, "device.wifi_only = true") as phone:
        result = perfowl(tmp_path, "apps", environment=phone.environment)
    assert (result.returncode, "No phone is attached" in result.stderr) == (1, True)


@pytest.mark.parametrize("content", [b"", b"<?xml version='1.0'?><plist><dict>"])
def test_a_damaged_pair_record_is_named(tmp_path, content):
    with phone_playing(tmp_path, "device.trusted = false") as phone:
        (tmp_path / "pymobiledevice3").mkdir()
        (tmp_path / "pymobiledevice3" / f"{phone.udid}.plist").write_bytes(content)
        (tmp_path / ".pymobiledevice3").symlink_to("pymobiledevice3")
        result = perfowl(tmp_path, "apps", environment={"USBMUXD_SOCKET_ADDRESS": phone.address})
    assert (result.returncode, "pair record is damaged" in result.stderr) == (1, True), result.stderr


def test_a_home_that_cannot_be_written_is_not_blamed_on_the_cable(tmp_path):
    (tmp_path / "file").touch()
    home = dict.fromkeys(("HOME", "XDG_DATA_HOME"), str(tmp_path / "file" / "home"))
    with phone_playing(tmp_path, "default") as phone:
        result = perfowl(tmp_path, "apps", environment=phone.environment | home)
    assert (result.returncode, "XDG_DATA_HOME" in result.stderr) == (1, True), result.stderr


def test_a_tunneld_is_not_asked_through_the_proxy(tmp_path):
    with socket.socket() as closed_port, phone_playing(tmp_path, 'ios = "17.2"', tunneld=True) as phone:
        closed_port.bind(("127.0.0.1", 0))
        proxy = {
            "http_proxy": "http://{}:{}".format(*closed_port.getsockname()),
            "no_proxy": "",
            "NO_PROXY": "",
        }
        result = perfowl(tmp_path, "apps", "--tunneld", phone.tunneld, environment=phone.environment | proxy)
    assert (result.returncode, phone.bundle_id in result.stdout) == (0, True), result.stderr


def test_a_report_poll_that_hangs_on_its_port_is_tried_on_another(tmp_path):
    scenario = fault("stuck-port", at=1, count=1) + fault("app-crash", at=2)
    with recording(tmp_path, scenario, "--screenshots", "off") as (running, phone):
        wait_for_snapshot(running, lambda snapshot: snapshot["metrics"]["ios.app.crashes"]["value"])
        played = finish(running, phone)
    assert (len(played.truth("fault-struck")), played.status, played.problems) == (1, 0, set())
