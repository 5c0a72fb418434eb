"""What befalls each phone of a soak, and when."""

import itertools
from typing import Any, NamedTuple

from msgspec.structs import replace

from perfowl.chaos.scenario import Duration, Fault, FaultKind, Scenario
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.sources import Actor

PERIOD_S = 180
# A report lists 200 windows and incidents, and the audit needs them all.
MOST_FAULTS = 80
# Long enough to notice a dead link, back off and connect again.
_LEAST_HOST_S = 60
RELEASES = ("17.5", "16.7", "26.0", "18.5")


def _seconds(value: float) -> Duration:
    return Duration(round(value * SECOND_NS))


def _fault(kind: FaultKind, lasts_s: float | None = None, **keys: Any) -> Fault:
    return Fault(kind, None, None if lasts_s is None else _seconds(lasts_s), **keys)


# The recorder's processes outlive these.
_OF_THE_APP: tuple[Fault | Actor, ...] = (
    _fault(FaultKind.APP_CRASH, 2),
    _fault(FaultKind.BACKGROUND, 10, suspend_after_ns=_seconds(4)),
    _fault(FaultKind.SIGNPOST_LOSS, 1),
    _fault(FaultKind.APP_JETSAM, 2),
    _fault(FaultKind.STILL_SCREEN, 10),
    _fault(FaultKind.RESOURCE_REPORT),
    _fault(FaultKind.CLOCK_STEP, 10),
    _fault(FaultKind.MEMORY_WARNING),
)
# An actor stands for its SIGKILL.
_OF_THE_LINK: tuple[Fault | Actor, ...] = (
    _fault(FaultKind.UNPLUG, 5),
    Actor.DVT,
    _fault(FaultKind.INSTRUMENTS_KILLED),
    Actor.ACTIVITY_TRACE,
    _fault(FaultKind.SLEEP, 5),
    Actor.LINK,
    _fault(FaultKind.BLACK_HOLE, 20),
    Actor.SCREENSHOTS,
    _fault(FaultKind.REBOOT, 10, relaunch_after_ns=_seconds(2)),
    _fault(FaultKind.CONNECTION_RESET, channel="sysmontap"),
)


class Kill(NamedTuple):
    device_s: float
    actor: Actor


class Schedule(NamedTuple):
    scenario: Scenario
    kills: list[Kill]
    length_s: float
    keeps_link: bool


def draw(base: Scenario, number: int, length_s: float) -> Schedule:
    """The first phone keeps its connections, so that each of its processes lives for the whole soak."""
    mixed = itertools.chain.from_iterable(zip(_OF_THE_LINK, itertools.cycle(_OF_THE_APP)))
    deck = itertools.islice(itertools.cycle(mixed if number else _OF_THE_APP), 6 * max(0, number - 1), None)
    period_s = min(max(PERIOD_S, _LEAST_HOST_S * base.speed, length_s / MOST_FAULTS), length_s / 2)
    # The last leaves a period and a half to recover in.
    moments = [period_s * (turn + 0.5) for turn in range(int(length_s / period_s) - 1)]
    faults, kills = list(base.faults), []
    for at_s, card in zip(moments, deck, strict=False):
        if isinstance(card, Actor):
            kills.append(Kill(at_s, card))
        else:
            # It lasts as long on the host at any speed, since the recorder's deadlines run on the host's time.
            lasts_ns = card.duration_ns and _seconds(card.duration_ns * base.speed / SECOND_NS)
            faults.append(replace(card, at_ns=_seconds(at_s), duration_ns=lasts_ns))
    scenario = replace(
        base,
        ios=RELEASES[number % len(RELEASES)],
        seed=base.seed + number,
        device=replace(base.device, udid=""),
        faults=tuple(faults),
    )
    return Schedule(scenario, kills, length_s, keeps_link=not number)
