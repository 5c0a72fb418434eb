"""Links each frame of the main display to the one before. None of this depends on the app's state."""

from collections import deque
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from perfowl.analysis.statistics.janks import JankJudge, Judged
from perfowl.protocol.frames import FRAME_QUALITIES
from perfowl.protocol.report import Quality

Rows = NDArray[np.void]

# `position` is the latest time so far. It never falls, even where a frame's own time does.
ROW = np.dtype(
    [
        *((name, "<i8") for name in ("time_ticks", "position", "interval_ticks", "refresh_ticks")),
        ("swap_id", "<u8"),
        *((name, "u1") for name in ("link", "quality", "jank")),
        ("late", "?"),
    ],
    align=True,
)
VALID, WARMUP, DISCONTINUITY, NOT_FOREGROUND = (
    FRAME_QUALITIES.index(quality)
    for quality in (Quality.VALID, Quality.WARMUP, Quality.DISCONTINUITY, Quality.NOT_FOREGROUND)
)

# Core Animation numbers its displays from the built-in one. An external display never has these ids.
_MAIN_DISPLAY_IDS = (0, 1)
_REMEMBERED_FRAMES = 1024
_LONG_AGO = -(1 << 62)


class Link(IntEnum):
    CHAINED = 0
    # Its `prev_frame` is not the frame before, and names no frame that could have come since.
    BROKEN = 1
    # Its `prev_frame` names a frame that was presented and never reached us.
    HOLE = 2
    # Its time repeats or precedes an earlier frame's.
    REVERSED = 3


class Chain:
    def __init__(self) -> None:
        self._display_id: int | None = None
        self._recent: deque[Rows] = deque()
        self._remembered = 0
        self._previous = self._position = _LONG_AGO
        self.other_display_frames = 0
        self.duplicates = 0

    def restart(self) -> None:
        self._recent.clear()
        self._remembered = 0
        self._previous = self._position = _LONG_AGO

    def link(self, frames: Rows, offset: int) -> Rows:
        """`offset` takes the frames' continuous ticks to session time."""
        frames = self._without_duplicates(self._of_main_display(frames), offset)
        rows = np.zeros(len(frames), ROW)
        if not len(rows):
            return rows
        times, named = frames["present_ticks"] + offset, frames["previous_ticks"] + offset
        before = np.concatenate(([self._previous], times[:-1]))
        positions = np.maximum.accumulate(np.concatenate(([self._position], times)))
        rows["time_ticks"], rows["position"], rows["interval_ticks"] = times, positions[1:], times - before
        for name in ("refresh_ticks", "swap_id", "late"):
            rows[name] = frames[name]
        unlinked = (named != before) | (times <= positions[:-1])
        for at in unlinked.nonzero()[0].tolist():
            if times[at] <= positions[at]:
                rows["link"][at] = Link.REVERSED
            else:
                hole = _LONG_AGO < positions[at] < named[at] < times[at] and frames["previous_ticks"][at] > 0
                rows["link"][at] = Link.HOLE if hole else Link.BROKEN
        self._previous, self._position = int(times[-1]), int(positions[-1])
        self._recent.append(rows)
        self._remembered += len(rows)
        while self._remembered - len(self._recent[0]) >= _REMEMBERED_FRAMES:
            self._remembered -= len(self._recent.popleft())
        return rows

    def _of_main_display(self, frames: Rows) -> Rows:
        ids = frames["display_id"]
        if self._display_id is None:
            self._display_id = next((i for i in ids.tolist() if i in _MAIN_DISPLAY_IDS), None)
        main: Rows = frames[:0] if self._display_id is None else frames[ids == self._display_id]
        self.other_display_frames += len(frames) - len(main)
        return main

    def _without_duplicates(self, frames: Rows, offset: int) -> Rows:
        """A late frame may be filed under both categories. It counts once, as late."""
        times = frames["present_ticks"] + offset
        repeats = (times <= np.maximum.accumulate(np.concatenate(([self._position], times)))[:-1]).nonzero()[
            0
        ]
        if not len(repeats):
            return frames
        keep = np.ones(len(frames), np.bool_)
        for at in repeats.tolist():
            earlier = [(frames[:at], times[:at]), *((r, r["time_ticks"]) for r in reversed(self._recent))]
            for rows, row_times in earlier:
                same = ((row_times == times[at]) & (rows["swap_id"] == frames["swap_id"][at])).nonzero()[0]
                if len(same):
                    rows["late"][same] |= frames["late"][at]
                    keep[at] = False
                    break
        self.duplicates += len(frames) - int(np.count_nonzero(keep))
        return frames[keep]


def judge(rows: Rows, janks: JankJudge, *, first_in_window: bool) -> list[Judged]:
    """Fill in the quality and jank level of a window's next frames. Returns their runs of valid intervals."""
    invalid = rows["link"] != Link.CHAINED
    rows["quality"] = invalid * DISCONTINUITY
    if first_in_window:
        invalid[0] = True
        rows["quality"][0] = DISCONTINUITY if rows["link"][0] == Link.HOLE else WARMUP
    runs, start = [], 0
    for end in [*invalid.nonzero()[0].tolist(), len(rows)]:
        if end > start:
            runs.append(janks.judge(rows["interval_ticks"][start:end].copy()))
            rows["jank"][start:end] = runs[-1].level
        if end < len(rows):
            janks.reset()
            rows["interval_ticks"][end] = 0
        start = end + 1
    return runs
