"""`perfowl doctor`."""


def doctor() -> None:
    raise NotImplementedError
