"""Any exception as a reason and a sentence that are fit to store and to show."""

from perfowl.protocol.errors import PerfowlError, innermost
from perfowl.protocol.records import Failure


def describe(error: BaseException) -> Failure:
    error = innermost(error)
    if isinstance(error, PerfowlError):
        return Failure(error.code, error.sentence)
    if isinstance(error, OSError) and error.strerror:
        return Failure("system-error", f"{error.strerror}.")
    # A library's message may quote what the phone sent, which can be about other apps.
    return Failure("internal-error", f"An unexpected {type(error).__name__} was raised; its log says where.")
