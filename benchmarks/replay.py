"""Four generated hours at 120 Hz with every source, through the analysis, with each derived record encoded.

Run `python benchmarks/replay.py`. It exits with 1 if a target is missed. Times are process CPU time and
leave out making the records. Reading and checking the files, which `verify` also does, is not included.
"""

import resource
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perfowl.analysis.session import Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.protocol import records
from perfowl.protocol.codec import encode
from perfowl.protocol.device import App, Device, Origin, Route
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.frames import FRAME
from perfowl.protocol.metric import Rule
from perfowl.protocol.plan import make_plan
from perfowl.protocol.sources import Actor, Source

SHORT_S, LONG_S = 600, 4 * 3600
TICKS_A_SECOND, HZ, TIMEBASE = 24_000_000, 120, (125, 3)
LEAST_TIMES_REAL_TIME = 500
MOST_MIB = 64
# Stopping takes milliseconds, so a ratio alone would measure noise.
MOST_FINISH_GROWTH, FINISH_NOISE_MS = 1.2, 5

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


class Figures(NamedTuple):
    times_real_time: float
    finish_ms: float
    frame_count: int


def mapping(second: int) -> records.ClockMapping:
    ticks = second * TICKS_A_SECOND
    return records.ClockMapping(second * SECOND_NS, 10**6, 1.0, 1e-4, ticks, ticks, 1.8e9 + second, TIMEBASE)


def reading(source: Source, second: int, rng: np.random.Generator) -> records.Reading:
    fields: dict[str, records.Field] = {records.PAGE_SIZE: 16384, records.GAUGE_TIME: 1.8e9 + second}
    for metric, noise in zip(METRICS[source], rng.uniform(1, 99, len(METRICS[source])).tolist(), strict=True):
        if metric.rule is Rule.EACH_CPU:
            fields[metric.fields[0]] = rng.uniform(0, 100, 6).tolist()
        elif metric.rule is Rule.RATE:
            fields[metric.fields[0]] = 100 * second + int(noise)
        else:
            fields[metric.fields[0]] = noise if "cpu" in metric.id or source is Source.ENERGY else int(noise)
    ticks = second * TICKS_A_SECOND if source in (Source.SYSMON_PROCESS, Source.SYSMON_SYSTEM) else None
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


def play(length_s: int) -> Iterator[tuple[int, list[tuple[Actor, records.Record]]]]:
    """Each second's records."""
    rng, period, last_frame, swaps = np.random.default_rng(1), TICKS_A_SECOND // HZ, 1, 0
    device = Device("udid", None, None, "18.5", None, Origin.VIRTUAL, Route.TUNNEL)
    app = App("com.example.app", None, "App", None, None, system=False)
    sources = [source for source in Source if source in PLAN.sources()]
    yield (
        0,
        [
            (
                Actor.WRITER,
                records.SessionStarted("replay", "", PLAN, device, app, {}, None, None, mapping(0)),
            ),
            (Actor.ACTIVITY_TRACE, records.TraceClock(0, 0, 0, None, TIMEBASE)),
            *((source.actor, records.SourceStarted(source)) for source in sources),
            (Actor.DVT, records.AppFollowed(1, 500)),
            (Actor.DVT, records.AppPoll(0, 0, 1, foreground=True)),
        ],
    )
    for second in range(1, length_s + 1):
        host_ns, ticks = second * SECOND_NS, second * TICKS_A_SECOND
        batch: list[tuple[Actor, records.Record]] = [
            (source.actor, reading(source, second, rng))
            for source, each in PERIODS_S.items()
            if not second % each
        ]
        for until in (ticks - TICKS_A_SECOND // 2, ticks):
            intervals = period * np.where(rng.random(HZ) < 0.001, 12, 1) + rng.integers(-2000, 2000, HZ)
            frames = chained_frames(intervals, last_frame, until, swaps, period)
            last_frame, swaps = int(frames["present_ticks"][-1]), swaps + len(frames)
            batch.append((Actor.ACTIVITY_TRACE, records.Frames(frames.tobytes(), until, 50_000)))
        if not second % 2:
            batch += [(Actor.DVT, mapping(second))] * 2 + [
                (Actor.DVT, records.AppPoll(ticks, ticks, 1, True))
            ]
        stored = records.Stored("attachments/pack", f"{second}.jpg", second * 40_000, 40_000, "0" * 64)
        batch.append((Actor.SCREENSHOTS, records.Screenshot(host_ns=host_ns, stored=stored)))
        yield second, [*batch, (Actor.SUPERVISOR, records.Tick(host_ns))]
    ends = [(source.actor, records.SourceEnded(source)) for source in sources]
    yield length_s, [(Actor.SUPERVISOR, records.StopAccepted(length_s * SECOND_NS, "duration")), *ends]


def replay(length_s: int) -> Figures:
    spent_s, sequence = 0.0, 0
    with Scratch() as scratch:
        for second, batch in play(length_s):
            entries = [
                records.Entry(number, actor, 1, number, second * SECOND_NS, record)
                for number, (actor, record) in enumerate(batch, sequence + 1)
            ]
            sequence, began_s = sequence + len(entries), time.process_time()
            if isinstance(started := entries[0].record, records.SessionStarted):
                analysis = Analysis(started, scratch, lambda record: encode(record) and None)
            for entry in entries:
                analysis.consume(entry)
            spent_s += time.process_time() - began_s
        began_s = time.process_time()
        report = analysis.finish()
        finish_s = time.process_time() - began_s
    if report.problems:
        raise SystemExit(f"The generated session should be complete: {report.problems}")
    return Figures(
        length_s / (spent_s + finish_s), 1000 * finish_s, report.summary["frame.time.avg"].sample_count
    )


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 << 20 if sys.platform == "darwin" else 1 << 10
    )


def main() -> int:
    loaded_mib, results = peak_mib(), []
    print(
        f"{'session':>8} {'frames':>10} {'x real time':>12} {'finish ms':>10} {'peak MiB':>9} {'over imports':>13}"
    )
    for length_s in (SHORT_S, LONG_S):
        results.append(figures := replay(length_s))
        print(
            f"{length_s:>7}s {figures.frame_count:>10,} {figures.times_real_time:>12.0f}"
            f" {figures.finish_ms:>10.1f} {peak_mib():>9.1f} {peak_mib() - loaded_mib:>13.1f}"
        )
    short, long = results
    targets = {
        f"at least {LEAST_TIMES_REAL_TIME} times real time": long.times_real_time >= LEAST_TIMES_REAL_TIME,
        f"at most {MOST_MIB} MiB over the imports": peak_mib() - loaded_mib <= MOST_MIB,
        "finishing does not depend on history": long.finish_ms
        <= MOST_FINISH_GROWTH * short.finish_ms + FINISH_NOISE_MS,
    }
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':>6}: {target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
