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
# Both levels rise by this for each further phone, whose tail and final report must fit too.
PER_PHONE_BYTES = 16 << 20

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
    try:
        usage = os.statvfs(folder)
    except (FileNotFoundError, NotADirectoryError):
        return _free_bytes(folder.absolute().parent)
    return usage.f_bavail * usage.f_frsize


class DiskGuard:
    """The sessions of a rig share one. The rig keeps `phones` and `sessions_left` up to date."""

    def __init__(self) -> None:
        self.phones = 1
        self.sessions_left = 1
        self._warned_of_bytes = -1

    def space(self, folder: Path) -> Space:
        free = _free_bytes(folder) - self._others_bytes()
        return Space.CRITICAL if free < CRITICAL_BYTES else Space.LOW if free < LOW_BYTES else Space.ENOUGH

    def estimate(self, folder: Path, plan: CapturePlan, planned_ns: int | None) -> Diagnostic | None:
        """Refuses a start that could not be sealed, and warns once of a run that may not last."""
        free = _free_bytes(folder)
        if free - self._others_bytes() < CRITICAL_BYTES:
            raise PerfowlError(
                "disk-full",
                f"Only {free >> 20} MiB are free at {folder}; free some space or name another disk with --out.",
            )
        each = (
            (planned_ns or 0) // SECOND_NS * (_DATA_BYTES_PER_S + _SCREENSHOT_BYTES_PER_S[plan.screenshots])
        )
        needed = each * self.sessions_left + self._others_bytes() + LOW_BYTES
        if needed <= free or (self.phones > 1 and needed <= self._warned_of_bytes):
            return None
        self._warned_of_bytes = needed
        what = f"The rig's {self.sessions_left} sessions" if self.sessions_left > 1 else "This run"
        return Diagnostic(
            "disk-low",
            f"{what} may need {needed >> 20} MiB and {free >> 20} MiB are free; "
            "screenshots will end early if space runs low.",
        )

    def _others_bytes(self) -> int:
        return max(self.phones - 1, 0) * PER_PHONE_BYTES
