"""Runs rounds, several at a time, and gives a verdict on each."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path

import msgspec

from perfowl.chaos.campaign.audit import Violation, audit
from perfowl.chaos.campaign.play import Played, play
from perfowl.chaos.campaign.schedule import Schedule, draw
from perfowl.chaos.campaign.stage import Stage, open_stage
from perfowl.chaos.campaign.tap import TAMPERING, Call


class Verdict(msgspec.Struct, frozen=True):
    """`faults` says of each fault that was drawn whether it took effect. `repeat` is a command."""

    name: str
    outcome: str
    faults: list[tuple[str, bool]]
    violations: list[Violation]
    schedule: list[str] = []
    repeat: str = ""
    kept: Path | None = None


# It gives up when the event is set.
Trial = Callable[[threading.Event], Verdict]


def run_trials(trials: Iterable[Trial], jobs: int) -> Generator[Verdict, None, None]:
    """In the order that they end. Closing this early ends the running ones and removes their files."""
    abandon, pool = threading.Event(), ThreadPoolExecutor(jobs)
    try:
        for future in as_completed([pool.submit(trial, abandon) for trial in trials]):
            yield future.result()
    finally:
        abandon.set()
        pool.shutdown(cancel_futures=True)


def campaign(seed: int, numbers: Iterable[int], keep: Path) -> list[Trial]:
    def run_round(number: int, abandon: threading.Event) -> Verdict:
        verdict = try_schedule(draw(seed, number), keep / f"seed-{seed}-round-{number}", abandon)
        repeat = f"perfowl chaos run --seed {seed} --round {number}"
        return msgspec.structs.replace(verdict, name=f"round {number}", repeat=repeat)

    return [partial(run_round, number) for number in numbers]


def try_schedule(schedule: Schedule, keep: Path, abandon: threading.Event, preamble: str = "") -> Verdict:
    with open_stage() as stage:
        return judge(play(schedule, stage, abandon, preamble), stage, keep)


def judge(played: Played, stage: Stage, keep: Path) -> Verdict:
    """After a violation, the round's files are copied to `keep`."""
    violations, kept = list(audit(played, stage)), None
    if violations:
        for name, lines in (("events.jsonl", played.events), ("truth.jsonl", played.truth)):
            (stage.folder / name).write_bytes(msgspec.json.Encoder().encode_lines(lines))
        (stage.folder / "stderr.txt").write_text(played.errors, encoding="utf-8")
        kept = stage.keep(keep)
    return Verdict(
        keep.name, _outcome(played), _faults(played, stage), violations, played.schedule.lines(), kept=kept
    )


def _outcome(played: Played) -> str:
    if played.supervisor_killed:
        return "killed"
    if played.status in (0, 3):
        return "partial" if played.status else "complete"
    if played.of_kind("session_saved"):
        return "continued"
    if played.of_kind("session_recovered"):
        return "recovered"
    return "unsaved" if played.of_kind("recording") else "not started"


def _faults(played: Played, stage: Stage) -> list[tuple[str, bool]]:
    schedule = played.schedule
    began = {event["number"] for event in played.truth if event["kind"] == "fault"}
    faults = [(f"phone {fault.kind}", n in began) for n, fault in enumerate(schedule.scenario.faults)]
    faults += [(strike.name, strike in played.landed) for strike in schedule.strikes]
    if storage := schedule.storage:
        tampered = any(step.call is Call.TAMPERED for step in stage.trace())
        faults.append((storage.fault, tampered if storage.fault in TAMPERING else played.storage_armed))
    faults.append((f"stop by {schedule.stop_by}", bool(played.of_kind("stopping"))))
    if played.comeback_checked:
        faults.append(("wait for the sources to come back", True))
    if played.stopped_early:
        faults.append(("stop a start that stalls", True))
    return faults
