"""The raw records of an uneventful session with every source, made without a phone or a process."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from perfowl.protocol import records
from perfowl.protocol.device import App, Device, Origin, Route
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.frames import FRAME
from perfowl.protocol.metric import Rule
from perfowl.protocol.plan import make_plan
from perfowl.protocol.sources import Actor, Source

TICKS_A_SECOND, HZ, TIMEBASE = 24_000_000, 120, (125, 3)
# A prime, so that its multiples take every remainder once.
_STRIDE = 2_654_435_761

PLAN = make_plan(startup=False)
PERIODS_S = {
    **dict.fromkeys((Source.SYSMON_PROCESS, Source.SYSMON_SYSTEM, Source.GRAPHICS), 1),
    **dict.fromkeys((Source.ENERGY, Source.PROCESS_NETWORK), 1),
    Source.LIFECYCLE: 2,
    Source.CRASH_REPORTS: 5,
    Source.BATTERY: 20,
}
METRICS = {source: [metric for metric in PLAN.metrics(source) if metric.fields] for source in PERIODS_S}
CONSTANTS = {"CPUCount": 6, "vmExtPageCount": 0, "Voltage": 4000, "InstantAmperage": -500, "IsCharging": 0}


def mapping(second: int, ticks_a_second: int = TICKS_A_SECOND) -> records.ClockMapping:
    ticks, timebase = second * ticks_a_second, Fraction(SECOND_NS, ticks_a_second).as_integer_ratio()
    return records.ClockMapping(second * SECOND_NS, 10**6, 1.0, 1e-4, ticks, ticks, 1.8e9 + second, timebase)


def reading(
    source: Source, second: int, rng: np.random.Generator, ticks_a_second: int = TICKS_A_SECOND
) -> records.Reading:
    fields: dict[str, records.Field] = {records.PAGE_SIZE: 16384, records.GAUGE_TIME: 1.8e9 + second}
    for metric, noise in zip(METRICS[source], rng.uniform(1, 99, len(METRICS[source])).tolist(), strict=True):
        if metric.rule is Rule.EACH_CPU:
            fields[metric.fields[0]] = rng.uniform(0, 100, 6).tolist()
        elif metric.rule is Rule.RATE:
            fields[metric.fields[0]] = 100 * second + int(noise)
        else:
            fields[metric.fields[0]] = noise if "cpu" in metric.id or source is Source.ENERGY else int(noise)
    ticks = second * ticks_a_second if source in (Source.SYSMON_PROCESS, Source.SYSMON_SYSTEM) else None
    return records.Reading(
        source, second * SECOND_NS, fields | CONSTANTS | {records.EXTERNAL_SUPPLY: 0}, ticks, 1
    )


def chained_frames(intervals: np.ndarray, after: int, until: int, first_swap: int, period: int) -> np.ndarray:
    """The frames that follow the one at `after` by these intervals, as far as they come before `until`."""
    times = after + intervals.cumsum()
    frames = np.zeros(int(times.searchsorted(until)), FRAME)
    frames["present_ticks"], frames["previous_ticks"] = np.stack((times, times - intervals))[:, : len(frames)]
    frames["swap_id"], frames["refresh_ticks"] = first_swap + np.arange(len(frames)), period
    return frames


def play(
    length_s: int, *, distinct: int = 0, scenes: int = 0
) -> Iterator[tuple[int, list[tuple[Actor, records.Record]]]]:
    """Each second's records. Every scene has a name of its own.

    With `distinct`, that many frames have times that all differ. Millions of those fit into hours only as
    nanoseconds, so a tick is then one, and the frames come as fast as it takes.
    """
    rate = SECOND_NS if distinct else TICKS_A_SECOND
    rng, period, last_frame, swaps, scene = np.random.default_rng(1), rate // HZ, 1, 0, 0
    first = mapping(0, rate)
    device = Device("udid", None, None, "18.5", None, Origin.VIRTUAL, Route.TUNNEL)
    app = App("com.example.app", None, "App", None, None, system=False)
    sources = [source for source in Source if source in PLAN.sources()]
    yield (
        0,
        [
            (
                Actor.WRITER,
                records.SessionStarted("replay", "", PLAN, device, app, {}, None, None, first),
            ),
            (Actor.ACTIVITY_TRACE, records.TraceClock(0, 0, 0, None, first.timebase)),
            *((source.actor, records.SourceStarted(source)) for source in sources),
            (Actor.DVT, records.AppFollowed(1, 500)),
            (Actor.DVT, records.AppPoll(0, 0, 1, foreground=True)),
        ],
    )
    for second in range(1, length_s + 1):
        host_ns, ticks = second * SECOND_NS, second * rate
        batch: list[tuple[Actor, records.Record]] = [
            (source.actor, reading(source, second, rng, rate))
            for source, each in PERIODS_S.items()
            if not second % each
        ]
        for until in (ticks - rate // 2, ticks):
            if distinct:
                shortest = (length_s - 1) * rate // distinct - distinct // 2
                intervals = shortest + (swaps + np.arange(distinct // length_s)) * _STRIDE % distinct
            else:
                intervals = period * np.where(rng.random(HZ) < 0.001, 12, 1) + rng.integers(-2000, 2000, HZ)
            frames = chained_frames(intervals, last_frame, until, swaps, period)
            last_frame, swaps = int(frames["present_ticks"][-1]), swaps + len(frames)
            batch.append((Actor.ACTIVITY_TRACE, records.Frames(frames.tobytes(), until, 50_000)))
        if not second % 2:
            batch += [(Actor.DVT, mapping(second, rate))] * 2 + [
                (Actor.DVT, records.AppPoll(ticks, ticks, 1, True))
            ]
        while scene * length_s < (second - 1) * scenes:
            if scene:
                batch.append((Actor.SUPERVISOR, records.SceneEnded(scene, host_ns, "passed")))
            scene += 1
            batch.append((Actor.SUPERVISOR, records.SceneBegan(scene, f"test_feed[{scene}]", host_ns)))
        stored = records.Stored("attachments/pack", f"{second}.jpg", second * 40_000, 40_000, "0" * 64)
        batch.append((Actor.SCREENSHOTS, records.Screenshot(host_ns=host_ns, stored=stored)))
        yield second, [*batch, (Actor.SUPERVISOR, records.Tick(host_ns))]
    ends = [(source.actor, records.SourceEnded(source)) for source in sources]
    yield length_s, [(Actor.SUPERVISOR, records.StopAccepted(length_s * SECOND_NS, "duration")), *ends]
