"""The exit status of each way in which a command can end."""

from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.report import Completeness
from perfowl.protocol.status import Status as Status


def status_of(error: PerfowlError) -> Status:
    return Status.WRONG_INPUT if isinstance(error, InputError) else Status.FAILED


def status_of_saved(completeness: Completeness) -> Status:
    return Status.OK if completeness is Completeness.COMPLETE else Status.PARTIAL
