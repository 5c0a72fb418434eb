"""Everything on at 120 Hz: what `perfowl record --json` costs the host while it records the `busy` virtual iPhone.

Each round is a whole session with a traced cold launch, with screenshots off or at their default, in the order ABBA.
After a warm-up, the CPU time of the whole process tree is read from the processes' own clocks over a window, and its
PSS at the end. The screenshots' cost is the difference, since the link carries their bytes too. A round fails unless
its session is complete, verifies by a full replay, and holds the frames and screenshots that its length calls for.
"""

import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.results import Bench, Part, Row, abba
from benchmarks.steady import CORE, WARM_UP_S, FailedRound, busy_phones, median_row, scenario_hashes
from perfowl.api.session import Session
from perfowl.chaos.footprint import Cost, Meter
from perfowl.chaos.recorder import recorder
from perfowl.chaos.runner import VirtualPhone, virtual_phone
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.sources import Actor
from perfowl.verification import REPLAYED, verify

MOST_CPU_PERCENT = 5

OFF, ON = "off", "preview"
_ROUNDS = 2
# Without screenshots, the slower chores count and must fall inside. With them, every second is much alike.
_WINDOW_S = {OFF: 20, ON: 12}
_QUICK_WARM_UP_S, _QUICK_WINDOW_S = 1.5, 2
# The phone draws a few late frames, and sends a screenshot only when asked.
_LEAST_SHARE = 0.9


class Recorded(NamedTuple):
    start_s: float
    cost: Cost

    @property
    def cpu_percent(self) -> float:
        return sum(self.cost.cpu_percent.values())

    @property
    def pss_mib(self) -> float:
        return sum(self.cost.pss_mib.values())


Rounds = list[Recorded | FailedRound]


def measure(bench: Bench) -> Part:
    phones, rows = busy_phones(app_running=False), []
    for way, scenario in phones.items():
        rounds: dict[str, Rounds] = {OFF: [], ON: []}
        with virtual_phone(scenario) as phone:
            for screenshots in abba((OFF, ON), 1 if bench.quick else _ROUNDS):
                times_s = WARM_UP_S, _WINDOW_S[screenshots]
                if bench.quick:
                    times_s = _QUICK_WARM_UP_S, _QUICK_WINDOW_S
                with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
                    try:
                        recorded = _record(phone, Path(folder), screenshots, *times_s)
                        _check(Path(folder), screenshots, sum(times_s), scenario.display.refresh_hz)
                    except FailedRound as failure:
                        rounds[screenshots].append(failure)
                    else:
                        rounds[screenshots].append(recorded)
        rows += _rows(way, rounds[OFF], rounds[ON])
    return Part(rows, inputs=scenario_hashes(phones))


def _record(
    phone: VirtualPhone, folder: Path, screenshots: str, warm_up_s: float, window_s: float
) -> Recorded:
    began = time.monotonic()
    with recorder(phone, folder, ["--screenshots", screenshots], snapshots=False) as watched:
        if not watched.until(lambda: watched.of_kind("recording")):
            raise FailedRound(f"it never began to record: {watched.errors.strip()[-300:]}")
        start_s = time.monotonic() - began
        time.sleep(warm_up_s)
        meter = Meter(watched.process.pid)
        time.sleep(window_s)
        roles = {event["pid"]: event["name"] for event in watched.of_kind("actor_started")}
        roles[watched.process.pid] = Actor.SUPERVISOR
        cost = meter.read(lambda pid: roles.get(pid, "template"))
        watched.process.send_signal(signal.SIGTERM)
        try:
            status = watched.wait()
        except subprocess.TimeoutExpired:
            raise FailedRound("it did not stop") from None
        if status:
            raise FailedRound(f"it ended with status {status}: {watched.errors.strip()[-300:]}")
    return Recorded(start_s, cost)


def _check(folder: Path, screenshots: str, length_s: float, refresh_hz: float) -> None:
    try:
        verified, session = verify(folder), Session(folder)
        counts = {"frames": (len(session.frames()), refresh_hz * length_s)}
        if screenshots == ON:
            # The first waits a second for the launch, and the stop may overtake the last.
            counts["screenshots"] = (
                sum(shot.stored is not None for shot in session.screenshots()),
                length_s - 2,
            )
    except PerfowlError as error:
        raise FailedRound(error.sentence.rstrip(".")) from None
    if (verified.integrity_mode, verified.data_completeness) != (REPLAYED, "complete"):
        raise FailedRound(f"the session is {verified.data_completeness} and {verified.integrity_mode}")
    for name, (count, due) in counts.items():
        if count < _LEAST_SHARE * due:
            raise FailedRound(f"the session has only {count} {name}")


def _rows(way: str, off: Rounds, on: Rounds) -> Iterator[Row]:
    roles_off, roles_on = _cpu_by_role(off), _cpu_by_role(on)
    yield median_row(
        f"{way}: CPU with everything on but screenshots",
        CORE,
        off,
        lambda each: each.cpu_percent,
        _listed(roles_off),
        MOST_CPU_PERCENT,
    )
    added = [
        next((each for each in pair if isinstance(each, FailedRound)), pair)
        for pair in zip(off, on, strict=True)
    ]
    yield median_row(
        f"{way}: CPU that screenshots add, 3 MB a second",
        CORE,
        added,
        lambda pair: pair[1].cpu_percent - pair[0].cpu_percent,
        _listed({role: percent - roles_off.get(role, 0) for role, percent in roles_on.items() if roles_off}),
    )
    for name, rounds in (("without", off), ("with", on)):
        measure = f"{way}: PSS {name} screenshots"
        if any(isinstance(each, Recorded) and not each.cost.pss_mib for each in rounds):
            yield Row(measure=measure, value=None, unit="MiB", note="Only Linux gives a process's PSS.")
        else:
            yield median_row(measure, "MiB", rounds, lambda each: each.pss_mib)
    yield median_row(f"{way}: command to the `recording` event", "s", off + on, lambda each: each.start_s)


def _cpu_by_role(rounds: Rounds) -> dict[str, float]:
    costs = [each.cost.cpu_percent for each in rounds if isinstance(each, Recorded)]
    return {role: statistics.mean(cost.get(role, 0) for cost in costs) for role in set().union(*costs)}


def _listed(percents: dict[str, float]) -> str:
    ranked = sorted(percents, key=percents.__getitem__, reverse=True)
    return ", ".join(f"{role} {percents[role]:.2f}" for role in ranked)
