"""A long, eventful, sealed session, generated faster than real time through the real journal and analysis.

Run `python -m benchmarks.long_session FOLDER --hours 4`. Its numbers are made up, so its origin is virtual.
"""

import argparse
import io
import math
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image, ImageDraw

from benchmarks.replay import PERIODS_S, TICKS_A_SECOND, TIMEBASE, chained_frames, mapping, reading
from perfowl.analysis.session import Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.protocol import records
from perfowl.protocol.device import App, Device, Origin, Route
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.plan import make_plan
from perfowl.protocol.records import IncidentKind
from perfowl.protocol.sources import Actor, Source
from perfowl.store import layout
from perfowl.store.folder import claim_folder, hold_folder
from perfowl.store.journal import Journal
from perfowl.store.manifest import first_manifest, publish_manifest, saved_manifest
from perfowl.store.results import Results
from perfowl.store.seal import WRITER_SEAL
from perfowl.terminal.text import clock
from tests.analysis import kernel_records

PLAN = make_plan()
SOURCES = [source for source in Source if source in PLAN.sources() and source is not Source.STARTUP]
OF_THE_PROCESS = (Source.SYSMON_PROCESS, Source.ENERGY, Source.PROCESS_NETWORK)
# How hard each scene works the phone.
LOADS = {"feed": 1.0, "search": 0.6, "video": 1.4, "checkout": 0.8, "map": 2.0}
SHORTEST_S, GAP_S, DEAD_S, LEAK_MIB_AN_HOUR, MIB = 60, 6, 2, 40, 1 << 20
SCREEN = (295, 639)

Batch = list[tuple[Actor, records.Record]]


