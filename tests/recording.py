"""Real recordings of a virtual iPhone, and the reading of what they leave."""

import contextlib
import json
import os
import subprocess
from collections import defaultdict
from fractions import Fraction

import numpy as np
import psutil

from perfowl.chaos.recorder import COMMAND, PATIENCE_S, recorder
from perfowl.chaos.runner import virtual_phone
from perfowl.chaos.scenario import load_scenario
from perfowl.protocol.codec import Decoder
from perfowl.protocol.derived import Derived, FrameSeries, Samples
from perfowl.protocol.frames import JUDGED_FRAME
from perfowl.protocol.report import all_statistics
from perfowl.store.reader import SavedSession
from perfowl.store.salvage import intact_entries
from perfowl.verification import verify


def isolated(home, environment=None):
    """The variables with which a command can reach no phone but the one that `environment` names."""
    nowhere = {"USBMUXD_SOCKET_ADDRESS": str(home / "nobody"), "SUDO_USER": ""}
    return {**nowhere, "HOME": str(home), "XDG_DATA_HOME": str(home), **(environment or {})}


def perfowl(tmp_path, *arguments, environment=None, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, **isolated(tmp_path, environment)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        **options,
    )


def fault(kind, **keys):
    return "\n".join(
        ["[[fault]]", f'kind = "{kind}"', *(f"{k} = {json.dumps(v)}" for k, v in keys.items()), ""]
    )


@contextlib.contextmanager
def phone_playing(tmp_path, scenario, **options):
    path = tmp_path / "scenario.toml"
    path.write_text(scenario)
    with virtual_phone(
        load_scenario("default" if scenario == "default" else str(path)), truth=True, **options
    ) as phone:
        yield phone


@contextlib.contextmanager
def recording(tmp_path, scenario, *arguments, environment=None):
    """Yields the recorder and its phone once it is recording."""
    with (
        phone_playing(tmp_path, scenario) as phone,
        recorder(phone, tmp_path / "session", arguments, environment) as running,
    ):
        running.wait_for("recording")
        yield running, phone


def play(tmp_path, scenario, *arguments, seconds=None, until=None):
    """Records for that much of the phone's time, until a snapshot meets a condition, or for `--duration`."""
    with recording(tmp_path, scenario, *arguments) as (running, phone):
        if seconds is not None:
            run_for(running, seconds)
        if until is not None:
            wait_for_snapshot(running, until)
        if "--duration" in arguments:
            running.wait()
        return finish(running, phone)


def wait_for_snapshot(running, condition):
    """The condition is asked only of snapshots that come after this call."""
    before = len(running.of_kind("snapshot"))
    assert running.until(lambda: any(map(condition, running.of_kind("snapshot")[before:]))), running.errors


def run_for(running, seconds):
    began_s = running.wait_for("snapshot")["timeS"]
    began_s = max(began_s, running.of_kind("snapshot")[-1]["timeS"])
    wait_for_snapshot(running, lambda snapshot: snapshot["timeS"] >= began_s + seconds)


def has(*metric_ids):
    return lambda snapshot: all(
        snapshot["metrics"][metric_id]["value"] is not None for metric_id in metric_ids
    )


def survivors(processes):
    """An orphan stays a zombie where nothing reaps it, but it is dead."""
    alive = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def survivors_after_a_while(processes):
    for _ in range(10 * PATIENCE_S):
        if not (processes := survivors(processes)):
            break
        psutil.wait_procs(processes, timeout=0.1)
    return processes


def finish(running, phone):
    running.process.terminate()
    return Played(running.wait(), running, phone.truth())


class Played:
    """A saved session that has passed `verify`, beside the truth of what the phone played."""

    def __init__(self, status, running, truth):
        assert running.of_kind("session_saved"), running.errors
        self.status, self.events, self.folder, self._truth = status, running.events, running.folder, truth
        self.of_kind = running.of_kind
        verify(self.folder)
        self.report = json.loads((self.folder / "report-final.json").read_bytes())
        self.summary = {
            name: s.value for name, s in all_statistics(SavedSession(self.folder).report()).items()
        }
        self.ledger = {row["metricID"]: row for row in self.report["coverage"]}
        self.problems = {(problem["source"], problem["reason"]) for problem in self.report["problems"]}
        self.timeline = self.report["timeline"]
        self.timebase = Fraction(*self.timeline["timebase"])
        self.cutoff_ticks = self.absolute(self.timeline["cutoffS"])
        self.derived = list(map(Decoder(Derived), SavedSession(self.folder).messages("derived")))
        self.series = defaultdict(list)
        for record in self.derived:
            if isinstance(record, Samples):
                for metric_id, value in record.values.items():
                    self.series[metric_id].append((record.time_s, value, record.reasons.get(metric_id)))

    def truth(self, kind, **fields):
        return [line for line in self._truth if line["kind"] == kind and fields.items() <= line.items()]

    def absolute(self, time_s):
        """Session seconds as the phone's mach absolute ticks."""
        return self.timeline["originTicks"] + round(Fraction(time_s) * 1_000_000_000 / self.timebase)

    def values(self, metric_id):
        return [value for _, value, _ in self.series[metric_id] if value is not None]

    def null_reasons(self, metric_id):
        return {reason for _, value, reason in self.series[metric_id] if value is None}

    def frames(self):
        packed = b"".join(record.packed for record in self.derived if isinstance(record, FrameSeries))
        return np.frombuffer(packed, JUDGED_FRAME)

    def records(self, kind):
        return [entry.record for entry in intact_entries(self.folder) if isinstance(entry.record, kind)]
