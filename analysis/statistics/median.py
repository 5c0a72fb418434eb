"""The median of values that come one at a time and mostly repeat, exact and in bounded memory."""

from collections import Counter

import numpy as np

from perfowl.analysis.statistics.order_index import OrderIndex, Scratch
from perfowl.analysis.statistics.percentiles import median

# A phone's FPS is a whole number, and rarely over 120.
_MOST_COUNTED = 128


class Median:
    """While few values are distinct it only counts them, so that asking after each one is cheap."""

    def __init__(self, scratch: Scratch) -> None:
        self._counted: Counter[int] = Counter()
        self._index = OrderIndex(scratch)

    def add(self, value: int) -> None:
        self._counted[value] += 1
        if self._index.count or len(self._counted) > _MOST_COUNTED:
            self._index.add(np.fromiter(self._counted.elements(), np.int64))
            self._counted.clear()

    def value(self) -> float | None:
        if self._index.count:
            return median(self._index.select, self._index.count)
        return median(self._select, self._counted.total())

    def close(self) -> None:
        self._index.close()

    def _select(self, rank: int) -> int:
        for value in sorted(self._counted):
            if (rank := rank - self._counted[value]) < 0:
                return value
        raise IndexError("the rank is beyond the values")
