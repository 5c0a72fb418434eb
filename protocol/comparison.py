"""What the comparison of two builds comes to."""

from perfowl.protocol.status import Status
from perfowl.protocol.values import Failure, Value
from perfowl.protocol.verdicts import ComparisonVerdict, Difference, Direction


class Build(Value, frozen=True):
    """`count` is of runs or of launches, as the comparison's `unit` says."""

    session_ids: list[str]
    versions: list[str]
    count: int


class LeftOut(Value, frozen=True):
    """A run, or some launches of a series, that gave one statistic nothing to rely on."""

    side: str
    session_id: str
    count: int
    reason: str


class Compared(Value, frozen=True):
    statistic: str
    scene: str | None
    unit: str
    worse: Direction
    difference: Difference
    left_out: list[LeftOut]


class Comparison(Value, frozen=True, kw_only=True):
    """`unit` is `run` or `launch`. `differences` has every statistic that was asked for, measured or not."""

    verdict: ComparisonVerdict
    status: Status
    sentence: str
    unit: str
    base: Build
    candidate: Build
    warnings: list[Failure]
    differences: list[Compared]
