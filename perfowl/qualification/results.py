"""The results of a qualification. They are made to be shared, so nothing in them names anyone or anything."""

from collections.abc import Iterable
from enum import StrEnum

from perfowl.protocol.device import Origin
from perfowl.protocol.values import Value
from perfowl.qualification.steps import Lengths, Step


class Verdict(StrEnum):
    """The gravest first."""

    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    PASSED = "passed"


def gravest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=list(Verdict).index)


class Objection(Value, frozen=True):
    """`sentence` is made of our own words, codes and numbers: never of what a phone or an error said."""

    verdict: Verdict
    step: Step | None
    cause: str
    sentence: str


class Judgement(Value, frozen=True):
    id: str
    verdict: Verdict
    figure: str | None
    objections: list[Objection]


class PhoneResult(Value, frozen=True):
    """`number` names its folder of sessions. `app` is there only if it is Apple's."""

    number: int
    ios: str | None
    build: str | None
    model: str | None
    origin: Origin | None
    app: str | None
    verdict: Verdict
    judgements: list[Judgement]


class Qualification(Value, frozen=True):
    schema_version: int
    verdict: Verdict
    versions: dict[str, str]
    lengths: Lengths
    phones: list[PhoneResult]
