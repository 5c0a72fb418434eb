"""The `perfowl` command. Each command imports what it needs when it runs, so that help is instant."""

import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from perfowl.commands import (
    agent,
    apps,
    chaos,
    check,
    compare,
    conditions,
    demo,
    devices,
    doctor,
    export,
    launches,
    mark,
    metrics,
    qualify,
    record,
    recover,
    rig,
    serve,
    show,
    verify,
)
from perfowl.commands.status import Status, status_of
from perfowl.protocol.errors import PerfowlError
from perfowl.terminal.text import printable

app = typer.Typer(
    help="Record an iOS app's performance, headless, for as long as it takes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "Record": [demo.demo, record.record, launches.launches, mark.mark, serve.serve, agent.agent],
    "Saved sessions": [
        show.show,
        check.check,
        compare.compare,
        export.export,
        verify.verify,
        recover.recover,
    ],
    "Phones": [
        devices.devices,
        apps.apps,
        conditions.conditions,
        metrics.metrics,
        doctor.doctor,
        qualify.qualify,
    ],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(rig.app, name="rig", rich_help_panel="Record")
app.add_typer(chaos.app, name="chaos", rich_help_panel="Testing without a phone")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"perfowl {version('perfowl')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # A name from a phone must not be able to fail a run in a locale that cannot spell it.
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    try:
        app(prog_name="perfowl")
    except PerfowlError as error:
        print(f"perfowl: {printable(error.sentence)}", file=sys.stderr)
        sys.exit(status_of(error))
    except OSError as error:
        where = f": {os.fsdecode(error.filename)}" if isinstance(error.filename, str | bytes) else ""
        print(f"perfowl: {printable(f'{error.strerror or error}{where}')}.", file=sys.stderr)
        sys.exit(Status.FAILED)
