"""Exit statuses. Scripts rely on these numbers."""

from enum import IntEnum

from perfowl.protocol.errors import InputError, PerfowlError


class Status(IntEnum):
    OK = 0
    FAILED = 1
    WRONG_INPUT = 2
    PARTIAL = 3


def status_of(error: PerfowlError) -> Status:
    return Status.WRONG_INPUT if isinstance(error, InputError) else Status.FAILED
