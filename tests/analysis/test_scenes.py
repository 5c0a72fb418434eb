"""Scenes against a scan of the truth, however the streams arrive."""

import random
import statistics
from fractions import Fraction
from functools import cache
from itertools import pairwise

import pytest

from perfowl.analysis import scenes as scenes_module
from perfowl.protocol import records
from perfowl.protocol.derived import PoolUpdated, SceneClosed
from perfowl.protocol.plan import make_plan
from perfowl.protocol.records import AppState, IncidentKind
from perfowl.protocol.report import LISTED, all_statistics
from perfowl.protocol.sources import Actor, Source
from tests.analysis.sessions import Log, analyse
from tests.analysis.statistics import reference

MIB = 1 << 20
LENGTH_S = 40


def begin(log, number, name, time):
    log.put(Actor.SUPERVISOR, time, records.SceneBegan(number, name, log.host(time)))


def end(log, number, time, outcome=None):
    log.put(Actor.SUPERVISOR, time, records.SceneEnded(number, log.host(time), outcome))


def play(log, length_s, spans, footprint=lambda second: 100):
    """`spans` are (name, begin, end) in seconds. Marks and ticks share the supervisor's order."""
    marks = [(log.at(a), number, name) for number, (name, a, _) in enumerate(spans, 1)]
    marks += [(log.at(b), number, None) for number, (_, _, b) in enumerate(spans, 1) if b is not None]
    marks.sort(key=lambda mark: (-mark[0], mark[2] is not None))
    for second in range(length_s):
        log.read(Source.SYSMON_PROCESS, log.at(second + 0.5), {"physFootprint": footprint(second) * MIB}, 1)
        while marks and marks[-1][0] < log.at(second + 1):
            time, number, name = marks.pop()
            end(log, number, time) if name is None else begin(log, number, name, time)
        log.watch(second + 1, second + 1)
    return log


def memory_only():
    return Log(make_plan(["ios.process.memory.footprint", "ios.app.*"])).begin()


@cache
def generated(seed):
    rng = random.Random(seed)
    # Whole milliseconds are whole ticks, so a mark's host time maps back to its very tick.
    log = Log(make_plan(["ios.f*", "ios.display.*", "ios.process.memory.footprint", "ios.app.state"])).begin()
    times = [log.at(0.01)]
    while times[-1] < log.at(LENGTH_S):
        times.append(times[-1] + rng.choice([400_000] * 30 + [1_200_000, 2_400_000, 4_000_000]))
    for time in times:
        log.frame(time)
    edges = sorted(rng.sample(range(100, 1000 * LENGTH_S), 16))
    spans = [(rng.choice("ab"), a / 1000, b / 1000) for a, b in zip(edges[::2], edges[1::2], strict=True)]
    spans = sorted([*spans, ("outer", edges[2] / 1000 - 0.05, edges[9] / 1000)], key=lambda span: span[1])
    sizes = [rng.randrange(100, 900) for _ in range(LENGTH_S)]
    return play(log, LENGTH_S, spans, sizes.__getitem__).finish(LENGTH_S), times, spans, sizes


def expected_of(log, times, sizes, spans):
    timebase, edges = Fraction(*log.timebase), [(log.at(a), log.at(b)) for _, a, b in spans]
    intervals = [later - earlier for earlier, later in pairwise(times)]
    levels = reference.jank_levels(intervals, timebase)
    chains = [[t for t, at in zip(intervals, times[1:], strict=True) if a <= at < b] for a, b in edges]
    whole = [[s for s in range(LENGTH_S) if a <= log.at(s) and log.at(s + 1) <= b] for a, b in edges]
    seconds = [[sum(log.at(s) <= t < log.at(s + 1) for t in times) for s in each] for each in whole]
    found = reference.frame_statistics(chains, seconds, [], sum(b - a for a, b in edges), timebase)
    # A jank is judged against the frames before it, even those before the scene.
    expected = {name: value for name, value in found.items() if name.startswith(("fps.", "frame.time.p"))}
    if any(chains):
        janks = sum(
            level >= 2 for level, at in zip(levels, times[1:], strict=True) for a, b in edges if a <= at < b
        )
        expected |= {
            "frame.jank": janks,
            "ios.frame.jank.total": janks,
            "frame.time.avg": found["frame.time.avg"],
        }
    inside = [size for s, size in enumerate(sizes) for a, b in edges if a <= log.at(s + 0.5) < b]
    return expected | {
        "memory.avg": statistics.fmean(inside) if inside else None,
        "memory.peak": max(inside, default=None),
    }


def disagreements(figures, expected):
    found = all_statistics(figures)
    return {
        name: (found[name].value, value)
        for name, value in expected.items()
        if not reference.agrees(found[name].value, value)
    }


@pytest.mark.parametrize("seed", range(12))
def test_each_scene_and_each_pool_equals_a_scan_of_the_truth(seed):
    log, times, spans, sizes = generated(seed)
    report = analyse(log.entries()).report
    for scene, span in zip(report.scenes, spans, strict=True):
        assert (scene.name, scene.start_s, scene.end_s) == pytest.approx(span)
        assert not disagreements(scene, expected_of(log, times, sizes, [span]))
        assert scene.summary.keys() == report.summary.keys()
    repeated = {name for name in "ab" if sum(span[0] == name for span in spans) > 1}
    assert {pool.name for pool in report.pooled_scenes} == repeated
    for pool in report.pooled_scenes:
        assert not disagreements(
            pool, expected_of(log, times, sizes, [span for span in spans if span[0] == pool.name])
        )


