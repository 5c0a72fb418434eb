"""Stop to saved after a long or crowded history, against after 10 minutes, and what the history costs in memory.

A generated stream, with every kind of record that a single recording has, goes through the real writer and report
actor as fast as they take it. Once it is checkpointed, the last two seconds come at real pace. The stop is timed
from the stop record, through each source's confirmed end and the seal, to the manifest. There is no phone to
drain, so it is shorter than a recording's, and whatever grows weighs more.

The sessions with many frame times, raw bytes or scenes last 10 minutes, and have them from minute 4 to 7. So
all end with the same tail. The order is ABBA, for as many rounds as fit. The first round also verifies each,
and weighs the processes.
"""

import os
import shutil
import statistics
import time
from collections.abc import Iterable, Iterator
from hashlib import file_digest
from pathlib import Path

import trio

from benchmarks.history import streams
from benchmarks.history.feed import Played, play
from benchmarks.history.streams import MIB, Recipe
from benchmarks.history.wall_time import closing_ms
from benchmarks.results import Bench, Part, Row, abba
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.sources import Actor
from perfowl.store import layout
from perfowl.store.reader import SavedSession
from perfowl.store.segments import SEGMENT_CHECKPOINTS
from perfowl.supervisor.spawner import open_template
from perfowl.verification import REPLAYED, verify

# The first is what the others are compared with, and the second is the long one.
FULL = (
    Recipe("10 minutes", 600),
    Recipe("4 hours", 4 * 3600),
    Recipe("5 million distinct frame times", 600, frame_times=5_000_000),
    Recipe("4 GiB of raw data", 600, raw_mib=4096),
    Recipe("5,000 scenes", 600, scenes=5000),
)
QUICK = (
    Recipe("2 minutes", 120),
    Recipe("20 minutes", 1200),
    Recipe("100,000 distinct frame times", 120, frame_times=100_000),
    Recipe("64 MiB of raw data", 120, raw_mib=64),
    Recipe("300 scenes", 120, scenes=300),
)
MOST_RATIO = 1.2
# No round begins that would end later than this.
ROUNDS_S = 405
# The field of a footprint, what it is called, its unit and that unit's size, and the most that it may grow by.
GROWTHS = (
    ("resident_bytes", "resident memory", "MiB", MIB, 5),
    ("private_bytes", "private memory", "MiB", MIB, 5),
    ("descriptors", "descriptors", "", 1, 0),
    ("threads", "threads", "", 1, 0),
)


def audit(folder: Path, recipe: Recipe) -> Row:
    measure = f"{recipe.name}: holds all that, and passes a full replay"
    try:
        verified, session = verify(folder), SavedSession(folder)
    except PerfowlError as error:
        return Row(measure=measure, value=0, unit="", at_least=1, note=error.sentence)
    report, raw_mib = session.report(), sum(file.length for file in session.segments(layout.RAW)) / MIB
    frames = report.summary["frame.time.avg"].sample_count
    holds = (
        verified.integrity_mode == REPLAYED
        and report.timeline.cutoff_s == recipe.length_s
        and report.scene_count == recipe.scenes
        and frames >= max(recipe.frame_times, 0.8 * streams.HZ * recipe.length_s)
        and raw_mib >= recipe.raw_mib
    )
    note = (
        f"{verified.record_count:,} records, {frames:,} frame times, {report.scene_count:,} scenes, "
        f"{report.screenshots.taken:,} screenshots, {raw_mib:,.0f} MiB of raw log, {verified.file_count} files, "
        f"a report of {len(session.read(layout.FINAL)) / MIB:.1f} MiB."
    )
    return Row(measure=measure, value=int(holds), unit="", at_least=1, note=note)


