"""`perfowl serve`."""


def serve() -> None:
    raise NotImplementedError
