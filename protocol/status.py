"""Exit statuses. Scripts rely on these numbers."""

from collections.abc import Iterable
from enum import IntEnum


class Status(IntEnum):
    OK = 0
    FAILED = 1
    WRONG_INPUT = 2
    # Saved but partial, or too little evidence to judge.
    PARTIAL = 3
    # Over budget, or regressed.
    WORSE = 4


_WORST_FIRST = (Status.WRONG_INPUT, Status.FAILED, Status.WORSE, Status.PARTIAL, Status.OK)


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=_WORST_FIRST.index, default=Status.OK)
