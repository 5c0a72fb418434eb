"""Perfowl's decoders beside their peers: the same bytes to the same answer, in one process, in CPU time.

The two take turns in the order ABBA, and a row is the median of the rounds' ratios. The inputs come from the tests'
reference encoders, from the virtual iPhone, and from real captures if PERFOWL_CAPTURES names their folder. Our side
does the whole job, down to each frame's times and the launch's mapping audit; a peer does the least that gives the
answer which the two are compared by.
"""

import io
import os
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from bpylist2 import archiver
from pykdebugparser.pykdebugparser import PyKdebugParser
from pykdebugparser.trace_codes import default_trace_codes
from pymobiledevice3.dtx.ns_types import register_ns_keyed_classes
from pymobiledevice3.services.dvt.instruments.activity_trace_tap import ActivityTraceTap

from benchmarks import phone_streams
from benchmarks.results import Bench, Part, Row, abba, sha256
from perfowl.actors.activity_trace.frames import CATEGORY, LATE_CATEGORY, SUBSYSTEM, FrameDecoder
from perfowl.actors.activity_trace.shapes import LIFETIME, UPDATE
from perfowl.actors.archives import find_process, read_sysmon_rows
from perfowl.analysis.kernel import KernelStream
from perfowl.analysis.launch import LaunchDecoder, Phase
from tests.actors.activity_trace.reference import Encoder, steady_frames
from tests.actors.sample_archives import LAYOUTS, reply_body, sysmon_sample
from tests.analysis import kernel_records as records

KERNEL_TARGET, SIGNPOST_TARGET, SYSMON_TARGET = 20, 5, 10
PEERS = ("pykdebugparser", "pymobiledevice3", "bpylist2")

ROUNDS = 6
SAMPLE_S = 0.02
KERNEL_CHUNK_BYTES = 1 << 20
NEW_THREAD_ID, DYLD_START_ID = 0x07000004, 0x1F070034
REAL_TRACE, REAL_LIST = "go-ios/instruments-metrics-dtx.decompressed.bin", "go-ios/fragmentedmessage.bin"
REAL_HEADER_BYTES, REAL_PID = 32768, 312
FEW_COLUMNS = ["pid", "name", "uniqueID", "cpuUsage", "physFootprint"]
MANY_COLUMNS = [
    *FEW_COLUMNS,
    "memResidentSize",
    "memAnon",
    "ctxSwitch",
    "intWakeups",
    "threadCount",
    "faults",
]

Read = Callable[[list[bytes]], object]


class Case(NamedTuple):
    """`data` is None where it is a capture that is not at hand. `deeper` is the peer doing more of our job."""

    name: str
    data: list[bytes] | None
    ours: Read
    peer: Read
    target: int | None
    deeper: tuple[str, Read] | None = None


