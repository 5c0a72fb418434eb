"""Running count, mean, variance and extremes, kept exactly and rounded only when read."""

import math
from fractions import Fraction
from operator import mul


def require_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ValueError(f"a sample must be a finite number, not {value}")


class Moments:
    """Mean and population variance of integers; None when empty."""

    def __init__(self) -> None:
        self.count = self._sum = self._squares = 0

    def add(self, values: list[int]) -> None:
        self.count += len(values)
        self._sum += sum(values)
        self._squares += sum(map(mul, values, values))

    @property
    def mean(self) -> Fraction | None:
        return Fraction(self._sum, self.count) if self.count else None

    @property
    def variance(self) -> Fraction | None:
        return Fraction(self.count * self._squares - self._sum**2, self.count**2) if self.count else None


class Sum:
    """A fraction that is never reduced: several times cheaper to add to than a Fraction."""

    __slots__ = ("_denominator", "_numerator")

    def __init__(self) -> None:
        self._numerator, self._denominator = 0, 1

    def add(self, ratio: tuple[int, int]) -> None:
        numerator, denominator = ratio
        if self._denominator % denominator:
            shared = math.lcm(self._denominator, denominator)
            self._numerator *= shared // self._denominator
            self._denominator = shared
        self._numerator += numerator * (self._denominator // denominator)

    def over(self, count: int) -> float | None:
        return self._numerator / (self._denominator * count) if count else None


class Tally:
    """Count, mean, minimum and maximum, which every metric gets; None when empty."""

    __slots__ = ("_maximum", "_minimum", "_sum", "count")

    def __init__(self) -> None:
        self.count = 0
        self._minimum = math.inf
        self._maximum = -math.inf
        self._sum = Sum()

    def add(self, value: float) -> None:
        if not self._minimum <= value <= self._maximum:
            self._reach(value)
        self._sum.add(value.as_integer_ratio())
        self.count += 1

    def add_scaled(self, values: list[int], scale: Fraction) -> None:
        """Add each value times `scale`: for ticks as milliseconds, `ms_per_tick(timebase)`."""
        if values:
            numerator, denominator = scale.as_integer_ratio()
            self._reach(min(values) * numerator / denominator)
            self._reach(max(values) * numerator / denominator)
            self._sum.add((sum(values) * numerator, denominator))
            self.count += len(values)

    @property
    def mean(self) -> float | None:
        return self._sum.over(self.count)

    @property
    def minimum(self) -> float | None:
        return self._minimum if self.count else None

    @property
    def maximum(self) -> float | None:
        return self._maximum if self.count else None

    def _reach(self, value: float) -> None:
        require_finite(value)
        rounded = float(value) + 0.0  # Turns -0.0 into 0.0, or an extreme would depend on which came first.
        self._minimum = min(self._minimum, rounded)
        self._maximum = max(self._maximum, rounded)
