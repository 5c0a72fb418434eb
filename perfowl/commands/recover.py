"""`perfowl recover`: an interrupted session, rebuilt."""

from pathlib import Path
from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.protocol.commands import Start, checked


def recover(
    folder: options.SessionFolder,
    out: Annotated[Path, typer.Option(metavar="NEW", help="A new or empty folder.", show_default=False)],
    json: options.Json = False,
) -> None:
    """Rebuild an interrupted session in a new folder. The original is left as it is."""
    from perfowl import recovery
    from perfowl.terminal.output import print_json, progress_bar
    from perfowl.terminal.text import clock, printable

    checked(Start(out=str(out)))
    with progress_bar("Recovering") as progress:
        result = recovery.recover(folder, out, progress)
    if json:
        print_json(result)
        return
    amount = f"{clock(result.seconds or 0)} ({result.record_count:,} records)"
    print(f"Recovered {amount} into {printable(result.folder)}, saved as partial.")
    if result.checkpointed_count and result.record_count < result.checkpointed_count:
        print(f"The raw log is damaged there: {result.checkpointed_count:,} records had been written.")
    if result.lost_attachments:
        print(f"Attachments that were not intact, and are listed as missing: {result.lost_attachments}.")
