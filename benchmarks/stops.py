"""Stop to saved, and record received to snapshot, as a caller of the Python API sees them.

Each round records everything from the `busy` virtual iPhone, with a cold launch. Once the snapshots show that
every source has sent data, it waits a random part of a second, and stops. A round has failed unless its
session is saved as complete. An iOS 16 phone and an iOS 17 one take turns, so each stop comes while the other
phone is recording, though never while it starts or stops.

A record's latency runs from its `receivedNs` in the raw log until the caller has the first snapshot whose
watermark covers it. It counts if a replay of the saved log shows anything else just after it than just
before: a metric's value, quality or reason, a count, a scene or a problem. Snapshots end at the stop, so
records from its last `SNAPSHOT_MS` are left out. An earlier one that no snapshot covers has failed.
"""

import bisect
import random
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import trio
from msgspec.structs import replace

from benchmarks.results import Bench, Part, Row, percentile, sha256
from perfowl.analysis.session import Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.api.phone import AsyncPhone, connect_async
from perfowl.chaos.scenario import BUILT_IN
from perfowl.protocol import events
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.registry import BY_ID
from perfowl.protocol.report import Completeness, Snapshot
from perfowl.store import layout
from perfowl.store.reader import SavedSession, read_manifest
from perfowl.store.salvage import decode_entry

ROUTES = {"iOS 16": "16.7", "iOS 17 tunnel": "17.5"}
SAVED_MS, ACKNOWLEDGED_MS, SNAPSHOT_MS = {50: None, 95: 250, 99: 500}, 100, 300
LONGEST_WARM_UP_S = 20
_UNHEARD = ("no-samples", "no-frames-seen")


@dataclass
class Round:
    """Times are the host's monotonic clock. `snapshots` has the watermark and the arrival of each."""

    folder: Path
    snapshots: list[tuple[int, int]] = field(default_factory=list)
    stop_ns: int = 0
    acknowledged_ms: float | None = None
    saved_ms: float | None = None
    failure: str = ""

    def hear(self, event: events.Event) -> None:
        if isinstance(event, Snapshot):
            self.snapshots.append((event.watermark, time.monotonic_ns()))
        elif isinstance(event, events.Stopping) and self.stop_ns:
            self.acknowledged_ms = self.since_stop_ms()

    def since_stop_ms(self) -> float:
        return (time.monotonic_ns() - self.stop_ns) / 1e6


def all_heard(snapshot: Snapshot | None) -> bool:
    if snapshot is None or not snapshot.screenshot_count:
        return False
    heard = {BY_ID[name].source for name, latest in snapshot.metrics.items() if latest.reason not in _UNHEARD}
    return heard == {BY_ID[name].source for name in snapshot.metrics}


async def play(phone: AsyncPhone, played: Round, turn: trio.Lock, phase_s: float) -> None:
    """It begins and ends holding `turn`."""
    recording = await phone.start(out=played.folder)
    turn.release()
    with trio.move_on_after(LONGEST_WARM_UP_S):
        while not all_heard(recording.snapshot) and await recording.next_snapshot():
            pass
    await turn.acquire()
    if not all_heard(recording.snapshot):
        played.failure = "A source sent nothing."
    await trio.sleep(phase_s)
    played.stop_ns = time.monotonic_ns()
    await recording.stop()
    saved_ms = played.since_stop_ms()
    if read_manifest(played.folder).data_completeness is Completeness.PARTIAL:
        problems = SavedSession(played.folder).report().problems
        losses = ", ".join(f"{one.source} {one.reason}" for one in problems if one.loses_data)
        played.failure = f"A session was partial: {losses}."
    played.saved_ms = None if played.failure else saved_ms


