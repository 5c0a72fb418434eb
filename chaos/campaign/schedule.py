"""What befalls one round. It follows from the seed and the round's number alone."""

import itertools
import random
from enum import StrEnum
from typing import Any

import msgspec

from perfowl.chaos.campaign.tap import TAMPERING, DiskFault
from perfowl.chaos.scenario import App, Display, Duration, Fault, FaultKind, Scenario, Screenshots
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.sources import Actor
from perfowl.store import layout

TEMPLATE = "template"
# The session does not outlive these.
VITAL = (Actor.SUPERVISOR, Actor.WRITER, Actor.REPORT)

# One release for each transport, and for each shape of the frame signpost.
_RELEASES = ("15.8", "16.7", "17.2", "17.5", "18.4", "26.0", "27.0")
_VICTIMS = (
    *(f"{folder}/000001.mcap" for folder in (layout.RAW, layout.DERIVED)),
    f"{layout.ATTACHMENTS}/000001.tar",
    *layout.INDEXES,
    layout.PLAN,
)
_TAILS = (FaultKind.TAP_NO_END, FaultKind.TAP_LATE_END, FaultKind.TAP_ENDLESS, FaultKind.TAP_SILENT_END)
# A phone that tells no continuous time shows a sleep only as a clock that is behind the host's.
_SHORTEST_SLEEP = Duration(SECOND_NS // 2)
_SEAL_DRAFTS = (layout.FINAL, layout.SEAL)
_KEY_CHOICES: dict[str, tuple[object, ...]] = {
    "pid": ("new", "same", "reused"),
    "report": (True, False),
    "report_after_ns": (Duration(SECOND_NS // 10), Duration(SECOND_NS)),
    "suspend_after_ns": (None, Duration(SECOND_NS // 5)),
    "relaunch_after_ns": (None, Duration(SECOND_NS // 5)),
    "delay_ns": (Duration(SECOND_NS // 2), Duration(3 * SECOND_NS)),
    "count": (None, 1, 2),
    "channel": ("all", "activity-trace", "core-profile", "sysmontap"),
    "selector": ("systemInformation", "machTimeInfo", "runningProcesses", "takeScreenshot"),
    "seconds": (3600.0, -3600.0, 0.5),
    # The whole trace is read back for the audit, so a full flood has a trial of its own.
    "mb_per_s": (2.0,),
}


class Phase(StrEnum):
    PREPARING = "preparing"
    STARTING = "starting"
    RECORDING = "recording"
    STOPPING = "stopping"
    SEALING = "sealing"


# About how long each takes. The seal is too quick to aim at, so the tap holds it until its faults are in.
_PHASE_S = dict(zip(Phase, (1.5, 0.15, 1.8, 0.02, 0.0), strict=True))


class Blow(StrEnum):
    KILL = "SIGKILL"
    PAUSE = "SIGSTOP then SIGCONT"
    FREEZE = "SIGSTOP"


class StopBy(StrEnum):
    DURATION = "duration"
    SIGINT = "SIGINT"
    SIGTERM = "SIGTERM"


class Moment(msgspec.Struct, frozen=True):
    phase: Phase
    delay_s: float = 0

    def __str__(self) -> str:
        return f"{self.delay_s:g} s into {self.phase}"


class Strike(msgspec.Struct, frozen=True):
    """A frozen supervisor is killed after `lasts_s`, since nothing else would ever end it."""

    blow: Blow
    target: str
    at: Moment
    lasts_s: float = 0

    @property
    def name(self) -> str:
        return f"{self.blow} {self.target}"

    def __str__(self) -> str:
        return f"{self.name}, {self.at}" + (f", for {self.lasts_s:g} s" if self.blow is Blow.PAUSE else "")


class Storage(msgspec.Struct, frozen=True):
    fault: DiskFault
    at: Moment
    lasts_s: float | None = None
    victim: str = ""

    def __str__(self) -> str:
        lasts = f", for {self.lasts_s:g} s" if self.lasts_s else ""
        return f"{self.fault} {self.victim}".strip() + f", {self.at}{lasts}"


class Schedule(msgspec.Struct, frozen=True):
    """A signal with no `stop_at` waits until the faults are over and every source has come back."""

    scenario: Scenario
    stop_by: StopBy = StopBy.DURATION
    duration_s: float | None = 2
    stop_at: Moment | None = None
    arguments: tuple[str, ...] = ()
    strikes: tuple[Strike, ...] = ()
    storage: Storage | None = None
    seal_draft: str = layout.FINAL

    def lines(self) -> list[str]:
        planned = [] if self.duration_s is None else ["--duration", f"{self.duration_s:g}s"]
        when = self.stop_at or "once every source is back"
        return [
            " ".join([f"iOS {self.scenario.ios}: record", *planned, *self.arguments]),
            *(f"phone: {_describe(fault)}" for fault in self.scenario.faults),
            *map(str, filter(None, [*self.strikes, self.storage])),
            *([] if self.stop_by is StopBy.DURATION else [f"stop by {self.stop_by}, {when}"]),
        ]


def _describe(fault: Fault) -> str:
    begins = "from the start" if fault.at_ns is None else f"at {fault.at_ns / SECOND_NS:g} s"
    lasts = "" if fault.duration_ns is None else f" for {fault.duration_ns / SECOND_NS:g} s"
    keys = [
        f"{field.removesuffix('_ns')}={value / SECOND_NS if field.endswith('_ns') else value}"
        for field in _KEY_CHOICES
        if field.removesuffix("_ns") in fault.kind.keys and (value := getattr(fault, field)) is not None
    ]
    return " ".join(filter(None, [fault.kind, fault.variant, *keys, begins])) + lasts


def _exists(target: str, phase: Phase) -> bool:
    if target in (Actor.WRITER, Actor.REPORT):
        return phase is not Phase.PREPARING
    return target in (Actor.SUPERVISOR, TEMPLATE) or phase is not Phase.SEALING


PhoneCard = tuple[FaultKind, str]
StrikeCard = tuple[Blow, str, Phase]
DiskCard = tuple[DiskFault, Phase]
Card = PhoneCard | StrikeCard | DiskCard

_PHONE: list[Card] = [(kind, variant) for kind in FaultKind for variant in kind.variants or [""]]
_STRIKES: list[Card] = [
    (blow, target, phase)
    for blow, target, phase in itertools.product(Blow, (*Actor, TEMPLATE), Phase)
    if _exists(target, phase)
]
_DISK: list[Card] = [
    (fault, phase)
    for fault, phase in itertools.product(DiskFault, Phase)
    if phase is not Phase.PREPARING or fault not in TAMPERING
]
# Each round leads with the next card of a shuffled deck, so this many rounds in a row leave no fault out.
DECK = (*_PHONE, *_STRIKES, *_DISK)


def draw(seed: int, number: int) -> Schedule:
    """Rounds are numbered from 1."""
    lap, place = divmod(number - 1, len(DECK))
    dice = random.Random(f"{seed} round {number}")
    cards = [random.Random(f"{seed} lap {lap}").sample(DECK, len(DECK))[place]]
    for suit in dice.choices([_PHONE, _STRIKES, _DISK], [14, 5, 1], k=dice.randrange(4)):
        cards.append(dice.choice(suit))

    faults: list[Fault] = []
    strikes: list[Strike] = []
    storage = None
    for card in cards:
        match card:
            case (FaultKind() as kind, str(variant)):
                faults.append(_phone_fault(dice, kind, variant))
            case (Blow() as blow, str(target), Phase() as phase):
                strike = Strike(blow, target, _moment(dice, phase), _seconds(dice, 0.2, 2.5))
                # These two clean up after each other, so nothing could if both were gone.
                if not any({target, other.target} == {Actor.SUPERVISOR, TEMPLATE} for other in strikes):
                    strikes.append(strike)
            case (DiskFault() as fault, Phase() as phase):
                storage = storage or _storage(dice, fault, phase)

    launch = dice.choices(["cold", "normal", "attach"], [6, 1, 1])[0]
    running = launch == "attach" or dice.random() < 0.2
    # With the app already running, the phone's faults count from power-on and so fall in the preparation.
    if cards[0] in _PHONE:
        launch, running = "cold", False
    # The kernel trace would otherwise end with the launch, before most of its faults are due.
    aimed_at_trace = any(strike.target == Actor.CORE_PROFILE for strike in strikes) or any(
        "kernel" in fault.kind or Actor.CORE_PROFILE in (fault.variant, fault.channel) for fault in faults
    )
    tracing = ("--compare-frames", "5s") if aimed_at_trace else ()
    scenario = Scenario(
        ios=dice.choice(_RELEASES),
        seed=dice.randrange(1 << 32),
        # Uneven frames, so that an interval in the wrong place cannot pass for the right one.
        display=Display(refresh_hz=dice.choice([60.0, 120.0]), janks_per_minute=120),
        app=App(running=running, memory_noise_mb=5, cpu_noise_percent=10),
        screenshots=Screenshots(width=128, height=256),
        faults=tuple(faults),
    )
    on_exit = dice.choices(["wait", "relaunch", "stop"], [4, 2, 1])[0]
    stop_by = dice.choices(list(StopBy), [2, 2, 2])[0]
    stop_at, duration_s = None, dice.choice([None, 3600.0, 3600.0])
    if stop_by is StopBy.DURATION:
        duration_s = _seconds(dice, 2, 3.5)
    elif dice.random() < 0.3:
        # The leading fault must still have its turn.
        leads_early = cards[0][-1] in (Phase.PREPARING, Phase.STARTING)
        stop_at = _moment(dice, dice.choice(list(Phase)[:3])) if leads_early else Moment(Phase.RECORDING, 2)
    return Schedule(
        scenario=scenario,
        stop_by=stop_by,
        duration_s=duration_s,
        stop_at=stop_at,
        arguments=("--launch", launch, "--on-exit", on_exit, *tracing),
        strikes=tuple(strikes),
        storage=storage,
        seal_draft=layout.FINAL if storage and storage.victim else dice.choice(_SEAL_DRAFTS),
    )


def _seconds(dice: random.Random, least: float, most: float) -> float:
    return round(dice.uniform(least, most), 3)


def _moment(dice: random.Random, phase: Phase) -> Moment:
    return Moment(phase, _seconds(dice, 0, _PHASE_S[phase]))


def _phone_fault(dice: random.Random, kind: FaultKind, variant: str) -> Fault:
    def time(least: float, most: float, chance: float) -> Duration | None:
        drawn = Duration(round(_seconds(dice, least, most) * SECOND_NS))
        return drawn if dice.random() < chance else None

    keys: dict[str, Any] = {
        field: dice.choice(choices)
        for field, choices in _KEY_CHOICES.items()
        if field.removesuffix("_ns") in kind.keys
    }
    # Those that are counted mostly befall a connection, a call or a tap as it begins.
    at_ns = time(0, 1.8, chance=0.4 if "count" in kind.keys else 0.8)
    if kind in _TAILS:
        return Fault(kind, at_ns, None, variant, **keys)
    # One that holds from power-on must outlast the preparation to be felt by the recording.
    duration_ns = time(0.1, 1.2, chance=0.75) if at_ns is not None else time(1, 4, chance=0.5)
    if kind is FaultKind.SLEEP and duration_ns is not None:
        duration_ns = max(duration_ns, _SHORTEST_SLEEP)
    return Fault(kind, at_ns, duration_ns, variant, **keys)


def _storage(dice: random.Random, fault: DiskFault, phase: Phase) -> Storage:
    if fault in TAMPERING:
        return Storage(fault, _moment(dice, phase), victim=dice.choice(_VICTIMS))
    passes = fault is not DiskFault.FAILED_SYNC and dice.random() < 0.5
    return Storage(fault, _moment(dice, phase), _seconds(dice, 1, 2) if passes else None)
