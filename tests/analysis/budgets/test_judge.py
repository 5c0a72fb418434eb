"""Budgets against reports, and above all the ways in which missing data must not pass."""

from functools import partial

import pytest
from msgspec.structs import replace

from benchmarks.verdicts.builds import template
from perfowl.analysis.budgets.catalogue import CATALOGUE, statistics_of
from perfowl.analysis.budgets.judge import judge, listed_scene
from perfowl.analysis.budgets.limits import Budget, Budgets
from perfowl.protocol.judgement import Outcome
from perfowl.protocol.report import Series, Statistic
from tests.analysis.budgets.runs import run

# The phone's, the app's, the display's, the slowest source's, and two that count what did not happen.
GENEROUS = {
    "cpu.total.avg": 100,
    "memory.peak": 500,
    "fps.avg": 500,
    "power.system.avg": 9000,
    "app.crashes": 5,
    "app.jetsams": 5,
}
MEMORY = ("ios.process.memory.footprint",)
REPEATS = tuple(("feed", first_s, first_s + 3) for first_s in range(5, 55, 5))


def judged(report, *budgets, **keys):
    return judge(Budgets(budgets=budgets, **keys), report, "folder", partial(listed_scene, report))


def doubts(report, scene=None, **keys):
    """The reason why each generous budget does not pass."""
    budgets = (Budget(name, max=limit, scene=scene) for name, limit in GENEROUS.items())
    judgement = judged(report, *budgets, **keys)
    found = {
        each.statistic: each.doubt.reason for each in judgement.budgets if each.outcome != Outcome.PASSED
    }
    assert judgement.status == (3 if found else 0)
    return found


def one(report, name, **keys):
    return judged(report, Budget(name, **keys)).budgets[0]


def with_summary(report, **statistics):
    return replace(
        report, summary=report.summary | {k.replace("_", ".", 1): v for k, v in statistics.items()}
    )


def test_the_catalogue_is_what_a_report_holds():
    held = {name: statistic.unit for name, statistic in statistics_of(template()).items()}
    of_series = {name for name in CATALOGUE if name.startswith("startup.") and name.endswith(".p90")}
    assert held == {name: entry.unit for name, entry in CATALOGUE.items() if name not in of_series}


@pytest.mark.parametrize("length_s", [3, 25, 60])
def test_a_whole_run_passes_however_short(length_s):
    assert doubts(run(length_s, planned_s=length_s)) == {}


@pytest.mark.parametrize(
    ("limits", "status"),
    [({"max": 100}, 0), ({"min": 100}, 0), ({"max": 99.999}, 4), ({"min": 100.001, "max": 200}, 4)],
)
def test_a_limit_includes_its_own_value(limits, status):
    assert judged(run(), Budget("memory.peak", **limits)).status == status


@pytest.mark.parametrize(
    "report",
    [
        partial(run, away=range(5, 60)),
        partial(run, away=range(5, 50)),
        partial(run, 6, away=range(4, 6)),
        partial(run, dead=range(5, 60)),
        partial(run, 6, dead=range(4, 6)),
        partial(run, dead=range(20, 30)),
        partial(run, dead=range(5, 60), death=(("exit_code", 0),)),
        partial(run, 30, planned_s=60, cause="terminate"),
        partial(run, 3, planned_s=4, cause="interrupt"),
        partial(run, 30, planned_s=60, cause="interrupted"),
        partial(run, 30, cause="interrupted"),
        partial(run, 30, cause="disk-full"),
        partial(run, 90, dead=range(89, 90), cause="app-exit"),
        partial(run, 30, planned_s=10, speed=10, cause="terminate"),
    ],
    ids=lambda made: f"{made.args}{made.keywords}",
)
def test_nothing_passes_on_a_run_with_a_stretch_missing(report):
    assert doubts(report()).keys() == GENEROUS.keys()


@pytest.mark.parametrize(
    "report",
    [
        partial(run, 30, cause="terminate"),
        partial(run, 30, planned_s=3, speed=10),
        partial(run, 30, planned_s=3, speed=10, cause="terminate"),
        partial(run, 90, dead=range(89, 90), death=(("exit_code", 0),), cause="app-exit"),
    ],
    ids=lambda made: f"{made.args}{made.keywords}",
)
def test_a_run_that_ended_as_it_was_meant_to_passes(report):
    assert doubts(report()) == {}


def test_a_dead_app_is_noticed_without_any_metric_of_its_own():
    report = run(metrics=("ios.device.cpu.total", "ios.app.*"), dead=range(30, 60))
    result = one(report, "cpu.total.avg", max=100)
    assert (result.doubt.reason, result.coverage) == ("app-died", 0.5)


def test_time_in_the_background_counts_against_frames_alone():
    assert doubts(run(behind=range(20, 40))) == {"fps.avg": "low-coverage"}
    assert doubts(run(behind=range(20, 40)), min_coverage=0.6) == {}
    assert one(run(behind=range(20, 40)), "fps.avg", max=500, min_coverage=0.6).outcome is Outcome.PASSED


