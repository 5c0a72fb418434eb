"""Exit statuses. Scripts rely on these numbers."""

from enum import IntEnum

from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.report import Completeness


class Status(IntEnum):
    OK = 0
    FAILED = 1
    WRONG_INPUT = 2
    PARTIAL = 3


def status_of(error: PerfowlError) -> Status:
    return Status.WRONG_INPUT if isinstance(error, InputError) else Status.FAILED


def status_of_saved(completeness: Completeness) -> Status:
    return Status.OK if completeness is Completeness.COMPLETE else Status.PARTIAL
