"""Perfowl, a headless iOS performance recorder.

    with perfowl.connect() as phone, phone.record("com.example.app") as recording:
        with recording.scene("feed"):
            scroll_the_feed()
    print(recording.session.statistics["fps.avg"].value)

This is the whole API. Each name is imported when it is first used, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perfowl.api.blocking import Phone, Recording, connect
    from perfowl.api.phone import AsyncPhone, AsyncRecording, OpenScene, connect_async
    from perfowl.api.session import Series, Session, open  # noqa: A004
    from perfowl.protocol.errors import InputError, PerfowlError

__all__ = [
    "AsyncPhone",
    "AsyncRecording",
    "InputError",
    "OpenScene",
    "PerfowlError",
    "Phone",
    "Recording",
    "Series",
    "Session",
    "connect",
    "connect_async",
    "open",
]

_HOMES = ("protocol.errors", "api.phone", "api.blocking", "api.session")


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in _HOMES:
            if hasattr(module := import_module(f"perfowl.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'perfowl' has no attribute {name!r}")