class Rounds:
    """A round that failed is None among its recipe's `played`."""

    def __init__(self, files: dict[Recipe, Path], folder: Path) -> None:
        self._files = files
        self._folder = folder
        self.short, self.long, *self._crowded = files
        self.played: dict[Recipe, list[Played | None]] = {recipe: [] for recipe in files}
        self.failures: dict[Recipe, str] = {}
        self.audits: dict[Recipe, Row] = {}

    async def run(self, until: float) -> None:
        """At least one round."""
        order = [self.long, self.short, *self._crowded[:2], self.short, *self._crowded[2:]]
        async with open_template({}) as template:
            while True:
                spent_s = 0.0
                for recipe in order:
                    began = time.monotonic()
                    weighs = recipe is self.long and not self.played[recipe]
                    weigh_at = {recipe.length_s // 4, recipe.length_s - 1} if weighs else set()
                    try:
                        played = await play(
                            template, self._folder, self._files[recipe], recipe.length_s, weigh_at
                        )
                    except PerfowlError as error:
                        played, self.failures[recipe] = None, error.sentence
                    self.played[recipe].append(played)
                    if recipe not in self.audits:
                        auditing = time.monotonic()
                        self.audits[recipe] = audit(self._folder, recipe)
                        began += time.monotonic() - auditing
                    shutil.rmtree(self._folder, ignore_errors=True)
                    # Freeing its blocks would otherwise fall to the next session's syncs.
                    os.sync()
                    spent_s += time.monotonic() - began
                if time.monotonic() + spent_s > until:
                    return
                order.reverse()

    def stops_ms(self, recipe: Recipe) -> list[float | None]:
        return [played and played.stop_ms for played in self.played[recipe]]


def median(rounds: Iterable[float | None]) -> float | None:
    """A failed round ranks last. None if the median is one."""
    middle = statistics.median(float("inf") if value is None else value for value in rounds)
    return None if middle == float("inf") else middle


def stop_rows(rounds: Rounds, segments_ms: float) -> Iterator[Row]:
    base_ms = median(rounds.stops_ms(rounds.short))

    def against(name: str, ms: float | None) -> Row:
        ratio = ms and base_ms and ms / base_ms
        return Row(
            measure=f"{name}: against {rounds.short.name}", value=ratio, unit="times", at_most=MOST_RATIO
        )

    for recipe in rounds.played:
        ms = median(stops := rounds.stops_ms(recipe))
        measure = f"{recipe.name}: stop to saved, median"
        yield Row(measure=measure, value=ms, unit="ms", rounds=stops, note=rounds.failures.get(recipe, ""))
        if recipe is not rounds.short:
            yield against(recipe.name, ms)
        if recipe is rounds.long:
            yield against(f"{recipe.name}, with a real run's segments added", ms and ms + max(segments_ms, 0))


def growth_rows(rounds: Rounds) -> Iterator[Row]:
    weighed = [played and played.footprints for played in rounds.played[rounds.long][:1]]
    for actor in (Actor.WRITER, Actor.REPORT):
        for field, name, unit, size, most in GROWTHS:
            growths = [
                pair and (getattr(pair[1][actor], field) - getattr(pair[0][actor], field)) / size
                for pair in weighed
            ]
            yield Row(
                measure=f"{actor}: growth of {name} in the last three quarters of {rounds.long.name}",
                value=None if None in growths else max(growths),
                unit=unit,
                at_most=most,
                rounds=growths,
            )


def wall_time_rows(scratch: Path, length_s: int, count: int) -> tuple[Row, Row]:
    full, segments = SEGMENT_CHECKPOINTS - 1, length_s // SEGMENT_CHECKPOINTS
    taken: dict[tuple[int, int], list[float]] = {(1, 1): [], (1, full): [], (segments, 1): []}
    for shape in abba(list(taken), count):
        taken[shape].append(closing_ms(scratch / "closing", *shape))
        shutil.rmtree(scratch / "closing")
    fresh_ms, chunked_ms, rotated_ms = map(statistics.median, taken.values())
    return (
        Row(measure=f"A real run's {segments} segments a log add", value=rotated_ms - fresh_ms, unit="ms"),
        Row(
            measure=f"Open segments of {full} chunks add",
            value=chunked_ms - fresh_ms,
            unit="ms",
            note="The most that they hold. It comes and goes every ten minutes, at any length.",
        ),
    )


def measure(bench: Bench) -> Part:
    files = {recipe: streams.cached(bench.cache, recipe) for recipe in (QUICK if bench.quick else FULL)}
    until, rounds, inputs = (
        time.monotonic() + (0 if bench.quick else ROUNDS_S),
        Rounds(files, bench.scratch / "session"),
        {},
    )
    for recipe, file in files.items():
        with file.open("rb") as stream:
            inputs[recipe.name] = file_digest(stream, "sha256").hexdigest()
    segments, chunks = wall_time_rows(bench.scratch, rounds.long.length_s, 2 if bench.quick else 10)
    trio.run(rounds.run, until)
    rows = [
        *stop_rows(rounds, segments.value),
        segments,
        chunks,
        *growth_rows(rounds),
        *rounds.audits.values(),
    ]
    return Part(rows, inputs=inputs)
