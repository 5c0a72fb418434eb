"""Every command and Python call that reads a session, and the commands that need nothing, each as a process."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import stopwatch
from perfowl.chaos.recorder import COMMAND
from perfowl.exports.formats import Format

Arguments = Sequence[object]

# The generated gap is a tenth of a minute.
MIN_COVERAGE = 0.5
BUDGETS = f"""min_coverage = {MIN_COVERAGE}
budget = [{{statistic = "memory.peak", max = 5000}}, {{statistic = "fps.avg", min = 1, scene = "feed"}}]
"""
_LAST_MINUTE = "session.report.timeline.cutoff_s - 60"
# What follows `session.`, by name.
API_CALLS = {
    **{call: call for call in ("folder", "report", "statistics", "tick_s")},
    **{
        call: call
        for call in (
            *("scenes()", "scene('feed')", "pooled_scenes()", "incidents()", "notes()", "conditions()"),
            *("windows('ios.frame.time')", "screenshots()", "all_records()", "sealed_files()", "frames()"),
            *("series('ios.frame.time')", "series('ios.process.memory.footprint')"),
            "series('ios.device.cpu.core')",
        )
    },
    "records(Samples)": "records(perfowl.protocol.derived.Samples)",
    "attachment(one screenshot)": "attachment(next(session.screenshots()).stored)",
    "check(one file)": "check(session.sealed_files()[-1])",
    "frames(last minute)": f"frames({_LAST_MINUTE})",
    "frame_times(first minute)": "frame_times(session.frames(0, 60))",
    "series('ios.frame.time', last minute)": f"series('ios.frame.time', {_LAST_MINUTE})",
    "series('ios.process.memory.footprint', last minute)": (
        f"series('ios.process.memory.footprint', {_LAST_MINUTE})"
    ),
}
_SCRIPT = """import sys, perfowl
session = perfowl.open(sys.argv[1])
if hasattr(result := session.{}, "__next__"):
    for item in result:
        pass
"""
WITHOUT_SESSION: dict[str, Arguments] = {
    "python alone": [sys.executable, "-c", ""],
    "import perfowl": [sys.executable, "-P", "-c", "import perfowl"],
    **{
        f"perfowl {words}": [*COMMAND, *words.split()]
        for words in ("--version", "--help", "record --help", "metrics", "metrics --json")
    },
}


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float


def streaming(session: Path, out: Path) -> dict[str, Arguments]:
    """The commands that go through the whole session."""
    return {
        "verify": [*COMMAND, "verify", session],
        "recover": [*COMMAND, "recover", session, "--out", out],
        **{
            f"export {kind}": [*COMMAND, "export", session, "--format", kind, "--out", out] for kind in Format
        },
    }


def others(session: Path, twins: Sequence[Path], budgets: Path) -> dict[str, Arguments]:
    sides = (f"--{'candidate' if at % 2 else 'base'}={folder}" for at, folder in enumerate(twins))
    compare = [*COMMAND, "compare", *sides, "--min-coverage", MIN_COVERAGE]
    return {
        **{words: [*COMMAND, *words.split(), session] for words in ("show", "show --all", "show --json")},
        "check": [*COMMAND, "check", session, "--budget", budgets],
        "compare": compare,
        "compare --every-scene": [*compare, "--every-scene"],
        **{
            f"Session.{name}": [sys.executable, "-P", "-c", _SCRIPT.format(call), session]
            for name, call in API_CALLS.items()
        },
    }


def run(arguments: Arguments, out: Path) -> Cost | str:
    """Returns the cost, or why there is none. What the command wrote at `out` is deleted."""
    timed = subprocess.run(
        [sys.executable, "-I", "-S", stopwatch.__file__, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    if out.is_dir():
        shutil.rmtree(out)
    out.unlink(missing_ok=True)
    status, *figures = timed.stdout.split()
    return Cost(*map(float, figures)) if status == "0" else f"Status {status}. {timed.stderr[-200:]}"
