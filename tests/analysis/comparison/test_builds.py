"""From reports to a verdict on two builds."""

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.verdicts import builds, comparison
from benchmarks.verdicts.builds import run_with, series_with
from perfowl.analysis.budgets.catalogue import CATALOGUE
from perfowl.analysis.comparison.builds import compare_builds
from perfowl.analysis.comparison.directions import ESSENTIAL, USUAL
from perfowl.protocol.device import Origin
from perfowl.protocol.errors import InputError
from perfowl.protocol.report import ConditionSpan
from perfowl.protocol.values import Failure
from perfowl.protocol.verdicts import ComparisonVerdict as Verdict
from tests.analysis.budgets.runs import run


def runs(name, level, count=4):
    return [run_with({name: level + step / 10}) for step in range(count)]


def copies(report, side, count=4):
    return [replace(report, session_id=f"{side}{number}") for number in range(count)]


def compared(found, name, scene=None):
    return next(each for each in found.differences if (each.statistic, each.scene) == (name, scene))


def series(slowness=1, count=20, seed=0):
    noise = np.random.default_rng(seed).normal(1, 0.05, (count, 1))
    return series_with(comparison.PHASES_MS * slowness * noise)


def test_the_usual_statistics_exist():
    assert set(ESSENTIAL) <= set(USUAL) <= CATALOGUE.keys()


@pytest.mark.parametrize(
    ("name", "up", "down"),
    [
        ("memory.peak", Verdict.REGRESSED, Verdict.IMPROVED),
        ("fps.avg", Verdict.IMPROVED, Verdict.REGRESSED),
        ("fps.drop_per_hour", Verdict.REGRESSED, Verdict.IMPROVED),
        ("cpu.app.le_60", Verdict.IMPROVED, Verdict.REGRESSED),
        ("display.refresh_rate", Verdict.CHANGED, Verdict.CHANGED),
    ],
)
def test_each_statistic_is_worse_its_own_way(name, up, down):
    found = [compare_builds(runs(name, 50), runs(name, level), statistics=[name]) for level in (60, 40)]
    assert [each.verdict for each in found] == [up, down]
    assert [each.status for each in found] == [4 if way is Verdict.REGRESSED else 0 for way in (up, down)]


def test_equal_builds_pass_without_what_no_run_measured():
    found = compare_builds(copies(run(), "a"), copies(run(), "b"))
    assert (found.verdict, found.status, found.warnings) == (Verdict.NO_EVIDENCE, 0, [])
    assert compared(found, "cpu.app.avg").difference.base.mean is None


def test_too_few_runs_show_the_difference_and_are_not_judged():
    found = compare_builds(runs("memory.peak", 100, 2), runs("memory.peak", 200, 2))
    assert (found.verdict, found.status) == (Verdict.CANNOT_JUDGE, 3)
    assert compared(found, "memory.peak").difference.absolute.value == pytest.approx(100)


def test_a_glaring_difference_that_three_runs_cannot_show_is_no_pass():
    peaks, crashes = (200, 201, 202, 300, 301, 302), (1, 1, 0, 1, 0, 0)
    every = [run_with({"memory.peak": a, "app.crashes": b}) for a, b in zip(peaks, crashes, strict=True)]
    found = compare_builds(every[:3], every[3:])
    assert (compared(found, "memory.peak").difference.verdict, found.status) == (Verdict.NO_EVIDENCE, 3)
    assert compare_builds(every[3:], every[:3]).status == 0


def test_a_thin_run_is_left_out_and_named():
    thin = replace(run(away=range(5, 60), memory_mib=1), session_id="thin")
    found = compare_builds(copies(run(), "a"), [thin, *copies(run(), "b")])
    peak = compared(found, "memory.peak")
    assert (peak.difference.candidate.count, peak.difference.candidate.mean, found.status) == (4, 100, 0)
    assert [(out.side, out.session_id, out.reason) for out in peak.left_out] == [
        ("candidate", "thin", "low-coverage")
    ]


@pytest.mark.parametrize("thin_base", [False, True])
def test_a_build_does_not_pass_on_its_launches_when_the_rest_is_missing(thin_base):
    def side(name, thin):
        report = run(away=range(5, 60)) if thin else run()
        launch = {"startup.total": run_with({"startup.total": 200}).summary["startup.total"]}
        return copies(replace(report, summary=report.summary | launch), name)

    found = compare_builds(side("a", thin_base), side("b", True))
    assert compared(found, "startup.total").difference.verdict is Verdict.NO_EVIDENCE
    assert found.status == 3


