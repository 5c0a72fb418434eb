"""Records one phone of a soak, and leaves in its folder all that the audit needs."""

import contextlib
import random
import shutil
import threading
import time
from collections import deque
from pathlib import Path

import msgspec
import psutil

from perfowl.chaos.campaign.schedule import TEMPLATE
from perfowl.chaos.footprint import Footprint, footprints
from perfowl.chaos.recorder import PATIENCE_S, Recorder, recorder
from perfowl.chaos.runner import virtual_phone
from perfowl.chaos.soak.schedule import Schedule
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.sources import Actor

SESSION, TRUTH, SAMPLES, OUTCOME = "session", "truth.jsonl", "processes.jsonl", "outcome.json"

_SAMPLES = 720
# On a host that is too slow for the speed, the phone's clock falls behind. It may take this many times as long.
_SLOWEST = 4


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
    planned_s: float
    keeps_link: bool


def play(schedule: Schedule, folder: Path, stop: threading.Event) -> None:
    scenario = schedule.scenario
    backstop = ["--duration", f"{_SLOWEST * schedule.length_s / scenario.speed + PATIENCE_S:f}s"]
    folder.mkdir(parents=True)
    with (
        virtual_phone(scenario, truth=True) as phone,
        recorder(phone, folder / SESSION, backstop, snapshots=False) as watched,
    ):
        watched.until(lambda: watched.of_kind("recording"))
        began = time.monotonic()
        kills = _watch(watched, schedule, folder, stop)
        watched.process.terminate()
        status, lasted_s = watched.wait(), time.monotonic() - began
        assert phone.truth_path is not None
        shutil.copyfile(phone.truth_path, folder / TRUTH)
        faults = kills + sum((fault.at_ns or 0) < watched.device_s * SECOND_NS for fault in scenario.faults)
        outcome = Outcome(
            scenario.ios,
            scenario.speed,
            lasted_s,
            faults,
            status,
            watched.errors,
            schedule.length_s,
            schedule.keeps_link,
        )
        (folder / OUTCOME).write_bytes(msgspec.json.encode(outcome))


def _watch(watched: Recorder, schedule: Schedule, folder: Path, stop: threading.Event) -> int:
    """Until the phone has played its length, or the recorder ends. Returns how many processes were killed."""
    began, waiting, killed = time.monotonic(), deque(schedule.kills), 0
    each_s = max(0.5, schedule.length_s / schedule.scenario.speed / _SAMPLES)
    with (folder / SAMPLES).open("wb", buffering=0) as samples:
        while watched.device_s < schedule.length_s and watched.process.poll() is None:
            taken = _sample(watched, time.monotonic() - began)
            samples.write(msgspec.json.Encoder().encode_lines(taken))
            if waiting and waiting[0].device_s <= watched.device_s:
                victim = waiting.popleft().actor
                for sample in taken:
                    if sample.role == victim:
                        with contextlib.suppress(psutil.NoSuchProcess):
                            psutil.Process(sample.footprint.pid).kill()
                            killed += 1
            # Uneven, so that the samples do not keep step with a timer of the recorder's.
            if stop.wait(each_s * random.uniform(0.5, 1.5)):
                break
    return killed


def _sample(watched: Recorder, host_s: float) -> list[Sample]:
    """A child that is so new that no event has named it is left out."""
    found = list(footprints(watched.process.pid))
    roles = dict(zip((footprint.pid for footprint in found), (Actor.SUPERVISOR, TEMPLATE), strict=False))
    roles |= {event["pid"]: event["name"] for event in watched.of_kind("actor_started")}
    return [Sample(host_s, roles[footprint.pid], footprint) for footprint in found if footprint.pid in roles]
