"""`perfowl serve`: the workbench and the HTTP API."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.commands.status import Status
from perfowl.protocol import events
from perfowl.protocol.errors import InputError
from perfowl.store.layout import DEFAULT_PARENT
from perfowl.terminal.text import say


def serve(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="The sessions to show, and where new ones go.")
    ] = Path(DEFAULT_PARENT),
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. Else 8737, or any free port."),
    ] = None,
    virtual: options.Virtual = None,
) -> None:
    """Record and explore sessions in a browser. Ctrl-C saves a running session."""
    import trio

    from perfowl.commands.running import setting_for, stop_on_signals
    from perfowl.workbench.server import Workbench, listen

    if folder.exists() and not folder.is_dir():
        raise InputError("not-a-folder", f"{folder} is not a folder; name the one that holds your sessions.")
    root, closing, lost = folder.resolve(), False, False

    def emit(event: events.Event) -> None:
        nonlocal lost
        if isinstance(event, events.SessionSaved):
            say(f"Saved, {event.data_completeness}: {event.folder}")
        elif isinstance(event, events.Error):
            say(f"Failed: {event.message}")
            lost = lost or closing

    def on_ready(stop: Callable[[str], None]) -> None:
        def on_signal(cause: str) -> None:
            nonlocal closing
            closing = True
            stop(cause)

        stop_on_signals(on_signal)
        say(f"Workbench: {workbench.address}")
        say(f"Sessions are in {root}. Ctrl-C saves what is recording, and stops.")

    with listen(port) as listener, setting_for(virtual) as setting:
        workbench = Workbench(root, listener)
        trio.run(workbench.serve, setting, emit, on_ready)
    raise typer.Exit(Status.FAILED if lost else Status.OK)