def test_a_build_that_crashes_has_regressed_though_its_runs_are_thin():
    found = compare_builds(copies(run(), "a"), copies(run(dead=range(5, 60)), "b"))
    assert (compared(found, "app.crashes").difference.verdict, found.status) == (Verdict.REGRESSED, 4)


def test_a_death_that_the_base_never_had_is_no_pass_however_rare():
    found = compare_builds(copies(run(), "a"), [*copies(run(), "b"), run(dead=range(5, 60))])
    assert (found.status, "only the candidate died" in found.sentence) == (3, True)


def test_only_independent_runs_count():
    base, candidate = runs("memory.peak", 100), runs("memory.peak", 200)
    next_part = replace(candidate[1], previous_session_id=candidate[0].session_id)
    found = compare_builds([base[0]] * 3 + [base[1]], [candidate[0], next_part, base[1]])
    assert (found.base.count, found.candidate.count, found.status) == (1, 1, 3)
    assert {warning.reason for warning in found.warnings} == {"given-twice", "on-both-sides", "same-run"}


def test_scenes_are_compared_on_request_and_an_absent_one_is_not_judged():
    scenes = (("feed", 5, 15), ("feed", 20, 30))
    sides = copies(run(scenes=scenes), "a"), copies(run(scenes=scenes, memory_mib=120), "b")
    found = compare_builds(*sides, scenes=["feed"])
    assert compared(found, "memory.peak", "feed").difference.verdict is Verdict.REGRESSED
    assert compare_builds(sides[0], copies(sides[0][0], "c"), scenes=["feed", "absent"]).status == 3


def _on_a_cable(report):
    cabled = {"sample_count": 0, "missing_counts": {"external-power": 3}}
    rows = [replace(row, **cabled) if "battery" in row.metric_id else row for row in report.coverage]
    return replace(report, coverage=rows)


def _hot(report):
    hot = replace(report.metrics["ios.thermal.state"], max=3)
    return replace(report, metrics=report.metrics | {"ios.thermal.state": hot})


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("model", lambda r: replace(r, device=replace(r.device, model="iPhone17,1"))),
        ("ios", lambda r: replace(r, device=replace(r.device, ios="17.0"))),
        ("thermal-state", _hot),
        ("power", _on_a_cable),
        ("conditions", lambda r: replace(r, conditions=[ConditionSpan("SlowNetwork3GGood", 0, 60)])),
        ("formulas", lambda r: replace(r, algorithm_versions=r.algorithm_versions | {"analysis": "0"})),
        ("origin", lambda r: replace(r, origin=Origin.DEVICE)),
        ("length", lambda r: replace(r, timeline=replace(r.timeline, cutoff_s=30))),
    ],
)
def test_runs_that_differ_in_more_than_the_build_are_warned_of(reason, change):
    base, candidate = (replace(each, device=run().device) for each in runs("memory.peak", 100, 2))
    warnings = compare_builds([base], [change(candidate)]).warnings
    assert [warning.reason for warning in warnings] == [f"{reason}-differs"]


def test_the_launches_of_a_series_are_the_unit_and_warm_ups_are_not():
    slow = series(1.1, 21, seed=1)
    slow.series.launches[0] = replace(series(50).series.launches[0], warmup=True)
    found = compare_builds([series()], [slow])
    assert (found.unit, found.candidate.count, found.status) == ("launch", 20, 4)
    assert compared(found, "startup.total").difference.relative.value == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(("reason", "status"), [("app-died", 4), ("not-run", 0)])
def test_failed_launches_are_left_out_visibly_and_deaths_count_against_the_build(reason, status):
    failing = series()
    launches = failing.series.launches
    launches[:12] = [replace(launch, failure=Failure(reason, "")) for launch in launches[:12]]
    found = compare_builds([series()], [failing])
    assert [(out.count, out.reason) for out in compared(found, "startup.total").left_out] == [(12, reason)]
    assert (found.status, [warning.reason for warning in found.warnings]) == (status, ["failed-launches"])


def test_a_series_is_not_compared_with_a_recording():
    with pytest.raises(InputError):
        compare_builds([series()], runs("memory.peak", 100))


def test_a_slower_launch_is_caught_and_an_equal_build_is_seldom_blamed():
    assert builds.launches_regressed(20, 1.1, True, 20)[1] >= 0.95
    assert sum(builds.against_itself(comparison.correlated, (4, 4), 60)) <= 0.05
