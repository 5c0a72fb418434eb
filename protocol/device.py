"""What a session knows about its phone and its app."""

from enum import StrEnum

from perfowl.protocol.values import Value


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
