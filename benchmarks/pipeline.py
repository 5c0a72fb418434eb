"""A session's real writer and report actor, with the benchmark as their supervisor and their sources."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from perfowl.chaos.footprint import Footprint, footprints
from perfowl.protocol import control
from perfowl.protocol.errors import PoisonedError
from perfowl.protocol.records import SessionStarted
from perfowl.protocol.sources import Actor
from perfowl.store.folder import claim_folder, hold_folder
from perfowl.store.manifest import first_manifest, publish_manifest, saved_manifest
from perfowl.store.reader import read_seal
from perfowl.store.salvage import checkpointed_sequence
from perfowl.supervisor.child import Child
from perfowl.supervisor.crew import Crew, open_crew
from perfowl.supervisor.session import STALL_S
from perfowl.supervisor.sources import TAIL_INCOMPLETE
from perfowl.supervisor.spawner import Template, open_spawner

EPOCH = 1
_LOOK_EVERY_S = 0.02


class Pipeline:
    def __init__(self, crew: Crew, folder: Path, started: SessionStarted) -> None:
        self._crew = crew
        self._folder = folder
        self._manifest = first_manifest(started)
        self._writer = crew.children[Actor.WRITER]
        self._durable = 0
        self._watching = trio.CancelScope()
        publish_manifest(folder, self._manifest)

    async def admit(self, actor: Actor) -> str:
        """Returns the address at which the writer takes that actor's records."""
        address = self._crew.address(self._writer, actor)
        await self._writer.ask(control.Admit(actor, EPOCH, address), control.Done)
        return address

    async def dismiss(self, actor: Actor) -> None:
        await self._writer.ask(control.Dismiss(actor, TAIL_INCOMPLETE), control.Done)

    async def wait_durable(self, sequence: int) -> None:
        """Until the checkpoint file covers that record."""
        with trio.fail_after(STALL_S):
            while self._durable < sequence:
                await trio.sleep(_LOOK_EVERY_S)
                self._durable = checkpointed_sequence(self._folder) or 0

    def footprints(self) -> dict[Actor, Footprint]:
        return {actor: next(footprints(child.pid)) for actor, child in self._crew.children.items()}

    async def save(self) -> None:
        """The supervisor's steps, once every source has ended."""
        sealed = await self._writer.ask(control.SealSession(), control.Sealed)
        self._watching.cancel()
        await self._crew.let_go(Actor.WRITER, Actor.REPORT)
        seal = read_seal(self._folder, sealed.seal_hash)
        saved = saved_manifest(self._manifest, seal, sealed.seal_hash, None)
        await trio.to_thread.run_sync(publish_manifest, self._folder, saved)

    async def watch(self) -> None:
        """Without this, a feed would wait for ever on a dead writer."""

        async def poison_on_death(child: Child) -> None:
            await child.dead.wait()
            raise PoisonedError(child.death.reason, child.death.sentence)

        with self._watching:
            async with trio.open_nursery() as nursery:
                for child in self._crew.children.values():
                    nursery.start_soon(poison_on_death, child)


@asynccontextmanager
async def open_pipeline(template: Template, folder: Path, started: SessionStarted) -> AsyncIterator[Pipeline]:
    """The writer has logged `started` as record 1."""
    async with open_spawner({}, template=template) as spawner, open_crew(spawner, lambda _: None) as crew:
        writer, report = await crew.hire(Actor.WRITER), await crew.hire(Actor.REPORT)
        opening = control.OpenSession(
            str(folder), crew.address(report, "in"), started, claim_folder(folder, started.plan)
        )
        with hold_folder(folder):
            async with trio.open_nursery() as nursery:
                pipeline = Pipeline(crew, folder, started)
                nursery.start_soon(pipeline.watch)
                await report.ask(opening, control.Done)
                await writer.ask(opening, control.Done)
                yield pipeline
                nursery.cancel_scope.cancel()