@pytest.mark.parametrize(
    ("silent", "coverage"),
    [
        (range(1), 1),
        (range(10), 49 / (60 - 2 - 0.5)),
        (range(50, 60), 49 / (60 - 0.5 - 2)),
        (range(20, 30), 48 / (60 - 0.5 - 0.5)),
    ],
)
def test_two_periods_are_allowed_at_each_end_and_none_between(silent, coverage):
    assert one(run(metrics=MEMORY, silent=silent), "memory.peak", max=500).coverage == pytest.approx(coverage)


def test_windows_beyond_those_that_the_report_lists_count_as_covered():
    silent = frozenset(second for second in range(2500) if second % 10 >= 6)
    result = one(run(2500, metrics=MEMORY, silent=silent), "memory.peak", max=500)
    assert result.coverage == pytest.approx(0.5, abs=0.001)


def test_a_budget_exceeded_on_thin_evidence_is_over_budget():
    report = run(dead=range(5, 60))
    judgement = judged(report, Budget("app.crashes", max=0), Budget("memory.peak", max=500))
    assert [each.outcome for each in judgement.budgets] == [Outcome.OVER_BUDGET, Outcome.TOO_LITTLE_EVIDENCE]
    assert judgement.status == 4


@pytest.mark.parametrize("name", ["cpu.app.avg", "ios.process.threads.count", "startup.total.p90", "leaks"])
def test_what_was_not_measured_does_not_pass(name):
    assert judged(run(), Budget(name, max=1e9)).status == 3


def test_jetsams_cannot_be_ruled_out_without_the_crash_reports():
    report = run(metrics=("ios.app.state",))
    assert [judged(report, Budget(name, max=0)).status for name in ("app.crashes", "app.jetsams")] == [0, 3]


@pytest.mark.parametrize(("death", "name"), [((("signal", 9),), "app.jetsams"), ((), "app.crashes")])
def test_a_death_that_nothing_explains_may_be_the_one_that_is_budgeted(death, name):
    result = one(run(90, dead=range(89, 90), death=death), name, max=0)
    assert (result.value, result.doubt.reason) == (0, "unexplained-death")


def test_a_scene_is_judged_on_its_own_time():
    scenes = (("before", 5, 15), ("during", 18, 22), ("open", 50, None))
    report = run(planned_s=120, cause="terminate", scenes=scenes, away=range(20, 30))
    assert doubts(report, "before").keys() <= {"power.system.avg", "app.jetsams"}
    assert doubts(report, "during").keys() == GENEROUS.keys()
    assert doubts(report, "open")["memory.peak"] == "stopped-early"
    assert set(doubts(report, "befor").values()) == {"no-scene"}


def test_repeats_are_judged_pooled():
    report = run(scenes=REPEATS, leak_mib_per_s=1)
    assert doubts(report, "feed") == {}
    assert one(report, "memory.peak", max=150, scene="feed").value == 152


@pytest.mark.parametrize("missing", ["away", "dead"])
def test_one_missing_repeat_is_not_allowed_for(missing):
    assert doubts(run(scenes=REPEATS, **{missing: range(24, 29)}), "feed").keys() == GENEROUS.keys()


def test_budgets_for_other_models_are_skipped_but_cannot_pass_a_session():
    ours, other = Budget("memory.peak", max=500, model="iphone15,*"), Budget("fps.avg", max=1, model="iPad*")
    assert judged(run(), ours, other).status == 0
    assert (judged(run(), other).status, judged(run(), other).failure.reason) == (3, "no-budget-applies")
    unknown = replace(run(), device=replace(run().device, model=None))
    assert judged(unknown, ours, Budget("memory.peak", max=500)).status == 3


@pytest.mark.parametrize(("failed", "measured", "status"), [(0, 20, 0), (1, 19, 3), (0, 10, 3)])
def test_a_series_passes_only_on_all_its_launches(failed, measured, status):
    total = Statistic(200.0, "ms", measured, 0.2)
    series = Series(20, 1, failed, {"startup.total": total}, [])
    report = replace(with_summary(run(), startup_total=total), series=series)
    for name in ("startup.total", "startup.total.p90"):
        assert judged(report, Budget(name, max=300)).status == status


def test_a_launch_needs_only_its_value():
    report = with_summary(run(dead=range(5, 60)), startup_total=Statistic(200.0, "ms", 1, 0.2))
    assert judged(report, Budget("startup.total", max=300)).status == 0


@pytest.mark.parametrize(("length_s", "leak", "status"), [(700, 0, 0), (700, 0.1, 4), (60, 0.1, 3)])
def test_the_leak_verdict_can_be_budgeted(length_s, leak, status):
    report = run(length_s, metrics=MEMORY, leak_mib_per_s=leak)
    assert judged(report, Budget("leaks.footprint", max=0)).status == status
    # Threads and ports were not recorded.
    assert judged(report, Budget("leaks", max=0)).status == (status or 3)


@pytest.mark.parametrize(("high", "status"), [(9, 0), (11, 3)])
def test_growth_passes_only_if_its_whole_interval_does(high, status):
    report = with_summary(run(), memory_growth_per_hour=Statistic(2.0, "MiB/h", 60, 59, None, (-5, high)))
    assert judged(report, Budget("memory.growth_per_hour", max=10)).status == status
