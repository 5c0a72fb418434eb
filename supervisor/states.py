"""Every state of a device, its app and its session, and every move between them.

The three are nested. An app is bound only on a ready device, and a session starts only on a ready app.
A recording session outlasts both: it goes on, with a gap, while its device is disconnected.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Generic, TypeVar

from perfowl.store.manifest import SessionState

State = TypeVar("State", bound=StrEnum)


class DeviceState(StrEnum):
    ABSENT = "absent"
    CONNECTING = "connecting"
    READY = "ready"
    DISCONNECTED = "disconnected"
    FAILED = "failed"


class AppReadiness(StrEnum):
    NONE = "none"
    BINDING = "binding"
    PREPARING = "preparing"
    READY = "ready"
    READY_WITH_LIMITATIONS = "ready-with-limitations"


_D, _A, _S = DeviceState, AppReadiness, SessionState

DEVICE_MOVES = {
    _D.ABSENT: {_D.CONNECTING},
    _D.CONNECTING: {_D.READY, _D.FAILED},
    _D.READY: {_D.DISCONNECTED},
    _D.DISCONNECTED: {_D.CONNECTING},
    _D.FAILED: {_D.CONNECTING},
}
APP_MOVES = {
    _A.NONE: {_A.BINDING},
    _A.BINDING: {_A.PREPARING, _A.NONE},
    _A.PREPARING: {_A.READY, _A.READY_WITH_LIMITATIONS, _A.NONE},
    _A.READY: {_A.BINDING, _A.NONE},
    _A.READY_WITH_LIMITATIONS: {_A.BINDING, _A.NONE},
}
SESSION_MOVES = {
    _S.IDLE: {_S.STARTING},
    _S.STARTING: {_S.RECORDING, _S.STOPPING, _S.FAILED},
    _S.RECORDING: {_S.STOPPING, _S.FAILED},
    _S.STOPPING: {_S.SEALING, _S.FAILED},
    _S.SEALING: {_S.SAVED, _S.FAILED},
    _S.SAVED: set(),
    _S.FAILED: set(),
}


class Machine(Generic[State]):
    """It begins in its table's first state."""

    def __init__(self, moves: Mapping[State, set[State]]) -> None:
        self._moves = moves
        self.state = next(iter(moves))

    def can(self, state: State) -> bool:
        return state in self._moves[self.state]

    def move(self, state: State) -> None:
        if not self.can(state):
            raise RuntimeError(f"there is no move from {self.state} to {state}")
        self.state = state
