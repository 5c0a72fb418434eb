"""What a user's script tells a recording: its scenes, its notes, and the conditions to put the phone in."""

import time
from collections.abc import Callable

import msgspec
import trio

from perfowl.protocol import commands
from perfowl.protocol.control import Done, SetCondition
from perfowl.protocol.device import Condition
from perfowl.protocol.errors import InputError, PerfowlError, connection_lost
from perfowl.protocol.records import Noted, Record, SceneBegan, SceneEnded
from perfowl.protocol.sources import Actor
from perfowl.supervisor.child import Child
from perfowl.supervisor.preparation import Preparation
from perfowl.supervisor.sources import Sources

MOST_OPEN_SCENES = 32
# Each scene costs the report actor about a millisecond.
MOST_A_SECOND, BURST = 200, 2000


class Script:
    """The innermost open scene that has a condition decides the phone's, and else the run's own does."""

    def __init__(
        self,
        preparation: Preparation,
        sources: Sources,
        record: Callable[[Record], None],
        condition: Condition | None,
    ) -> None:
        self._preparation = preparation
        self._sources = sources
        self._record = record
        self._run_condition = condition
        self._open: dict[int, Condition | None] = {}
        self._numbered = 0
        self._marked: int | None = None
        self._rested_at = trio.current_time()
        sources.handover = msgspec.structs.replace(sources.handover, condition=condition)

    def is_instant(self, command: commands.ScriptCommand) -> bool:
        """True if it can be done without a word to the phone."""
        ends = command.scene if isinstance(command, commands.EndScene) else None
        if isinstance(command, commands.Mark):
            ends = self._marked
        return not getattr(command, "condition", None) and not self._open.get(ends or 0)

    def do_now(self, command: commands.ScriptCommand, condition: Condition | None = None) -> int | None:
        """Returns the number of the scene that it began."""
        self._end(command)
        return self._begin(command, condition)

    async def do(self, command: commands.ScriptCommand) -> int | None:
        """A scene begins once its condition holds, and ends before that is undone."""
        name = getattr(command, "condition", None)
        condition = await self._preparation.find_condition(name) if name else None
        self._end(command)
        try:
            await self._apply(condition or self._wanted())
        except PerfowlError:
            if condition:
                raise
            # A condition ends with dvt's connection, and the next dvt is told only of what is wanted now.
            if dvt := self._sources.running(Actor.DVT):
                dvt.kill()
        return self._begin(command, condition)

    def _end(self, command: commands.ScriptCommand) -> None:
        now = trio.current_time()
        if self._rested_at - now > BURST / MOST_A_SECOND and not isinstance(command, commands.EndScene):
            raise InputError(
                "too-fast", f"Scenes and notes are limited to {MOST_A_SECOND} a second; send fewer."
            )
        self._rested_at = (
            max(self._rested_at, now) + (not isinstance(command, commands.EndScene)) / MOST_A_SECOND
        )
        match command:
            case commands.EndScene(scene=number, outcome=outcome):
                if number not in self._open:
                    raise InputError("unknown-scene", f"Scene {number} is not open.")
            case commands.Mark() if self._marked in self._open:
                assert self._marked is not None
                number, outcome = self._marked, None
            case _:
                return
        del self._open[number]
        self._record(SceneEnded(number, time.monotonic_ns(), outcome))

    def _begin(self, command: commands.ScriptCommand, condition: Condition | None) -> int | None:
        if isinstance(command, commands.Note):
            self._record(Noted(time.monotonic_ns(), command.text))
        if not isinstance(command, commands.BeginScene | commands.Mark) or command.name is None:
            return None
        self._numbered += 1
        self._open[self._numbered] = condition
        if isinstance(command, commands.Mark):
            self._marked = self._numbered
        self._record(SceneBegan(self._numbered, command.name, time.monotonic_ns()))
        return self._numbered

    def check(self, command: commands.ScriptCommand) -> None:
        """Refuses what can be seen to be wrong before anything is changed."""
        opens = isinstance(command, commands.BeginScene) or (
            isinstance(command, commands.Mark) and self._marked not in self._open
        )
        if opens and len(self._open) >= MOST_OPEN_SCENES:
            raise InputError("too-many-scenes", f"{MOST_OPEN_SCENES} scenes are open at once; end one first.")
        if isinstance(command, commands.Mark) and command.condition and command.name is None:
            raise InputError("bad-command", "A condition belongs to a scene; give the mark a name.")

    def _wanted(self) -> Condition | None:
        return next((c for c in reversed(self._open.values()) if c), self._run_condition)

    async def _apply(self, condition: Condition | None) -> None:
        sources = self._sources
        try:
            await self._dvt().ask(SetCondition(condition), Done)
        except PerfowlError:
            condition = self._wanted()
            raise
        finally:
            sources.handover = msgspec.structs.replace(sources.handover, condition=condition)

    def _dvt(self) -> Child:
        if (dvt := self._sources.running(Actor.DVT)) is None:
            raise connection_lost()
        return dvt
