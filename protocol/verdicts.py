"""What the leak detector and the comparison of builds conclude."""

from enum import StrEnum

from perfowl.protocol.values import Value


class LeakVerdict(StrEnum):
    LEAK = "leak"
    STABLE = "stable"
    INCONCLUSIVE = "inconclusive"


class Growth(Value, frozen=True):
    """How fast a quantity grows. `per_hour`, `low` and `high` are in `unit`, such as MiB/h."""

    verdict: LeakVerdict
    per_hour: float | None
    low: float | None
    high: float | None
    confidence: float
    unit: str
    sample_count: int
    judged_seconds: float
    reason: str | None = None
    # Only across the repeats of a scene; in the quantity's own unit, such as MiB.
    per_repeat: float | None = None


class Direction(StrEnum):
    """Which way a statistic is worse."""

    HIGHER = "higher"
    LOWER = "lower"
    NEITHER = "neither"


class ComparisonVerdict(StrEnum):
    REGRESSED = "regressed"
    IMPROVED = "improved"
    # A real difference in a statistic that is worse neither way.
    CHANGED = "changed"
    # No difference was shown, which does not show that there is none: the interval says how large it may be.
    NO_EVIDENCE = "no-evidence"
    CANNOT_JUDGE = "cannot-judge"


class Side(Value, frozen=True):
    """One build's runs; the mean and the median are None without any."""

    count: int
    mean: float | None
    median: float | None


class Estimate(Value, frozen=True):
    """A value with its confidence interval, where it has one."""

    value: float
    low: float | None = None
    high: float | None = None


class Difference(Value, frozen=True):
    """The candidate's mean less the base's, for one statistic."""

    verdict: ComparisonVerdict
    base: Side
    candidate: Side
    # Of each interval on its own; only `corrected_p_value` allows for the other statistics.
    confidence: float
    absolute: Estimate | None = None
    # As a fraction of the base's mean; None where that is 0.
    relative: Estimate | None = None
    # Hedges' g; None where neither side varies.
    effect_size: float | None = None
    p_value: float | None = None
    corrected_p_value: float | None = None
    reason: str | None = None
