"""`perfowl rig` as a real process, where it can reach no phone but its own."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from perfowl.chaos.recorder import COMMAND, Recorder

# Enough for the app's memory and its deaths, with two source processes.
NARROW = """
metrics = ["ios.process.memory.footprint", "ios.app.*"]
screenshots = "off"
startup = false
stagger = "0.2s"
"""
MEMORY = "ios.process.memory.footprint"


@contextlib.contextmanager
def rig_command(folder, *arguments, environment=None):
    isolated = {
        "USBMUXD_SOCKET_ADDRESS": str(folder / "nobody"),
        "HOME": str(folder),
        "XDG_DATA_HOME": str(folder),
        "SUDO_USER": "",
    }
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [*COMMAND, "rig", *map(str, arguments), "--json"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, **isolated, **(environment or {})},
            start_new_session=True,
        )
        watched = Recorder(process, folder, errors)
        try:
            yield watched
        finally:
            process.kill()
            watched.wait()
            process.stdout.close()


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
