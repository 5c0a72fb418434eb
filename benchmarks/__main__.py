"""Runs the parts in turn, and writes results.json and results.md. It exits with 1 if a target is missed."""

import argparse
import importlib
import importlib.metadata
import os
import platform
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import msgspec

from benchmarks.results import Bench, Part, Row

# Each is a module of this package with `measure(bench: Bench) -> Part`.
PARTS = ("peers", "recording", "decoders", "raw_log", "stops", "history", "analysis", "reading")
ON_REQUEST = ("reading_40h",)
LIBRARIES = ("perfowl", "pymobiledevice3", "pynng", "mcap", "cbor2", "msgspec", "numpy", "pillow", "trio")
HOME = Path(__file__).parents[1] / "build" / "bench"


class Run(msgspec.Struct):
    """`load` is the host's one-minute load average before the part began."""

    part: Part
    load: float
    seconds: float


def host() -> dict[str, str]:
    described = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    return {
        "commit": described.stdout.strip() or "unknown",
        "python": platform.python_version(),
        "host": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
    } | {name: importlib.metadata.version(name) for name in LIBRARIES}


def run(name: str, cache: Path, quick: bool) -> Run:
    load, began = os.getloadavg()[0], time.monotonic()
    with tempfile.TemporaryDirectory(dir=cache, prefix="scratch-") as scratch:
        try:
            part = importlib.import_module(f"benchmarks.{name}").measure(Bench(cache, Path(scratch), quick))
        except Exception as error:
            traceback.print_exc()
            part = Part([Row(measure="The part ran", value=None, unit="", at_least=1, note=repr(error))])
    return Run(part, load, time.monotonic() - began)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(name: str, ran: Run) -> str:
    lines = [
        f"## {name}",
        "",
        "| Measure | Target | Measured | Met | Rounds | Note |",
        "|---|--:|--:|---|--:|---|",
    ]
    for row in ran.part.rows:
        bounds = (("≥", row.at_least), ("≤", row.at_most))
        target = " ".join(f"{sign} {number(bound)} {row.unit}" for sign, bound in bounds if bound is not None)
        failed = sum(value is None for value in row.rounds)
        cells = [
            row.measure,
            target,
            "none" if row.value is None else f"{number(row.value)} {row.unit}",
            {True: "yes", False: "**no**", None: ""}[row.met],
            f"{len(row.rounds) or ''}" + (f", {failed} failed" if failed else ""),
            " ".join(row.note.split()),
        ]
        lines.append("| " + " | ".join(cell.strip().replace("|", r"\|") for cell in cells) + " |")
    lines += ["", f"Took {ran.seconds:.0f} s, from a load of {ran.load:.1f}.", ""]
    lines += (f"- {peer} {version}" for peer, version in ran.part.versions.items())
    lines += (f"- {played}: `{digest[:16]}`" for played, digest in ran.part.inputs.items())
    return "\n".join(lines).rstrip() + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = ", ".join((*PARTS, *ON_REQUEST))
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {names}; else all but the last")
    parser.add_argument("--quick", action="store_true", help="small inputs and few rounds, to try it out")
    parser.add_argument("--out", type=Path, default=HOME, help="the folder for the results")
    parser.add_argument("--cache", type=Path, default=HOME / "cache", help="for peers and generated inputs")
    given = parser.parse_args()
    if unknown := set(given.parts) - {*PARTS, *ON_REQUEST}:
        parser.error(f"no part is named {', '.join(sorted(unknown))}; choose from {names}")
    for folder in (given.out, given.cache):
        folder.mkdir(parents=True, exist_ok=True)

    about, runs = host() | {"mode": "quick" if given.quick else "full"}, {}
    for name in given.parts or PARTS:
        runs[name] = run(name, given.cache.absolute(), given.quick)
        print(table(name, runs[name]), flush=True)
        # After each part, so that an interrupted run keeps what it has.
        encoded = msgspec.json.encode({"about": about, "parts": runs})
        (given.out / "results.json").write_bytes(msgspec.json.format(encoded))
        heading = "# Benchmark\n\n" + "".join(f"- {key}: {value}\n" for key, value in about.items())
        page = "\n".join([heading, *(table(*item) for item in runs.items())])
        (given.out / "results.md").write_text(page, encoding="utf-8")
    missed = [row.measure for ran in runs.values() for row in ran.part.rows if row.met is False]
    print(f"Targets missed: {len(missed)}. The results are in {given.out}.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
