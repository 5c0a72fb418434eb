"""What a tree of processes costs the host at one moment."""

import contextlib
from collections.abc import Iterator

import msgspec
import psutil


class Footprint(msgspec.Struct, frozen=True):
    """`private_bytes` also rises when a page that was shared with the template is copied."""

    pid: int
    cpu_s: float
    resident_bytes: int
    private_bytes: int
    descriptors: int
    threads: int


def footprints(root_pid: int) -> Iterator[Footprint]:
    """A process that ends meanwhile is left out."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(root_pid)
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                cpu_s, memory = sum(process.cpu_times()[:2]), process.memory_full_info()
                yield Footprint(
                    process.pid, cpu_s, memory.rss, memory.uss, process.num_fds(), process.num_threads()
                )
