"""`perfowl demo`: a short recording that needs nothing but the install."""

from pathlib import Path
from typing import Annotated

import typer

from perfowl.commands.record import record


def demo(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The session folder, new or empty. Else in perfowl-sessions/."),
    ] = None,
) -> None:
    """Record ten eventful seconds of a virtual iPhone, and show the report."""
    record(virtual="demo", duration="10s", out=out)
