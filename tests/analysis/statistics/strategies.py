"""Inputs for the statistics' tests."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

MS = Fraction(1_000_000)  # The timebase at which a tick is a millisecond.
PHONE = Fraction(125, 3)
INT64_MAX = (1 << 63) - 1


def integers(values):
    return np.array(values, dtype=np.int64)


def batches(values, rng):
    """The values cut at random, into at least one batch; some are empty."""
    start = 0
    while True:
        end = start + rng.choice([0, 1, 2, 3, 7, 30, 240])
        yield integers(values[start:end])
        if (start := end) >= len(values):
            return


@st.composite
def chains_and_timebase(draw):
    """Intervals that crowd around every threshold, with some that overflow any int64 sum."""
    timebase = draw(st.sampled_from([PHONE, MS, Fraction(1), Fraction(1_000_000_000, 33_333_335), MS * 11]))
    near_thresholds = [
        max(1, int(ms * MS / timebase) + off)
        for ms in (8, 8, 21, 42, 84, 100, 108, 125, 250)
        for off in (-1, 0, 1)
    ]
    kinds = [st.sampled_from(near_thresholds), st.integers(1, int(300 * MS / timebase))]
    if draw(st.integers(0, 3)) == 3:
        kinds.append(st.integers(0, 1 << 62).map(lambda less: INT64_MAX - less))
    return draw(st.lists(st.lists(st.one_of(kinds), max_size=40), max_size=4)), timebase
