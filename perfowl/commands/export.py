"""`perfowl export`."""


def export() -> None:
    raise NotImplementedError
