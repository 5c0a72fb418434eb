"""Clients that we did not write read the right values from the virtual iPhone."""

import contextlib
import hashlib
import json
import os
import re
import subprocess
import sys
import threading

import pytest
from PIL import Image

from perfowl.chaos.runner import virtual_phone
from perfowl.chaos.scenario import App, Device, Display, Scenario, Screenshots

DEADLINE_S = 60
MIB = 1 << 20


def scenario(ios):
    return Scenario(
        ios=ios,
        speed=5,
        device=Device(processes=40, gpu_percent=33, cpu_count=4),
        display=Display(refresh_hz=30),
        # Both peers misread a row from which the app is missing.
        app=App(executable="Wren", running=True, cpu_percent=135.5, memory_mb=321, missing_row_rate=0),
        screenshots=Screenshots(width=200, height=400),
    )


def notes(phone, kind):
    return [note for note in phone.truth() if note["kind"] == kind]


def app_pid(phone):
    return notes(phone, "app-state")[-1]["pid"]


@contextlib.contextmanager
def peer(phone, *command):
    """A client's output lines. It inherits no variable, so none can send it to another phone or a proxy."""
    environment = phone.environment | {"PATH": os.defpath, "no_proxy": "*", "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        deadline = threading.Timer(DEADLINE_S, process.kill)
        deadline.start()
        try:
            yield process.stdout
        finally:
            deadline.cancel()
            process.kill()


@pytest.fixture(scope="module", params=["16.7", "17.5"])
def phone(request):
    with virtual_phone(scenario(request.param), truth=True, tunneld=request.param == "17.5") as started:
        yield started


def dvt(phone, *arguments):
    """pymobiledevice3 looks for a tunnel by itself only from iOS 17, and only when none is named."""
    way = ["--tunnel", f"{phone.udid}:{phone.tunneld.split(':')[1]}"] if phone.tunneld else []
    return peer(phone, sys.executable, "-m", "pymobiledevice3", "developer", "dvt", *arguments, *way)


def test_pymobiledevice3_lists_the_processes(phone):
    with dvt(phone, "proclist") as output:
        processes = {process["name"]: process for process in json.load(output)}
    [power_on] = notes(phone, "power-on")
    assert processes.keys() >= {"Wren", *power_on["system_names"], *power_on["foreign_names"]}
    assert processes["Wren"]["pid"] == app_pid(phone)


def test_pymobiledevice3_reads_the_apps_cpu_and_memory(phone):
    keys = ["--key", "pid", "--key", "cpuUsage", "--key", "physFootprint"]
    with dvt(phone, "sysmon", "process", "single", "--filter", "name=Wren", *keys) as output:
        [row] = json.load(output)
    assert row["pid"] == app_pid(phone)
    assert (row["cpuUsage"], row["physFootprint"]) == (pytest.approx(135.5), 321 * MIB)


def test_pymobiledevice3_reads_the_graphics_samples(phone):
    with dvt(phone, "graphics") as output:
        samples = [json.loads(output.readline()) for _ in range(3)]
    assert samples == [note["sample"] for note in notes(phone, "graphics")[:3]]
    assert samples[-1]["CoreAnimationFramesPerSecond"] == pytest.approx(30, abs=1)
    assert samples[-1]["Device Utilization %"] == 33


def test_pymobiledevice3_saves_a_screenshot(phone, tmp_path):
    path = tmp_path / "screen.png"
    with dvt(phone, "screenshot", str(path)) as output:
        output.read()
    assert hashlib.sha256(path.read_bytes()).hexdigest() == notes(phone, "screenshot")[-1]["sha256"]
    with Image.open(path) as picture:
        assert picture.size == (200, 400)


def test_pymobiledevice3_launches_the_app(phone):
    before = app_pid(phone)
    with dvt(phone, "launch", phone.bundle_id) as output:
        pid = int(output.read().split()[-1])
    [launch] = notes(phone, "launch")
    assert (launch["bundle_id"], launch["pid"]) == (phone.bundle_id, pid)
    assert pid != before


def test_tidevice_perf_reads_cpu_memory_and_frame_rate():
    tidevice = os.environ.get("PERFOWL_TIDEVICE")
    if not tidevice:
        pytest.skip("PERFOWL_TIDEVICE does not name tidevice's executable")
    # Its threads print over each other's labels, so a reading is known by a key that only its kind has.
    readings = {"sys_value": [], "rss_value": [], "fps": [], "tiler": []}
    with virtual_phone(scenario("16.7"), truth=True) as phone:
        command = ["perf", "-B", phone.bundle_id, "-o", "cpu,memory,fps,gpu", "--json"]
        with peer(phone, tidevice, "--socket", phone.address, *command) as output:
            while min(map(len, readings.values())) < 3:
                line = output.readline()
                assert line, f"tidevice gave no {[kind for kind in readings if not readings[kind]]}"
                for reading in map(json.loads, re.findall(r"\{.*?\}", line)):
                    [kind] = readings.keys() & reading.keys()
                    readings[kind].append(reading)
        pid = app_pid(phone)
    cpu, memory, fps, gpu = (readings[kind][-1] for kind in readings)
    assert (cpu["pid"], cpu["value"], cpu["count"]) == (pid, pytest.approx(135.5), 4)
    assert (memory["pid"], memory["value"]) == (pid, 321)
    assert fps["value"] == pytest.approx(30, abs=1)
    assert gpu["value"] == 33
