"""The scratch file and the memory bound that all order indexes of a session share."""

import os
import tempfile
from array import array
from collections import OrderedDict
from pathlib import Path
from typing import Protocol, Self

from perfowl.analysis.statistics.blocks import Block

DEFAULT_MEMORY_BYTES = 16 * 1024 * 1024
_PAGES_IN_BOUND = 512
_SMALLEST_PAGE_BYTES = 128
_LARGEST_PAGE_BYTES = 32 * 1024
_CACHED_PAGES = 32


class Holder(Protocol):
    def spill(self) -> None:
        """Move all held values to pages."""


class Scratch:
    """Equal pages in one unlinked file. Freed pages are used again, and nothing is mapped or synced.

    Of `memory_bytes`, half is for values not yet spilled, an eighth for cached pages, an eighth for a merge
    step and a quarter for the runs' page tables. Only those grow, by about 100 bytes a page: the default
    bound has room for 75 million distinct values, a week of frames at 120 Hz with no two alike. Pages shrink
    with the bound, so one under 1 MiB gives exact results but is outweighed by Python's own objects.

    After an OSError, such as a full disk, the indexes must not be used again.
    """

    def __init__(self, folder: Path | None = None, memory_bytes: int = DEFAULT_MEMORY_BYTES) -> None:
        if memory_bytes <= 0:
            raise ValueError(f"memory_bytes must be positive, not {memory_bytes}")
        self.memory_bytes = memory_bytes
        self.page_bytes = min(max(memory_bytes // _PAGES_IN_BOUND, _SMALLEST_PAGE_BYTES), _LARGEST_PAGE_BYTES)
        self._file = tempfile.TemporaryFile(dir=folder, prefix="order-index-")  # noqa: SIM115
        self._page_count = 0
        self._free_pages = array("q")
        self._cache: OrderedDict[int, Block] = OrderedDict()
        self._holders: dict[Holder, int] = {}
        self._held_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._cache.clear()
        self._holders.clear()
        self._held_bytes = 0
        self._file.close()

    @property
    def disk_bytes(self) -> int:
        """The file's size, which is the most that was ever in use at once."""
        return os.fstat(self._file.fileno()).st_size

    def hold(self, holder: Holder, size_bytes: int) -> None:
        """Note how much `holder` now keeps in memory. If not all fit, the largest holders spill."""
        self.release(holder)
        self._holders[holder] = size_bytes
        self._held_bytes += size_bytes
        while self._held_bytes > self.memory_bytes // 2:
            largest = max(self._holders, key=self._holders.__getitem__)
            self.release(largest)
            largest.spill()

    def release(self, holder: Holder) -> None:
        self._held_bytes -= self._holders.pop(holder, 0)

    def write(self, block: Block) -> int:
        """Store a block that fits in a page, and return the page's number."""
        page = self._free_pages.pop() if self._free_pages else self._page_count
        self._page_count = max(self._page_count, page + 1)
        self._file.seek(page * self.page_bytes)
        self._file.write(block.to_page())
        self._file.flush()
        return page

    def read(self, page: int) -> Block:
        if page in self._cache:
            self._cache.move_to_end(page)
        else:
            if len(self._cache) == _CACHED_PAGES:
                self._cache.popitem(last=False)
            self._file.seek(page * self.page_bytes)
            self._cache[page] = Block.from_page(self._file.read(self.page_bytes))
        return self._cache[page]

    def free(self, page: int) -> None:
        self._cache.pop(page, None)
        self._free_pages.append(page)