@pytest.mark.parametrize("seed", range(8))
def test_scenes_do_not_depend_on_how_the_streams_arrive(seed):
    log = generated(seed)[0]
    plain = analyse(log.entries()).report
    lagging = [Actor.ACTIVITY_TRACE, Actor.DVT, Actor.SUPERVISOR, None][seed % 4]
    shuffled = analyse(log.entries(seed, lagging=lagging), look=lambda entry: True).report
    assert shuffled.scenes == plain.scenes
    assert sorted(shuffled.pooled_scenes, key=lambda p: p.name) == sorted(
        plain.pooled_scenes, key=lambda p: p.name
    )


def test_a_scene_is_written_when_it_closes_so_thousands_leave_the_stop_nothing_to_do():
    spans = [(f"test {n % 700}", n / 4, (n + 1) / 4) for n in range(1200)]
    entries = play(memory_only(), 310, spans).finish(310).entries()
    result = analyse(entries)
    closed = [record for record in result.derived if isinstance(record, SceneClosed | PoolUpdated)]
    last_sample = max(at for at, record in enumerate(result.derived) if type(record).__name__ == "Samples")
    assert max(result.derived.index(record) for record in closed[-3:]) < last_sample
    assert (result.report.scene_count, len(result.report.scenes)) == (1200, LISTED)
    assert sorted(r.scene.number for r in closed if isinstance(r, SceneClosed)) == list(range(1, 1201))
    # 700 names outnumber the pools, so each came back after it was forgotten, and says so.
    assert scenes_module.POOLED_NAMES < 700
    assert {(r.scene.repeats, r.scene.pooled_repeats) for r in closed if isinstance(r, PoolUpdated)} == {
        (2, 1)
    }


def test_only_the_most_recent_names_keep_their_count_of_repeats(monkeypatch):
    monkeypatch.setattr(scenes_module, "COUNTED_NAMES", 3)
    monkeypatch.setattr(scenes_module, "POOLED_NAMES", 2)
    marks = [(name, 1 + 3 * at, 2 + 3 * at) for at, name in enumerate("abcadeab")]
    report = analyse(play(memory_only(), 30, marks).finish(30).entries()).report
    assert [scene.repeat for scene in report.scenes] == [1, 1, 1, 2, 1, 1, 3, 1]


def test_a_scene_inside_one_of_its_own_name_is_not_pooled_twice():
    report = analyse(
        play(memory_only(), 20, [("a", 1, 9), ("a", 3, 5), ("a", 10, None)]).finish(20).entries()
    ).report
    [pool] = report.pooled_scenes
    assert (pool.repeats, pool.pooled_repeats, pool.seconds, pool.summary["memory.avg"].sample_count) == (
        3,
        2,
        18,
        18,
    )
    assert report.scenes[-1].end_s == report.timeline.cutoff_s


def test_a_stream_that_never_passes_a_scene_delays_it_for_a_bounded_time_and_is_missing_from_it():
    log = Log(make_plan(["ios.process.memory.footprint", "ios.graphics.fps"])).begin()
    result = analyse(play(log, 100, [("a", 2, 6)]).finish(100).entries())
    [at] = [at for at, record in enumerate(result.derived) if isinstance(record, SceneClosed)]
    assert 60 < result.derived[at - 1].time_s < 70
    statistic = result.report.scenes[0].summary["graphics.fps.avg"]
    assert (statistic.value, statistic.covered_seconds, statistic.reason) == (None, 0, "no-samples-in-scene")


def test_a_death_in_a_scene_is_counted_there_as_its_late_report_says():
    log = play(memory_only(), 10, [("before", 1, 3), ("fatal", 5, 9.9)])
    log.notice(log.at(9.5), AppState.NOT_RUNNING)
    log.exit(log.at(10.1), signal=9, ticks=log.absolute + log.at(9.5))
    log.watch(11, 30, None, foreground=False)
    log.report(log.at(25), log.at(9.5), IncidentKind.JETSAM)
    before, fatal = analyse(log.finish(30, None, foreground=False).entries()).report.scenes
    assert [(s.summary["app.crashes"].value, s.summary["app.jetsams"].value) for s in (before, fatal)] == [
        (0, 0),
        (0, 1),
    ]


@pytest.mark.parametrize(("per_repeat", "verdict"), [(3, "leak"), (0, "stable")])
def test_growth_across_the_repeats_of_a_scene_has_a_verdict_of_its_own(per_repeat, verdict):
    spans = [("open", 10 * n + 1, 10 * n + 5) for n in range(20)]
    log = play(
        memory_only(),
        200,
        spans,
        lambda second: 100 + per_repeat * (second // 10) + 30 * (1 <= second % 10 < 5),
    )
    [pool] = analyse(log.finish(200).entries()).report.pooled_scenes
    assert (pool.leaks.footprint.verdict, pool.leaks.footprint.per_repeat) == (
        verdict,
        pytest.approx(per_repeat),
    )
