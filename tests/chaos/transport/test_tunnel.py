"""The phone's TCP against pymobiledevice3's own stack: at once, with loss, and with a reader that stops."""

import asyncio
import contextlib
import itertools
import os
import random
import subprocess
import sys

import pytest
from pymobiledevice3.exceptions import ConnectionTerminatedError
from pymobiledevice3.remote.remotexpc import RemoteXPCConnection
from pymobiledevice3.remote.userspace_tunnel import UserspaceTun
from pymobiledevice3.services.crash_reports import CrashReportsManager
from pymobiledevice3.services.installation_proxy import InstallationProxyService
from pymobiledevice3.tunneld.api import get_tunneld_tunnels

from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import Scenario, Screenshots
from tests.chaos.transport.host import DEADLINE_S, connect, phone_in_this_process, run

CONTENT = random.Random(1).randbytes(3_000_000)

CLIENT = """
import asyncio, hashlib, sys
from pymobiledevice3.remote.userspace_tunnel import UserspaceRsdTunnel
from pymobiledevice3.services.dvt.instruments.dvt_provider import DvtProvider
from pymobiledevice3.services.dvt.instruments.screenshot import Screenshot

async def main():
    async with UserspaceRsdTunnel(autopair=False, remotepairing_fallback=False) as rsd:
        async with DvtProvider(rsd) as dvt, Screenshot(dvt) as screenshot:
            while True:
                print(hashlib.sha256(await screenshot.get_screenshot()).hexdigest(), flush=True)

asyncio.run(main())
"""


@pytest.fixture
def in_tunnel(monkeypatch):
    monkeypatch.setattr(Phone, "crash_files", lambda _: {"large.ips": CONTENT})

    async def served(question):
        async with (
            phone_in_this_process(Scenario(ios="17.5"), monkeypatch) as (phone, _),
            connect(phone, "tunnel") as rsd,
        ):
            return await question(rsd)

    return lambda question: run(served(question))


async def download(rsd):
    async with CrashReportsManager(rsd) as crashes:
        return await crashes.afc.get_file_contents("large.ips")


def test_several_transfers_share_one_tunnel(in_tunnel):
    async def question(rsd):
        return await asyncio.gather(*(download(rsd) for _ in range(5)))

    assert in_tunnel(question) == [CONTENT] * 5


def test_packets_that_the_host_drops_are_sent_again(in_tunnel, monkeypatch):
    deliver, full_packets, dropped = UserspaceTun.write, itertools.count(), []

    def lossy(tun, packet):
        if len(packet) > 10_000 and next(full_packets) in (0, 90, 91):
            dropped.append(packet)
        else:
            deliver(tun, packet)

    monkeypatch.setattr(UserspaceTun, "write", lossy)
    assert in_tunnel(download) == CONTENT
    assert len(dropped) == 3


def test_a_request_larger_than_the_phones_window_arrives_whole(in_tunnel):
    async def question(rsd):
        absent = [f"org.example.absent{number}" for number in range(10_000)]
        async with InstallationProxyService(rsd) as apps:
            return await apps.get_apps(bundle_identifiers=[*absent, Scenario().app.bundle_id])

    assert list(in_tunnel(question)) == [Scenario().app.bundle_id]


def test_a_reader_that_stops_holds_up_no_other_and_loses_nothing(in_tunnel, monkeypatch):
    # Four replies are more than the host's window and all its buffers hold.
    monkeypatch.setattr(Phone, "battery_registry", lambda _: {"Large": CONTENT})
    request = {"Request": "IORegistry", "EntryClass": "IOPMPowerSource"}

    async def question(rsd):
        async with await rsd.start_lockdown_service("com.apple.mobile.diagnostics_relay.shim.remote") as slow:
            for _ in range(4):
                await slow.send_plist(request)
            assert [await download(rsd) for _ in range(4)] == [CONTENT] * 4
            return [(await slow.recv_plist())["Diagnostics"]["IORegistry"]["Large"] for _ in range(4)]

    assert in_tunnel(question) == [CONTENT] * 4


def test_a_port_with_no_service_is_refused(in_tunnel):
    async def question(rsd):
        async with await rsd.create_service_connection(9) as service:
            with pytest.raises(ConnectionTerminatedError):
                await service.recvall(1)

    in_tunnel(question)


def test_processes_have_tunnels_at_once_and_one_that_is_killed_mid_stream_harms_no_other(start_phone):
    phone = start_phone(Scenario(ios="17.5", screenshots=Screenshots(size_mb=3, changes=False)))
    with contextlib.ExitStack() as cleanup:
        clients = []
        for _ in range(2):
            command = [sys.executable, "-c", CLIENT]
            client = subprocess.Popen(command, env=os.environ, stdout=subprocess.PIPE, text=True)
            clients.append(cleanup.enter_context(client))
            cleanup.callback(client.kill)
        digests = [client.stdout.readline() for client in clients * 2]
        clients[0].kill()
        clients[0].wait(DEADLINE_S)
        taken = sum(note["kind"] == "screenshot" for note in phone.truth())
        digests += [clients[1].stdout.readline() for _ in range(taken)]
    played = {note["sha256"] for note in phone.truth() if note["kind"] == "screenshot"}
    assert {digest.strip() for digest in digests} == played


def test_rsd_lists_its_services_to_a_client_that_sends_no_handshake(monkeypatch):
    async def story():
        async with phone_in_this_process(Scenario(ios="17.2"), monkeypatch) as (phone, tunneld):
            [tunnel] = (await get_tunneld_tunnels(tunneld))[phone.udid]
            async with RemoteXPCConnection((tunnel["tunnel-address"], tunnel["tunnel-port"])) as connection:
                return phone.udid, await connection.receive_response()

    udid, listing = run(story())
    assert listing["Properties"]["UniqueDeviceID"] == udid
    assert "com.apple.instruments.dtservicehub" in listing["Services"]
