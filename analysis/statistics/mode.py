"""The most common value of a stream, exact and in bounded memory."""

from perfowl.analysis.statistics.integers import Integers
from perfowl.analysis.statistics.order_index import OrderIndex, Scratch

_MOST_CHALLENGERS = 64


class Mode:
    """Counts only rise, so only a value seen since the last recount can overtake the leader."""

    def __init__(self, scratch: Scratch) -> None:
        self._index = OrderIndex(scratch)
        self._challengers: set[int] = set()
        self._leader: int | None = None
        self._leader_count = 0

    @property
    def count(self) -> int:
        return self._index.count

    def add(self, values: Integers) -> None:
        self._index.add(values)
        self._challengers.update(values.tolist())
        if len(self._challengers) > _MOST_CHALLENGERS:
            self._recount()

    def most_common(self) -> int | None:
        """The smallest of the most common values."""
        if self._challengers - {self._leader}:
            self._recount()
        return self._leader

    def close(self) -> None:
        self._index.close()

    def _recount(self) -> None:
        for value in sorted(self._challengers):  # In order, so that each page is read once.
            count = self._index.range_count(value, value)
            if self._leader is None or (count, -value) > (self._leader_count, -self._leader):
                self._leader, self._leader_count = value, count
        self._challengers.clear()
