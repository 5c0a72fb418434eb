"""Links each frame of the main display to the one before. None of this depends on the app's state."""

from collections import deque
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from perfowl.analysis.clock import Clock
from perfowl.analysis.statistics.janks import JankJudge, Judged
from perfowl.protocol.frames import FRAME_QUALITIES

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
VALID, WARMUP, DISCONTINUITY, NOT_FOREGROUND, UNATTRIBUTED = range(len(FRAME_QUALITIES))

# Core Animation numbers its displays from the built-in one. An external display never has these ids.
_MAIN_DISPLAY_IDS = (0, 1)
# A copy of a frame may follow it, and change it, for this long.
SETTLING_S = 1
# A later copy is still known for one, and dropped, for this long.
_REMEMBERED_S = 10
_MOST_REMEMBERED_BATCHES = 4096
_LONG_AGO = -(1 << 62)


class Link(IntEnum):
    CHAINED = 0
    # Its `prev_frame` is not the frame before, and names no frame that could have come since.
    BROKEN = 1
    # Its `prev_frame` names a frame that was presented and never reached us.
    HOLE = 2
    # Its time repeats or precedes an earlier frame's.
    REVERSED = 3
    # It opens the stream, so there is nothing to link it to.
    FIRST = 4


def linked_by(rows: Rows, link: Link) -> list[int]:
    """The places of those rows. Nearly every batch has none, which bytes tell far sooner than numpy."""
    links = rows["link"].tobytes()
    return [at for at, each in enumerate(links) if each == link] if link in links else []


def forward(rows: Rows) -> Rows:
    """Without the reversed frames."""
    return np.delete(rows, places) if (places := linked_by(rows, Link.REVERSED)) else rows


class Chain:
    def __init__(self, clock: Clock) -> None:
        self._settling_ticks = clock.ticks(SETTLING_S)
        self._remembered_ticks = clock.ticks(_REMEMBERED_S)
        self._display_id: int | None = None
        self._recent: deque[tuple[int, Rows]] = deque(maxlen=_MOST_REMEMBERED_BATCHES)
        self._previous = self._position = _LONG_AGO
        self.saw_other_display = False

    def restart(self) -> None:
        self._recent.clear()
        self._previous = self._position = _LONG_AGO

    def of_main_display(self, frames: Rows) -> Rows:
        ids = frames["display_id"].tolist()
        if self._display_id is None:
            self._display_id = next((i for i in ids if i in _MAIN_DISPLAY_IDS), None)
        if ids.count(self._display_id) == len(ids):
            return frames
        self.saw_other_display = True
        main: Rows = (
            frames[:0] if self._display_id is None else frames[frames["display_id"] == self._display_id]
        )
        return main

    def link(self, frames: Rows, offset: int) -> Rows:
        """`offset` takes the frames' continuous ticks to session time."""
        rows = np.zeros(len(frames), ROW)
        rows["time_ticks"] = times = frames["present_ticks"] + offset
        for name in ("refresh_ticks", "swap_id", "late"):
            rows[name] = frames[name]
        positions = np.maximum.accumulate(np.concatenate(([self._position], times)))
        rows["position"], reached = positions[1:], positions[:-1]
        named = frames["previous_ticks"] + offset
        if len(repeats := (times <= reached).nonzero()[0]):
            keep = self._drop_copies(rows, repeats)
            rows, times, reached, named = rows[keep], times[keep], reached[keep], named[keep]
        if not len(rows):
            return rows
        before = np.concatenate(([self._previous], times[:-1]))
        rows["interval_ticks"] = times - before
        # An interval from a reversed frame would cover time that another has covered.
        for at in ((named != before) | (before != reached) | (times <= reached)).nonzero()[0].tolist():
            if reached[at] == _LONG_AGO:
                rows["link"][at] = Link.FIRST
            elif times[at] <= reached[at]:
                rows["link"][at] = Link.REVERSED
            else:
                hole = reached[at] < named[at] < times[at] and named[at] > offset
                rows["link"][at] = Link.HOLE if hole else Link.BROKEN
        self._previous, self._position = int(times[-1]), int(positions[-1])
        self._recent.append((self._position, rows))
        while self._recent[0][0] < self._position - self._remembered_ticks:
            self._recent.popleft()
        return rows

    def _drop_copies(self, rows: Rows, repeats: NDArray[np.intp]) -> NDArray[np.bool_]:
        """A late frame may be filed under both categories. It counts once, as late. Returns which to keep."""
        earliest = rows["time_ticks"][repeats].min()
        originals: dict[tuple[int, int], tuple[Rows, int]] = {}
        for batch in [*(batch for position, batch in self._recent if position >= earliest), rows]:
            for at, key in enumerate(
                zip(batch["time_ticks"].tolist(), batch["swap_id"].tolist(), strict=True)
            ):
                originals.setdefault(key, (batch, at))
        keep = np.ones(len(rows), np.bool_)
        for at in repeats.tolist():
            time = int(rows["time_ticks"][at])
            batch, original = originals[time, int(rows["swap_id"][at])]
            age = rows["position"][at] - time
            if (batch is not rows or original != at) and age <= self._remembered_ticks:
                keep[at] = False
                # By then the frame may have been committed, so a later copy changes it in no session.
                if age <= self._settling_ticks:
                    batch["late"][original] |= rows["late"][at]
        return keep


def judge(rows: Rows, janks: JankJudge, *, first_in_window: bool) -> list[Judged]:
    """Fill in the quality and jank level of a window's next frames. Returns their runs of valid intervals."""
    invalid = rows["link"].nonzero()[0].tolist()
    if first_in_window and invalid[:1] != [0]:
        invalid.insert(0, 0)
    rows["quality"] = VALID
    runs, start = [], 0
    for end in [*invalid, len(rows)]:
        if end > start:
            runs.append(janks.judge(rows["interval_ticks"][start:end].copy()))
            rows["jank"][start:end] = runs[-1].level
        if end < len(rows):
            janks.reset()
            warms_up = first_in_window and not end and rows["link"][0] != Link.HOLE
            rows["quality"][end], rows["interval_ticks"][end] = WARMUP if warms_up else DISCONTINUITY, 0
        start = end + 1
    return runs
