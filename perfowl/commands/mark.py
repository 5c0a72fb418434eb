"""`perfowl mark`: a scene or a note in a session that another process is recording."""

from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.protocol import commands
from perfowl.protocol.commands import checked
from perfowl.protocol.errors import InputError


def mark(
    folder: options.SessionFolder,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The scene, or the note's text.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End the marked scene, and begin none.")] = False,
    note: Annotated[bool, typer.Option("--note", help="Put NAME on the timeline as a note instead.")] = False,
    condition: options.Condition = None,
) -> None:
    """Start a scene in a running session. It lasts until the next mark."""
    from perfowl.remote import ask_session

    if bool(name) == end or (note and (end or condition)):
        raise InputError("bad-command", "Give a scene's NAME, or --end alone, or a NAME with --note alone.")
    command = commands.Note(text=name) if note and name else commands.Mark(name=name, condition=condition)
    ask_session(folder, checked(command))