async def play_all(scenarios: dict[str, Path], count: int) -> dict[str, list[Round]]:
    rounds: dict[str, list[Round]] = {route: [] for route in scenarios}
    turn = trio.Lock()

    async def repeat(route: str, phone: AsyncPhone) -> None:
        rng = random.Random(route)
        async with turn:
            for number in range(count):
                rounds[route].append(played := Round(scenarios[route].with_suffix("") / str(number)))
                try:
                    await play(phone, played, turn, rng.random())
                except PerfowlError as error:
                    played.failure = error.sentence

    async with AsyncExitStack() as cleanup:
        phones = {}
        for route, scenario in scenarios.items():
            phones[route] = await cleanup.enter_async_context(
                connect_async(
                    virtual=scenario, on_event=lambda event, own=rounds[route]: own and own[-1].hear(event)
                )
            )
        async with trio.open_nursery() as nursery:
            for route, phone in phones.items():
                nursery.start_soon(repeat, route, phone)
    return rounds


def latencies_ms(played: Round) -> list[float | None]:
    entries = [decode_entry(message) for message in SavedSession(played.folder).messages(layout.RAW)]
    latencies: list[float | None] = []
    with Scratch() as scratch:
        analysis = Analysis(entries[0].record, scratch, lambda _: None, lambda _: None)

        def shown() -> Snapshot:
            return replace(analysis.snapshot(0), watermark=0, time_s=0)

        before = None
        for entry in entries:
            if entry.received_ns > played.stop_ns - SNAPSHOT_MS * 10**6:
                break
            analysis.consume(entry)
            if shown() != before:
                covering = played.snapshots[bisect.bisect_left(played.snapshots, (entry.sequence, 0)) :]
                latencies.append((covering[0][1] - entry.received_ns) / 1e6 if covering else None)
                # A frame time is shown only once, which is no doing of the next record.
                before = shown()
    return latencies


def rows_of(route: str, rounds: list[Round], quick: bool) -> list[Row]:
    saved, acknowledged = [one.saved_ms for one in rounds], [one.acknowledged_ms for one in rounds]
    latencies = [ms for one in rounds for ms in ([None] if one.failure else latencies_ms(one))]
    steps = [read_manifest(one.folder).stop for one in rounds if not one.failure]
    return [
        *(
            Row(
                measure=f"{route}: stop to saved, P{percent}",
                value=percentile(saved, percent),
                unit="ms",
                at_most=most,
                rounds=saved,
                note=" ".join(sorted({one.failure for one in rounds})),
            )
            for percent, most in SAVED_MS.items()
            if percent == 50 or not quick
        ),
        *(
            Row(measure=f"{route}: stop to {name}, by the manifest, P50", value=percentile(ms, 50), unit="ms")
            for name, ms in {
                "sources released": [step.sources_released_ms for step in steps],
                "seal durable": [step.seal_durable_ms for step in steps],
            }.items()
        ),
        Row(
            measure=f"{route}: stop to acknowledgement, slowest",
            value=None if None in acknowledged else max(acknowledged),
            unit="ms",
            at_most=ACKNOWLEDGED_MS,
            rounds=acknowledged,
        ),
        Row(measure=f"{route}: record received to snapshot, P50", value=percentile(latencies, 50), unit="ms"),
        Row(
            measure=f"{route}: record received to snapshot, P95",
            value=percentile(latencies, 95),
            unit="ms",
            at_most=SNAPSHOT_MS,
            rounds=latencies,
        ),
    ]


def measure(bench: Bench) -> Part:
    scenarios = {route: bench.scratch / f"ios-{version}.toml" for route, version in ROUTES.items()}
    for route, scenario in scenarios.items():
        scenario.write_bytes(f'ios = "{ROUTES[route]}"\n'.encode() + (BUILT_IN / "busy.toml").read_bytes())
    rounds = trio.run(play_all, scenarios, 4 if bench.quick else 100)
    return Part(
        [row for route, own in rounds.items() for row in rows_of(route, own, bench.quick)],
        inputs={f"{route} scenario": sha256(scenario.read_bytes()) for route, scenario in scenarios.items()},
    )
