"""Sorted runs in scratch pages, and the merge of two of them in small steps."""

from array import array
from bisect import bisect_right

from perfowl.analysis.statistics.blocks import Block
from perfowl.analysis.statistics.integers import weighted_sum
from perfowl.analysis.statistics.scratch import Scratch

# Even if the first is nearly used up and the counts are wide, these many pages fill more than one new page.
_STEP_PAGES = 4
_BELOW_INT64 = -(1 << 63) - 1


class Run:
    """Rising distinct values in pages, with each page's range and the prefix sums of the pages in memory.

    A query reads at most one page. A merge eats a run from its low end: values up to `_floor` are gone.
    """

    def __init__(self, scratch: Scratch) -> None:
        self.entries = 0
        self._scratch = scratch
        self._floor = _BELOW_INT64
        self._pages = array("q")
        self._lowest = array("q")
        self._highest = array("q")
        self._counts_before = array("q", [0])
        self._sums_before = [0]

    def append_page(self, block: Block) -> None:
        self._pages.append(self._scratch.write(block))
        self._lowest.append(block.lowest)
        self._highest.append(block.highest)
        self._counts_before.append(self._counts_before[-1] + int(block.counts.sum()))
        self._sums_before.append(self._sums_before[-1] + weighted_sum(block.values, block.counts))
        self.entries += len(block)

    def count_above_bounds(self, value: int) -> tuple[int, int]:
        """The least and the most that `count_above` can be, with no page read."""
        at, is_split = self._locate(max(value, self._floor))
        total = self._counts_before[-1]
        return total - self._counts_before[at + is_split], total - self._counts_before[at]

    def count_above(self, value: int) -> int:
        value = max(value, self._floor)
        at, is_split = self._locate(value)
        whole = self._counts_before[-1] - self._counts_before[at + is_split]
        return whole + self._read(at).count_above(value) if is_split else whole

    def sum_above(self, value: int) -> int:
        value = max(value, self._floor)
        at, is_split = self._locate(value)
        whole = self._sums_before[-1] - self._sums_before[at + is_split]
        return whole + self._read(at).sum_above(value) if is_split else whole

    def front(self) -> tuple[list[Block], bool]:
        """The lowest few pages that are left, and whether more follow."""
        start, _ = self._locate(self._floor)
        end = min(start + _STEP_PAGES, len(self._pages))
        blocks = [self._read(at) for at in range(start, end)]
        return [block[block.entries_up_to(self._floor) :] for block in blocks], end < len(self._pages)

    def drop_up_to(self, value: int) -> None:
        for page in self._pages[self._locate(self._floor)[0] : self._locate(value)[0]]:
            self._scratch.free(page)
        self._floor = value

    def close(self) -> None:
        self.drop_up_to(1 << 63)

    def _locate(self, value: int) -> tuple[int, bool]:
        """The first page with a value above this one, and whether it also has one that is not."""
        at = bisect_right(self._highest, value)
        return at, at < len(self._pages) and self._lowest[at] <= value

    def _read(self, at: int) -> Block:
        return self._scratch.read(self._pages[at])


def cut_into_pages(block: Block, page_bytes: int) -> list[Block]:
    pages = []
    while len(block):
        pages.append(block.first_page(page_bytes))
        block = block[len(pages[-1]) :]
    return pages


class Merge:
    """Moves two runs into a third. Between steps each value is in exactly one, and none is in memory."""

    def __init__(self, older: Run, newer: Run, scratch: Scratch) -> None:
        self.inputs = (older, newer)
        self.output = Run(scratch)
        self.is_done = False
        self._page_bytes = scratch.page_bytes

    def step(self) -> int:
        """Move a few pages, and return how many entries were read."""
        fronts = [run.front() for run in self.inputs]
        blocks = [block for front, _ in fronts for block in front]
        if unread_above := [front[-1].highest for front, has_more in fronts if has_more]:
            blocks = [block[: block.entries_up_to(min(unread_above))] for block in blocks]
        pages = cut_into_pages(Block.merging(blocks), self._page_bytes)
        if unread_above:
            pages.pop()  # It may have room left, so its entries stay in the inputs for the next step.
        # Freeing first lets the output take over the inputs' pages, so a merge needs no disk of its own.
        for run in self.inputs:
            run.drop_up_to(pages[-1].highest)
        for page in pages:
            self.output.append_page(page)
        self.is_done = not unread_above
        return sum(map(len, blocks))
