"""Holds a played round against every invariant."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from perfowl.chaos.campaign.disk import Disk, read_tree
from perfowl.chaos.campaign.invariants import conduct, durability, measurements, recovery
from perfowl.chaos.campaign.play import COMEBACK_S, Played
from perfowl.chaos.campaign.reading import Files, Json
from perfowl.chaos.campaign.stage import SESSION, Stage
from perfowl.chaos.campaign.tap import Call


class Invariant(StrEnum):
    VERIFIES = "saved implies that verify passes"
    COMPLETE = "complete implies that nothing is missing"
    AGREE = "exit status, events and manifest agree"
    KEPT = "the night is never lost"
    DURABLE = "what was acknowledged survives a power cut"
    RECOVERS = "recovery holds all that was checkpointed"
    ONCE = "nothing is counted twice"
    TRUE = "every interval and rate is true and crosses no gap"
    COMES_BACK = "a failed source comes back"
    STOP = "stop ends within one drain and the seal"
    TIDY = "no process, socket or scratch file is left"
    FLAT = "memory, descriptors and threads stay flat"
    NO_HANG = "nothing hangs"
    NO_TRACEBACK = "no traceback"


class Violation(NamedTuple):
    invariant: Invariant
    sentence: str


def breaches(invariant: Invariant, sentences: Iterable[str], where: str = "") -> Iterator[Violation]:
    """An exception from the recorder's code, or from files so odd that they break a check, is a breach too."""
    prefix = f"{where}: " if where else ""
    try:
        for sentence in sentences:
            yield Violation(invariant, prefix + sentence)
    except Exception as error:
        yield Violation(invariant, f"{prefix}the check raised {error!r}")


def audit_folder(
    folder: Path, files: Files, truth: list[Json], owed: int, *, damaged: bool = False
) -> Iterator[Violation]:
    """`owed` is the last record that a checkpoint acknowledged."""
    name = folder.name
    if not damaged:
        yield from breaches(Invariant.DURABLE, durability.statements_hold(files), name)
    if not files.saved:
        owed = max(owed, files.checkpoint.get("sequence", 0))
        yield from breaches(Invariant.RECOVERS, recovery.recovers(folder, files, owed, damaged=damaged), name)
        return
    yield from breaches(Invariant.VERIFIES, recovery.verifies(folder, files), name)
    yield from breaches(Invariant.ONCE, measurements.counted_once(files), name)
    yield from breaches(Invariant.TRUE, measurements.intervals_are_true(files, truth), name)
    yield from breaches(Invariant.TRUE, measurements.samples_are_true(files, truth), name)
    if files.report.get("dataCompleteness") == "complete":
        yield from breaches(Invariant.COMPLETE, measurements.nothing_is_missing(files, truth), name)


def audit(played: Played, stage: Stage) -> Iterator[Violation]:
    trace, disk = stage.trace(), Disk()
    for step in trace:
        disk.apply(step)
    sessions = {folder.name: Files(read_tree(folder)) for folder in sorted(stage.sessions.iterdir())}
    tampered = any(step.call is Call.TAMPERED for step in trace)

    if played.status is None:
        yield Violation(
            Invariant.NO_HANG, f"the recorder never ended; its last event was {played.events[-1:]}"[:300]
        )
    if played.leftovers:
        yield Violation(Invariant.TIDY, ", ".join(played.leftovers))
    if played.never_back:
        yield Violation(
            Invariant.COMES_BACK, f"{COMEBACK_S} s after the last fault: no {', '.join(played.never_back)}"
        )
    yield from breaches(Invariant.NO_TRACEBACK, conduct.fails_cleanly(played, sessions))
    yield from breaches(Invariant.AGREE, conduct.accounts_agree(played, sessions, trace))
    yield from breaches(Invariant.KEPT, conduct.night_is_kept(played, sessions, trace))
    yield from breaches(Invariant.STOP, conduct.stop_is_bounded(played, sessions))
    yield from breaches(Invariant.ONCE, conduct.launches_once(played))
    yield from breaches(Invariant.DURABLE, durability.survives_power_cuts(trace))
    for name, files in sessions.items():
        owed, damaged = durability.acknowledged_sequence(disk, name), tampered and name == SESSION
        yield from audit_folder(stage.sessions / name, files, played.truth, owed, damaged=damaged)
        if (rebuilt := sessions.get(f"{name}-recovered")) and rebuilt.saved:
            held = recovery.holds_the_original(rebuilt, files, owed, damaged=damaged)
            yield from breaches(Invariant.RECOVERS, held, f"{name}-recovered")
