"""Fails a session and a recovery at each of their writes, syncs and renames.

One real run of each is traced. A crash or a power cut leaves only files, so those are rebuilt from the trace
at every step. What follows an error return depends on the code, so each of those takes a real run.
"""

import os
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from perfowl.chaos.campaign.audit import Invariant, Violation, audit_folder, breaches
from perfowl.chaos.campaign.disk import Disk, Ending, Tree, read_tree, subtree, write_tree
from perfowl.chaos.campaign.invariants import durability
from perfowl.chaos.campaign.play import play
from perfowl.chaos.campaign.reading import Files, Json
from perfowl.chaos.campaign.rounds import Trial, Verdict, judge
from perfowl.chaos.campaign.schedule import Schedule
from perfowl.chaos.campaign.stage import SESSION, Stage, open_stage
from perfowl.chaos.campaign.tap import Call, Point, Step
from perfowl.chaos.recorder import COMMAND, PATIENCE_S
from perfowl.chaos.scenario import Display, Scenario, Screenshots
from perfowl.protocol.errors import PerfowlError
from perfowl.store import layout

REBUILT = "rebuilt"

_CALLS = (Call.MKDIR, Call.CREATE, Call.WRITE, Call.SYNC, Call.SYNC_NAME, Call.RENAME)
_SCHEDULE = Schedule(
    Scenario(ios="16.7", display=Display(janks_per_minute=120), screenshots=Screenshots(width=64, height=64)),
    duration_s=2.4,
    arguments=("--no-startup",),
)
# A segment otherwise lasts ten minutes.
_ROTATE_EARLY = "import perfowl.store.segments as segments\nsegments.SEGMENT_CHECKPOINTS = 2\n"
_TRIES = 2
_REPEAT = "perfowl chaos sweep"


class Wreck(NamedTuple):
    """The files of `folder` after an ending, and the promises that had been made by then."""

    folder: str
    ending: Ending
    where: str
    tree: Tree
    owed: int
    broken_promises: list[str]


