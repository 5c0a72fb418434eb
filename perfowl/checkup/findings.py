"""What a checkup found."""

from enum import StrEnum

from perfowl.protocol.device import Device
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.values import Value


class Health(StrEnum):
    OK = "ok"
    # A recording would work, and lack something or be in doubt.
    WARNING = "warning"
    FAILED = "failed"
    NOT_CHECKED = "not-checked"
    NOT_NEEDED = "not-needed"


class Finding(Value, frozen=True):
    """The sentence of a warning or a failure ends with its remedy."""

    check: str
    health: Health
    sentence: str
    reason: str | None = None


class Checkup(Value, frozen=True):
    ready: bool
    device: Device | None
    findings: list[Finding]


def failure(check: str, error: PerfowlError) -> Finding:
    return Finding(check, Health.FAILED, error.sentence, error.code)


def not_checked(check: str, blocker: Finding) -> Finding:
    return Finding(check, Health.NOT_CHECKED, f"Mend {blocker.check} first.", blocker.reason)


def first_failure(findings: list[Finding]) -> Finding | None:
    return next((finding for finding in findings if finding.health is Health.FAILED), None)
