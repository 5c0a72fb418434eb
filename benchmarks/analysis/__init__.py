"""The analysis alone, on four generated hours with every source, and the order index alone.

Each case runs in a new process. Memory is its peak resident size less its size after the imports. Times are
CPU time with warm caches. They include encoding each derived record, and leave out making the raw ones and all
reading and writing of logs. An online case also keeps the live view. The plain one takes a snapshot and a summary
each second. The crowded one does so each minute, and runs beside the others, since only its sizes are judged.
The order index takes 1 and 5 million values, repeated and distinct, sorted and shuffled.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import replay
from benchmarks.analysis import order_index
from benchmarks.analysis.process import Memory, in_new_process
from benchmarks.results import Bench, Part, Row, sha256
from perfowl.analysis.session import Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.protocol import records
from perfowl.protocol.codec import encode
from perfowl.protocol.durations import SECOND_NS

LEAST_TIMES_REAL_TIME = 500
MOST_MIB = 64


class Case(NamedTuple):
    """A snapshot and the summary are asked for every `look_every_s`. With 0 nothing is live."""

    length_s: int
    look_every_s: int
    distinct: int = 0
    scenes: int = 0


class Measured(NamedTuple):
    cpu_s: float
    finish_ms: float
    loaded_mib: float
    risen_mib: float
    disk_bytes: int
    frames: int


def analyse(case: Case, folder: Path) -> Measured:
    memory, cpu_s, sequence = Memory(), 0.0, 0
    announce = (lambda incident: None) if case.look_every_s else None
    with Scratch(folder) as scratch:
        for second, batch in replay.play(case.length_s, distinct=case.distinct, scenes=case.scenes):
            entries = [
                records.Entry(number, actor, 1, number, second * SECOND_NS, record)
                for number, (actor, record) in enumerate(batch, sequence + 1)
            ]
            sequence, began_s = sequence + len(entries), time.process_time()
            if isinstance(started := entries[0].record, records.SessionStarted):
                analysis = Analysis(started, scratch, lambda record: encode(record) and None, announce)
            for entry in entries:
                analysis.consume(entry)
            if announce and not second % case.look_every_s:
                analysis.snapshot(second)
                analysis.statistics()
            cpu_s += time.process_time() - began_s
        began_s = time.process_time()
        report = analysis.finish()
        finish_s, disk_bytes = time.process_time() - began_s, scratch.disk_bytes
    frames = report.summary["frame.time.avg"].sample_count
    if report.problems or report.scene_count != case.scenes or frames < case.distinct:
        raise RuntimeError(f"{case} gave {frames} frames, {report.scene_count} scenes and {report.problems}")
    return Measured(
        cpu_s + finish_s, 1000 * finish_s, memory.loaded_mib, memory.risen_mib(), disk_bytes, frames
    )


def _memory_row(what: str, found: Measured) -> Row:
    note = f"{found.frames:,} frames; the imports take another {found.loaded_mib:.0f} MiB"
    return Row(
        measure=f"Online, {what}: memory", value=found.risen_mib, unit="MiB", at_most=MOST_MIB, note=note
    )


def _plain_rows(bench: Bench, length_s: int) -> Iterator[Row]:
    plain = f"{length_s // 60} minutes at {replay.HZ} Hz"
    replayed = in_new_process(analyse, Case(length_s, 0), bench.scratch)
    speed = length_s / replayed.cpu_s
    yield Row(
        measure=f"Replay of {plain}", value=speed, unit="times real time", at_least=LEAST_TIMES_REAL_TIME
    )
    yield Row(measure=f"Final report of {plain}", value=replayed.finish_ms, unit="ms")

    online = in_new_process(analyse, Case(length_s, 1), bench.scratch)
    yield _memory_row(plain, online)
    yield Row(measure=f"Online, {plain}: CPU", value=100 * online.cpu_s / length_s, unit="% of a core")


def _crowded_rows(case: Case, crowded: Measured) -> Iterator[Row]:
    what = f"{case.distinct:,} distinct frame times and {case.scenes:,} scene names"
    yield _memory_row(what, crowded)
    yield Row(
        measure=f"Online, {what}: disk for each distinct time",
        value=crowded.disk_bytes / case.distinct,
        unit="B",
        at_most=order_index.MOST_DISK_BYTES_A_VALUE,
        note="All indexes, with those of the scenes",
    )
    yield Row(measure=f"Online, {what}: final report", value=crowded.finish_ms, unit="ms")


def measure(bench: Bench) -> Part:
    generators = {
        f"benchmarks/{name}": sha256((Path(replay.__file__).parent / name).read_bytes())
        for name in ("replay.py", "analysis/order_index.py")
    }
    case = Case(600, 60, 200_000, 200) if bench.quick else Case(4 * 3600, 60, 5_000_000, 5000)
    with ThreadPoolExecutor(1) as beside:
        crowded = beside.submit(in_new_process, analyse, case, bench.scratch)
        plain, index = list(_plain_rows(bench, case.length_s)), list(order_index.rows(bench))
    return Part([*plain, *_crowded_rows(case, crowded.result()), *index], inputs=generators)
