"""Options that several commands share, and the reading of what is typed into them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfowl.protocol.errors import InputError

if TYPE_CHECKING:
    from perfowl.chaos.runner import VirtualPhone

MOST_LABELS = 100
LONGEST_TEXT = 4096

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
SessionFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A session folder.", show_default=False)]


def storable(text: str, what: str) -> str:
    """Arguments can hold bytes that are no text, which JSON and CBOR cannot carry."""
    if len(text) > LONGEST_TEXT or any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError("bad-text", f"{what} must be UTF-8 text of at most {LONGEST_TEXT} characters.")
    return text


def parse_labels(pairs: list[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = storable(pair, "A label").partition("=")
        if not key.strip() or not equals:
            raise InputError("bad-label", f"The label {pair!r} is not KEY=VALUE; write it like build=1234.")
        if labels.setdefault(key.strip(), value) != value:
            raise InputError("bad-label", f"The label {key!r} has two values; give it once.")
    if len(labels) > MOST_LABELS:
        raise InputError("bad-label", f"There are {len(labels)} labels; give at most {MOST_LABELS}.")
    return labels


def parse_tunneld(address: str | None) -> tuple[str, int] | None:
    if address is None:
        return None
    host, _, port = storable(address, "--tunneld").rpartition(":")
    if not host or "/" in host or not port.isdecimal() or len(port) > 5 or not 0 < int(port) < 65536:
        raise InputError(
            "bad-address", f"{address!r} is not HOST:PORT; a tunneld is usually at 127.0.0.1:49151."
        )
    return host, int(port)


@contextlib.contextmanager
def maybe_virtual(name: str | None, *, app_running: bool = False) -> Iterator["VirtualPhone | None"]:
    if name is None:
        yield None
        return
    from msgspec.structs import replace

    from perfowl.chaos.runner import virtual_phone
    from perfowl.chaos.scenario import load_scenario

    scenario = load_scenario(name)
    if app_running:
        scenario = replace(scenario, app=replace(scenario.app, running=True))
    with virtual_phone(scenario, tunneld=(17,) <= scenario.ios_version < (17, 4)) as phone:
        yield phone
