"""The rank rules, shared by the summary and the live figures, and the live figures themselves."""

from collections.abc import Callable
from fractions import Fraction
from typing import TypeAlias, TypeVar

import msgspec
import numpy as np

from perfowl.analysis.statistics.integers import Integers, require_integers

Number = TypeVar("Number", int, float)
# Gives the value at a rank in rising order, counted from 0.
Select: TypeAlias = Callable[[int], Number]


def nearest_rank(select: Select[Number], count: int, percent: int) -> Number:
    """The ceil(percent * count / 100)-th smallest value."""
    return select((percent * count - 1) // 100)


def middle_two(select: Select[Number], count: int) -> tuple[Number, Number]:
    """The values whose mean is the median: the same one twice if the count is odd."""
    lower = select((count - 1) // 2)
    return lower, lower if count % 2 else select(count // 2)


def median(select: Select[Number], count: int) -> float | None:
    if not count:
        return None
    lower, upper = middle_two(select, count)
    return (lower + upper) / 2


class Pacing(msgspec.Struct, frozen=True):
    median_ms: float
    p95_ms: float
    jitter_ms: float


def pacing(intervals: Integers, tick_ms: Fraction) -> Pacing | None:
    """The figures of a trailing window of intervals in ticks; None if it is empty."""
    require_integers(intervals, "intervals")
    if not len(intervals):
        return None
    select, count = np.sort(intervals).item, len(intervals)
    # In half ticks all three are whole, and a quotient of integers is rounded only once.
    middle, p95 = sum(middle_two(select, count)), 2 * nearest_rank(select, count, 95)
    numerator, denominator = tick_ms.as_integer_ratio()
    return Pacing(*(halves * numerator / (2 * denominator) for halves in (middle, p95, p95 - middle)))
