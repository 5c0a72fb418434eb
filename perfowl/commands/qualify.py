"""`perfowl qualify`."""


def qualify() -> None:
    raise NotImplementedError
