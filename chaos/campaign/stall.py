"""Stops the writer under a flood of kernel records, and measures what that costs in memory and in data."""

import contextlib
import time
from collections.abc import Callable, Iterator

import msgspec
import psutil

from perfowl.actors.outbox import QUEUE_BYTES
from perfowl.chaos.campaign.reading import Json, parse
from perfowl.chaos.campaign.stage import SESSION, open_stage
from perfowl.chaos.recorder import PATIENCE_S, Recorder, recorder
from perfowl.chaos.runner import VirtualPhone, virtual_phone
from perfowl.chaos.scenario import Duration, Fault, FaultKind, Scenario
from perfowl.protocol.channel import CREDIT_BYTES
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.sources import Actor, Source
from perfowl.store import layout
from perfowl.verification import verify

FLOOD_MIB_PER_S = 30
# The messages being received, decoded and encoded at any one time, and what the allocator keeps of them.
WORKING_BYTES = 48 << 20
LIMIT_BYTES = QUEUE_BYTES + CREDIT_BYTES + WORKING_BYTES

_SAMPLE_S = 0.1
_CALM_S = 1
_CATCH_UP_S = 30
_RECORD_BYTES = 64
_OVERFLOW_BYTES = 2 * QUEUE_BYTES
# The recorder ends a kernel trace after 20 s at most, and this one is to outlast the stall.
_TRACE_LONGER = "import perfowl.protocol.plan as plan\nplan.LONGEST_FRAME_COMPARISON_NS = 10**15\n"


class Memory(msgspec.Struct):
    """Resident bytes, just before the flood and at most."""

    before: int
    peak: int


class Stall(msgspec.Struct, frozen=True):
    memory: dict[str, Memory]
    stalled_s: float
    flood_bytes: int
    queue_peak_bytes: int | None
    problems: list[Json]
    violations: list[str]


def stall(seconds: float) -> Stall:
    flood = Fault(FaultKind.KERNEL_FLOOD, Duration(_CALM_S * SECOND_NS), mb_per_s=FLOOD_MIB_PER_S)
    with open_stage() as stage, virtual_phone(Scenario(ios="16.7", faults=(flood,)), truth=True) as phone:
        folder, environment = stage.sessions / SESSION, stage.untapped_environment(_TRACE_LONGER)
        with recorder(phone, folder, ("--compare-frames", "1h"), environment) as watched:
            if not watched.until(lambda: watched.of_kind("recording")):
                raise PerfowlError("stall-failed", f"The session did not start: {watched.errors.strip()}")
            memory, flood_bytes, stalled_s = _stall_and_stop(watched, phone, seconds)
        report = parse((folder / layout.FINAL).read_bytes() if watched.of_kind("session_saved") else None)
        violations = list(_breaches(memory, report, watched))
        if report:
            verify(folder)
    peaks = [peak["queueBytes"] for peak in report.get("queuePeaks", ())]
    return Stall(
        memory, stalled_s, flood_bytes, max(peaks, default=None), report.get("problems", []), violations
    )


def _stall_and_stop(
    watched: Recorder, phone: VirtualPhone, seconds: float
) -> tuple[dict[str, Memory], int, float]:
    pids = {event["name"]: event["pid"] for event in watched.of_kind("actor_started")}
    processes = {
        name: psutil.Process(pid) for name, pid in {Actor.SUPERVISOR: watched.process.pid, **pids}.items()
    }
    memory = {name: Memory(size := process.memory_info().rss, size) for name, process in processes.items()}

    def watch(done: Callable[[], object], within_s: float) -> None:
        deadline = time.monotonic() + within_s
        while not done() and watched.process.poll() is None and time.monotonic() < deadline:
            time.sleep(_SAMPLE_S)
            for name, process in processes.items():
                with contextlib.suppress(psutil.NoSuchProcess):
                    memory[name].peak = max(memory[name].peak, process.memory_info().rss)

    def flooded_bytes() -> int:
        return sum(e["records"] for e in phone.truth() if e["kind"] == "kernel-filler") * _RECORD_BYTES

    processes[Actor.WRITER].suspend()
    began = time.monotonic()
    watch(lambda: False, seconds)
    # On a busy host the flood falls behind, and the stall is of no use until the queue has overflowed.
    watch(lambda: flooded_bytes() > _OVERFLOW_BYTES, PATIENCE_S - seconds)
    flood_bytes, stalled_s = flooded_bytes(), time.monotonic() - began
    with contextlib.suppress(psutil.NoSuchProcess):
        processes[Actor.WRITER].resume()
    watch(lambda: any(_overflows(e["problems"]) for e in watched.of_kind("snapshot")), _CATCH_UP_S)
    watched.process.terminate()
    watch(lambda: False, PATIENCE_S)
    watched.process.kill()
    watched.wait()
    return memory, flood_bytes, stalled_s


def _overflows(problems: list[Json]) -> bool:
    return any(
        (problem["source"], problem["reason"]) == (Source.STARTUP, "queue-overflow") for problem in problems
    )


def _breaches(memory: dict[str, Memory], report: Json, watched: Recorder) -> Iterator[str]:
    for name, used in memory.items():
        if used.peak - used.before > LIMIT_BYTES:
            yield f"{name} grew by {(used.peak - used.before) >> 20} MiB, and the limit is {LIMIT_BYTES >> 20}"
    if not report:
        yield f"the session was not saved: {watched.errors.strip()}"
    elif report["dataCompleteness"] != "partial" or not _overflows(report["problems"]):
        yield "the report does not tell of the kernel records that were dropped"
