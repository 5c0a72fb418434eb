"""The virtual iPhone as a process: how it starts, what it leaves behind and how it ends."""

import asyncio
import contextlib
import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import psutil
import pytest
from pymobiledevice3 import usbmux

from perfowl.chaos.device import serve_phone
from perfowl.chaos.runner import VirtualPhone, virtual_phone
from perfowl.chaos.scenario import App, Device, Scenario
from perfowl.protocol.errors import InputError, PerfowlError

DEADLINE_S = 60
NOBODY = 65534

STARTER = """
import sys, msgspec
from perfowl.chaos.runner import virtual_phone
from perfowl.chaos.scenario import Scenario
with virtual_phone(Scenario()) as phone:
    print(msgspec.json.encode(phone).decode(), flush=True)
    print([name for name in ("cryptography", "numpy", "pymobiledevice3") if name in sys.modules], flush=True)
    sys.stdin.read()
"""

SERVER = """
import sys, pathlib, msgspec
from perfowl.chaos.device import serve_phone
from perfowl.chaos.scenario import Scenario
def on_ready(phone):
    print(msgspec.json.encode(phone).decode(), flush=True)
serve_phone(Scenario(), pathlib.Path("mux"), truth_path=None, tunneld=False, on_ready=on_ready)
sys.exit("pymobiledevice3" in sys.modules)
"""


@pytest.fixture
def folder():
    """pytest's own folders can be too long for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name).resolve()


@contextlib.contextmanager
def python(program, **options):
    """Yields the process, and the phone that it announced."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], **pipes, **options) as process:
        try:
            yield process, msgspec.json.decode(process.stdout.readline(), type=VirtualPhone)
        finally:
            process.kill()


def listed(phone):
    return [device.serial for device in asyncio.run(usbmux.list_devices(phone.address))]


def serve(path, truth_path=None):
    serve_phone(Scenario(), path, truth_path=truth_path, tunneld=False, on_ready=pytest.fail)


def test_a_phone_plays_its_scenario_in_private_and_leaves_nothing_behind(capfd):
    scenario = Scenario(device=Device(udid="0000-FEED"), app=App(bundle_id="org.example.wren"))
    with virtual_phone(scenario, truth=True) as phone:
        scratch = Path(phone.address).parent
        assert listed(phone) == [phone.udid] == ["0000-FEED"]
        assert phone.bundle_id == phone.truth()[0]["bundle_id"] == "org.example.wren"
        assert phone.tunneld is None
        assert os.getsid(phone.pid) == phone.pid
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
        assert stat.S_IMODE(Path(phone.address).stat().st_mode) == 0o600
        assert phone.environment["USBMUXD_SOCKET_ADDRESS"] == phone.address
        assert all(Path(phone.environment[name]).parent == scratch for name in ("HOME", "XDG_DATA_HOME"))
        lingering = socket.socket(socket.AF_UNIX)
        lingering.connect(phone.address)
    lingering.close()
    assert not psutil.pid_exists(phone.pid)
    assert not scratch.exists()
    assert capfd.readouterr() == ("", "")


def test_a_line_still_being_written_is_left_out_of_the_truth(tmp_path):
    path = tmp_path / "truth.jsonl"
    phone = VirtualPhone(0, "", "", "", None, "", str(path))
    path.write_text('{"kind": "fir')
    assert phone.truth() == []
    path.write_text('{"kind": "first"}\n{"kind": "sec')
    assert phone.truth() == [{"kind": "first"}]


def test_a_phone_whose_starter_is_killed_cleans_up_and_exits():
    with python(STARTER) as (starter, phone):
        assert starter.stdout.readline() == b"[]\n"
        process = psutil.Process(phone.pid)
        starter.kill()
    # Nothing may reap an orphan in a container, so a zombie counts as gone.
    with contextlib.suppress(psutil.NoSuchProcess):
        for _ in range(DEADLINE_S * 20):
            if process.status() == psutil.STATUS_ZOMBIE:
                break
            psutil.wait_procs([process], timeout=0.05)
        assert process.status() == psutil.STATUS_ZOMBIE
    assert not Path(phone.address).parent.exists()


def test_an_error_in_the_body_ends_the_phone_even_under_a_long_temporary_folder(tmp_path, monkeypatch):
    long = tmp_path / ("x" * 120)
    long.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    with pytest.raises(KeyError), virtual_phone(Scenario()) as phone:
        assert listed(phone) == [phone.udid]
        raise KeyError
    assert not psutil.pid_exists(phone.pid)
    assert not Path(phone.address).parent.exists()


def test_a_phone_that_cannot_start_names_the_cause(folder, tmp_path, monkeypatch, capfd):
    (tmp_path / "cryptography.py").write_text("raise ImportError('a broken install')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with pytest.raises(PerfowlError, match="a broken install"), virtual_phone(Scenario()):
        pytest.fail("it started")
    assert list(folder.iterdir()) == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_serving_replaces_an_abandoned_socket_and_ends_cleanly_on_a_signal(folder, number):
    with socket.socket(socket.AF_UNIX) as abandoned:
        abandoned.bind(str(folder / "mux"))
    with python(SERVER, cwd=folder) as (server, phone):
        assert phone.address == str(folder / "mux")
        assert listed(phone) == [phone.udid]
        server.send_signal(number)
        assert server.communicate(timeout=DEADLINE_S) == (b"", b"")
        assert server.returncode == 0
    assert list(folder.iterdir()) == []
    assert not Path(phone.home).exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("x" * 120, "bytes long"),
        ("missing/mux", "does not exist"),
        ("notes/mux", "does not exist"),
        ("notes", "not a socket"),
        ("link", "not a socket"),
        (".", "not a socket"),
        ("host:1", "colon"),
    ],
)
def test_an_unusable_socket_path_is_refused_and_nothing_is_touched(folder, name, cause):
    (folder / "notes").write_text("keep me")
    (folder / "link").symlink_to("nowhere")
    with pytest.raises(InputError, match=cause):
        serve(folder / name)
    assert sorted(path.name for path in folder.iterdir()) == ["link", "notes"]
    assert (folder / "notes").read_text() == "keep me"


def test_an_unwritable_folder_is_refused(folder):
    folder.chmod(0o555)
    user = os.geteuid()
    # Root can write anywhere, so it stands down for the attempt.
    os.seteuid(user or NOBODY)
    try:
        with pytest.raises(InputError, match="cannot be written"):
            serve(folder / "mux")
    finally:
        os.seteuid(user)


def test_a_socket_that_is_being_served_is_left_alone(folder):
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(folder / "mux"))
        other.listen()
        before = (folder / "mux").stat()
        with pytest.raises(InputError, match="running process"):
            serve(folder / "mux", folder / "truth.jsonl")
    assert os.path.samestat(before, (folder / "mux").stat())
    assert not (folder / "truth.jsonl").exists()


def test_an_unwritable_truth_log_is_refused_and_leaves_no_socket(folder):
    with pytest.raises(InputError, match="truth log"):
        serve(folder / "mux", folder / "missing" / "truth.jsonl")
    assert list(folder.iterdir()) == []
