"""Runs a target in a capped child process, starts it again if an input kills it, and gathers the findings.

A target is a module in `targets/`. `generate(rng)` makes an input, as bytes. `check(data)` gives it to the
product and returns normally if that took it, or raises one of `REFUSALS`. Anything else is a finding.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

TARGETS = (
    "signposts",
    "archives",
    "kernel",
    "crash_reports",
    "messages",
    "channel",
    "durations",
    "session",
    "edited_records",
)
_PROJECT = Path(__file__).parents[2]
_DEATHS = {-signal.SIGPROF: "over the CPU time limit", -signal.SIGALRM: "blocked"}


@dataclass
class Result:
    """`findings` has a line for the first input that failed at each place."""

    outcomes: Counter = field(default_factory=Counter)
    findings: dict = field(default_factory=dict)


def fuzz(target, seed, folder, *, seconds=None, count=sys.maxsize):
    """Inputs that fail are saved in `folder`. Each depends only on the seed, its number and the target."""
    return _run({"target": target, "seed": seed, "count": count, "seconds": seconds}, folder, [])


def replay(target, inputs, folder):
    return _run({"target": target, "seed": None, "count": len(inputs), "seconds": None}, folder, inputs)


def _run(job, folder, inputs):
    result = Result()
    # A short path, since it will hold sockets.
    with tempfile.TemporaryDirectory(prefix="fuzz", dir="/tmp") as scratch:
        for number, data in enumerate(inputs):
            Path(scratch, f"given-{number}").write_bytes(data)
        while True:
            began = time.monotonic()
            status = _live(job | {"first": result.outcomes.total()}, Path(scratch), folder, result)
            if not status:
                return result
            fatal = Path(scratch, "input")
            if not fatal.exists():
                raise RuntimeError(f"The fuzzer itself failed on {job['target']}.")
            death = _DEATHS.get(status, f"died with status {status}")
            _note(result, job["target"], folder, f"{death} on input {result.outcomes.total()}", "", fatal)
            if job["seconds"] is not None:
                job["seconds"] -= time.monotonic() - began


def _live(job, scratch, folder, result):
    # Every thread would take address space for a heap of its own.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    environment |= dict.fromkeys(("HOME", "XDG_DATA_HOME"), str(scratch))
    environment["PYTHONPATH"] = str(_PROJECT)
    command = [sys.executable, "-m", "tests.fuzz.child", json.dumps(job)]
    with subprocess.Popen(command, cwd=scratch, env=environment, stdout=subprocess.PIPE) as child:
        for outcome, *details in map(json.loads, child.stdout):
            if outcome == "failed":
                place, message, name = details
                _note(result, job["target"], folder, place, message, scratch / name)
            else:
                result.outcomes[outcome] += 1
    return child.returncode


def _note(result, target, folder, place, message, file):
    if place not in result.findings:
        saved = folder / f"{target}-{result.outcomes.total()}"
        saved.write_bytes(file.read_bytes())
        result.findings[place] = f"{place}: {message} [{saved}]"
    file.unlink()
    result.outcomes["failed"] += 1
