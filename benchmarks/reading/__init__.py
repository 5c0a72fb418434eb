"""Every command, Python call and HTTP route that reads a saved session, on a generated minute and on four hours.

The sessions have every source, 120 Hz, a screenshot each second, 20 scenes, a gap and two deaths. Each command and
call is a new process, run once: its time is by the wall clock and includes Python's start, and its memory is
the peak resident size. Iterators are read to their ends. The routes are asked of one `perfowl serve`.
`compare` is given three sessions a side, which differ only in their ids.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.reading import calls, routes, sessions
from benchmarks.reading.calls import Cost
from benchmarks.results import Bench, Part, Row, percentile, sha256
from perfowl.store import layout

LEAST_TIMES_REAL_TIME = 500
# A minute fills neither the buffers nor the order index, which may take this much.
MOST_GROWTH_MIB = 16
COMPARED = 6
START_ROUNDS = 3


def _costs(session: Path, home: Path) -> dict[str, Cost | str]:
    out, budgets = home / "out", home / "budgets.toml"
    twins = [sessions.twin(session, home / "sessions" / f"run-{number}") for number in range(COMPARED)]
    budgets.write_text(calls.BUDGETS)
    commands = calls.streaming(session, out) | calls.others(session, twins, budgets)
    costs = {name: calls.run(arguments, out) for name, arguments in commands.items()}
    costs.update(routes.costs(home, [twin.name for twin in twins]))
    shutil.rmtree(home)
    return costs


def _length(minutes: int) -> str:
    return f"{minutes} min" if minutes % 60 else f"{minutes // 60} h"


def _rows(name: str, short: Cost | str, long: Cost | str, minutes: int, *, judged: bool) -> Iterator[Row]:
    """A quick run reads only the minute, which says nothing of speed or growth."""
    length = _length(minutes)
    if isinstance(short, str) or isinstance(long, str):
        failures = (f"{at}: {why}" for at, why in (("1 min", short), (length, long)) if isinstance(why, str))
        yield Row(measure=f"`{name}` ran", value=None, unit="", at_least=1, note=" ".join(failures))
        return
    times = f"CPU {long.cpu_s:.2f} s. At 1 min: {short.wall_s:.2f} s, CPU {short.cpu_s:.2f} s"
    yield Row(measure=f"`{name}`, {length}: time", value=long.wall_s, unit="s", note=times)
    sizes = f"At 1 min: {short.peak_mib:.0f} MiB"
    yield Row(measure=f"`{name}`, {length}: peak memory", value=long.peak_mib, unit="MiB", note=sizes)
    if judged and minutes > 1:
        speed, least = 60 * minutes / long.wall_s, LEAST_TIMES_REAL_TIME
        yield Row(measure=f"`{name}`, {length}: speed", value=speed, unit="times real time", at_least=least)
        yield Row(
            measure=f"`{name}`, 1 min to {length}: growth of peak memory",
            value=long.peak_mib - short.peak_mib,
            unit="MiB",
            at_most=MOST_GROWTH_MIB,
        )


def against_a_minute(bench: Bench, minutes: int) -> Part:
    folders = {length: sessions.generated(bench.cache, length) for length in (1, minutes)}
    costs = {length: _costs(folder, bench.scratch / "home") for length, folder in folders.items()}
    short, long = costs[1], costs[minutes]
    judged = calls.streaming(bench.scratch, bench.scratch)
    rows = [
        row for name in long for row in _rows(name, short[name], long[name], minutes, judged=name in judged)
    ]
    seals = {
        f"seal of the session of {_length(length)}": sha256((folder / layout.SEAL).read_bytes())
        for length, folder in folders.items()
    }
    return Part(rows, inputs=seals)


def _start_rows(bench: Bench) -> Iterator[Row]:
    for name, arguments in calls.WITHOUT_SESSION.items():
        costs = [
            calls.run(arguments, bench.scratch / "out") for _ in range(1 if bench.quick else START_ROUNDS)
        ]
        rounds = [None if isinstance(cost, str) else cost.wall_s for cost in costs]
        failure = next((cost for cost in costs if isinstance(cost, str)), None)
        note = failure or f"Peak {max(cost.peak_mib for cost in costs):.0f} MiB"
        yield Row(measure=f"`{name}`: time", value=percentile(rounds, 50), unit="s", note=note, rounds=rounds)


def measure(bench: Bench) -> Part:
    part = against_a_minute(bench, 1 if bench.quick else 4 * 60)
    return Part([*part.rows, *_start_rows(bench)], inputs=part.inputs)
