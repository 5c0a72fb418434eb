"""The disk guard: screenshots end first, and then the session stops while it can still be sealed."""

import os
from enum import Enum, auto
from pathlib import Path

from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.events import Diagnostic
from perfowl.protocol.plan import CapturePlan, ScreenshotMode

LOW_BYTES = 256 << 20
CRITICAL_BYTES = 96 << 20

_DATA_BYTES_PER_S = 8_000
_SCREENSHOT_BYTES_PER_S = {
    ScreenshotMode.OFF: 0,
    ScreenshotMode.PREVIEW: 50_000,
    ScreenshotMode.FULL: 3_000_000,
}


class Space(Enum):
    ENOUGH = auto()
    LOW = auto()
    CRITICAL = auto()


def _free_bytes(folder: Path) -> int:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    usage = os.statvfs(existing)
    return usage.f_bavail * usage.f_frsize


def space(folder: Path) -> Space:
    free = _free_bytes(folder)
    return Space.CRITICAL if free < CRITICAL_BYTES else Space.LOW if free < LOW_BYTES else Space.ENOUGH


def estimate(folder: Path, plan: CapturePlan, planned_ns: int | None) -> Diagnostic | None:
    """Refuses a start that could not be sealed, and warns of one that may not last."""
    free = _free_bytes(folder)
    if free < CRITICAL_BYTES:
        raise PerfowlError(
            "disk-full",
            f"Only {free >> 20} MiB are free at {folder}; free some space or name another disk with --out.",
        )
    needed = (planned_ns or 0) // SECOND_NS * (_DATA_BYTES_PER_S + _SCREENSHOT_BYTES_PER_S[plan.screenshots])
    if needed + LOW_BYTES <= free:
        return None
    return Diagnostic(
        "disk-low",
        f"This run may need {(needed + LOW_BYTES) >> 20} MiB and {free >> 20} MiB are free; "
        "screenshots will end early if space runs low.",
    )
