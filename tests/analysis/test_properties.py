import math
import random
import statistics
from fractions import Fraction
from functools import cache
from itertools import pairwise

import msgspec
import pytest

from perfowl.protocol.records import IncidentKind
from perfowl.protocol.registry import BY_ID
from perfowl.protocol.sources import Actor
from tests.analysis.eventful import Eventful
from tests.analysis.sessions import analyse
from tests.analysis.statistics import reference

SEEDS = range(30)


@cache
def played(seed):
    truth = Eventful(seed)
    return truth, analyse(truth.log.entries())


def disagreements(result, expected):
    pairs = {name: (result.value(name), value) for name, value in expected.items()}
    return {name: pair for name, pair in pairs.items() if not reference.agrees(*pair)}


def aspects(metric_id, values):
    found = {"mean": statistics.mean, "min": min, "max": max}
    return {f"{metric_id}.count": len(values)} | {
        f"{metric_id}.{name}": float(formula(values)) if values else None for name, formula in found.items()
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_frame_statistics_equal_the_reference(seed):
    truth, result = played(seed)
    timebase, windows, chains = Fraction(*truth.log.timebase), list(truth.windows()), truth.chains()
    seconds = []
    for start, end, frames in windows:
        whole = math.floor((end - start) * timebase / 10**9)
        indexes = [math.floor((time - start) * timebase / 10**9) for time, *_ in frames]
        seconds.append([indexes.count(index) for index in range(whole)])
    frames = [frame for *_, frames in windows for frame in frames]
    covered = sum(end - start for start, end, _ in windows)
    expected = reference.frame_statistics(chains, seconds, [frame[2] for frame in frames], covered, timebase)
    expected |= aspects("ios.foreground.fps", [count for window in seconds for count in window])
    expected |= aspects("ios.frame.time", [reference.milliseconds(t, timebase) for c in chains for t in c])
    expected["ios.frame.stall.total"] = sum(frame[3] for frame in frames)
    for level in ("tiny_jank", "jank", "big_jank"):
        expected[f"ios.frame.{level}.total"] = expected[f"frame.{level}"]
    assert not disagreements(result, expected)
    in_seconds = truth.log.seconds
    assert result.windows("ios.frame.time") == [(in_seconds(a), in_seconds(b)) for a, b, _ in windows]


@pytest.mark.parametrize("seed", SEEDS)
def test_statistics_of_readings_equal_the_reference(seed):
    truth, result = played(seed)
    values = {metric_id: [value for _, value in samples] for metric_id, samples in truth.samples.items()}
    expected = {}
    for metric_id, series in values.items():
        expected |= aspects(metric_id, series)
    cpu, sizes, fps = (
        values[f"ios.{name}"] for name in ("process.cpu.per_core", "process.memory.footprint", "graphics.fps")
    )
    scope, _, bytes_per_s = reference.network(
        (scope, direction, time, rate)
        for scope in ("process", "device")
        for direction, name in (("send", "send"), ("receive", "recv"))
        for time, rate in truth.samples[f"ios.{scope}.network.{name}_rate"]
    )
    jetsams = sum(kind is IncidentKind.JETSAM for _, kind in truth.deaths)
    expected |= {
        "cpu.app.avg": statistics.fmean(cpu),
        **{f"cpu.app.le_{level}": 100 * sum(v <= level for v in cpu) / len(cpu) for level in (60, 80)},
        "cpu.total.avg": statistics.fmean(values["ios.device.cpu.total"]),
        "memory.avg": statistics.fmean(sizes) / 2**20,
        "memory.peak": max(sizes) / 2**20,
        "network.kb_per_s": bytes_per_s / 1024,
        "network.kb_per_10min": bytes_per_s / 1024 * 600,
        "power.avg": statistics.fmean(values["ios.battery.power"]),
        "power.system.avg": statistics.fmean(values["ios.battery.system_power"]),
        "graphics.fps.avg": statistics.fmean(fps),
        "graphics.fps.median": float(statistics.median(fps)),
        "ios.app.memory_warnings.total": sum(values["ios.app.memory_warnings"]),
        "app.jetsams": jetsams,
        "app.crashes": len(truth.deaths) - jetsams,
    }
    assert not disagreements(result, expected)
    assert result.report.network_scope == scope
    incidents = [(incident.time_s, incident.kind) for incident in result.report.incidents]
    assert incidents == [(truth.log.seconds(time), kind) for time, kind in truth.deaths]
    assert result.report.data_completeness == ("partial" if truth.lost else "complete")


@pytest.mark.parametrize("seed", SEEDS)
def test_no_window_crosses_a_gap_overlaps_another_or_passes_the_cutoff(seed):
    truth, result = played(seed)
    for metric_id in [*truth.samples, "ios.app.state", "ios.battery.frame_energy"]:
        windows = result.windows(metric_id)
        gaps = [truth.log.seconds(time) for time in truth.breaks[BY_ID[metric_id].source]]
        assert not [(a, b) for a, b in windows if any(a < gap < b for gap in gaps)], metric_id
        assert all(before[1] <= after[0] for before, after in pairwise(windows)), metric_id
        assert all(end < truth.log.seconds(truth.cutoff) for _, end in windows), metric_id


def without_arrival_order(result):
    """Incidents are numbered as they are announced, and sequences count messages."""
    report = msgspec.to_builtins(result.report)
    del report["finalSequence"]
    for row in report["coverage"]:
        del row["firstSourceSequence"], row["lastSourceSequence"]
    for incident in report["incidents"]:
        del incident["number"]
    return report | {"frames": result.frames().tobytes()}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_report_is_the_same_however_records_are_cut_and_interleaved(seed):
    truth, result = played(seed)
    expected = without_arrival_order(result)
    for lagging in (Actor.DVT, (Actor.ACTIVITY_TRACE, Actor.SUPERVISOR, Actor.LINK)[seed % 3]):
        assert without_arrival_order(analyse(truth.log.entries(seed, lagging=lagging))) == expected, lagging


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_looking_changes_neither_the_report_nor_the_derived_records(seed):
    (truth, result), rng = played(seed), random.Random(seed)
    watched = analyse(truth.log.entries(), look=lambda _: rng.random() < 0.3)
    assert watched.snapshots
    assert (watched.report, watched.derived) == (result.report, result.derived)
