"""Options that several commands share, and the reading of what is typed into them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfowl.protocol.commands import SelectDevice, checked
from perfowl.protocol.device import parse_tunneld
from perfowl.protocol.errors import InputError

if TYPE_CHECKING:
    from perfowl.chaos.runner import VirtualPhone
    from perfowl.chaos.scenario import Scenario


Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Udid = Annotated[str | None, typer.Option(metavar="ID", help="The phone, if several are attached.")]
Tunneld = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT", help="Reach the phone through a running tunneld, as iOS 17.0 to 17.3 need."
    ),
]
Virtual = Annotated[
    str | None,
    typer.Option(metavar="SCENARIO", help="Use a virtual iPhone: a scenario file, or `default` or `demo`."),
]
BundleID = Annotated[
    str | None, typer.Argument(metavar="BUNDLE_ID", help="The app. A virtual iPhone has its own.")
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The session folder, new or empty. Else in perfowl-sessions/."),
]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Kept in the report. Repeatable.")
]
Condition = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Such as SlowNetwork3GGood; `perfowl conditions` lists them."),
]
BudgetFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Judge the saved session against these budgets, and exit by the verdict."
    ),
]
JsonEvents = Annotated[bool, typer.Option("--json", help="Print one JSON event a line.")]
SessionFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A session folder.", show_default=False)]


def selection(udid: str | None, tunneld: str | None, *, virtual: bool) -> SelectDevice:
    select = checked(SelectDevice(udid=udid, tunneld=tunneld))
    if tunneld and parse_tunneld(tunneld) and virtual:
        raise InputError("bad-address", "A virtual iPhone brings its own tunneld; leave out --tunneld.")
    return select


def start_virtual(scenario: "Scenario") -> contextlib.AbstractContextManager["VirtualPhone"]:
    """With a tunneld, if its iOS needs one."""
    from perfowl.chaos.runner import virtual_phone

    return virtual_phone(scenario, tunneld=scenario.needs_tunneld)


@contextlib.contextmanager
def maybe_virtual(name: str | None, *, app_running: bool = False) -> Iterator["VirtualPhone | None"]:
    if name is None:
        yield None
        return
    from msgspec.structs import replace

    from perfowl.chaos.scenario import load_scenario

    scenario = load_scenario(name)
    if app_running:
        scenario = replace(scenario, app=replace(scenario.app, running=True))
    with start_virtual(scenario) as phone:
        yield phone
