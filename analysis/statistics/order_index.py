"""Exact order statistics of a stream of int64 values, in bounded memory.

New values gather in a small sorted head. A full head becomes a run in the scratch file, and a run is merged
with the one before it once it has a quarter of that one's entries. So there are logarithmically many runs,
and all together have little more entries than there are distinct values. Each add pays for a fixed amount
of merging a value; a query or a close does none.
"""

from array import array

import numpy as np

from perfowl.analysis.statistics.blocks import Block, page_entries
from perfowl.analysis.statistics.integers import Integers, require_integers
from perfowl.analysis.statistics.runs import Merge, Run, cut_into_pages
from perfowl.analysis.statistics.scratch import Scratch

__all__ = ["OrderIndex", "Scratch"]

_HEAD_PAGES = 4
_HEAD_ENTRY_BYTES = 24  # A value, its count and the running count.
_RUN_RATIO = 4
# An entry is merged about four times at each of log4(entries / head) sizes: under 40 times in any session.
_MERGED_ENTRIES_PER_VALUE = 64


class OrderIndex:
    def __init__(self, scratch: Scratch) -> None:
        self.count = 0
        self._scratch = scratch
        self._head_limit = _HEAD_PAGES * page_entries(scratch.page_bytes)
        self._unsorted = array("q")
        self._head: Block | None = None
        self._stack: list[Run | Merge] = []  # Oldest and largest first.
        self._merge_credit = 0
        self._lowest = 1 << 63
        self._highest = -(1 << 63)
        self._is_closed = False

    def add(self, values: Integers) -> None:
        """Copy the values in, at a cost that follows their number and not the index's size."""
        self._require_open()
        require_integers(values, "values")
        for start in range(0, len(values), self._head_limit):
            part = values[start : start + self._head_limit]
            self._unsorted.frombytes(part.tobytes())
            self.count += len(part)
            if len(self._unsorted) >= self._head_limit:
                self._sort()
            self._account()
            self._merge(len(part) * _MERGED_ENTRIES_PER_VALUE)

    def select(self, rank: int) -> int:
        """The value at `rank` in rising order, from 0 to `count - 1`."""
        runs = self._prepare_query()
        if not 0 <= rank < self.count:
            raise IndexError(f"rank {rank} is not among {self.count} values")
        if self._head is not None and not runs:
            return self._head.select(rank)
        allowed_above = self.count - 1 - rank
        low, high = self._lowest, self._highest
        while low < high:
            middle = (low + high) // 2
            if self._has_more_above(middle, allowed_above, runs):
                low = middle + 1
            else:
                high = middle
        return low

    def range_count(self, low: int, high: int) -> int:
        """How many values lie from `low` to `high`, both included."""
        parts = self._with_head(self._prepare_query())
        return sum(part.count_above(low - 1) - part.count_above(high) for part in parts) if low <= high else 0

    def largest_sum(self, k: int) -> int:
        """The sum of the `k` largest values."""
        parts = self._with_head(self._prepare_query())
        if not 0 <= k <= self.count:
            raise IndexError(f"there are no {k} largest among {self.count} values")
        if not k:
            return 0
        least = self.select(self.count - k)
        return k * least + sum(part.sum_above(least) - least * part.count_above(least) for part in parts)

    def close(self) -> None:
        """Give the memory and the pages back to the scratch."""
        for run in self._runs():
            run.close()
        self._scratch.release(self)
        self._unsorted, self._head, self._stack = array("q"), None, []
        self._is_closed = True

    def spill(self) -> None:
        """Write what is in memory as a new run. The scratch calls this when memory is short."""
        self._sort()
        if self._head is not None:
            run = Run(self._scratch)
            for page in cut_into_pages(self._head, self._scratch.page_bytes):
                run.append_page(page)
            self._head = None
            self._stack.append(run)
            self._start_merges()

    def _require_open(self) -> None:
        if self._is_closed:
            raise ValueError("the order index is closed")

    def _sort(self) -> None:
        if self._unsorted:
            block = Block.tallying(np.frombuffer(self._unsorted, np.int64))
            self._unsorted = array("q")
            self._head = block if self._head is None else Block.merging([self._head, block])
            self._lowest = min(self._lowest, block.lowest)
            self._highest = max(self._highest, block.highest)

    def _account(self) -> None:
        """Spill a full head, and tell the scratch what stays in memory."""
        if len(self._head or ()) >= self._head_limit:
            self.spill()
        self._scratch.hold(self, len(self._head or ()) * _HEAD_ENTRY_BYTES + len(self._unsorted) * 8)

    def _start_merges(self) -> None:
        for at in reversed(range(len(self._stack) - 1)):
            older, newer = self._stack[at : at + 2]
            if (
                isinstance(older, Run)
                and isinstance(newer, Run)
                and older.entries < newer.entries * _RUN_RATIO
            ):
                self._stack[at : at + 2] = [Merge(older, newer, self._scratch)]

    def _merge(self, entries: int) -> None:
        """Advance the smallest merge first, so that new runs do not pile up behind a large one."""
        self._merge_credit += entries
        while self._merge_credit > 0:
            merge = next((item for item in reversed(self._stack) if isinstance(item, Merge)), None)
            if merge is None:
                self._merge_credit = 0  # Credit that was saved up would be spent in one long stall.
                return
            self._merge_credit -= merge.step()
            if merge.is_done:
                self._stack[self._stack.index(merge)] = merge.output
                self._start_merges()

    def _runs(self) -> list[Run]:
        return [
            run
            for item in self._stack
            for run in ((item,) if isinstance(item, Run) else (*item.inputs, item.output))
        ]

    def _prepare_query(self) -> list[Run]:
        self._require_open()
        if self._unsorted:
            self._sort()
            self._account()
        return self._runs()

    def _with_head(self, runs: list[Run]) -> list[Run | Block]:
        return [*runs] if self._head is None else [*runs, self._head]

    def _has_more_above(self, value: int, limit: int, runs: list[Run]) -> bool:
        """Whether more than `limit` values exceed `value`. Reads pages only if their tables cannot tell."""
        if self._head is not None:
            limit -= self._head.count_above(value)
        least = most = 0
        for run in runs:
            run_least, run_most = run.count_above_bounds(value)
            least += run_least
            most += run_most
        if least <= limit < most:
            return sum(run.count_above(value) for run in runs) > limit
        return least > limit
