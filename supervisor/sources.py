"""The source actors of a recording: started, restarted under a new epoch when they fail, and drained."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import trio

from perfowl.protocol.control import (
    Abandon,
    Admit,
    AppRunning,
    AttachApp,
    CheckLink,
    Dismiss,
    Done,
    Handover,
    Start,
    Stop,
)
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.events import Diagnostic
from perfowl.protocol.records import Failure, Limitation, Record
from perfowl.protocol.sources import Actor
from perfowl.supervisor.child import Child
from perfowl.supervisor.pacing import Backoff
from perfowl.supervisor.preparation import Preparation

DRAIN_S = 2.0
# Time for screenshots to confirm its end after giving up the one in flight.
_ABANDON_S = 0.3

TAIL_INCOMPLETE = Failure(
    "tail-incomplete", "The source missed the drain deadline, so its last data may be lost."
)


class Sources:
    def __init__(
        self,
        preparation: Preparation,
        writer: Child,
        folder: Path,
        record: Callable[[Record], None],
        *,
        launch_series: bool,
    ) -> None:
        self._preparation = preparation
        self._crew = preparation.crew
        self._writer = writer
        self._folder = folder
        self._launch_series = launch_series
        self._record = record
        self._admitted: dict[Actor, Child] = {}
        self._stopped: set[Actor] = set()
        self._limitations: set[Limitation] = set()
        self._linking = trio.Lock()
        self.handover = Handover()
        self._limit(preparation.limitations)

    def running(self, actor: Actor) -> Child | None:
        return self._admitted.get(actor)

    async def start(self, actor: Actor) -> None:
        """Of an actor that is prepared. One that cannot start is left dead, for `keep` to find."""
        if child := self._crew.children.get(actor):
            self._admitted[actor] = child
            address = self._crew.address(child, "out")
            await self._writer.ask(Admit(actor, child.epoch, address), Done)
            try:
                await child.ask(Start(str(self._folder), address, self.handover, self._launch_series), Done)
            except PerfowlError as error:
                child.kill(Failure(error.code, error.sentence))

    def stop_early(self, actor: Actor, cutoff_ns: int) -> None:
        self._stopped.add(actor)
        if child := self._admitted.get(actor):
            child.tell(Stop(cutoff_ns))

    async def keep(self, actor: Actor) -> None:
        """Runs until cancelled, or until the actor has nothing more to record."""
        backoff = Backoff(first_s=0.25, longest_s=30)
        while True:
            if child := self._admitted.get(actor):
                await child.finished.wait()
                await self._retire(child, child.failure)
                if child.failure is None:
                    return
                self._crew.emit(Diagnostic(child.failure.reason, child.failure.sentence, actor))
            # The kernel trace serves the launch alone, and nothing launches the app a second time for it.
            if actor is Actor.CORE_PROFILE and not self._launch_series:
                return
            generation = self._crew.device_generation
            await backoff.wait()
            await self._ensure_link()
            if generation != self._crew.device_generation:
                backoff.reset()
            if actor in self._stopped:
                return
            await self._restart(actor)

    async def drain(self, cutoff_ns: int, deadline: float) -> None:
        """One deadline for all, however many are stuck. The link closes last."""
        children = dict(self._admitted)
        for child in children.values():
            child.tell(Stop(cutoff_ns))
        screenshots = children.get(Actor.SCREENSHOTS)
        with trio.move_on_at(deadline):
            with trio.move_on_at(deadline - _ABANDON_S):
                for child in children.values():
                    if child is not screenshots:
                        await child.finished.wait()
            if screenshots:
                screenshots.tell(Abandon())
            for child in children.values():
                await child.finished.wait()
        sources = [actor for actor in self._preparation.actors if actor is not Actor.LINK]
        for actors in (sources, [Actor.LINK]):
            if all(child.finished.is_set() for child in children.values()):
                # Nothing more can come from them, so they may die while the session is sealed.
                self._crew.kill(*actors)
            else:
                await self._crew.let_go(*actors, why=TAIL_INCOMPLETE)
        async with trio.open_nursery() as nursery:
            for child in children.values():
                nursery.start_soon(self._dismiss, child, child.failure)

    async def _restart(self, actor: Actor) -> None:
        await self._preparation.budget.spend()
        try:
            child, limitations = await self._preparation.prepare_actor(actor)
            self._limit(limitations)
            await self.start(actor)
            if actor is Actor.DVT:
                await child.ask(AttachApp(), AppRunning)
        except PerfowlError as error:
            await self._crew.let_go(actor, why=Failure(error.code, error.sentence))

    async def _ensure_link(self) -> None:
        """Whichever source fails first checks the link, and replaces it if need be. The rest wait here."""
        async with self._linking:
            if link := self._crew.children.get(Actor.LINK):
                try:
                    await link.ask(CheckLink(), Done)
                    return
                except PerfowlError as error:
                    await self._retire(link, Failure(error.code, error.sentence))
            await self._preparation.reconnect()
            self._crew.emit(Diagnostic("reconnected", "The link to the phone is up again."))
            if Actor.LINK in self._preparation.actors:
                # If the link has died again, the next source to fail finds that out.
                with contextlib.suppress(PerfowlError):
                    await self._preparation.prepare_actor(Actor.LINK)
                    await self.start(Actor.LINK)

    async def _retire(self, child: Child, failure: Failure | None) -> None:
        if self._crew.children.get(child.actor) is child:
            await self._crew.let_go(child.actor)
        await self._dismiss(child, failure)

    async def _dismiss(self, child: Child, failure: Failure | None) -> None:
        if self._admitted.get(child.actor) is child:
            await self._writer.ask(Dismiss(child.actor, failure or TAIL_INCOMPLETE), Done)
            del self._admitted[child.actor]

    def _limit(self, limitations: list[Limitation]) -> None:
        for limitation in limitations:
            if limitation not in self._limitations:
                self._limitations.add(limitation)
                self._record(limitation)
