"""`graphics.opengl`: the whole GPU, pushed once a second. Every key is optional."""

import time

import anyio

from perfowl.actors.instruments import Service, number
from perfowl.actors.source import Feed
from perfowl.protocol.records import Reading
from perfowl.protocol.sources import Source

CHANNEL = "graphics.opengl"

_DRAINED = object()


async def run(fields: list[str], service: Service, feed: Feed) -> None:
    async def stop() -> None:
        await feed.stopping.wait()
        await service.call("stopSampling")
        service.on_push(_DRAINED)

    # The argument does not set the period, which is a second plus the time to take the sample.
    await service.call("startSamplingAtTimeInterval:", 0.0)
    feed.started()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(stop)
        # The first sample is taken at once, so its rates cover no time.
        missing: str | None = "warmup"
        while (sample := await service.next()) is not _DRAINED:
            if isinstance(sample, dict):
                # pymobiledevice3 passes on, still archived, what holds a class that it does not know.
                missing = "unreadable-sample" if "$archiver" in sample else missing
                values = {} if missing else {name: number(sample.get(name)) for name in fields}
                feed.read(Reading(Source.GRAPHICS, time.monotonic_ns(), dict(values), missing=missing))
                missing = None
