"""What a session is asked for, beyond its capture plan."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path

from perfowl.protocol.values import Value


class OnExit(StrEnum):
    """What to do when the app dies."""

    WAIT = "wait"
    RELAUNCH = "relaunch"
    STOP = "stop"


class SessionOptions(Value, frozen=True):
    folder: Path
    labels: Mapping[str, str] = {}
    planned_ns: int | None = None
    on_exit: OnExit = OnExit.WAIT
    previous_session_id: str | None = None
