"""A block: rising distinct values with their counts, in memory, and its form as one scratch page."""

import struct
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfowl.analysis.statistics.integers import Integers, weighted_sum

# A page is this header (entries, bytes a count), the values, then the counts in the narrowest type that
# holds them. It never leaves the process, so its byte order is the machine's.
_HEADER = struct.Struct("II")
_COUNT_TYPES = {np.dtype(kind).itemsize: kind for kind in (np.uint8, np.uint16, np.uint32, np.int64)}


def page_entries(page_bytes: int, count_bytes: int = 1) -> int:
    return (page_bytes - _HEADER.size) // (8 + count_bytes)


class Block:
    def __init__(self, values: Integers, counts: NDArray[np.integer[Any]]) -> None:
        self.values = values
        self.counts = counts

    @classmethod
    def tallying(cls, values: Integers) -> "Block":
        """The block of values given in any order, with repeats."""
        return cls(*np.unique(values, return_counts=True))

    @classmethod
    def merging(cls, blocks: Sequence["Block"]) -> "Block":
        values = np.concatenate([block.values for block in blocks])
        counts = np.concatenate([block.counts for block in blocks], dtype=np.int64)
        order = values.argsort(kind="stable")  # Timsort, which merges sorted stretches in linear time.
        values, counts = values[order], counts[order]
        is_first = np.ones(len(values), dtype=np.bool_)
        np.not_equal(values[1:], values[:-1], out=is_first[1:])
        if is_first.all():
            return cls(values, counts)
        starts = np.flatnonzero(is_first)
        return cls(values[starts], np.add.reduceat(counts, starts))

    @classmethod
    def from_page(cls, page: bytes) -> "Block":
        entries, count_bytes = _HEADER.unpack_from(page)
        values = np.frombuffer(page, np.int64, entries, _HEADER.size)
        return cls(
            values, np.frombuffer(page, _COUNT_TYPES[count_bytes], entries, _HEADER.size + 8 * entries)
        )

    def first_page(self, page_bytes: int) -> "Block":
        """As many of the lowest entries as fit in one page."""
        for count_bytes, kind in _COUNT_TYPES.items():
            part = self[: page_entries(page_bytes, count_bytes)]
            if part.counts.max() <= np.iinfo(kind).max:
                break
        return Block(part.values, part.counts.astype(kind))

    def to_page(self) -> bytes:
        return b"".join((_HEADER.pack(len(self), self.counts.itemsize), self.values.data, self.counts.data))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, entries: slice) -> "Block":
        return Block(self.values[entries], self.counts[entries])

    @property
    def lowest(self) -> int:
        return int(self.values[0])

    @property
    def highest(self) -> int:
        return int(self.values[-1])

    def entries_up_to(self, value: int) -> int:
        # Unlike searchsorted, bisect compares exactly with an integer beyond int64.
        return bisect_right(self._searchable, value)

    def count_above(self, value: int) -> int:
        entries = self.entries_up_to(value)
        return self._running_counts[-1] - (self._running_counts[entries - 1] if entries else 0)

    def select(self, rank: int) -> int:
        return self._searchable[bisect_right(self._running_counts, rank)]

    def sum_above(self, value: int) -> int:
        entries = self.entries_up_to(value)
        return weighted_sum(self.values[entries:], self.counts[entries:])

    @cached_property
    def _searchable(self) -> memoryview:
        return self.values.data

    @cached_property
    def _running_counts(self) -> memoryview:
        return self.counts.cumsum(dtype=np.int64).data
