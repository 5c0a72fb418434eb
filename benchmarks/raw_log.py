"""Source to durable raw log: kernel records in chunks of 1 MiB, through the real outbox, writer and report actor.

The records are generated, and compress about as well as a real trace does. A round runs from the first
chunk put in the outbox until the writer has confirmed them all and sealed the session. The bare loop, in one
thread, only compresses the same chunks at the same zstd level, hashes and writes them, and syncs as often
as the writer's checkpoints would. The two alternate ABBA.

Then a source offers 30 MiB a second for a minute, as a real one does: without waiting, and dropping what
does not fit. The saved raw log is read back, and must hold every chunk in order and no loss record.
"""

import hashlib
import itertools
import os
import shutil
import statistics
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import trio
import zstandard
from msgspec.structs import replace

from benchmarks.long_session import Story
from benchmarks.pipeline import EPOCH, Pipeline, open_pipeline
from benchmarks.results import Bench, Part, Row, abba, sha256
from perfowl.actors.outbox import Outbox
from perfowl.actors.writer import CHECKPOINT_SPACING_S
from perfowl.analysis.kernel import RECORD
from perfowl.protocol import records
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.sources import Actor, Source
from perfowl.store import layout
from perfowl.store.files import sync
from perfowl.store.reader import SavedSession
from perfowl.store.salvage import decode_entry
from perfowl.supervisor.spawner import Template, open_template

MIB = 1 << 20
# More than the processor's caches hold.
DISTINCT_CHUNKS = 64
HELD_MIB_A_SECOND = 30
# At full speed the source runs this far ahead of the last checkpoint, so that it neither idles nor drops.
AHEAD_CHUNKS = 256


def kernel_chunks(count: int) -> list[bytes]:
    """Events of the launch filter's subclasses, on 200 threads. None is a marker of the launch."""
    rng, length = np.random.default_rng(1), count * MIB // RECORD.itemsize
    kinds = np.zeros(400, RECORD)
    kinds["debug_id"] = rng.choice((0x1F07, 0x2B87, 0x2BDC, 0x31CA), 400) << 16 | rng.integers(
        0x800, 0x900, 400
    )
    kinds["arguments"] = rng.integers(0, 1 << 40, (400, 4)) * (rng.random((400, 4)) < 0.5)
    trace = kinds[rng.zipf(1.3, length) % 400]
    trace["ticks"] = 3_600_000_000_000 + rng.exponential(300, length).astype(np.uint64).cumsum()
    turns = (rng.random(length) < 0.1).cumsum()
    trace["thread_id"] = rng.integers(9000, 9200, turns[-1] + 1)[turns]
    trace["cpu"] = trace["thread_id"] % 6
    return [chunk.tobytes() for chunk in np.split(trace, count)]


def bare_seconds(file: Path, chunks: Sequence[bytes]) -> float:
    began = synced = time.perf_counter()
    digest, compressor = hashlib.sha256(), zstandard.ZstdCompressor()
    with file.open("xb", buffering=0) as stream:
        for chunk in chunks:
            digest.update(packed := compressor.compress(chunk))
            stream.write(packed)
            if time.perf_counter() - synced >= CHECKPOINT_SPACING_S:
                synced = time.perf_counter()
                sync(stream.fileno())
        sync(stream.fileno())
    return time.perf_counter() - began


@asynccontextmanager
async def tracing(template: Template, folder: Path) -> AsyncIterator[tuple[Pipeline, Outbox]]:
    """Leaving it delivers what is queued, and saves the session."""
    started = Story(600, 120, 0).started
    started = replace(started, clock=replace(started.clock, host_ns=time.monotonic_ns()))
    async with open_pipeline(template, folder, started) as pipeline:
        outbox = Outbox(SimpleNamespace(actor=Actor.CORE_PROFILE, epoch=EPOCH, tell_soon=lambda _: None))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(outbox.deliver, await pipeline.admit(Actor.CORE_PROFILE))
            outbox.put(records.SourceStarted(Source.STARTUP))
            yield pipeline, outbox
            outbox.put(records.SourceEnded(Source.STARTUP))
            outbox.close()
        await pipeline.dismiss(Actor.CORE_PROFILE)
        await pipeline.save()


