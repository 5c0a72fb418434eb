"""Perfowl's three decoders beside their peers, on the same bytes, in process CPU time.

Run as `.venv/bin/python benchmarks/decoders.py [WORD ...]`; words select cases by name. The cases on real
bytes need PERFOWL_CAPTURES to name the folder of captures.
"""

import hashlib
import io
import os
import platform
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from bpylist2 import archiver
from pykdebugparser.pykdebugparser import PyKdebugParser
from pykdebugparser.trace_codes import default_trace_codes
from pymobiledevice3.dtx.ns_types import register_ns_keyed_classes
from pymobiledevice3.services.dvt.instruments.activity_trace_tap import ActivityTraceTap

from perfowl.actors.activity_trace.frames import FrameDecoder
from perfowl.actors.archives import find_process, read_sysmon_rows
from perfowl.analysis.kernel import KernelStream
from perfowl.analysis.launch import LaunchDecoder, Phase

# The inputs come from the tests' reference encoders.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.actors.activity_trace.reference import Encoder, steady_frames
from tests.actors.sample_archives import LAYOUTS, reply_body, sysmon_sample
from tests.analysis import kernel_records as records

ROUNDS = 3
SAMPLE_SECONDS = 0.02
KERNEL_CHUNK_BYTES = 1 << 20
DYLD_START_ID = 0x1F070034


@dataclass(frozen=True)
class Case:
    """`ours` and `peer` read `data` to the same answer."""

    name: str
    data: list[bytes]
    ours: Callable[[list[bytes]], object]
    peer: Callable[[list[bytes]], object]
    target: int | None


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
        count += sum(row.name.startswith("Frame") and row.event_type != "Begin" for row in tap._parse())
    return count


def signpost_cases() -> Iterator[Case]:
    for shape, seconds, foreign, target in (
        ("row", 1, 500, 5),
        ("row", 5, 500, 5),
        ("pair", 5, 500, 5),
        ("update", 5, 500, 5),
        ("update", 5, 0, None),
    ):
        name = f"signposts: {shape}, {seconds} s, {foreign} foreign/s"
        yield Case(name, signpost_messages(shape, seconds, foreign), our_frames, peer_frames, target)


def archive_cases(captures: Path | None) -> Iterator[Case]:
    for layout, count, target in (
        ("foundation", 450, 10),
        ("bpylist2", 450, 10),
        ("plistlib", 450, 10),
        ("foundation", 20, None),
    ):
        yield Case(
            f"sysmontap: {layout} layout, {count} x 16",
            [LAYOUTS[layout](sysmon_sample(count))],
            lambda data: read_sysmon_rows(data[0], 70)[1].process,
            lambda data: archiver.unarchive(data[0])[1]["Processes"][70],
            target,
        )
    if captures:
        reply = reply_body((captures / "go-ios/fragmentedmessage.bin").read_bytes())
        pid = archiver.unarchive(reply)[-1]["pid"]
        yield Case(
            "process list: real, 349 processes",
            [reply],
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


def our_launch(pid: int, chunks: list[bytes], audit: bool = False) -> int | None:
    """Blanking, attribution and phases. The audit's records are always kept; `audit` also counts them."""
    stream, decoder = KernelStream(), LaunchDecoder()
    decoder.bind(pid)
    for chunk in chunks:
        decoder.feed(stream.feed(chunk))
    if audit:
        decoder.audit()
    return decoder.phases()[Phase.SYSTEM_INTERFACE_INIT].start_ticks


def peer_kevents(data: bytes, _: list[bytes]) -> int:
    """pykdebugparser's lowest level: records as tuples, with threads tracked and nothing interpreted."""
    return [e.timestamp for e in PyKdebugParser().kevents(io.BytesIO(data)) if e.debugid == DYLD_START_ID][-1]


def peer_traces(data: bytes, codes: dict[int, str], _: list[bytes]) -> int:
    """pykdebugparser's decoding level, which pairs starts with ends."""
    parser = PyKdebugParser()
    parser.filter_eventid, parser.filter_class = {DYLD_START_ID}, list(range(256))
    firsts = (trace.ktraces[0] for trace in parser.traces(io.BytesIO(data), codes))
    return [event.timestamp for event in firsts if event.debugid == DYLD_START_ID][-1]


def kernel_cases(captures: Path | None) -> Iterator[Case]:
    inputs = [(f"launch of {n:,}", generated_launch(n), 500) for n in (5000, 200_000)]
    if captures:
        real = (captures / "go-ios/instruments-metrics-dtx.decompressed.bin").read_bytes()
        inputs += [(f"real x {n}", real + real[32768:] * (n - 1), 312) for n in (1, 100)]
    codes = default_trace_codes()
    for name, data, pid in inputs:
        chunks = [data[at : at + KERNEL_CHUNK_BYTES] for at in range(0, len(data), KERNEL_CHUNK_BYTES)]
        ours, kevents = partial(our_launch, pid), partial(peer_kevents, data)
        yield Case(f"kernel: {name}, vs kevents", chunks, ours, kevents, 20)
        yield Case(f"kernel: {name} + audit, vs kevents", chunks, partial(ours, audit=True), kevents, None)
        yield Case(f"kernel: {name}, vs traces", chunks, ours, partial(peer_traces, data, codes), 20)


def cpu_seconds(read: Callable[[list[bytes]], object], data: list[bytes]) -> float:
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < SAMPLE_SECONDS:
        read(data)
        calls += 1
    return spent / calls


def measure(case: Case) -> str:
    answers = case.ours(case.data), case.peer(case.data)
    if answers[0] != answers[1] or not answers[0]:
        raise SystemExit(f"{case.name}: the answers are {answers[0]!r} and {answers[1]!r}.")
    ours, peer = [], []
    for _ in range(ROUNDS):
        for samples, read in ((ours, case.ours), (peer, case.peer), (peer, case.peer), (ours, case.ours)):
            samples.append(cpu_seconds(read, case.data))
    our_ms, peer_ms = 1000 * statistics.median(ours), 1000 * statistics.median(peer)
    ratio, data = peer_ms / our_ms, b"".join(case.data)
    verdict = "" if case.target is None else f"{case.target:>6} {'met' if ratio >= case.target else 'MISSED'}"
    return (
        f"{case.name:<48}{len(data):>11,} {hashlib.sha256(data).hexdigest()[:8]}"
        f"{our_ms:>9.2f}{peer_ms:>9.1f}{ratio:>7.1f} {verdict}"
    )


def main() -> None:
    register_ns_keyed_classes()
    captures = Path(folder) if (folder := os.environ.get("PERFOWL_CAPTURES")) else None
    packages = ", ".join(
        f"{p} {version(p)}" for p in ("numpy", "pymobiledevice3", "bpylist2", "pykdebugparser")
    )
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}; {packages}")
    print(f"Median CPU time of {2 * ROUNDS} samples each, in the order ABBA.")
    if not captures:
        print("PERFOWL_CAPTURES is not set, so the cases on real bytes are left out.")
    print(f"{'case':<48}{'bytes':>11} {'sha256':<8}{'ours ms':>9}{'peer ms':>9}{'ratio':>7} target")
    for cases in (signpost_cases(), archive_cases(captures), kernel_cases(captures)):
        for case in cases:
            if all(word in case.name for word in sys.argv[1:]):
                print(measure(case), flush=True)


if __name__ == "__main__":
    main()
