"""Holds one phone's soak, from its files alone, against the truth log and the limits on growth."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from perfowl.chaos.campaign.audit import Invariant, Violation, audit_folder
from perfowl.chaos.campaign.disk import read_tree
from perfowl.chaos.campaign.reading import Files, Json
from perfowl.chaos.campaign.schedule import TEMPLATE
from perfowl.chaos.soak.play import OUTCOME, SAMPLES, SESSION, TRUTH, Outcome, Sample
from perfowl.protocol.sources import Actor, Source

MOST_GROWTH_BYTES = 5 << 20
# Before this, processes are still touching their code and filling their bounded caches.
SHORTEST_JUDGED_S = 600
# The longest fault, the reconnection after it, and the battery's 20 s between readings.
_SILENCE_S = 75
_PLAYED_LOSSES = ("signposts-lost",)
_LASTING_ROLES = {TEMPLATE, *Actor} - {Actor.CORE_PROFILE}
_WINDOW_SHARE = 0.1
_DEATHS = ("crash", "jetsam")


class Level(NamedTuple):
    resident_bytes: int
    private_bytes: int
    descriptors: int
    threads: int


class Growth(NamedTuple):
    """Medians, around the end of the first quarter and over the last tenth. `lives` counts the role's processes."""

    role: str
    lives: int
    early: Level
    late: Level

    @property
    def rise(self) -> Level:
        return Level(*(late - early for early, late in zip(self.early, self.late, strict=True)))


class Audited(NamedTuple):
    outcome: Outcome
    device_s: float | None
    frames: int
    growth: list[Growth]
    violations: list[Violation]


def audit(folder: Path) -> Audited:
    outcome = msgspec.json.decode((folder / OUTCOME).read_bytes(), type=Outcome)
    samples = msgspec.json.Decoder(Sample).decode_lines((folder / SAMPLES).read_bytes())
    truth = msgspec.json.Decoder(Json).decode_lines((folder / TRUTH).read_bytes().rpartition(b"\n")[0])
    files, growth = Files(read_tree(folder / SESSION)), list(measure_growth(samples))
    if not files.saved or outcome.status not in (0, 3):
        lost = f"the recorder ended with status {outcome.status}: {outcome.errors.strip()}"
        return Audited(outcome, None, 0, growth, [Violation(Invariant.KEPT, lost)])

    device_s = files.report["timeline"]["cutoffS"]
    violations = [
        *audit_folder(folder / SESSION, files, truth, owed=0),
        *(Violation(Invariant.COMES_BACK, sentence) for sentence in _silences(files, outcome.speed)),
        *(Violation(Invariant.TRUE, sentence) for sentence in _miscounted_deaths(files, truth)),
    ]
    if device_s < outcome.planned_s:
        violations.append(
            Violation(Invariant.KEPT, f"it ended at {device_s:.0f} s of {outcome.planned_s:.0f} s")
        )
    if outcome.keeps_link:
        violations += (Violation(Invariant.KEPT, sentence) for sentence in _unplayed_losses(files))
    if "Traceback" in outcome.errors:
        violations.append(Violation(Invariant.NO_TRACEBACK, outcome.errors.strip().splitlines()[-1]))
    if device_s >= SHORTEST_JUDGED_S:
        violations += (Violation(Invariant.FLAT, s) for s in _unflat(growth, keeps_link=outcome.keeps_link))
    return Audited(outcome, device_s, len(files.frames), growth, violations)


def measure_growth(samples: list[Sample]) -> Iterator[Growth]:
    """In a soak of four hours, this compares hour 1 with hour 4."""
    by_role = defaultdict(list)
    for sample in samples:
        by_role[sample.role].append(sample)
    length_s = samples[-1].host_s if samples else 0
    width_s = _WINDOW_SHARE * length_s
    for role, taken in sorted(by_role.items()):
        early = [s for s in taken if abs(s.host_s - length_s / 4) <= width_s / 2]
        late = [s for s in taken if s.host_s >= length_s - width_s]
        if early and late:
            yield Growth(role, len({s.footprint.pid for s in taken}), _level(early), _level(late))


def _level(samples: list[Sample]) -> Level:
    """Where private memory cannot be read, resident memory stands in, which is never less."""
    levels = [
        Level(f.resident_bytes, f.private_bytes or f.resident_bytes, f.descriptors, f.threads)
        for f in (sample.footprint for sample in samples)
    ]
    return Level(*map(statistics.median_low, zip(*levels, strict=True)))


def _unflat(growth: list[Growth], *, keeps_link: bool) -> Iterator[str]:
    for role in sorted(_LASTING_ROLES - {row.role for row in growth}):
        yield f"{role} was not measured"
    for row in growth:
        yield from excesses(row)
        # A process that leaks and is replaced would look flat.
        if keeps_link and row.lives > 1:
            yield f"{row.role} was started {row.lives} times"


def excesses(growth: Growth) -> Iterator[str]:
    rise = growth.rise
    if (memory_bytes := max(rise.resident_bytes, rise.private_bytes)) > MOST_GROWTH_BYTES:
        yield f"{growth.role} grew by {memory_bytes / 2**20:.1f} MiB"
    for name in ("descriptors", "threads"):
        if getattr(rise, name) > 0:
            yield f"{growth.role} went from {getattr(growth.early, name)} {name} to {getattr(growth.late, name)}"


def _silences(files: Files, speed: float) -> Iterator[str]:
    """No metric that was ever measured is away for longer than a fault explains, but for the one launch."""
    cutoff_s = files.report["timeline"]["cutoffS"]
    for row in files.report["coverage"]:
        if not row["coverage"] or Source.STARTUP in row["sourceIDs"]:
            continue
        windows = row["coverage"]
        resumptions = [*(window["startS"] for window in windows[1:]), cutoff_s]
        for window, resumed_s in zip(windows, resumptions, strict=True):
            if resumed_s - window["endS"] > _SILENCE_S * speed:
                yield f"{row['metricID']} is missing from {window['endS']:.0f} s to {resumed_s:.0f} s"


def _unplayed_losses(files: Files) -> Iterator[str]:
    for problem in files.report["problems"]:
        if problem["losesData"] and problem["reason"] not in _PLAYED_LOSSES:
            yield f"{problem['source']} lost data on a sound link: {problem['sentence']}"


def _miscounted_deaths(files: Files, truth: list[Json]) -> Iterator[str]:
    for kind in _DEATHS:
        played = sum(event["kind"] == "exit" and event["cause"] == kind for event in truth)
        reported = sum(incident["kind"] == kind for incident in files.report["incidents"])
        if played != reported:
            yield f"the app died by {kind} {played} times, and the report has {reported}"
