"""Runs a soak's phones together, audits each, and tells the result."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from perfowl.chaos.scenario import load_scenario
from perfowl.chaos.soak.audit import SHORTEST_JUDGED_S, Audited, audit
from perfowl.chaos.soak.play import play
from perfowl.chaos.soak.schedule import draw
from perfowl.protocol.durations import parse_seconds
from perfowl.protocol.errors import InputError
from perfowl.terminal.output import print_table
from perfowl.terminal.text import clock, printable

# The audit holds a phone's session and truth log in memory: about 1 GiB for each hour.
LONGEST_S = 12 * 3600
SHORTEST_HOST_S = 5

_SHOWN_VIOLATIONS = 20


def soak(duration: str, phones: int, speed: float, scenario: str, out: Path) -> bool:
    """Ctrl-C or SIGTERM ends the recordings early. What there is of them is audited, and the soak fails."""
    length_s, base = parse_seconds(duration) or 0, replace(load_scenario(scenario), speed=speed)
    if not SHORTEST_HOST_S * speed <= length_s <= LONGEST_S:
        raise InputError(
            "bad-duration",
            f"A soak plays at most {LONGEST_S // 3600} h, and takes at least {SHORTEST_HOST_S} s of the "
            "host's time; change --duration or --speed.",
        )
    try:
        out.mkdir(parents=True)
    except OSError as error:
        raise InputError(
            "bad-folder", f"{out} cannot be made: {error.strerror}; give another --out."
        ) from error

    pace = "in real time" if speed == 1 else f"accelerated {speed:g} times"
    print(
        printable(
            f"Soaking {phones} virtual iPhone{'s' * (phones != 1)} for {clock(length_s)}, {pace}, in {out}"
        ),
        flush=True,
    )
    folders, stop = [out / f"phone-{number + 1}" for number in range(phones)], threading.Event()
    before = {n: signal.signal(n, lambda *_: stop.set()) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        with ThreadPoolExecutor(phones) as pool:
            plays = [
                pool.submit(play, draw(base, number, length_s), folder, stop)
                for number, folder in enumerate(folders)
            ]
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    for played in plays:
        played.result()

    passed = not stop.is_set()
    for folder in folders:
        audited = audit(folder)
        _tell(folder.name, audited)
        passed &= not audited.violations
    print("\nInterrupted." if stop.is_set() else "\nNo violation." if passed else "\nThe soak failed.")
    return passed


def _tell(name: str, audited: Audited) -> None:
    outcome = audited.outcome
    recorded = "nothing saved" if audited.device_s is None else f"{clock(audited.device_s)} of device time"
    print(
        f"\n{name}, iOS {outcome.ios}: {recorded} in {clock(outcome.host_s)}, "
        f"{audited.frames:,} frames, {outcome.faults} fault{'s' * (outcome.faults != 1)}"
    )
    _print_growth(audited)
    for invariant, sentence in audited.violations[:_SHOWN_VIOLATIONS]:
        print(printable(f"FAIL  {invariant}: {sentence}"))
    if (more := len(audited.violations) - _SHOWN_VIOLATIONS) > 0:
        print(f"FAIL  and {more} more")


def _print_growth(audited: Audited) -> None:
    if not audited.growth:
        return
    print_table(
        ["Process", "Lives", "Resident MiB", "Private MiB", "Descriptors", "Threads"],
        (
            [
                row.role,
                str(row.lives),
                *(f"{row.late[n] / 2**20:.1f} ({row.rise[n] / 2**20:+.1f})" for n in (0, 1)),
                *(f"{row.late[n]} ({row.rise[n]:+})" for n in (2, 3)),
            ]
            for row in audited.growth
        ),
    )
    print("Each figure is the level at the end, and its rise since the end of the first quarter.")
    if (audited.device_s or 0) < SHORTEST_JUDGED_S:
        print(f"Growth is judged only from {SHORTEST_JUDGED_S // 60} minutes of device time.")
