"""What a tree of processes costs the host: at one moment, and between two."""

import contextlib
import ctypes
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec
import psutil

ENDED = "ended processes"


class Footprint(msgspec.Struct, frozen=True):
    """`private_bytes` also rises when a page that was shared with the template is copied.

    It and `proportional_bytes`, the PSS, are read only on Linux.
    `reaped_cpu_s` is that of its children that have ended.
    """

    pid: int
    cpu_s: float
    resident_bytes: int
    private_bytes: int | None
    descriptors: int
    threads: int
    proportional_bytes: int | None = None
    reaped_cpu_s: float = 0.0


class Cost(msgspec.Struct, frozen=True):
    """By role: the share of one core over `window_s`, and the PSS at its end, which is empty where there is none."""

    window_s: float
    cpu_percent: dict[str, float]
    pss_mib: dict[str, float]


def footprints(root_pid: int) -> Iterator[Footprint]:
    """A process that ends meanwhile is left out."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(root_pid)
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error, OSError):
                # macOS tells another process's private memory only to root.
                read = process.memory_full_info if sys.platform == "linux" else process.memory_info
                times, memory = process.cpu_times(), read()
                yield Footprint(
                    process.pid,
                    _exact_cpu_s(process.pid) if sys.platform == "linux" else times.user + times.system,
                    memory.rss,
                    getattr(memory, "uss", None),
                    process.num_fds(),
                    process.num_threads(),
                    getattr(memory, "pss", None),
                    times.children_user + times.children_system,
                )


def _exact_cpu_s(pid: int) -> float:
    """The process's own CPU clock counts nanoseconds, where /proc counts ticks of 10 ms."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise psutil.NoSuchProcess(pid)
    return time.clock_gettime(clock.value)


class Meter:
    """Counts from the moment that it is made."""

    def __init__(self, root_pid: int) -> None:
        self._root_pid = root_pid
        self._began = time.monotonic()
        self._first = {footprint.pid: footprint for footprint in footprints(root_pid)}

    def read(self, role: Callable[[int], str] = lambda pid: "all") -> Cost:
        """What was used by processes that have since ended comes under `ENDED`, to the nearest 10 ms."""
        window_s, last = time.monotonic() - self._began, list(footprints(self._root_pid))
        used_s, pss_mib = defaultdict[str, float](float), defaultdict[str, float](float)
        unseen, ended_s = dict(self._first), 0.0
        for now in last:
            before, name = unseen.pop(now.pid, None), role(now.pid)
            used_s[name] += now.cpu_s - (before.cpu_s if before else 0)
            ended_s += now.reaped_cpu_s - (before.reaped_cpu_s if before else 0)
            if now.proportional_bytes is not None:
                pss_mib[name] += now.proportional_bytes / 2**20
        # A parent is handed its child's whole life, of which some came before the window.
        ended_s -= sum(gone.cpu_s + gone.reaped_cpu_s for gone in unseen.values())
        if ended_s > 0:
            used_s[ENDED] = ended_s
        return Cost(window_s, {name: 100 * s / window_s for name, s in used_s.items()}, dict(pss_mib))
