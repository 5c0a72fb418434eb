"""Records one phone of a soak, and leaves in its folder all that the audit needs."""

import shutil
import signal
import threading
import time
from pathlib import Path

import msgspec
import psutil

from perfowl.chaos.footprint import Footprint, footprints
from perfowl.chaos.recorder import Recorder, recorder
from perfowl.chaos.runner import virtual_phone
from perfowl.chaos.soak.schedule import Schedule
from perfowl.protocol.sources import Actor

SESSION, TRUTH, SAMPLES, OUTCOME = "session", "truth.jsonl", "processes.jsonl", "outcome.json"

_SAMPLES = 720


class Sample(msgspec.Struct, frozen=True):
    host_s: float
    role: str
    footprint: Footprint


class Outcome(msgspec.Struct, frozen=True):
    ios: str
    speed: float
    host_s: float
    faults: int
    status: int
    errors: str


def play(schedule: Schedule, folder: Path, host_s: float, stop: threading.Event) -> None:
    scenario = schedule.scenario
    folder.mkdir(parents=True)
    with (
        virtual_phone(scenario, truth=True) as phone,
        recorder(phone, folder / SESSION, ["--duration", f"{host_s:f}s"], snapshots=False) as watched,
    ):
        watched.until(lambda: watched.of_kind("recording"))
        began = time.monotonic()
        kills = _watch(watched, schedule, folder, max(0.5, host_s / _SAMPLES), stop)
        status, lasted_s = watched.wait(), time.monotonic() - began
        assert phone.truth_path is not None
        shutil.copyfile(phone.truth_path, folder / TRUTH)
        due = kills + sum((fault.at_ns or 0) / 1e9 < lasted_s * scenario.speed for fault in scenario.faults)
        outcome = Outcome(scenario.ios, scenario.speed, lasted_s, due, status, watched.errors)
        (folder / OUTCOME).write_bytes(msgspec.json.encode(outcome))


def _watch(watched: Recorder, schedule: Schedule, folder: Path, each_s: float, stop: threading.Event) -> int:
    """Until the recording stops. Returns how many processes were killed."""
    began, waiting, killed = time.monotonic(), list(schedule.kills), 0
    with (folder / SAMPLES).open("wb", buffering=0) as samples:
        while watched.process.poll() is None and not watched.of_kind("stopping"):
            now_s = time.monotonic() - began
            roles = {event["pid"]: event["name"] for event in watched.of_kind("actor_started")}
            roles[watched.process.pid] = Actor.SUPERVISOR
            taken = [
                Sample(now_s, roles.get(footprint.pid, "template"), footprint)
                for footprint in footprints(watched.process.pid)
            ]
            samples.write(msgspec.json.Encoder().encode_lines(taken))
            if waiting and waiting[0].device_s <= now_s * schedule.scenario.speed:
                for sample in taken:
                    if sample.role == waiting[0].actor:
                        psutil.Process(sample.footprint.pid).kill()
                        killed += 1
                del waiting[0]
            if stop.wait(each_s):
                watched.process.send_signal(signal.SIGINT)
                break
    return killed