async def product_seconds(template: Template, folder: Path, chunks: Sequence[bytes]) -> float:
    async with tracing(template, folder) as (pipeline, outbox):
        began = time.perf_counter()
        for number, chunk in enumerate(chunks):
            await pipeline.wait_durable(number - AHEAD_CHUNKS)
            outbox.put(records.KernelRecords(chunk))
            await trio.lowlevel.checkpoint()
    return time.perf_counter() - began


async def hold(template: Template, folder: Path, chunks: Sequence[bytes]) -> float:
    """Returns the seconds from the first offer until the session was saved."""
    async with tracing(template, folder) as (_, outbox):
        began = trio.current_time()
        for number, chunk in enumerate(chunks):
            await trio.sleep_until(began + number / HELD_MIB_A_SECOND)
            outbox.offer(Source.STARTUP, records.KernelRecords(chunk))
    return trio.current_time() - began


def read_back(folder: Path, chunks: Sequence[bytes]) -> tuple[int, int, float]:
    """How many chunks are missing, how many loss records there are, and the longest lag in ms."""
    expected, found, losses, lag_ns = iter(chunks), 0, 0, 0
    for message in SavedSession(folder).messages(layout.RAW):
        match decode_entry(message).record:
            case records.KernelRecords(packed):
                # This moves past the match, so a chunk out of order is not found.
                found += packed in expected
            case records.Loss():
                losses += 1
            case records.HighWater() as peak:
                lag_ns = max(lag_ns, peak.lag_ns)
    return len(chunks) - found, losses, lag_ns / 1e6


async def race(template: Template, scratch: Path, chunks: Sequence[bytes], rounds: int) -> list[Row]:
    speeds: dict[str, list[float | None]] = {"product": [], "bare": []}
    failures = set()
    for name in abba(list(speeds), rounds):
        (folder := scratch / name).mkdir()
        try:
            if name == "bare":
                seconds = await trio.to_thread.run_sync(bare_seconds, folder / "chunks.zst", chunks)
            else:
                seconds = await product_seconds(template, folder, chunks)
            speeds[name].append(len(chunks) / seconds)
        except PerfowlError as error:
            speeds[name].append(None)
            failures.add(error.sentence)
        shutil.rmtree(folder)
        # Freeing its blocks would otherwise fall to the next round's first sync.
        os.sync()
    product, bare = (statistics.median(speed or 0 for speed in speeds[name]) for name in speeds)
    return [
        Row(
            measure="Source to durable raw log, median",
            value=product,
            unit="MiB/s",
            rounds=speeds["product"],
            note=" ".join([f"{len(chunks)} MiB a round.", *failures]),
        ),
        Row(measure="Only compress, hash and sync, median", value=bare, unit="MiB/s", rounds=speeds["bare"]),
        Row(measure="Raw log against that", value=product / bare, unit="times", at_least=0.5),
    ]


async def held_rows(template: Template, folder: Path, chunks: Sequence[bytes]) -> list[Row]:
    seconds = await hold(template, folder, chunks)
    astray, losses, lag_ms = read_back(folder, chunks)
    held = f"{HELD_MIB_A_SECOND} MiB/s for {len(chunks) // HELD_MIB_A_SECOND} s"
    return [
        Row(
            measure=f"{held}: chunks missing from the saved log, and loss records",
            value=astray + losses,
            unit="",
            at_most=0,
            note=f"{len(chunks)} MiB offered, and saved {seconds:.2f} s after the first.",
        ),
        Row(measure=f"{held}: longest wait in the outbox", value=lag_ms, unit="ms"),
    ]


def measure(bench: Bench) -> Part:
    distinct = kernel_chunks(DISTINCT_CHUNKS)
    round_mib, rounds, held_s = (256, 2, 3) if bench.quick else (768, 4, 60)

    def repeated(count: int) -> list[bytes]:
        return list(itertools.islice(itertools.cycle(distinct), count))

    async def run() -> list[Row]:
        async with open_template({}) as template:
            return [
                *await race(template, bench.scratch, repeated(round_mib), rounds),
                *await held_rows(template, bench.scratch / "held", repeated(held_s * HELD_MIB_A_SECOND)),
            ]

    compressibility = MIB / len(zstandard.compress(distinct[0]))
    rows = [*trio.run(run), Row(measure="zstd shrinks the chunks by", value=compressibility, unit="times")]
    return Part(rows, inputs={"kernel records": sha256(b"".join(distinct))})
