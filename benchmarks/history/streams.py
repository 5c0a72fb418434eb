"""The generated sessions, as encoded records in a cached file. All of them end alike."""

import inspect
import itertools
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from benchmarks import long_session, replay
from benchmarks.long_session import LOADS, Batch, Story
from benchmarks.results import sha256
from perfowl.analysis.kernel import RECORD
from perfowl.protocol import codec, frames, records, registry
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.sources import Actor, Source

HZ, SCENES, MIB = 120, 20, 1 << 20
# What sets a session apart lies in this share of it, between the lost connection and the first crash.
CROWDED = (0.4, 0.68)
# A phone's 24 MHz clock has too few values for millions of distinct frame times to fit in a session.
FINER_CLOCK = 5000
_DISTINCT_SCREENS = 64


class Recipe(NamedTuple):
    name: str
    length_s: int
    frame_times: int = 0
    raw_mib: int = 0
    scenes: int = SCENES


class Second(NamedTuple):
    """`bodies` are the encoded records, each with the actor that would send it."""

    number: int
    bodies: list[tuple[Actor, bytes]]


class _Story(Story):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe.length_s, HZ, SCENES)
        self._screens: dict[int, records.Screenshot] = {}

    def _screenshot(self, second: int, incident: int | None = None) -> records.Screenshot:
        """The store neither compresses nor compares pictures, so a few serve as well as thousands."""
        if incident:
            return super()._screenshot(second, incident)
        if (number := second % _DISTINCT_SCREENS) not in self._screens:
            self._screens[number] = super()._screenshot(second)
        return replace(self._screens[number], host_ns=second * SECOND_NS)


def _retimed(record: records.Record, earlier_ns: int, finer: int) -> records.Record:
    """The same record, that much earlier on the host's clock, and from a phone with a clock that much finer."""
    changes = {}
    for name in record.__struct_fields__:
        if (value := getattr(record, name)) is None:
            continue
        if name.endswith("host_ns"):
            changes[name] = value - earlier_ns
        elif name.endswith("ticks"):
            changes[name] = value * finer
        elif name == "timebase":
            changes[name] = (value[0], value[1] * finer)
        elif name == "clock":
            changes[name] = _retimed(value, earlier_ns, finer)
        elif name == "packed" and finer != 1:
            rows = np.frombuffer(value, frames.FRAME if isinstance(record, records.Frames) else RECORD).copy()
            for column in rows.dtype.names:
                if column.endswith("ticks"):
                    rows[column] *= finer
            changes[name] = rows.tobytes()
    return replace(record, **changes)


def _rarities(second: int) -> Batch:
    """The records that the story lacks."""
    refused = records.Failure("unsupported-schema", "The phone does not have this field.")
    limitation = records.Limitation(
        Source.BATTERY, records.PreparationState.UNSUPPORTED, refused, ("ios.battery.system_power",)
    )
    return [
        (Actor.DVT, records.HighWater(MIB, SECOND_NS)),
        (Actor.DVT, records.Loss(Source.ENERGY, "queue-overflow", 3)),
        (Actor.SUPERVISOR, limitation),
        (Actor.SCREENSHOTS, records.Screenshot(host_ns=second * SECOND_NS)),
        (Actor.SCREENSHOTS, records.Screenshot(host_ns=second * SECOND_NS, missing="no-image")),
    ]


def _short_scenes(numbers: np.ndarray, second: int) -> Iterator[records.Record]:
    edges_ns = np.linspace((second - 1) * SECOND_NS, second * SECOND_NS, len(numbers) + 1, dtype=np.int64)
    for number, (began_ns, ended_ns) in zip(
        numbers.tolist(), itertools.pairwise(edges_ns.tolist()), strict=True
    ):
        yield records.SceneBegan(number, f"{list(LOADS)[number % len(LOADS)]} step", began_ns)
        yield records.SceneEnded(number, ended_ns, "passed")


def _crowded(record: records.Frames, intervals: np.ndarray) -> records.Frames:
    """Put frames with these intervals before the record's last. The time that is left over is one more."""
    given = np.frombuffer(record.packed, frames.FRAME)
    first, last = int(given["previous_ticks"][0]), int(given["present_ticks"][-1])
    if (rest := last - first - int(intervals.sum())) <= 0:
        raise ValueError("So many distinct frame times do not fit in the session.")
    crowd = replay.chained_frames(
        np.append(intervals, rest), first, last + 1, int(given["swap_id"][0]), int(given["refresh_ticks"][0])
    )
    return replace(record, packed=crowd.tobytes())


def _noise_chunk() -> records.KernelRecords:
    """zstd cannot shrink it, so the log on disk is as large as what was sent."""
    trace = np.frombuffer(np.random.default_rng(1).bytes(MIB), RECORD).copy()
    trace["debug_id"] |= 1 << 31
    return records.KernelRecords(trace.tobytes())


def _seconds(recipe: Recipe) -> Iterator[Second]:
    """The session ends at 0 on the host's clock, since no record may be dated after its arrival."""
    length_s, finer = recipe.length_s, FINER_CLOCK if recipe.frame_times else 1
    crowded = range(*(round(share * length_s) for share in CROWDED))
    scenes = iter(np.array_split(np.arange(SCENES, recipe.scenes) + 1, len(crowded)))
    # Each second has two records of frames.
    intervals = iter(
        np.array_split(np.random.default_rng(1).permutation(recipe.frame_times) + 1, 2 * len(crowded))
    )
    for second, batch in _Story(recipe).seconds():
        if second == crowded.start:
            batch[:0] = _rarities(second)
        if second in crowded:
            batch[:0] = [(Actor.SUPERVISOR, mark) for mark in _short_scenes(next(scenes), second)]
        bodies = []
        for actor, told in batch:
            record = _retimed(told, length_s * SECOND_NS, finer)
            if recipe.frame_times and second in crowded and isinstance(record, records.Frames):
                record = _crowded(record, next(intervals))
            bodies.append((actor, codec.encode(record)))
            if isinstance(record, records.KernelRecords):
                # A pickle holds an object once, however often it is listed.
                bodies += [(actor, codec.encode(_noise_chunk()))] * recipe.raw_mib
        yield Second(second, bodies)


def cached(cache: Path, recipe: Recipe) -> Path:
    """The file is named by a hash of the recipe and of the code that makes it. Older ones are removed."""
    makers = (inspect.getmodule(cached), long_session, replay, records, codec, frames, registry)
    key = sha256("".join([repr(recipe), *map(inspect.getsource, makers)]).encode())[:16]
    stem = "history-" + "-".join(map(str, recipe[1:]))
    if not (file := cache / f"{stem}.{key}").exists():
        for stale in cache.glob(f"{stem}.*"):
            stale.unlink()
        with (draft := file.with_suffix(".part")).open("wb") as stream:
            for second in _seconds(recipe):
                pickle.dump(second, stream)
        draft.replace(file)
    return file


def read(file: Path) -> Iterator[Second]:
    with file.open("rb") as stream:
        while stream.peek(1):
            yield pickle.load(stream)
