"""`perfowl demo`: a short recording that needs nothing but the install."""

import typer

from perfowl.commands import options
from perfowl.commands.status import status_of_saved
from perfowl.protocol.commands import Prepare, SelectDevice, Start
from perfowl.terminal.text import printable


def demo(out: options.Out = None) -> None:
    """Record ten eventful seconds of a virtual iPhone, show the report, and write it as a web page."""
    from perfowl.api.session import Session
    from perfowl.commands.running import run_to_the_end, watched
    from perfowl.exports import html
    from perfowl.run import unused_sibling

    with watched(json=False) as emit:
        start = Start(out=str(out) if out else None, duration_s=10)
        folder, completeness = run_to_the_end("demo", SelectDevice(), Prepare(), start, emit)
    # Beside the session, which is sealed, and never over another file.
    page = unused_sibling(folder, extension=".html")
    page.touch(0o600, exist_ok=False)
    html.write(Session(folder), page, lambda done, total: None)
    print(f"Open in a browser: {printable(str(page))}")
    raise typer.Exit(status_of_saved(completeness))
