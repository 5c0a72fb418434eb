"""What a session knows about its phone and its app."""

from enum import StrEnum

from perfowl.protocol.errors import InputError
from perfowl.protocol.values import Failure, Value


class Origin(StrEnum):
    DEVICE = "device"
    VIRTUAL = "virtual"


class Route(StrEnum):
    USBMUX = "usbmux"
    TUNNEL = "tunnel"
    TUNNELD = "tunneld"


class Device(Value, frozen=True):
    udid: str
    name: str | None
    model: str | None
    ios: str
    build: str | None
    origin: Origin
    route: Route


class App(Value, frozen=True):
    bundle_id: str
    name: str | None
    executable: str
    version: str | None
    build: str | None
    system: bool


class Condition(Value, frozen=True):
    """A state that the phone can be put in, such as a slow network."""

    id: str
    group: str
    name: str | None


class AttachedDevice(Value, frozen=True):
    """A phone that did not answer has only its id and its problem."""

    udid: str
    name: str | None
    model: str | None
    ios: str | None
    origin: Origin | None
    problem: Failure | None


def parse_tunneld(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or len(port) > 5 or not 0 < int(port) < 65536:
        raise InputError(
            "bad-address", f"{address!r} is not HOST:PORT; a tunneld is usually at 127.0.0.1:49151."
        )
    return host, int(port)


def same_id(udid: str) -> str:
    """Tools print one id with and without its dash, in either case."""
    return udid.strip().replace("-", "").lower()
