"""The keys of a budget file. A table that cannot be meant raises `ValueError`."""

import math

import msgspec

from perfowl.analysis.budgets.catalogue import CATALOGUE, nearest_statistic
from perfowl.analysis.budgets.evidence import USUAL_MIN_COVERAGE
from perfowl.protocol.toml_files import Table


def _check_share(min_coverage: float | None) -> None:
    if min_coverage is not None and not 0 <= min_coverage <= 1:
        raise ValueError(f"`min_coverage` is {min_coverage:g}, not a share from 0 to 1 such as 0.95")


class Budget(Table, frozen=True):
    statistic: str
    max: float | None = None
    min: float | None = None
    scene: str | None = None
    model: str | None = None
    min_coverage: float | None = None

    def __post_init__(self) -> None:
        if self.statistic not in CATALOGUE:
            meant = nearest_statistic(self.statistic)
            hint = f"did you mean `{meant}`?" if meant else "`perfowl show DIR --all` lists them"
            raise ValueError(f"there is no statistic {self.statistic[:80]!r} ({hint})")
        limits = [limit for limit in (self.min, self.max) if limit is not None]
        if not limits:
            raise ValueError(f"`{self.statistic}` has neither `max` nor `min`")
        if not all(map(math.isfinite, limits)):
            raise ValueError("a limit must be a finite number")
        if limits != sorted(limits):
            raise ValueError("`min` is above `max`, so nothing could pass")
        if self.scene == "":
            raise ValueError("`scene` is empty")
        # Such a budget would be skipped on every phone, and nobody would notice.
        if self.model is not None and self.model.split() != [self.model]:
            raise ValueError(f'`model` is {self.model[:80]!r}, not an identifier such as "iPhone15,*"')
        _check_share(self.min_coverage)


class Budgets(Table, frozen=True):
    min_coverage: float = USUAL_MIN_COVERAGE
    budgets: tuple[Budget, ...] = msgspec.field(default=(), name="budget")

    def __post_init__(self) -> None:
        _check_share(self.min_coverage)
