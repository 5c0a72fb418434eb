"""`perfowl agent`: the control protocol as JSON lines, for harnesses in any language."""

import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated

import typer

from perfowl.commands import options
from perfowl.protocol.errors import InputError

if TYPE_CHECKING:
    from perfowl.supervisor.controller import Setting
    from perfowl.supervisor.crew import Emit


def agent(
    virtual: options.Virtual = None,
    app_running: Annotated[
        bool, typer.Option("--app-running", help="The virtual iPhone's app is running from the start.")
    ] = False,
    schema: Annotated[bool, typer.Option("--schema", help="Print the protocol's JSON Schema.")] = False,
) -> None:
    """Take JSON commands on standard input, and print events. The end of input saves a running session."""
    if schema:
        from perfowl.protocol.schema import json_schema
        from perfowl.terminal.output import print_json

        print_json(json_schema())
        return
    import trio

    from perfowl.commands.running import setting_for, watched

    with watched(json=True) as emit:
        if app_running and virtual is None:
            raise InputError(
                "not-virtual",
                "Only a virtual iPhone's app can be running on request; open a real one's by hand.",
            )
        with setting_for(virtual, app_running=app_running) as setting:
            trio.run(_serve, setting, emit)


async def _serve(setting: "Setting", emit: "Emit") -> None:
    import trio

    from perfowl.commands.running import stop_on_signals
    from perfowl.supervisor.controller import open_controller
    from perfowl.supervisor.lines import take_commands

    async def standard_input() -> AsyncIterator[bytes]:
        # It may be a file, which cannot be polled, or a terminal that others share.
        while data := await trio.to_thread.run_sync(os.read, 0, 1 << 16, abandon_on_cancel=True):
            yield data

    reading, cause = trio.CancelScope(), "client-gone"

    def on_signal(its_cause: str) -> None:
        nonlocal cause
        cause = its_cause
        reading.cancel()

    stop_on_signals(on_signal)
    async with open_controller(setting, emit) as controller:
        with reading:
            await take_commands(standard_input(), controller.submit, emit)
        await controller.wind_up(cause)
