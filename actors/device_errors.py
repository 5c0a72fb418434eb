"""pymobiledevice3's exceptions as ours, and the deadline that it never sets itself."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
from pymobiledevice3 import exceptions as pmd
from pymobiledevice3.dtx import DTXNsError, DTXProtocolError
from pymobiledevice3.dtx.exceptions import DTXNSCodingError

from perfowl.actors.failures import describe
from perfowl.actors.logs import log_failure
from perfowl.protocol.errors import PerfowlError, connection_lost, innermost
from perfowl.protocol.records import Failure

CALL_DEADLINE_S = 10


class RefusedError(PerfowlError):
    """The phone answered a call with an error."""

    def __init__(self, doing: str, error: Exception) -> None:
        self.number = error.error.code if isinstance(error, DTXNsError) else None
        cause = (
            f"{error.error.domain} error {self.number}" if isinstance(error, DTXNsError) else "unknown call"
        )
        super().__init__("refused", f"The phone refused {doing} ({cause}).")


def untrusted() -> PerfowlError:
    return PerfowlError(
        "untrusted",
        "The phone does not trust this computer; unlock it, run `pymobiledevice3 lockdown pair` and tap Trust.",
    )


@contextmanager
def device_call(doing: str, within_s: float = CALL_DEADLINE_S) -> Iterator[None]:
    """`doing` is a noun phrase, such as "the launch"."""
    try:
        with anyio.fail_after(within_s) as deadline:
            try:
                yield
            except asyncio.CancelledError as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                # Nobody cancelled us. A stream whose closing was once cancelled raises this at each later close.
                raise connection_lost() from error
    except TimeoutError as error:
        # The library has shorter deadlines of its own, such as one second to connect.
        if not deadline.cancelled_caught:
            raise connection_lost() from error
        raise PerfowlError(
            "no-answer", f"The phone gave no answer to {doing} in {within_s:g} s; replug or restart it."
        ) from error
    except (DTXNsError, pmd.UnrecognizedSelectorError) as error:
        raise RefusedError(doing, error) from error
    except pmd.PasswordRequiredError as error:
        raise PerfowlError(
            "locked", "The phone is locked; unlock it with its passcode and try again."
        ) from error
    except (pmd.NotPairedError, pmd.NotTrustedError, pmd.PairingError) as error:
        raise untrusted() from error
    # It is an OSError too.
    except pmd.AfcException as error:
        raise _device_error(doing, error) from error
    except OSError as error:
        if error.filename is None:
            raise connection_lost() from error
        raise PerfowlError(
            "system-error",
            f"pymobiledevice3 cannot use {error.filename} ({error.strerror}); check HOME, XDG_DATA_HOME and TMPDIR.",
        ) from error
    except (
        EOFError,
        # Its way of saying that it cannot reopen a lost connection through a tunnel.
        NotImplementedError,
        pmd.ConnectionTerminatedError,
        pmd.MuxException,
        pmd.DeviceNotFoundError,
        pmd.NoDeviceConnectedError,
        pmd.NotConnectedError,
    ) as error:
        raise connection_lost() from error
    except (pmd.PyMobileDevice3Exception, DTXProtocolError, DTXNSCodingError) as error:
        raise _device_error(doing, error) from error


def _device_error(doing: str, error: Exception) -> PerfowlError:
    return PerfowlError(
        "device-error", f"The phone failed {doing} ({type(error).__name__}); replug or restart it."
    )


def as_failure(error: Exception) -> Failure:
    """For a source that has failed. What we did not foresee is logged with its place in the code."""
    if not isinstance(innermost(error), PerfowlError):
        log_failure(error)
    return describe(error)