class Story:
    """What happens in each second. Events fall at fixed shares of the length, so any length has them all."""

    def __init__(self, length_s: int, hz: int, scenes: int) -> None:
        self._length_s, self._hz, self._scenes = length_s, hz, scenes
        self._rng = np.random.default_rng(1)
        self._gap = range(self._at(0.3), self._at(0.3) + GAP_S)
        self._deaths = {self._at(0.7): IncidentKind.CRASH, self._at(0.88): IncidentKind.JETSAM}
        self._process, self._born_s, self._incidents, self._scene, self._name = 1, 0, 0, 0, "feed"
        self._last_frame, self._swaps = 1, 0
        self._photos = Image.fromarray(self._rng.integers(0, 256, (640, 60, 3), np.uint8)).resize(
            (SCREEN[0], 5 * SCREEN[1]), Image.Resampling.BICUBIC
        )
        self.epochs = dict.fromkeys(Actor, 1)
        device = Device(
            "virtual-long", "Generated iPhone", "iPhone15,2", "18.5", None, Origin.VIRTUAL, Route.TUNNEL
        )
        app = App("com.example.app", "Example", "Example", "1.0", "1", system=False)
        self.started = records.SessionStarted(
            str(uuid.uuid4()), "2027-01-15T08:00:00Z", PLAN, device, app, {"generated": "true"},
            length_s * SECOND_NS, None, mapping(0),
        )  # fmt: skip

    def seconds(self) -> Iterator[tuple[int, Batch]]:
        yield 0, self._opening()
        for second in range(1, self._length_s + 1):
            batch = [*self._marks(second), *self._connection(second)]
            if second not in self._gap:
                batch += [*self._life(second), *self._readings(second), *self._frames(second)]
                batch.append((Actor.SCREENSHOTS, self._screenshot(second)))
            yield second, [*batch, (Actor.SUPERVISOR, records.Tick(second * SECOND_NS))]
        stop = records.StopAccepted(self._length_s * SECOND_NS, "duration")
        ends = [(source.actor, records.SourceEnded(source)) for source in SOURCES]
        yield self._length_s, [(Actor.SUPERVISOR, stop), *ends]

    def _at(self, share: float) -> int:
        return round(share * self._length_s)

    @property
    def _pid(self) -> int:
        return 499 + self._process

    def _alive(self, second: int) -> bool:
        return second >= self._born_s

    def _opening(self) -> Batch:
        # These steps come a few ticks apart; stretched, they make a launch of 0.4 s.
        trace = b"".join(
            (40_000 * int.from_bytes(step[:8], "little")).to_bytes(8, "little") + step[8:]
            for step in kernel_records.launch(self._pid).values()
        )
        return [
            (Actor.WRITER, self.started),
            *self._starts(0),
            (Actor.CORE_PROFILE, records.SourceStarted(Source.STARTUP)),
            (Actor.DVT, records.AppLaunched(self._pid, True, 0, 0)),
            (Actor.CORE_PROFILE, records.KernelRecords(trace)),
            (Actor.CORE_PROFILE, records.SourceEnded(Source.STARTUP)),
            (Actor.DVT, records.AppFollowed(self._process, self._pid)),
            (Actor.DVT, records.AppPoll(0, 0, self._process, foreground=True)),
            (Actor.SUPERVISOR, records.RecordingBegan(0)),
        ]

    def _starts(self, second: int) -> Batch:
        ticks = second * TICKS_A_SECOND
        return [
            (Actor.ACTIVITY_TRACE, records.TraceClock(second * SECOND_NS, ticks, ticks, None, TIMEBASE)),
            *((source.actor, records.SourceStarted(source)) for source in SOURCES),
        ]

    def _marks(self, second: int) -> Batch:
        host_ns, marks = second * SECOND_NS, []
        while self._scene < self._scenes and self._scene * self._length_s < second * self._scenes:
            began_ns = self._scene * self._length_s * SECOND_NS // self._scenes
            if self._scene:
                marks.append(records.SceneEnded(self._scene, began_ns, "passed"))
            self._scene, self._name = self._scene + 1, list(LOADS)[self._scene % len(LOADS)]
            marks.append(records.SceneBegan(self._scene, self._name, began_ns))
        notes = {self._at(0.1): "Signed in", self._at(0.55): "Cleared the image cache"}
        conditions = {self._at(0.45): "SlowNetwork3GGood", self._at(0.6): None}
        if second in notes:
            marks.append(records.Noted(host_ns, notes[second]))
        batch: Batch = [(Actor.SUPERVISOR, mark) for mark in marks]
        if second in conditions:
            batch.append((Actor.DVT, records.ConditionChanged(host_ns, conditions[second])))
        return batch

    def _connection(self, second: int) -> Batch:
        if second == self._gap.start:
            lost = records.Failure("connection-lost", "The connection to the phone was lost.")
            return [(source.actor, records.SourceEnded(source, lost)) for source in SOURCES]
        if second != self._gap.stop:
            return []
        for actor in {source.actor for source in SOURCES}:
            self.epochs[actor] += 1
        self._last_frame = second * TICKS_A_SECOND
        return self._starts(second)

    def _life(self, second: int) -> Batch:
        ticks = second * TICKS_A_SECOND
        batch: Batch = [(Actor.DVT, mapping(second))]
        if kind := self._deaths.get(second, IncidentKind.RESOURCE if second == self._at(0.2) else None):
            batch += self._incident(second, kind)
        if second in self._deaths:
            batch.append((Actor.DVT, records.AppNotice(self._process, ticks, records.AppState.NOT_RUNNING)))
            self._process, self._born_s = self._process + 1, second + DEAD_S
        if second == self._born_s:
            batch.append((Actor.DVT, records.AppFollowed(self._process, self._pid)))
            batch.append((Actor.DVT, records.AppNotice(self._process, ticks, records.AppState.FOREGROUND)))
        alive = self._alive(second)
        poll = records.AppPoll(ticks, ticks, self._process if alive else None, alive)
        return [*batch, (Actor.DVT, poll)]

    def _incident(self, second: int, kind: IncidentKind) -> Batch:
        host_ns, self._incidents = second * SECOND_NS, self._incidents + 1
        reason = {"crash": "EXC_BAD_ACCESS (SIGSEGV)", "jetsam": "per-process-limit", "resource": "wakeups"}[
            kind
        ]
        report = records.CrashReport(
            host_ns=host_ns, suffix=".ips", content=f"A generated report: {reason}\n".encode(), verdict=kind,
            pid=self._pid, unix_s=mapping(second).unix_s, reason=reason, footprint_bytes=None,
        )  # fmt: skip
        if kind is IncidentKind.RESOURCE:
            return [(Actor.LINK, report)]
        signal = 11 if kind is IncidentKind.CRASH else 9
        ended = records.AppExit(self._process, self._pid, host_ns, second * TICKS_A_SECOND, signal=signal)
        originals = [self._screenshot(second - before, self._incidents) for before in (2, 1, 0)]
        return [(Actor.DVT, ended), (Actor.LINK, report), *((Actor.SCREENSHOTS, shot) for shot in originals)]

    def _readings(self, second: int) -> Batch:
        rng, load, hours = self._rng, LOADS[self._name], second / 3600
        busy = load * float(rng.uniform(0.85, 1.15))
        leaked_mib = LEAK_MIB_AN_HOUR * (second - self._born_s) / 3600
        footprint = int((200 + leaked_mib + 4 * math.sin(second / 7) + rng.normal(0, 1)) * MIB)
        lifelike = {
            "cpuUsage": 35 * busy, "CPU_TotalLoad": 60 + 50 * busy, "physFootprint": footprint,
            "memResidentSize": footprint + 60 * MIB, "memVirtualSize": 400 << 30, "memAnon": footprint - 30 * MIB,
            "memCompressed": 12 * MIB, "threadCount": int(rng.integers(22, 26)),
            "machPortCount": int(rng.integers(300, 310)), "CoreAnimationFramesPerSecond": min(self._hz, 60),
            "Device Utilization %": int(30 * busy), "Renderer Utilization %": int(27 * busy),
            "Tiler Utilization %": int(12 * busy), "In use system memory": int(80 * MIB * busy),
            "Alloc system memory": 260 * MIB, "recoveryCount": 0, "vmFreeCount": int(rng.integers(9000, 9900)),
            "vmUsedCount": 200_000 + footprint // 16384, "vmWireCount": 50_000, "vmCompressorPageCount": 30_000,
            "energy.thermalstate.cost": 0, "CurrentCapacity": max(5, int(100 - 18 * hours)),
            "Temperature": int(3800 - 900 * math.exp(-hours)), "InstantAmperage": int(-200 - 250 * busy),
            "PowerTelemetryData.SystemLoad": int(800 + 1000 * busy), "memoryWarnings": 0, "resourceReports": 0,
            "exits": 0, "crashes": 0, "jetsams": 0,
        }  # fmt: skip
        batch: Batch = []
        for source, each in PERIODS_S.items():
            if second % each:
                continue
            noise, process = reading(source, second, rng), self._process if source in OF_THE_PROCESS else None
            if process and not self._alive(second):
                taken = replace(noise, fields={}, process=None, missing="app-not-running")
            else:
                fields = {name: lifelike.get(name, value) for name, value in noise.fields.items()}
                taken = replace(noise, fields=fields, process=process)
            batch.append((source.actor, taken))
        return batch

    def _frames(self, second: int) -> Batch:
        rng, hz, batch = self._rng, self._hz, []
        period, load = TICKS_A_SECOND // hz, LOADS[self._name]
        for until in (second * TICKS_A_SECOND - TICKS_A_SECOND // 2, second * TICKS_A_SECOND):
            luck, hitch = rng.random(hz) / load**2, round(rng.uniform(0.04, 0.2) * hz)
            periods = np.where(luck < 0.0002, hitch, np.where(luck < 0.005, 2, 1))
            intervals = period * periods + rng.normal(0, 1000, hz).astype(np.int64)
            frames = chained_frames(intervals, self._last_frame, until, self._swaps, period)
            frames["late"] = periods[: len(frames)] > 1
            if len(frames):
                self._last_frame, self._swaps = int(frames["present_ticks"][-1]), self._swaps + len(frames)
            batch.append((Actor.ACTIVITY_TRACE, records.Frames(frames.tobytes(), until, 50_000)))
        return batch

    def _screenshot(self, second: int, incident: int | None = None) -> records.Screenshot:
        """A scrolling feed under a title bar that tells the scene and the time."""
        top = second * 37 % (self._photos.height - SCREEN[1])
        screen = self._photos.crop((0, top, SCREEN[0], top + SCREEN[1]))
        draw = ImageDraw.Draw(screen)
        for card in range(-top % 160 - 160, SCREEN[1], 160):
            draw.rectangle((0, card, SCREEN[0], card + 40), "white")
        draw.rectangle((0, 0, SCREEN[0], 56), "#1c1c1e")
        draw.text((14, 16), f"{self._name}  {clock(second)}", "white", font_size=22)
        file = io.BytesIO()
        screen.save(file, "PNG" if incident else "JPEG", quality=70)
        suffix = ".png" if incident else ".jpg"
        return records.Screenshot(
            host_ns=second * SECOND_NS, suffix=suffix, content=file.getvalue(), incident=incident
        )


def make(folder: Path, hours: float, hz: int = 120, scenes: int = 20) -> None:
    """The session is partial, since it has a gap."""
    if (length_s := round(hours * 3600)) < SHORTEST_S:
        raise ValueError(f"The events need a session of at least {SHORTEST_S} s.")
    story, sent = Story(length_s, hz, scenes), Counter()
    plan_file, manifest = claim_folder(folder, PLAN), first_manifest(story.started)
    with hold_folder(folder), Scratch(folder / layout.DERIVED) as scratch:
        publish_manifest(folder, manifest)
        journal, results = Journal(folder, story.started, plan_file), Results(folder)
        analysis = Analysis(story.started, scratch, results.append)
        for second, batch in story.seconds():
            for actor, record in batch:
                stream = actor, story.epochs[actor]
                sent[stream] += 1
                analysis.consume(journal.append(*stream, sent[stream], second * SECOND_NS, record)[0])
            # A recording checkpoints each second, which gives its logs small chunks and ten-minute segments.
            journal.checkpoint(journal.sequence, journal.freeze()() + results.freeze()())
        journal.close()
        watermark, report = analysis.watermark, analysis.finish()
        seal, seal_hash = journal.seal(results.finish(watermark, report, analysis.snapshot(1)), WRITER_SEAL)
        publish_manifest(folder, saved_manifest(manifest, seal, seal_hash, None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hours", type=float, default=4)
    parser.add_argument("--hz", type=int, default=120)
    parser.add_argument("--scenes", type=int, default=20)
    make(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
