"""Tunes glibc's allocator for a process that handles megabytes at a time for hours. Elsewhere it does nothing.

Left alone, glibc gives each large buffer back to the kernel and faults it in again for the next message,
which doubles the cost of a kernel trace. Yet it keeps the holes that screenshots leave in the heap for good.
So freed memory is kept for reuse, and `release` gives all of it back every few seconds.
"""

import ctypes
import platform

RELEASE_EVERY_S = 10

# From malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
# One arena, because `malloc_trim` shortens only the first.
_SETTINGS = {_TRIM_THRESHOLD: 64 << 20, _MMAP_THRESHOLD: 16 << 20, _ARENA_MAX: 1}

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    if _glibc:
        for parameter, value in _SETTINGS.items():
            _glibc.mallopt(parameter, value)


def release() -> None:
    if _glibc:
        _glibc.malloc_trim(ctypes.c_size_t(0))
