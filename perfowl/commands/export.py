"""`perfowl export`: a saved session in another format."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.exports.formats import Format, format_of


def export(
    folder: options.SessionFolder,
    out: Annotated[
        Path,
        typer.Option(metavar="PATH", help="A new file; for screenshots, a new folder.", show_default=False),
    ],
    kind: Annotated[
        Format | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            case_sensitive=False,
            help=f"One of {', '.join(Format)}. Else by the suffix of PATH.",
        ),
    ] = None,
) -> None:
    """Write a session as a web page, a table, a trace, screenshots or an archive."""
    from perfowl.api.session import Session
    from perfowl.exports import publishing
    from perfowl.terminal.output import progress_bar
    from perfowl.terminal.text import printable, size

    kind, session = kind or format_of(out), Session(folder)
    # Unwinding removes the unfinished export, as it does on Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    with progress_bar("Exporting") as progress:
        byte_count = publishing.export(session, kind, out, progress)
    report = session.report
    print(
        f"Wrote {printable(str(out))} ({size(byte_count)}) from a {report.data_completeness} {report.origin} session."
    )
