"""A series of any length in a bounded number of buckets, each with its mean and its lowest sample."""

from array import array
from collections.abc import Iterator
from itertools import pairwise
from math import fsum, inf
from typing import NamedTuple

_MOST_BUCKETS = 128
# Mean position, mean value, position of the lowest value, lowest value.
_FIELDS = 4
# Far beyond any reading, and small enough that no sum of squares overflows.
_LARGEST = 1e30


class Points(NamedTuple):
    positions: list[float]
    levels: list[float]


class Buckets:
    """Every bucket holds `width` samples; when they run out, neighbours merge and the width doubles.

    The open bucket, at most the last 1/64 of the samples, is read only once it is full.
    """

    __slots__ = (
        "_closed",
        "_floor",
        "_floor_position",
        "_open_count",
        "_origin",
        "_position_sum",
        "_value_sum",
        "count",
        "width",
    )

    def __init__(self) -> None:
        self.count = self._open_count = 0
        self.width = 1
        self._closed = array("d")
        self._origin = self._position_sum = self._value_sum = self._floor_position = 0.0
        self._floor = inf

    def __len__(self) -> int:
        return len(self._closed) // _FIELDS

    def add(self, position: float, value: float) -> None:
        if not -_LARGEST < value < _LARGEST:
            raise ValueError(f"a sample must be a finite number under {_LARGEST}, not {value}")
        if not self.count:
            self._origin = value
        # Measured from the first value, a constant series sums to exactly 0.
        value -= self._origin
        self.count += 1
        self._open_count += 1
        self._position_sum += position
        self._value_sum += value
        if value < self._floor:
            self._floor_position, self._floor = position, value
        if self._open_count == self.width:
            self._close()

    def means(self, first: int, blocks: int) -> Points:
        """The buckets from `first` on, in at most so many blocks, each as its mean."""
        positions, values = self._closed[0::_FIELDS], self._closed[1::_FIELDS]
        bounds = list(self._bounds(first, blocks))
        return Points(
            [fsum(positions[start:end]) / (end - start) for start, end in bounds],
            [fsum(values[start:end]) / (end - start) for start, end in bounds],
        )

    def floors(self, first: int, blocks: int) -> Points:
        """The same blocks, each as its lowest sample."""
        positions, values = self._closed[2::_FIELDS], self._closed[3::_FIELDS]
        lowest = [min(range(*bounds), key=values.__getitem__) for bounds in self._bounds(first, blocks)]
        return Points([positions[index] for index in lowest], [values[index] for index in lowest])

    def _bounds(self, first: int, blocks: int) -> Iterator[tuple[int, int]]:
        count = len(self) - first
        blocks = min(blocks, count)
        return pairwise(first + count * block // blocks for block in range(blocks + 1))

    def _close(self) -> None:
        width, closed = self.width, self._closed
        closed.extend(
            (self._position_sum / width, self._value_sum / width, self._floor_position, self._floor)
        )
        self._open_count = 0
        self._position_sum = self._value_sum = 0.0
        self._floor = inf
        if len(closed) == _MOST_BUCKETS * _FIELDS:
            half = _MOST_BUCKETS // 2
            halved = zip(*self.means(0, half), *self.floors(0, half), strict=True)
            self._closed = array("d", [field for bucket in halved for field in bucket])
            self.width *= 2
