"""Running count, mean, variance and extremes, kept exactly and rounded only when read."""

import math
from fractions import Fraction
from operator import mul

from perfowl.analysis.statistics.integers import Integers, require_integers


def require_finite(value: float | Fraction) -> None:
    if not math.isfinite(value):
        raise ValueError(f"a sample must be a finite number, not {value}")


class Moments:
    """Mean and population variance by Welford's update; None when empty.

    The update runs on fractions. In floats, removing one outlier would leave the variance with no correct
    digit, and a merge would depend on where the values were cut. Extremes are in `Tally`, since they could
    not survive a `remove`.
    """

    def __init__(self) -> None:
        self.count = 0
        self._mean = Fraction(0)
        self._squared_deviations = Fraction(0)

    def add(self, value: float | Fraction) -> None:
        require_finite(value)
        self._update(1, Fraction(value), 0)

    def remove(self, value: float | Fraction) -> None:
        """Take back a value that was added."""
        require_finite(value)
        if not self.count:
            raise ValueError("there is no sample to remove")
        self._update(-1, Fraction(value), 0)

    def add_integers(self, values: Integers) -> None:
        require_integers(values, "values")
        if items := values.tolist():
            count, total, squares = len(items), sum(items), sum(map(mul, items, items))
            self._update(count, Fraction(total, count), Fraction(count * squares - total * total, count))

    def merge(self, other: "Moments") -> None:
        self._update(other.count, other._mean, other._squared_deviations)

    @property
    def exact_mean(self) -> Fraction | None:
        return self._mean if self.count else None

    @property
    def exact_variance(self) -> Fraction | None:
        return self._squared_deviations / self.count if self.count else None

    @property
    def mean(self) -> float | None:
        return float(self._mean) if self.count else None

    @property
    def variance(self) -> float | None:
        return float(self._squared_deviations / self.count) if self.count else None

    def _update(self, count: int, mean: Fraction, squared_deviations: Fraction | int) -> None:
        """Join a group of samples to these; a negative count takes the group out."""
        total = self.count + count
        if total:
            delta = mean - self._mean
            step = delta * Fraction(count, total)
            self._mean += step
            self._squared_deviations += delta * step * self.count + squared_deviations
        else:
            self._mean = self._squared_deviations = Fraction(0)
        self.count = total


class Tally:
    """Count, mean, minimum and maximum, which every metric gets; None when empty."""

    def __init__(self) -> None:
        self.count = 0
        self._minimum = math.inf
        self._maximum = -math.inf
        # The sum, as a fraction that is never reduced: several times cheaper to add to than a Fraction.
        self._numerator = 0
        self._denominator = 1

    def add(self, value: float) -> None:
        require_finite(value)
        rounded = float(value) + 0.0  # Turns -0.0 into 0.0, or an extreme would depend on which came first.
        self._include(1, *value.as_integer_ratio(), rounded, rounded)

    def add_integers(self, values: Integers, scale: Fraction | int = 1) -> None:
        """Add each value times `scale`: for ticks as milliseconds, `ms_per_tick(timebase)`."""
        require_integers(values, "values")
        if items := values.tolist():
            numerator, denominator = scale.as_integer_ratio()
            low, high = sorted(end * numerator / denominator for end in (min(items), max(items)))
            self._include(len(items), sum(items) * numerator, denominator, low, high)

    def merge(self, other: "Tally") -> None:
        self._include(other.count, other._numerator, other._denominator, other._minimum, other._maximum)

    @property
    def mean(self) -> float | None:
        return self._numerator / (self._denominator * self.count) if self.count else None

    @property
    def minimum(self) -> float | None:
        return self._minimum if self.count else None

    @property
    def maximum(self) -> float | None:
        return self._maximum if self.count else None

    def _include(self, count: int, numerator: int, denominator: int, low: float, high: float) -> None:
        shared = math.lcm(self._denominator, denominator)
        self._numerator = self._numerator * (shared // self._denominator) + numerator * (
            shared // denominator
        )
        self._denominator = shared
        self.count += count
        self._minimum = min(self._minimum, low)
        self._maximum = max(self._maximum, high)
