import random
import re
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfowl.analysis.statistics.frame_definitions import FRAME_STATISTICS
from perfowl.analysis.statistics.frames import FrameStatistics
from perfowl.analysis.statistics.janks import JankJudge
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.analysis.statistics.percentiles import pacing
from tests.analysis.statistics import reference
from tests.analysis.statistics.strategies import MS, PHONE, batches, chains_and_timebase, integers


def summarise(chains=(), windows=(), refresh=(), covered=0, timebase=MS, *, cuts=None, memory_bytes=1 << 24):
    """With `cuts`, a Random, everything goes in random batches, with summaries taken in between."""

    def cut(values):
        return batches(values, cuts) if cuts else [integers(values)]

    with Scratch(memory_bytes=memory_bytes) as scratch:
        frames, judge = FrameStatistics(timebase, scratch), JankJudge(timebase)
        for chain in chains:
            judge.reset()
            for batch in cut(chain):
                judged = judge.judge(batch)
                split = cuts.randint(0, len(judged)) if cuts else 0
                frames.add_intervals(judged[:split])
                frames.add_intervals(judged[split:])
                if cuts and cuts.random() < 0.2:
                    frames.summary()
        for window in windows:
            for at, count in enumerate(window):
                frames.add_second(count, continues=at > 0)
        for batch in cut(refresh):
            frames.add_refresh(batch)
            if cuts and cuts.random() < 0.2:
                frames.summary()
        first = cuts.randint(0, covered) if cuts else 0
        frames.add_covered(first)
        frames.add_covered(covered - first)
        return frames.summary()


def values(*arguments, **keywords):
    return {name: statistic.value for name, statistic in summarise(*arguments, **keywords).items()}


def assert_matches_reference(summary, *inputs):
    expected = reference.frame_statistics(*inputs)
    assert summary.keys() == expected.keys()
    for name, statistic in summary.items():
        assert type(statistic.value) is type(expected[name]), name
        assert (statistic.value is None) == (statistic.reason is not None), name
        # The reference too rounds only once, except where it takes a root and then divides.
        if name == "frame.smooth":
            assert reference.agrees(statistic.value, expected[name])
        else:
            assert statistic.value == expected[name], name


def test_median_fps_is_the_median_of_the_rates_and_not_the_rate_of_the_median():
    found = values([[200, 100, 50, 25]], timebase=MS / 2)
    assert (found["fps.median"], found["fps.med_range"]) == (30, 0)


def test_a_long_frame_counts_whole_in_the_one_percent_low_and_in_smooth():
    found = values([[10, 10, 10, 1000]])
    assert found["fps.one_percent_low"] == 1
    assert found["frame.smooth"] == 4950


@pytest.mark.parametrize(("count", "k"), [(99, 1), (100, 1), (101, 2), (199, 2), (200, 2), (201, 3)])
def test_the_one_percent_low_takes_a_hundredth_of_the_intervals_rounded_up(count, k):
    found = values([[1000] + [10] * (count - 1)])
    assert found["fps.one_percent_low"] == 1000 * k / (1000 + 10 * (k - 1))


def test_med_range_includes_both_of_its_ends():
    assert values([[99, 100, 120, 120, 120, 150, 151]])["fps.med_range"] == 500 / 7


def test_an_interval_of_exactly_100_ms_is_long():
    assert values([[2_399_999, 2_400_000]], timebase=PHONE)["frame.time.ge_100ms"] == 50


def test_a_drop_is_a_fall_of_more_than_8_inside_one_window():
    found = values(windows=[[60, 52, 43], [25, 18, 0]])
    assert found["fps.drop_per_hour"] == 2 * 3600 / 6
    assert (found["fps.min"], found["fps.idle_seconds"]) == (0, 1)
    assert (found["fps.ge_18"], found["fps.ge_25"]) == (500 / 6, 400 / 6)


def test_stutter_is_at_most_100():
    assert values([[10, 10, 10, 500]], covered=1000)["frame.stutter"] == 50
    assert values([[10, 10, 10, 500]], covered=100)["frame.stutter"] == 100


def test_the_higher_refresh_rate_wins_a_tie_and_zeros_do_not_vote():
    rate = summarise(refresh=[400_000, 0, 200_000, 0, 0], timebase=PHONE)["display.refresh_rate"]
    assert (rate.value, rate.sample_count) == (120, 2)


