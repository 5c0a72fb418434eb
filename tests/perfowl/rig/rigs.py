"""`perfowl rig` as a real process, where it can reach no phone but its own."""

import json
from pathlib import Path

from perfowl.chaos.recorder import watched_command
from tests.recording import isolated

# Enough for the app's memory and its deaths, with two source processes.
NARROW = """
metrics = ["ios.process.memory.footprint", "ios.app.*"]
screenshots = "off"
startup = false
stagger = "0.2s"
"""
MEMORY = "ios.process.memory.footprint"


def rig_command(folder, *arguments, environment=None):
    command = ["rig", *map(str, arguments), "--json"]
    return watched_command(command, folder, isolated(folder, environment), cwd=folder)


def running_rig(folder, text, *arguments, environment=None):
    (folder / "rig.toml").write_text(NARROW + text)
    return rig_command(folder, "run", "rig.toml", "--out", "out", *arguments, environment=environment)


def wait_for_memory(rig, name):
    def measured():
        return any(s["metrics"][MEMORY]["value"] for s in rig.of_kind("snapshot", deviceName=name))

    assert rig.until(measured), rig.errors


def wait_for_file(rig, path):
    """Snapshots keep coming while a phone records, and each is a chance to look."""
    assert rig.until(path.exists), rig.errors
    return path


def wait_for_checkpoint(rig, name):
    """Returns the session's folder, once there is something in it to recover."""
    wait_for_memory(rig, name)
    folder = Path(rig.wait_for("start_accepted", deviceName=name)["folder"])
    return wait_for_file(rig, folder / "report-checkpoint.json").parent


def outcomes(run):
    summary = json.loads((run / "summary.json").read_bytes())
    return {(result["deviceName"], result["repeat"]): result["outcome"] for result in summary["results"]}


def reasons(outcome):
    return {cause["reason"] for cause in outcome["causes"]}
