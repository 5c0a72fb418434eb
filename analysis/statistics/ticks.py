"""Exact conversions between device ticks and time. A timebase is nanoseconds a tick."""

from fractions import Fraction


def ms_per_tick(timebase: Fraction) -> Fraction:
    if timebase <= 0:
        raise ValueError(f"a timebase must be positive, not {timebase}")
    return Fraction(timebase, 1_000_000)
