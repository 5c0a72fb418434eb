"""Perfowl beside its peers: the steady cost to the host of an app's CPU, memory and graphics FPS at 1 Hz. Linux only.

The tools take turns, in the order ABBA, at one `busy` virtual iPhone whose app is running. Each is started afresh for
a round, with its lightest documented commands, and prints its lines to a file. Once it has printed every figure and
warmed up, the CPU time of its whole process tree is read from the processes' own clocks over a window, and its PSS at
the end. A round fails unless the tool gave about one sample a second of each figure that the phone really played.
"""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.peers.enclosure import check_host
from benchmarks.peers.install import VERSIONS, Unavailable, install
from benchmarks.peers.tools import GO_IOS, PERFOWL, PYTHON_PEERS, Tool
from benchmarks.peers.trial import Trial, fill_in, run_trial
from benchmarks.results import Bench, Part, Row, abba
from benchmarks.steady import (
    CORE,
    LOCKDOWN,
    TUNNEL,
    WARM_UP_S,
    FailedRound,
    busy_phones,
    median_row,
    scenario_hashes,
)
from perfowl.chaos.recorder import COMMAND
from perfowl.chaos.runner import virtual_phone
from perfowl.chaos.scenario import Scenario

TOOLS = (PERFOWL, *PYTHON_PEERS, GO_IOS)
MOST_OF_THE_LIGHTEST = 0.5

_ROUNDS = 2
# Long enough for Perfowl's slower chores to fall inside. go-ios has no target and no such chores.
_WINDOW_S, _GO_IOS_WINDOW_S = 20, 9
_QUICK_WARM_UP_S, _QUICK_WINDOW_S = 0.5, 2

Rounds = dict[Tool, list[Trial | FailedRound]]


def measure(bench: Bench) -> Part:
    phones = busy_phones(app_running=True)
    try:
        check_host()
    except Unavailable as cause:
        note = f"The peers cannot be kept from real phones and the network without Linux namespaces: {cause}."
        return Part([_ratio_row(way, None, note) for way in phones])
    programs, absent = {PERFOWL: list(COMMAND)}, {}
    for tool in TOOLS[1:]:
        try:
            programs[tool] = [str(install(tool.name, bench.cache))]
        except Unavailable as cause:
            absent[tool] = f"Not installed: {cause}."

    def play(way: str) -> Rounds:
        return _play(
            bench, way, phones[way], {tool: programs[tool] for tool in programs if _commands(tool, way)}
        )

    # Only a quick run, whose figures do not count, plays both phones at once.
    with ThreadPoolExecutor(len(phones)) as pool:
        played = list(pool.map(play, phones) if bench.quick else map(play, phones))

    rows, lightest = [], {}
    for way, rounds in zip(phones, played, strict=True):
        able = [tool for tool in TOOLS if _commands(tool, way)]
        reasons = {tool: absent.get(tool, "") if tool in able else tool.no_tunnel for tool in TOOLS}
        costs = {tool: list(_cost_rows(way, tool, rounds.get(tool), reasons[tool])) for tool in TOOLS}
        cpu = {tool: costs[tool][0].value for tool in able}
        rivals = [tool for tool in PYTHON_PEERS if tool in able]
        if unmeasured := [tool.name for tool in (PERFOWL, *rivals) if cpu[tool] is None]:
            rows.append(_ratio_row(way, None, f"There is no figure for {' or '.join(unmeasured)}."))
        else:
            rival = min(rivals, key=cpu.__getitem__)
            lightest[way] = cpu[rival]
            note = f"Against {rival.name}, " + (
                "the lightest." if rivals[1:] else "the only one that gets there."
            )
            if way == TUNNEL and LOCKDOWN in lightest:
                note += f" Against the lightest on {LOCKDOWN}, it is {cpu[PERFOWL] / lightest[LOCKDOWN]:.2f}."
            rows.append(_ratio_row(way, cpu[PERFOWL] / cpu[rival], note))
        rows += (row for same_measure in zip(*costs.values(), strict=True) for row in same_measure)
    versions = {tool.name: VERSIONS[tool.name] for tool in programs if tool is not PERFOWL}
    return Part(rows, versions, scenario_hashes(phones))


def _commands(tool: Tool, way: str) -> tuple[str, ...]:
    return tool.tunnel_commands if way == TUNNEL else tool.commands


def _play(bench: Bench, way: str, scenario: Scenario, programs: dict[Tool, list[str]]) -> Rounds:
    rounds: Rounds = {tool: [] for tool in programs}
    with virtual_phone(scenario, truth=True) as phone:
        for tool in abba(list(programs), 1 if bench.quick else _ROUNDS):
            commands = fill_in(_commands(tool, way), programs[tool], phone, scenario.app.executable)
            times_s = WARM_UP_S, _GO_IOS_WINDOW_S if tool is GO_IOS else _WINDOW_S
            if bench.quick:
                times_s = _QUICK_WARM_UP_S, _QUICK_WINDOW_S
            with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
                try:
                    rounds[tool].append(run_trial(tool, commands, phone, Path(folder), *times_s))
                except FailedRound as failure:
                    rounds[tool].append(failure)
    return rounds


def _cost_rows(
    way: str, tool: Tool, rounds: list[Trial | FailedRound] | None, why_none: str
) -> Iterator[Row]:
    cpu, pss = f"{way}: CPU of {tool.name}", f"{way}: PSS of {tool.name}"
    if rounds is None:
        yield Row(measure=cpu, value=None, unit=CORE, note=why_none)
        yield Row(measure=pss, value=None, unit="MiB", note=why_none)
        return
    rates = [each.true_per_s for each in rounds if isinstance(each, Trial)]
    note = f"At least {min(rates):.2f} true samples a second. {tool.note}" if rates else tool.note
    yield median_row(cpu, CORE, rounds, lambda trial: trial.cpu_percent, note)
    yield median_row(pss, "MiB", rounds, lambda trial: trial.pss_mib)


def _ratio_row(way: str, ratio: float | None, note: str) -> Row:
    measure = f"{way}: Perfowl's CPU over that of the lightest Python peer"
    return Row(measure=measure, value=ratio, unit="x", at_most=MOST_OF_THE_LIGHTEST, note=note)