def signpost_messages(shape: str, seconds: int, foreign_per_second: int) -> list[bytes]:
    """Half-second messages of 120 frames a second, on a stack that is 2,000 deep and keeps growing."""
    encoder, messages = Encoder(), []
    for number in range(2000):
        encoder.share(f"a text that an earlier row used, number {number}")
    for half in range(2 * seconds):
        foreign = range(half * foreign_per_second // 2, (half + 1) * foreign_per_second // 2)
        for position, frame in enumerate(steady_frames(60, half * 60)):
            encoder.frame(shape, frame)
            for number in foreign[position::60]:
                encoder.foreign(number, frame[1], new_thread=number % 10 == 0)
        messages.append(encoder.take())
    return messages


def our_frames(messages: list[bytes]) -> int:
    decoder = FrameDecoder()
    return sum(len(decoder.feed(message).frames) for message in messages)


def peer_frames(messages: list[bytes]) -> int:
    """Only parses rows and counts the frames among them; it reads no argument."""
    tap, count = ActivityTraceTap(None), 0
    for message in messages:
        tap._set_current_message(message)
        count += sum(
            row.name in (LIFETIME, UPDATE)
            and row.subsystem == SUBSYSTEM
            and row.category in (CATEGORY, LATE_CATEGORY)
            and row.event_type != "Begin"
            for row in tap._parse()
        )
    return count


def signpost_cases(bench: Bench) -> Iterator[Case]:
    def case(name: str, messages: list[bytes], target: int | None = SIGNPOST_TARGET) -> Case:
        return Case(
            f"Signposts to frames, over pymobiledevice3: {name}", messages, our_frames, peer_frames, target
        )

    for shape in ("row", "pair", "update"):
        yield case(f"generated, {shape} shape, 2 s", signpost_messages(shape, 2, 500))
    yield case("generated, no foreign signposts, 2 s", signpost_messages("update", 2, 0), None)
    for ios, seconds in [("16.7", 1), ("18.5", 1), ("26.1", 1), *([] if bench.quick else [("17.5", 30)])]:
        yield case(
            f"busy iOS {ios}, {seconds} s", phone_streams.signposts(bench.cache, ios, seconds).messages
        )


def our_rows(pid: int, samples: list[bytes]) -> list[object]:
    return [row.process for sample in samples for row in read_sysmon_rows(sample, pid) if row.has_processes]


def peer_rows(pid: int, samples: list[bytes]) -> list[object]:
    rows = (row for sample in samples for row in archiver.unarchive(sample))
    return [row["Processes"][pid] for row in rows if "Processes" in row]


def archive_cases(bench: Bench, captures: Path | None) -> Iterator[Case]:
    def case(name: str, sample: bytes, pid: int, target: int | None = SYSMON_TARGET) -> Case:
        name = f"A sysmontap sample to the app's row, over a full unarchive: {name}"
        return Case(name, [sample], partial(our_rows, pid), partial(peer_rows, pid), target)

    for layout, encode in LAYOUTS.items():
        yield case(f"generated, {layout} layout, 450 processes x 16", encode(sysmon_sample(450)), 70)
    # A phone runs hundreds of processes. The smallest case shows the cost that does not depend on their number.
    for count, columns in ((20, MANY_COLUMNS), (200, FEW_COLUMNS), (450, FEW_COLUMNS), (1500, MANY_COLUMNS)):
        stream = phone_streams.sysmontap(bench.cache, count, columns)
        name = f"virtual iPhone, {count:,} processes x {len(columns)}"
        yield case(name, stream.messages[-1], stream.pid, SYSMON_TARGET if count > 20 else None)

    reply = captures and reply_body((captures / REAL_LIST).read_bytes())
    pid = reply and archiver.unarchive(reply)[-1]["pid"]
    yield Case(
        "The process list to the app's entry, over a full unarchive: real, 349 processes",
        reply and [reply],
        lambda data: find_process(data[0], pid)["name"],
        lambda data: next(entry["name"] for entry in archiver.unarchive(data[0]) if entry["pid"] == pid),
        None,
    )


def generated_launch(record_count: int) -> bytes:
    """A launch among dyld's and UIKit's other events, other apps' frames, and threads that come and go."""
    rng = random.Random(record_count)
    steps = list(records.launch().values())
    data = [records.header(980)]
    for step in steps:
        data.append(step)
        for _ in range(record_count // len(steps)):
            choice, thread = rng.random(), rng.choice([9001, 9001, 300, 301])
            if choice < 0.005:
                data.append(records.new_thread(0, rng.randrange(20_000, 21_000), 40, 40))
            elif choice < 0.01:
                data.append(records.record(0, records.FRAME_END, 300))
            elif choice < 0.05:
                data.append(records.text_record(0, 0x07010003, thread, bytes(16) + b"a symbol"))
            else:
                debug_id = rng.choice([0x1F070019, 0x1F07001A, records.uikit(77), 0x31CA0011])
                data.append(records.record(0, debug_id, thread, 1, 2))
    return b"".join(data)


def our_launch(pid: int, chunks: list[bytes]) -> int | None:
    """Blanking, attribution, phases and the mapping audit, which every report has."""
    stream, decoder = KernelStream(), LaunchDecoder()
    decoder.bind(pid)
    for chunk in chunks:
        decoder.feed(stream.feed(chunk))
    decoder.audit()
    return decoder.phases()[Phase.SYSTEM_INTERFACE_INIT].start_ticks


def peer_kevents(pid: int, data: bytes, _: list[bytes]) -> int:
    """pykdebugparser's lowest level: records as tuples, with threads tracked and nothing interpreted."""
    wanted = {NEW_THREAD_ID, DYLD_START_ID}
    events = [event for event in PyKdebugParser().kevents(io.BytesIO(data)) if event.debugid in wanted]
    threads = {e.values[0] for e in events if e.debugid == NEW_THREAD_ID and e.values[1] == pid}
    return [e.timestamp for e in events if e.debugid == DYLD_START_ID and e.tid in threads][-1]


def peer_traces(data: bytes, codes: dict[int, str], _: list[bytes]) -> int:
    """pykdebugparser's decoding level, which pairs starts with ends."""
    parser = PyKdebugParser()
    parser.filter_eventid, parser.filter_class = {DYLD_START_ID}, list(range(256))
    firsts = (trace.ktraces[0] for trace in parser.traces(io.BytesIO(data), codes))
    return [event.timestamp for event in firsts if event.debugid == DYLD_START_ID][-1]


def kernel_cases(bench: Bench, captures: Path | None) -> Iterator[Case]:
    codes = default_trace_codes()

    def case(name: str, data: bytes | None, pid: int) -> Case:
        chunks = data and [
            data[at : at + KERNEL_CHUNK_BYTES] for at in range(0, len(data), KERNEL_CHUNK_BYTES)
        ]
        return Case(
            f"Kernel trace to launch phases, over pykdebugparser's bare events: {name}",
            chunks,
            partial(our_launch, pid),
            partial(peer_kevents, pid, data),
            KERNEL_TARGET,
            ("its decoded traces", partial(peer_traces, data, codes)),
        )

    real = captures and (captures / REAL_TRACE).read_bytes()
    for times in (1, 10 if bench.quick else 100):
        yield case(f"real x {times}", real and real + real[REAL_HEADER_BYTES:] * (times - 1), REAL_PID)
    for count in (5000, 20_000 if bench.quick else 200_000):
        yield case(f"generated, {count:,} records", generated_launch(count), 500)
    for flood_mb in (1,) if bench.quick else (1, 20):
        stream = phone_streams.kernel_trace(bench.cache, flood_mb)
        yield case(f"busy, {flood_mb} MB", b"".join(stream.messages), stream.pid)


def cpu_s(read: Read, data: list[bytes]) -> float:
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < SAMPLE_S:
        read(data)
        calls += 1
    return spent / calls


def compare(case: Case, rounds: int) -> Row:
    row = partial(Row, measure=case.name, unit="x", at_least=case.target)
    if case.data is None:
        return row(value=None, at_least=None, note="PERFOWL_CAPTURES does not name the folder of captures.")
    ours, theirs = case.ours(case.data), case.peer(case.data)
    if not ours or ours != theirs:
        return row(value=None, note=f"The answers differ: {ours!r:.100} and {theirs!r:.100}.")
    spent_s: dict[Read, list[float]] = {case.ours: [], case.peer: []}
    for read in abba(list(spent_s), rounds):
        spent_s[read].append(cpu_s(read, case.data))
    ratios = [peer / our for our, peer in zip(*spent_s.values(), strict=True)]
    our_s, peer_s = map(statistics.median, spent_s.values())
    note = f"{sum(map(len, case.data)):,} bytes in {1000 * our_s:.2f} ms, against {1000 * peer_s:.1f} ms."
    if case.deeper:
        name, read = case.deeper
        note += f" Over {name}, in one round: {cpu_s(read, case.data) / our_s:.0f} x."
    return row(value=statistics.median(ratios), note=note, rounds=ratios)


def measure(bench: Bench) -> Part:
    register_ns_keyed_classes()
    captures = Path(folder) if (folder := os.environ.get("PERFOWL_CAPTURES")) else None
    rows, inputs = [], {}
    for cases in (kernel_cases(bench, captures), signpost_cases(bench), archive_cases(bench, captures)):
        for case in cases:
            rows.append(compare(case, 2 if bench.quick else ROUNDS))
            if case.data:
                inputs[case.name] = sha256(b"".join(case.data))
    return Part(rows, {peer: version(peer) for peer in PEERS}, inputs)