class Sweep:
    """`preamble` is Python that each of the recorder's processes runs first."""

    def __init__(self, keep: Path, preamble: str = "") -> None:
        self._keep, self._preamble = keep, preamble

    def trace(self, abandon: threading.Event) -> Verdict:
        """The runs without a fault. This comes first."""
        with open_stage() as stage:
            played = play(_SCHEDULE, stage, abandon, _ROTATE_EARLY + self._preamble)
            verdict = judge(played, stage, self._keep / "sweep-no-fault")
            self._traces, self._truth = {SESSION: stage.trace()}, played.truth
            saved = subtree(read_tree(stage.sessions), SESSION)
        if not Files(saved).saved or f"{layout.RAW}/000002.mcap" not in saved:
            cause = played.errors.strip() or "it was too short to close a segment"
            raise PerfowlError("sweep-failed", f"The session without a fault gave nothing to sweep: {cause}")
        self._interrupted = {
            path: saved[path] for path in saved if path not in (layout.MANIFEST, layout.SEAL)
        }
        with open_stage() as stage:
            violations = verdict.violations + self._recover(stage, None)
            self._traces[REBUILT] = stage.trace()
        return msgspec.structs.replace(
            verdict, name="no fault", faults=[], violations=violations, repeat=_REPEAT
        )

    def endings(self, every: int = 1) -> list[Trial]:
        """A wreck that breaks a promise is never skipped."""
        wrecks = [wreck for folder, trace in self._traces.items() for wreck in _wrecks(folder, trace)]
        chosen = [wreck for n, wreck in enumerate(wrecks) if not n % every or wreck.broken_promises]
        return [partial(self._examine, wreck) for wreck in chosen]

    def error_returns(self, every: int = 1, only: str | None = None) -> list[Trial]:
        points = [
            partial(self._fail_session if folder == SESSION else self._fail_recovery, point)
            for folder, trace in self._traces.items()
            for _, point in _numbered(trace)
            if point and only in (None, str(point))
        ]
        return list(points[::every])

    def _examine(self, wreck: Wreck, _: threading.Event) -> Verdict:
        files = Files(wreck.tree)
        with open_stage() as stage:
            folder = stage.sessions / wreck.folder
            write_tree(folder, wreck.tree)
            violations = [Violation(Invariant.DURABLE, sentence) for sentence in wreck.broken_promises]
            violations += audit_folder(folder, files, self._truth, wreck.owed)
            kept = stage.keep(self._keep / "sweep-ending") if violations else None
        outcome = "saved" if files.saved else "recovered" if files.raw else "empty"
        faults = [(f"{wreck.folder}: {wreck.ending}", True)]
        name = f"{wreck.ending} {wreck.where}"
        return Verdict(name, outcome, faults, violations, repeat=f"{_REPEAT} --no-errors", kept=kept)

    def _fail_session(self, point: Point, abandon: threading.Event) -> Verdict:
        # How often a log is written to varies a little from run to run.
        for _ in range(_TRIES):
            with open_stage() as stage:
                played = play(_SCHEDULE, stage, abandon, _ROTATE_EARLY + self._preamble, point)
                verdict = judge(played, stage, self._keep / "sweep-error")
                reached = _has_failed(stage.trace())
            if reached or verdict.violations:
                break
        return _at(point, verdict, reached=reached)

    def _fail_recovery(self, point: Point, _: threading.Event) -> Verdict:
        with open_stage() as stage:
            violations = self._recover(stage, point)
            kept = stage.keep(self._keep / "sweep-error") if violations else None
            outcome = "saved" if Files(subtree(read_tree(stage.sessions), REBUILT)).saved else "unsaved"
            return _at(
                point, Verdict("", outcome, [], violations, kept=kept), reached=_has_failed(stage.trace())
            )

    def _recover(self, stage: Stage, point: Point | None) -> list[Violation]:
        original, rebuilt = stage.folder / SESSION, stage.sessions / REBUILT
        write_tree(original, self._interrupted)
        try:
            ended = subprocess.run(
                [*COMMAND, "recover", original, "--out", rebuilt],
                env={**os.environ, **stage.environment(self._preamble, fail_at=point)},
                capture_output=True,
                text=True,
                timeout=PATIENCE_S,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            return [Violation(Invariant.NO_HANG, "recover never ended")]
        return list(_audit_recovery(ended, stage, self._interrupted, self._truth))


def _audit_recovery(
    ended: subprocess.CompletedProcess[str], stage: Stage, original: Tree, truth: list[Json]
) -> Iterator[Violation]:
    trace, rebuilt = stage.trace(), stage.sessions / REBUILT
    files = Files(read_tree(rebuilt))
    if "Traceback" in ended.stderr:
        yield Violation(Invariant.NO_TRACEBACK, ended.stderr.strip().splitlines()[-1])
    succeeded, complained = files.saved and not ended.returncode, ended.returncode and ended.stderr
    if not (complained if _has_failed(trace) else succeeded):
        yield Violation(
            Invariant.AGREE, f"recover ended with status {ended.returncode}: {ended.stderr.strip()}"
        )
    if rebuilt.exists():
        yield from audit_folder(rebuilt, files, truth, 0)
    if read_tree(stage.folder / SESSION) != original:
        yield Violation(Invariant.RECOVERS, "recovery changed the original")
    if left := [path.name for path in stage.scratch.iterdir()]:
        yield Violation(Invariant.TIDY, ", ".join(left))
    yield from breaches(Invariant.DURABLE, durability.survives_power_cuts(trace))


def _at(point: Point, verdict: Verdict, *, reached: bool) -> Verdict:
    fault = f"{point.path.partition('/')[0]}: an error from {point.call}"
    return msgspec.structs.replace(
        verdict,
        name=f"an error from {point}",
        faults=[(fault, reached)],
        repeat=f"{_REPEAT} --point '{point}'",
    )


def _has_failed(trace: list[Step]) -> bool:
    return any(step.call is Call.FAILED for step in trace)


def _numbered(trace: list[Step]) -> Iterator[tuple[Step, Point | None]]:
    counts = Counter[tuple[Call, str]]()
    for step in trace:
        counts[step.call, step.path] += 1
        yield step, Point(step.call, step.path, counts[step.call, step.path]) if step.call in _CALLS else None


def _wrecks(folder: str, trace: list[Step]) -> Iterator[Wreck]:
    """After every step and in the middle of every write. Endings that leave the same are given once."""
    disk, seen = Disk(), set[object]()
    for step, point in _numbered(trace):
        name = point or f"{step.call} {step.path}"
        parts = {f"after `{name}`": step}
        if half := len(step.data) // 2:
            parts = {
                f"half way through `{name}`": msgspec.structs.replace(step, data=step.data[:half]),
                f"after `{name}`": msgspec.structs.replace(step, data=step.data[half:]),
            }
        for where, part in parts.items():
            disk.apply(part)
            for ending in Ending:
                tree, owed = (
                    subtree(disk.left_by(ending), folder),
                    durability.acknowledged_sequence(disk, folder),
                )
                broken = list(durability.promises_are_kept(Files(tree), disk, folder))
                if (state := (frozenset(tree.items()), owed, *broken)) not in seen:
                    seen.add(state)
                    yield Wreck(folder, ending, where, tree, owed, broken)
