"""`perfowl show`: a saved report."""

import sys
from typing import Annotated

import typer

from perfowl.commands import options


def show(
    folder: options.SessionFolder,
    everything: Annotated[
        bool, typer.Option("--all", help="Add every statistic and every self-check.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print report-final.json.")] = False,
) -> None:
    """Show a saved session's report."""
    from perfowl.store import layout
    from perfowl.store.reader import SavedSession

    session = SavedSession(folder)
    if json:
        sys.stdout.buffer.write(session.read(layout.FINAL))
        return
    from perfowl.terminal.report import print_report

    print_report(session.report(), everything=everything)