def test_with_no_data_every_statistic_is_present_and_null_with_a_reason():
    summary = summarise()
    assert [(name, statistic.unit) for name, statistic in summary.items()] == [
        (definition.id, definition.unit) for definition in FRAME_STATISTICS
    ]
    for statistic in summary.values():
        assert (statistic.value, statistic.sample_count) == (None, 0)
        assert re.fullmatch(r"[a-z]+(-[a-z]+)+", statistic.reason)


def test_each_null_names_what_it_lacks():
    assert summarise(covered=5000)["frame.jank"].reason == "no-frames"
    summary = summarise([[10, 10, 10]], refresh=[0])
    assert summary["frame.jank"].value == 0
    assert summary["frame.smooth"].reason == "too-few-frames"
    assert summary["fps.avg"].reason == "no-whole-second"
    assert summary["frame.stutter"].reason == "no-covered-time"
    assert summary["display.refresh_rate"].reason == "no-refresh-interval"


def test_a_statistic_says_how_many_samples_and_how_much_time_it_covers():
    summary = summarise([[10] * 5], [[3, 2]], covered=2500)
    assert (summary["fps.avg"].sample_count, summary["fps.avg"].covered_seconds) == (2, 2)
    assert (summary["fps.median"].sample_count, summary["fps.median"].covered_seconds) == (5, 2.5)


@settings(max_examples=80)
@given(
    chains_and_timebase(),
    st.lists(st.lists(st.integers(0, 30), max_size=12), max_size=3),
    st.lists(st.sampled_from([0, 200_000, 400_000]) | st.integers(0, 20), max_size=30),
    st.just(0) | st.integers(0, 1 << 66),
    st.integers(0, 1000),
)
def test_any_batching_gives_the_same_summary_as_the_reference(frames, windows, refresh, covered, seed):
    inputs = (frames[0], windows, refresh, covered, frames[1])
    whole = summarise(*inputs)
    assert_matches_reference(whole, *inputs)
    assert summarise(*inputs, cuts=random.Random(seed), memory_bytes=512) == whole


def test_a_long_session_that_spills_and_merges_matches_the_reference():
    rng = random.Random(1)
    intervals = [rng.randint(190_000, 410_000) * rng.choice([1] * 30 + [4, 8, 12]) for _ in range(4000)]
    chains = [intervals[start:end] for start, end in pairwise([0, 2, 1500, 1501, 4000])]
    refresh = [rng.randint(199_000, 201_000) for _ in range(3000)]
    inputs = (chains, [[rng.randint(0, 120) for _ in range(50)]], refresh, sum(intervals), PHONE)
    assert_matches_reference(summarise(*inputs, cuts=rng, memory_bytes=1 << 16), *inputs)


def test_closed_scenes_leave_their_pages_to_later_ones():
    judged = JankJudge(MS).judge(np.arange(1, 201))
    with Scratch(memory_bytes=1 << 16) as scratch:
        sizes = []
        for _ in range(20):
            scene = FrameStatistics(MS, scratch)
            scene.add_intervals(judged)
            scene.add_refresh(judged.intervals)
            assert scene.summary()["frame.time.p95"].value == 190
            scene.close()
            sizes.append(scratch.disk_bytes)
        assert 0 < sizes[-1] <= sizes[0] + scratch.page_bytes


@given(st.lists(st.integers(1, (1 << 63) - 1) | st.integers(1, 9), min_size=1, max_size=45))
def test_the_live_figures_match_the_reference(intervals):
    expected = reference.frame_statistics([intervals], [], [], 0, PHONE)
    found = pacing(integers(intervals), PHONE / MS)
    assert found.median_ms == expected["frame.time.p50"]
    assert found.p95_ms == expected["frame.time.p95"]
    assert found.jitter_ms == expected["frame.jitter"]


def test_an_empty_window_has_no_live_figures():
    assert pacing(integers([]), PHONE / MS) is None


def test_a_bad_timebase_and_negative_covered_time_are_refused():
    with pytest.raises(ValueError, match="timebase"):
        summarise(timebase=Fraction(0))
    with pytest.raises(ValueError, match="negative"):
        summarise(covered=-1)
