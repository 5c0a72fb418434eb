import subprocess
import sys

import msgspec
import pytest

from perfowl.chaos.footprint import ENDED, Footprint, Meter, footprints

# Each line asks for that much CPU, here or in a child that then ends. The answer is this process's own clock.
WORKER = """
import os, sys, time
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
for line in sys.stdin:
    where, seconds = line.split()
    if where == "here":
        burn(float(seconds))
    elif os.fork():
        os.wait()
    else:
        burn(float(seconds))
        os._exit(0)
    print(time.process_time(), flush=True)
"""


@pytest.fixture
def worker():
    with subprocess.Popen(
        [sys.executable, "-c", WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as process:
        burn(process, "here", 0)
        yield process


def burn(worker, where, seconds):
    print(where, seconds, file=worker.stdin)
    return float(worker.stdout.readline())


def used_s(cost):
    return {role: percent / 100 * cost.window_s for role, percent in cost.cpu_percent.items()}


def test_cpu_time_is_finer_than_a_clock_tick(worker):
    for _ in range(5):
        before_s = burn(worker, "here", 0.001)
        [footprint] = footprints(worker.pid)
        assert before_s <= footprint.cpu_s + 1e-5 <= burn(worker, "here", 0) + 2e-5


def test_a_meter_counts_from_its_start_and_keeps_what_ended_children_used(worker):
    burn(worker, "here", 0.2)
    meter = Meter(worker.pid)
    burn(worker, "here", 0.02)
    burn(worker, "child", 0.1)
    cost = meter.read(lambda pid: "worker" if pid == worker.pid else "other")
    assert used_s(cost).keys() == {"worker", ENDED}
    assert 0.02 <= used_s(cost)["worker"] < 0.2
    assert used_s(cost)[ENDED] >= 0.075
    assert cost.pss_mib["worker"] > 1 if sys.platform == "linux" else not cost.pss_mib


def test_a_footprint_that_was_stored_without_pss_can_be_read():
    stored = '{"pid":1,"cpu_s":0.5,"resident_bytes":3,"private_bytes":2,"descriptors":4,"threads":1}'
    assert msgspec.json.decode(stored, type=Footprint).proportional_bytes is None
