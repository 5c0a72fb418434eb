"""The registry, the plan that derives from it, and the durations that users type."""

import pytest

from perfowl.protocol.durations import parse_duration_ns
from perfowl.protocol.errors import InputError
from perfowl.protocol.plan import LaunchMode, ScreenshotMode, UnknownMetricsError, make_plan
from perfowl.protocol.registry import BY_ID, METRICS
from perfowl.protocol.sources import Source


def test_the_default_plan_asks_for_every_metric_the_launch_and_screenshots():
    plan = make_plan()
    assert plan.metric_ids == tuple(sorted(BY_ID))
    assert (len(BY_ID), plan.sources()) == (len(METRICS), set(Source))


def test_the_hash_follows_what_is_recorded_and_not_how_it_was_asked_for():
    cpu = make_plan(["ios.process.cpu.*"]).hash()
    assert cpu == make_plan(["ios.process.cpu.usage", "*.cpu.per_core", "ios.process.cpu.*"]).hash()
    others = [
        make_plan(),
        make_plan(startup=False),
        make_plan(launch_mode=LaunchMode.NORMAL),
        make_plan(screenshots=ScreenshotMode.FULL),
        make_plan(compare_frames_ns=1),
    ]
    assert len({cpu, *(plan.hash() for plan in others)}) == 6


def test_every_pattern_that_matches_nothing_is_listed():
    with pytest.raises(UnknownMetricsError) as caught:
        make_plan(["ios.frame.*", "fps", "ios.gpu.temperature"])
    assert caught.value.patterns == ["fps", "ios.gpu.temperature"]


@pytest.mark.parametrize(
    ("options", "traced"),
    [
        ({}, True),
        ({"startup": False}, False),
        ({"launch_mode": LaunchMode.ATTACH}, False),
        ({"launch_mode": LaunchMode.ATTACH, "compare_frames_ns": 1}, True),
    ],
)
def test_the_kernel_trace_runs_only_for_a_traced_launch_or_a_frame_comparison(options, traced):
    assert (Source.STARTUP in make_plan(**options).sources()) == traced


@pytest.mark.parametrize(
    "typed", ["5400", "90m", "1.5h", "1h30m", " 1 H 30 Min ", "1:30:00", "5400000ms", "0.0625d"]
)
def test_spellings_of_a_duration_agree(typed):
    assert parse_duration_ns(typed) == 5400 * 10**9


@pytest.mark.parametrize(
    "typed", ["", "h", "-5s", "1,5h", "1h30", "1:30", "1e3s", "nan", "4 fortnights", "400d"]
)
def test_a_duration_that_is_ambiguous_or_absurd_is_refused(typed):
    with pytest.raises(InputError):
        parse_duration_ns(typed)
