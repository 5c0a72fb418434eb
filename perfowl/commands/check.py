"""`perfowl check`."""


def check() -> None:
    raise NotImplementedError
