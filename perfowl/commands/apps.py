"""`perfowl apps`: what is installed on a phone."""

from functools import partial
from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.protocol.device import parse_tunneld


def apps(
    udid: options.Udid = None,
    everything: Annotated[bool, typer.Option("--all", help="Include Apple's own apps.")] = False,
    tunneld: options.Tunneld = None,
    virtual: options.Virtual = None,
    json: options.Json = False,
) -> None:
    """List a phone's apps and their bundle ids."""
    from perfowl.commands.asking import ask_phones
    from perfowl.terminal.output import print_json, print_table

    options.selection(udid, tunneld, virtual=virtual is not None)
    address = parse_tunneld(tunneld) if tunneld else None
    with options.maybe_virtual(virtual) as phone:
        from perfowl.actors.link.survey import list_apps

        found = [
            app
            for app in ask_phones(partial(list_apps, udid, address), phone)
            if everything or not app.system
        ]
    if json:
        print_json(found)
    else:
        print_table(
            ("Bundle id", "Name", "Version"), [(app.bundle_id, app.name, app.version) for app in found]
        )
