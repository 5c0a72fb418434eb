"""The actors of one device, and the generations that stamp their commands."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio

from perfowl.protocol.control import News, Stamp
from perfowl.protocol.errors import innermost
from perfowl.protocol.events import ActorStarted, Event
from perfowl.protocol.records import Failure
from perfowl.protocol.sources import Actor
from perfowl.supervisor.child import Child
from perfowl.supervisor.phone_lock import PhoneLock
from perfowl.supervisor.spawner import Spawner

Emit = Callable[[Event], None]

# These may be slow for as long as the disk is. The session judges them by their checkpoints instead.
_UNWATCHED = (Actor.WRITER, Actor.REPORT)


class Crew:
    def __init__(self, spawner: Spawner, nursery: trio.Nursery, emit: Emit) -> None:
        self.spawner = spawner
        self.emit = emit
        self.lock = PhoneLock(spawner.environment)
        self.children: dict[Actor, Child] = {}
        self.on_news: Callable[[News], None] = lambda _: None
        self.stopping = False
        self.device_generation = self.app_generation = 0
        self.plan_hash: str | None = None
        self._nursery = nursery
        self._requests = 0

    def stamp(self) -> Stamp:
        self._requests += 1
        return Stamp(self._requests, self.device_generation, self.app_generation, self.plan_hash)

    def address(self, child: Child, purpose: str) -> str:
        """A socket path of this incarnation's own: nng would hand a successor its predecessor's messages."""
        return f"{self.spawner.folder}/{child.actor}-{child.epoch}.{purpose}"

    async def hire(self, actor: Actor) -> Child:
        await self.let_go(actor)
        self.spawner.epochs[actor] += 1
        child = self.children[actor] = Child(self, actor, self.spawner.epochs[actor])
        self._nursery.start_soon(child.run)
        await child.born()
        assert child.pid is not None
        self.emit(ActorStarted(actor, child.pid, child.epoch))
        if actor not in _UNWATCHED:
            self._nursery.start_soon(child.watch)
        return child

    def kill(self, *actors: Actor, why: Failure | None = None) -> None:
        """They stay in the crew until `let_go` has seen them dead."""
        for actor in actors:
            if child := self.children.get(actor):
                child.kill(why)

    async def let_go(self, *actors: Actor, why: Failure | None = None) -> None:
        self.kill(*actors, why=why)
        for child in [self.children.pop(actor) for actor in actors if actor in self.children]:
            await child.end()


@asynccontextmanager
async def open_crew(spawner: Spawner, emit: Emit) -> AsyncIterator[Crew]:
    try:
        async with trio.open_nursery() as nursery:
            crew = Crew(spawner, nursery, emit)
            try:
                yield crew
            finally:
                await crew.let_go(*crew.children)
                crew.lock.release()
                nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise innermost(group) from None
