"""Each tool's lightest documented commands for the three figures at 1 Hz, and how to read what they print."""

import itertools
import json
import re
import shlex
from collections.abc import Callable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from perfowl.api.session import Session

MIB = 1 << 20
SESSION = "session"


class Figure(StrEnum):
    CPU = "app CPU"
    MEMORY = "memory"
    FPS = "FPS"
    DEVICE_CPU = "device CPU"


Readings = dict[Figure, list[float]]

METRICS = {
    Figure.CPU: "ios.process.cpu.usage",
    Figure.MEMORY: "ios.process.memory.footprint",
    Figure.FPS: "ios.graphics.fps",
}


class Tool(NamedTuple):
    """`commands` are for a shell, with `{program}`, `{bundle_id}`, `{executable}` and `{address}` to fill in.

    `read` takes printed lines to percent, MiB and frames a second. `reread` has the saved files too.
    """

    name: str
    commands: tuple[str, ...]
    read: Callable[[str], Readings]
    note: str
    tunnel_commands: tuple[str, ...] = ()
    no_tunnel: str = ""
    reread: Callable[[str, Path], Readings] | None = None
    samples_per_s: float = 1


def _numbers(pattern: str, text: str, unit: int = 1) -> list[float]:
    return [float(found) / unit for found in re.findall(pattern.replace("#", r"([0-9.]+)"), text)]


def _snapshots(text: str) -> Iterator[dict]:
    events = (json.loads(line) for line in text.splitlines() if line.startswith("{"))
    return (event for event in events if event["kind"] == "snapshot")


def _read_perfowl(text: str) -> Readings:
    """A snapshot repeats a value until there is a newer one."""
    snapshots, readings = list(_snapshots(text)), {}
    for figure, metric_id in METRICS.items():
        values = (snapshot["metrics"].get(metric_id, {}).get("value") for snapshot in snapshots)
        unit = MIB if figure is Figure.MEMORY else 1
        readings[figure] = [value / unit for value, _ in itertools.groupby(values) if value is not None]
    return readings


def _reread_perfowl(text: str, folder: Path) -> Readings:
    """The frame rate hardly changes, so its samples are counted in the saved session, over the snapshots' span."""
    times_s = [snapshot["timeS"] for snapshot in _snapshots(text)] or [0]
    # The first snapshot tells of the second before it.
    series = Session(folder / SESSION).series(METRICS[Figure.FPS], times_s[0] - 1, times_s[-1])
    return _read_perfowl(text) | {Figure.FPS: series.value.tolist()}


def _read_tidevice(text: str) -> Readings:
    """Its threads print over each other's labels, so a reading is known by its keys."""
    return {
        Figure.CPU: _numbers(r'"value": #, "sys_value"', text),
        Figure.MEMORY: _numbers(r'"value": #, "rss_value"', text),
        Figure.FPS: _numbers(r'"fps": #', text),
    }


def _read_py_ios_device(text: str) -> Readings:
    return {
        Figure.CPU: _numbers(r"'CPU': '# %'", text),
        Figure.MEMORY: _numbers(r"'Memory': '# MiB'", text),
        Figure.FPS: _numbers(r"'fps': #", text),
    }


def _read_pymobiledevice3(text: str) -> Readings:
    return {
        Figure.CPU: _numbers(r'"cpuUsage": #', text),
        Figure.MEMORY: _numbers(r'"physFootprint": #', text, MIB),
        Figure.FPS: _numbers(r'"fps": #', text),
    }


def _read_go_ios(text: str) -> Readings:
    return {Figure.DEVICE_CPU: _numbers(r'"cpu_total_load":#', text)}


_RECORD = (
    f"{{program}} record {{bundle_id}} --launch attach --screenshots off --json --out {SESSION} "
    + shlex.join(word for metric_id in METRICS.values() for word in ("--metrics", metric_id)),
)
_MONITOR = (
    "{program} developer dvt sysmon process monitor process --filter name={executable} --key cpuUsage "
    "--key physFootprint --interval 1000 --keep-monitoring --choose first",
    "{program} developer dvt fps",
)

PERFOWL = Tool(
    "Perfowl",
    _RECORD,
    _read_perfowl,
    "It also keeps a synced raw log, follows the app's life and seals a report.",
    tunnel_commands=_RECORD,
    reread=_reread_perfowl,
)
PYTHON_PEERS = (
    Tool(
        "tidevice",
        ("{program} --socket {address} perf -B {bundle_id} -o cpu,memory,fps --json",),
        _read_tidevice,
        "It saves nothing. Where the app's row is missing it prints CPU 0 and another process's memory.",
        no_tunnel="tidevice has no tunnel, so it cannot reach Instruments from iOS 17.",
    ),
    Tool(
        "py-ios-device",
        ("{program} instruments appmonitor -b {bundle_id}", "{program} instruments fps"),
        _read_py_ios_device,
        "Two commands, summed. It saves nothing, and rounds to two decimals.",
        no_tunnel="Its command line does not support iOS 17; only its library does, over another tool's tunnel.",
    ),
    Tool(
        "pymobiledevice3",
        _MONITOR,
        _read_pymobiledevice3,
        "Two commands, summed. It syncs nothing, and asks the phone for every column of every process.",
        tunnel_commands=tuple(f"{command} --userspace" for command in _MONITOR),
    ),
)
GO_IOS = Tool(
    "go-ios",
    ("{program} sysmontap",),
    _read_go_ios,
    "Not the same job: it prints the phone's total CPU alone, with no app data and no FPS. It always asks for every "
    "column at 2 Hz and a flush every 10 ms, so the virtual iPhone also sends it 100 heartbeats a second.",
    tunnel_commands=(
        "{program} tunnel start --userspace",
        "until {program} tunnel ls 2>&1 | grep -q rsdPort; do sleep 0.2; done && exec {program} sysmontap",
    ),
    samples_per_s=2,
)
