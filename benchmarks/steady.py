"""What the two parts that measure a running tool share: the phones, and the rows made of their rounds."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from benchmarks.results import Row, sha256
from perfowl.chaos.scenario import Scenario, load_scenario

T = TypeVar("T")

LOCKDOWN, TUNNEL = "iOS 16", "iOS 17 tunnel"
CORE = "% of a core"
# The half second puts the window's ends between two samples.
WARM_UP_S = 2.5


class FailedRound(Exception):
    """Its text says why."""


def busy_phones(*, app_running: bool) -> dict[str, Scenario]:
    busy, replace = load_scenario("busy"), msgspec.structs.replace
    busy = replace(busy, app=replace(busy.app, running=app_running))
    return {LOCKDOWN: replace(busy, ios="16.7"), TUNNEL: replace(busy, ios="17.5")}


def scenario_hashes(phones: dict[str, Scenario]) -> dict[str, str]:
    return {
        f"scenario busy, {name}": sha256(msgspec.json.encode(scenario, enc_hook=int))
        for name, scenario in phones.items()
    }


def median_row(
    measure: str,
    unit: str,
    rounds: Sequence[T | FailedRound],
    figure: Callable[[T], float],
    note: str = "",
    at_most: float | None = None,
) -> Row:
    """The median of two rounds is their mean, in which ABBA cancels a drift. A failed round ranks last."""
    values = [None if isinstance(each, FailedRound) else figure(each) for each in rounds]
    middle = statistics.median(math.inf if value is None else value for value in values)
    causes = dict.fromkeys(f"Failed: {each}." for each in rounds if isinstance(each, FailedRound))
    value, note = None if math.isinf(middle) else middle, " ".join([*causes, note]).strip()
    return Row(measure=measure, value=value, unit=unit, at_most=at_most, note=note, rounds=values)
