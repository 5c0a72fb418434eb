"""Judges each frame interval against the three before it, by our rule and by PerfDog's."""

import math
from enum import IntEnum
from fractions import Fraction

import msgspec
import numpy as np
from numpy.typing import NDArray

from perfowl.analysis.statistics.integers import Integers, require_integers
from perfowl.analysis.statistics.ticks import ms_per_tick

_HISTORY = 3
_LEVELS_OVER_MS = (42, 84, 125)
_JUMP_OVER_MS = 100


class JankLevel(IntEnum):
    """The highest level that an interval reaches. It counts at the lower ones too."""

    NONE = 0
    TINY = 1
    JANK = 2
    BIG = 3


class Judged(msgspec.Struct, frozen=True, eq=False):
    """Intervals in ticks, and for each its `JankLevel` by both rules and whether it jumped by over 100 ms."""

    intervals: Integers
    level: NDArray[np.uint8]
    perfdog_level: NDArray[np.uint8]
    jumped: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.intervals)

    def __getitem__(self, part: slice) -> "Judged":
        return Judged(self.intervals[part], self.level[part], self.perfdog_level[part], self.jumped[part])


class JankJudge:
    def __init__(self, timebase: Fraction) -> None:
        # A whole number of ticks is over a threshold exactly when it is over the threshold's floor.
        tick_ms = ms_per_tick(timebase)
        self._levels_over_ticks = [math.floor(ms / tick_ms) for ms in _LEVELS_OVER_MS]
        self._jump_over_ticks = math.floor(_JUMP_OVER_MS / tick_ms)
        self.reset()

    def reset(self) -> None:
        """Forget the history, at a discontinuity or a boundary."""
        self._history: list[int] = []
        # The first position in the next batch at which PerfDog has three intervals to compare with.
        self._perfdog_ready_at = 0

    def judge(self, intervals: Integers) -> Judged:
        """Judge the next consecutive valid intervals of one unbroken chain."""
        require_integers(intervals, "intervals")
        count = len(intervals)
        if count and intervals.min() <= 0:
            raise ValueError(f"a valid interval is at least one tick, not {intervals.min()}")
        level, perfdog_level = np.zeros(count, np.uint8), np.zeros(count, np.uint8)
        jumped = np.zeros(count, np.bool_)
        # Only a long interval can be a jank or a jump. Those are few, and Python's integers cannot overflow.
        for at in (intervals > self._levels_over_ticks[0]).nonzero()[0].tolist():
            ticks, before = int(intervals[at]), self._before(intervals, at)
            jumped[at] = bool(before) and ticks - before[-1] > self._jump_over_ticks
            if len(before) == _HISTORY and _HISTORY * ticks > 2 * sum(before):
                level[at] = reached = sum(ticks > over for over in self._levels_over_ticks)
                if at >= self._perfdog_ready_at:
                    perfdog_level[at] = reached
                    if reached >= JankLevel.JANK:
                        self._perfdog_ready_at = at + 1 + _HISTORY
        self._history = self._before(intervals, count)
        self._perfdog_ready_at -= count
        return Judged(intervals, level, perfdog_level, jumped)

    def _before(self, intervals: Integers, at: int) -> list[int]:
        return [*self._history, *intervals[max(at - _HISTORY, 0) : at].tolist()][-_HISTORY:]
