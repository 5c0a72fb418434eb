"""Plays one generated session through the real writer and report actor, and times its stop."""

import itertools
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import trio

from benchmarks.history import streams
from benchmarks.pipeline import EPOCH, open_pipeline
from perfowl.actors.heap import RELEASE_EVERY_S
from perfowl.chaos.footprint import Footprint
from perfowl.protocol.channel import BATCH_MESSAGES, Channel, batch_of, dial_one_way
from perfowl.protocol.codec import Decoder
from perfowl.protocol.records import SessionStarted
from perfowl.protocol.sources import Actor
from perfowl.supervisor.spawner import Template

SOURCES = (Actor.LINK, Actor.DVT, Actor.ACTIVITY_TRACE, Actor.SCREENSHOTS)
# Half way from one checkpoint to the next.
STOP_AFTER_S = 0.5


class Played(NamedTuple):
    """`footprints` are those at the seconds that were asked for."""

    stop_ms: float
    footprints: list[dict[Actor, Footprint]]


async def _drain(bodies: deque[bytes], channel: Channel[None]) -> None:
    while batch := batch_of(bodies):
        await channel.send_batch(batch)
        for _ in batch:
            bodies.popleft()


async def play(template: Template, folder: Path, file: Path, length_s: int, weigh_at: set[int]) -> Played:
    """The history goes down one channel, since at this pace several would drift hours apart."""
    seconds, unsent, sent, footprints = streams.read(file), deque[bytes](), 1, []
    opening = next(seconds)
    started = Decoder[SessionStarted](SessionStarted)(opening.bodies.pop(0)[1])
    async with open_pipeline(template, folder, started) as pipeline:
        with ExitStack() as cleanup:
            channels = {}
            for actor in (Actor.SUPERVISOR, *SOURCES):
                channels[actor] = cleanup.enter_context(
                    dial_one_way(await pipeline.admit(actor), actor, EPOCH)
                )
                await channels[actor].greet()

            async def send(second: streams.Second) -> None:
                for actor, channel in channels.items():
                    await _drain(deque(body for sender, body in second.bodies if sender is actor), channel)

            async def finish(actor: Actor) -> None:
                await channels[actor].end()
                await pipeline.dismiss(actor)

            pauses = {at - before for at in (*weigh_at, length_s - 1) for before in (1, 0)}
            for second in itertools.chain([opening], itertools.islice(seconds, length_s - 1)):
                unsent += (body for _, body in second.bodies)
                sent += len(second.bodies)
                if len(unsent) >= BATCH_MESSAGES or second.number in pauses:
                    await _drain(unsent, channels[Actor.SUPERVISOR])
                # The first wait empties the queues. The second lasts a second, as in a recording.
                if second.number in pauses:
                    await pipeline.wait_durable(sent)
                if second.number in weigh_at:
                    # Until then, freed memory that is kept for reuse would hide a leak or pass for one.
                    await trio.sleep(RELEASE_EVERY_S + 0.5)
                    footprints.append(pipeline.footprints())
            last, stop = seconds
            await send(last)
            await trio.sleep(STOP_AFTER_S)

            began = time.perf_counter()
            await send(stop)
            async with trio.open_nursery() as nursery:
                for actor in SOURCES:
                    nursery.start_soon(finish, actor)
            await channels[Actor.SUPERVISOR].end()
            await pipeline.save()
            return Played(1000 * (time.perf_counter() - began), footprints)
