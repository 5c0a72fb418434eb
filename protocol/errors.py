"""Failures that reach the user: a reason code, and a sentence with the cause and the next step."""


class PerfowlError(Exception):
    """The job could not be done. Exit status 1."""

    def __init__(self, code: str, sentence: str) -> None:
        super().__init__(sentence)
        self.code = code
        self.sentence = sentence


class InputError(PerfowlError):
    """What the user typed or wrote is wrong. Exit status 2."""


class PoisonedError(PerfowlError):
    """The writer or the report actor has failed. The session's files stay as they are, unsealed."""


def connection_lost() -> PerfowlError:
    return PerfowlError("connection-lost", "The connection to the phone was lost; check the cable.")


def no_phone() -> PerfowlError:
    return PerfowlError("no-device", "No phone is attached; plug one in by USB and unlock it.")


def extra_missing(needer: str, package: str, extra: str) -> PerfowlError:
    return PerfowlError(
        "extra-missing",
        f"{needer} needs the package {package}; in Perfowl's source folder, run `pip install '.[{extra}]'`.",
    )


def innermost(error: BaseException) -> BaseException:
    """The first failure that nested task groups have wrapped."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def stopped_early() -> PerfowlError:
    return PerfowlError("stopped", "Stopped before recording began, so nothing was recorded.")
