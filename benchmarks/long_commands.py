"""Times each command that reads a session, as a real process, on a generated minute and on four hours.

Run `python benchmarks/long_commands.py`. It exits with 1 if a target is missed. Times are CPU time, user and
system, with Python's start. Memory is the peak resident size.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from perfowl.exports.formats import Format

LEAST_TIMES_REAL_TIME = 500
# A minute does not fill the buffers and the order index, whose sizes are fixed.
MOST_GROWTH_MIB = 64
SERIES = ("ios.process.memory.footprint", "ios.frame.time")
BUDGET = '[[budget]]\nstatistic = "memory.peak"\nmax = 5000\n'
# The generated gap is a tenth of a minute, which is too little evidence for `check`.
DID_ITS_JOB = (0, 3)


class Cost(NamedTuple):
    cpu_s: float
    peak_mib: float
    out_mib: float


def commands(session: Path, out: Path, budget: Path) -> dict[str, list[object]]:
    perfowl = ["-m", "perfowl"]
    return {
        "show": [*perfowl, "show", session],
        "verify": [*perfowl, "verify", session],
        "recover": [*perfowl, "recover", session, "--out", out],
        "check": [*perfowl, "check", session, "--budget", budget],
        **{
            f"series {name}": ["-c", f"import perfowl; perfowl.open({str(session)!r}).series({name!r})"]
            for name in SERIES
        },
        **{
            f"export {kind}": [*perfowl, "export", session, "--format", kind, "--out", out] for kind in Format
        },
    }


def measure(arguments: list[object], out: Path) -> Cost | None:
    """A child's peak starts at its parent's size, so this process must stay small: it imports no numpy."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    out_bytes = sum(path.stat().st_size for path in out.parent.rglob("*") if path.is_file())
    shutil.rmtree(out.parent, ignore_errors=True)
    peak_mib = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    cost = Cost(usage.ru_utime + usage.ru_stime, peak_mib, out_bytes / (1 << 20))
    return cost if process.returncode in DID_ITS_JOB else None


def generated(folder: Path, hours: float) -> Path:
    script = Path(__file__).with_name("long_session.py")
    subprocess.run([sys.executable, script, folder, "--hours", str(hours)], check=True)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", type=Path, help="a generated minute to reuse")
    parser.add_argument("--long", type=Path, help="a generated session of --hours to reuse")
    parser.add_argument("--hours", type=float, default=4)
    parser.add_argument("only", nargs="*", help="time only the commands with one of these words")
    options, met = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as scratch:
        out, budget = Path(scratch, "out", "result"), Path(scratch, "budget.toml")
        budget.write_text(BUDGET)
        short = commands(options.short or generated(Path(scratch, "short"), 1 / 60), out, budget)
        long = commands(options.long or generated(Path(scratch, "long"), options.hours), out, budget)
        print(f"{'':36}{'1 min':>14}{f'{options.hours:g} h':>14}")
        print(f"{'':36}{'CPU s    MiB':>14}{'CPU s    MiB':>14}{'x real time':>13}{'MiB out':>9}")
        for name in (name for name in long if not options.only or set(options.only) & set(name.split())):
            if not (few := measure(short[name], out)) or not (many := measure(long[name], out)):
                print(f"{name:36}FAILED", flush=True)
                met = False
                continue
            speed = options.hours * 3600 / many.cpu_s
            missed = ["speed"] * (speed < LEAST_TIMES_REAL_TIME)
            # A series is returned whole.
            missed += ["memory"] * (many.peak_mib - few.peak_mib > MOST_GROWTH_MIB and "series" not in name)
            costs = "".join(f"{cost.cpu_s:7.1f}{cost.peak_mib:7.0f}" for cost in (few, many))
            verdict = f"MISSED: {', '.join(missed)}" if missed else "met"
            print(f"{name:36}{costs}{speed:13,.0f}{many.out_mib:9.0f}  {verdict}", flush=True)
            met &= not missed
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
