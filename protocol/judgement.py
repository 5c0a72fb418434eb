"""What a session's budgets come to."""

from enum import StrEnum

from perfowl.protocol.status import Status
from perfowl.protocol.values import Failure, Value


class Outcome(StrEnum):
    PASSED = "passed"
    OVER_BUDGET = "over-budget"
    TOO_LITTLE_EVIDENCE = "too-little-evidence"
    # Of one budget only: it is for another model.
    SKIPPED = "skipped"
    # Of a whole session only: it is not saved, or cannot be read.
    NOT_SAVED = "not-saved"


class BudgetResult(Value, frozen=True, kw_only=True):
    """`doubt` says what evidence is missing. A budget that is exceeded all the same is over budget."""

    statistic: str
    scene: str | None
    model: str | None
    min: float | None
    max: float | None
    unit: str
    outcome: Outcome
    value: float | int | None = None
    coverage: float | None = None
    doubt: Failure | None = None


class Judgement(Value, frozen=True, kw_only=True):
    """`failure` says why no budget could be judged."""

    outcome: Outcome
    status: Status
    folder: str
    session_id: str | None = None
    failure: Failure | None = None
    notes: tuple[str, ...] = ()
    budgets: tuple[BudgetResult, ...] = ()
