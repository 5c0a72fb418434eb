"""Virtual phones of mixed iOS versions in one rig: completeness, CPU, and memory for each added phone. Linux only.

Run `python benchmarks/rig.py --phones 8 --duration 10m`. It exits with 1 unless every session is complete and
verifies, and an added phone costs at most 150 MiB of PSS. CPU and memory are taken while all phones record.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from perfowl.chaos.footprint import Meter
from perfowl.chaos.recorder import COMMAND
from perfowl.protocol.durations import parse_seconds
from perfowl.protocol.errors import PerfowlError
from perfowl.verification import verify

VERSIONS = ("18.5", "16.7", "17.5", "26.0", "15.8", "17.2")
MOST_MIB_A_PHONE = 150
BASELINE_S = 12
SAMPLE_S = 5
PHONES = "virtual phones"


class Measured(NamedTuple):
    """By the role of the process. `pss_mib` is the sample in which the recorder was largest."""

    results: list[dict[str, Any]]
    window_s: float
    cpu_percent: dict[str, float]
    pss_mib: dict[str, float]


def recorder_total(by_role: dict[str, float]) -> float:
    return sum(value for role, value in by_role.items() if role != PHONES)


class Watcher:
    def __init__(self, rig: subprocess.Popen[bytes], phones: int) -> None:
        self._rig = rig
        self._phones = phones
        self._roles = {rig.pid: "supervisor"}
        self.all_recording, self.first_stop = threading.Event(), threading.Event()
        self.results: list[dict[str, Any]] = []

    def read(self) -> None:
        assert self._rig.stdout is not None
        recording = set()
        for event in map(json.loads, self._rig.stdout):
            match event["kind"]:
                case "actor_started":
                    self._roles[event["pid"]] = event["name"]
                case "recording":
                    recording.add(event["udid"])
                    if len(recording) == self._phones:
                        self.all_recording.set()
                case "stopping":
                    self.first_stop.set()
                case "job_finished":
                    self.results.append(event)
        self.first_stop.set()
        self.all_recording.set()

    def role(self, pid: int) -> str:
        if pid in self._roles:
            return self._roles[pid]
        with contextlib.suppress(psutil.Error):
            if "perfowl.chaos.device" in psutil.Process(pid).cmdline():
                return PHONES
        return "template"


def measure(folder: Path, phones: int, seconds: float, screenshots: str) -> Measured:
    folder.mkdir(parents=True)
    devices = (
        f'[[device]]\nvirtual = "default"\nios = "{VERSIONS[n % len(VERSIONS)]}"\n' for n in range(phones)
    )
    (folder / "rig.toml").write_text(
        f'duration = {seconds}\nscreenshots = "{screenshots}"\n' + "".join(devices)
    )
    command = [*COMMAND, "rig", "run", str(folder / "rig.toml"), "--out", str(folder), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as rig:
        watcher = Watcher(rig, phones)
        reader = threading.Thread(target=watcher.read)
        reader.start()
        watcher.all_recording.wait()
        meter, costs = Meter(rig.pid), []
        while not watcher.first_stop.wait(SAMPLE_S):
            cost = meter.read(watcher.role)
            if not watcher.first_stop.is_set():
                costs.append(cost)
        reader.join()
    if not costs:
        sys.exit(f"All {phones} phones never recorded together for {SAMPLE_S} s: {watcher.results}")
    largest = max((cost.pss_mib for cost in costs), key=recorder_total)
    return Measured(watcher.results, costs[-1].window_s, costs[-1].cpu_percent, largest)


def count_sound(results: list[dict[str, Any]]) -> int:
    sound = 0
    for result in results:
        outcome = result["outcome"]
        try:
            verified = [verify(Path(saved["folder"])).data_completeness for saved in outcome["sessions"]]
        except PerfowlError as error:
            print(f"{result['deviceName']}: {error.sentence}")
            continue
        if outcome["status"] == 0 and verified == ["complete"]:
            sound += 1
        else:
            print(f"{result['deviceName']}, iOS {result['ios']}: {outcome['causes']}")
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phones", type=int, default=8, choices=range(2, 129), metavar="N")
    parser.add_argument("--duration", default="10m")
    parser.add_argument("--screenshots", default="preview", choices=("preview", "full", "off"))
    parser.add_argument("--out", type=Path, help="keep the sessions in this new folder")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.out or Path(scratch)
        one = measure(folder / "one", 1, BASELINE_S, given.screenshots)
        many = measure(folder / "many", given.phones, parse_seconds(given.duration) or 0, given.screenshots)
        sound = count_sound(many.results)

    print(
        f"{given.phones} phones for {given.duration}, screenshots {given.screenshots}, {psutil.cpu_count()} cores"
    )
    print(f"Complete and verified: {sound} of {given.phones}")
    print(f"\nOver {many.window_s:.0f} s     CPU, % of a core   PSS, MiB")
    for role in sorted(many.cpu_percent, key=lambda role: (role == PHONES, role)):
        print(f"{role:<16}{many.cpu_percent[role]:>16.1f}{many.pss_mib.get(role, 0):>11.0f}")
    cpu, pss_mib = recorder_total(many.cpu_percent), recorder_total(many.pss_mib)
    added_mib = (pss_mib - recorder_total(one.pss_mib)) / (given.phones - 1)
    print(f"\nRecorder: {cpu:.1f}% of a core ({cpu / given.phones:.1f}% a phone) and {pss_mib:.0f} MiB")
    print(f"Virtual phones: {many.cpu_percent[PHONES]:.1f}% of a core")
    print(f"PSS with one phone: {recorder_total(one.pss_mib):.0f} MiB")
    print(f"PSS for each added phone: {added_mib:.0f} MiB (at most {MOST_MIB_A_PHONE})")
    return int(sound < given.phones or added_mib > MOST_MIB_A_PHONE)


if __name__ == "__main__":
    sys.exit(main())
