"""One round: a tool is started, warmed up and metered, and what it printed is held against the phone's truth log."""

import math
import shlex
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.enclosure import enclosed
from benchmarks.peers.tools import MIB, Figure, Readings, Tool
from benchmarks.steady import FailedRound
from perfowl.chaos.footprint import Meter
from perfowl.chaos.runner import VirtualPhone
from perfowl.protocol.errors import PerfowlError

_START_S = 60
_POLL_S = 0.05
# The phone leaves the app out of one sample in thirty, and each end of the window can cost one more.
_LEAST_SHARE, _ENDS = 0.9, 2
# The coarsest tool prints two decimals.
_ROUNDING = 0.00501


class Trial(NamedTuple):
    """`true_per_s` is the rate of true samples of the figure that had the fewest."""

    cpu_percent: float
    pss_mib: float
    true_per_s: float


def fill_in(
    commands: Sequence[str], program: Sequence[str], phone: VirtualPhone, executable: str
) -> list[str]:
    words = {"bundle_id": phone.bundle_id, "executable": executable, "address": phone.address}
    quoted = {name: shlex.quote(word) for name, word in words.items()}
    return [command.format(program=shlex.join(program), **quoted) for command in commands]


def run_trial(
    tool: Tool, commands: Sequence[str], phone: VirtualPhone, folder: Path, warm_up_s: float, window_s: float
) -> Trial:
    """Raises `FailedRound` unless the tool gave about one true sample a second of each figure, all through."""
    logs = [folder / f"{number}.log" for number in range(len(commands))]
    for log in logs:
        log.touch()
    with enclosed(commands, phone, folder) as process:
        _wait_for_readings(tool, process, logs)
        time.sleep(warm_up_s)
        before, meter = _printed(logs), Meter(process.pid)
        time.sleep(window_s)
        cost, after = meter.read(), _printed(logs)
    text = "".join(whole[len(earlier) :] for earlier, whole in zip(before, after, strict=True))
    try:
        readings = tool.reread(text, folder) if tool.reread else tool.read(text)
    except PerfowlError as error:
        raise FailedRound(error.sentence.rstrip(".")) from None
    counts = count_true(readings, played(phone))
    due = cost.window_s * tool.samples_per_s
    for figure, count in counts.items():
        if not max(1, _LEAST_SHARE * due - _ENDS) <= count <= due + _ENDS:
            raise FailedRound(f"{count} true samples of {figure} in {cost.window_s:.0f} s")
    totals = sum(cost.cpu_percent.values()), sum(cost.pss_mib.values())
    return Trial(*totals, min(counts.values()) / cost.window_s)


def _printed(logs: list[Path]) -> list[str]:
    """Whole lines only."""
    return ["".join(log.read_text(errors="replace").rpartition("\n")[:2]) for log in logs]


def _wait_for_readings(tool: Tool, process: subprocess.Popen[bytes], logs: list[Path]) -> None:
    deadline = time.monotonic() + _START_S
    while missing := [name for name, values in tool.read("".join(_printed(logs))).items() if not values]:
        if process.poll() is not None or time.monotonic() > deadline:
            endings = " / ".join(text.strip().rpartition("\n")[2][:200] for text in _printed(logs))
            raise FailedRound(f"it never printed {' or '.join(missing)}; its last lines were {endings!r}")
        time.sleep(_POLL_S)


def played(phone: VirtualPhone) -> Readings:
    truth: Readings = {figure: [] for figure in Figure}
    for line in phone.truth():
        if line["kind"] == "graphics":
            truth[Figure.FPS].append(line["sample"]["CoreAnimationFramesPerSecond"])
        elif line["kind"] == "sysmon":
            if line["cores"]:
                truth[Figure.DEVICE_CPU].append(sum(line["cores"]))
            if line["app_row_sent"] and line["app"]["cpuUsage"] is not None:
                truth[Figure.CPU].append(line["app"]["cpuUsage"])
                truth[Figure.MEMORY].append(line["app"]["physFootprint"] / MIB)
    return truth


def count_true(readings: Readings, truth: Readings) -> dict[Figure, int]:
    """Each played sample vouches for one reading, so neither a wrong value nor a repeated one counts."""
    counts = dict.fromkeys(readings, 0)
    for figure, values in readings.items():
        unused = list(truth[figure])
        for value in values:
            nearest = min(unused, key=lambda true: abs(true - value), default=math.inf)
            if abs(nearest - value) <= _ROUNDING:
                unused.remove(nearest)
                counts[figure] += 1
    return counts
