import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfowl.analysis.statistics.janks import JankJudge
from tests.analysis.statistics import reference
from tests.analysis.statistics.strategies import INT64_MAX, MS, PHONE, batches, chains_and_timebase, integers


def judge(intervals, timebase=MS):
    return JankJudge(timebase).judge(integers(intervals))


@pytest.mark.parametrize(("ms", "level"), [(42, 1), (84, 2), (125, 3)])
def test_a_level_starts_one_tick_over_its_threshold(ms, level):
    assert judge([1, 1, 1, ms * 24_000], PHONE).level[-1] == level - 1
    assert judge([1, 1, 1, ms * 24_000 + 1], PHONE).level[-1] == level


def test_exactly_twice_the_mean_is_no_jank():
    assert judge([40, 50, 60, 100]).level[-1] == 0
    assert judge([40, 50, 59, 100]).level[-1] == 2


def test_intervals_whose_sums_overflow_int64_are_compared_exactly():
    half = INT64_MAX // 2
    assert judge([half] * 3 + [2 * half]).level[-1] == 0
    assert judge([half] * 3 + [2 * half + 1]).level[-1] == 3


def test_perfdog_passes_over_the_three_intervals_after_a_jank_but_not_after_a_tiny_one():
    judged = judge([10, 10, 10, 50, 90, 10, 10, 200, 400])
    assert judged.level.tolist() == [0, 0, 0, 1, 2, 0, 0, 3, 3]
    assert judged.perfdog_level.tolist() == [0, 0, 0, 1, 2, 0, 0, 0, 3]


def test_a_jump_is_over_100_ms_more_than_the_interval_before():
    assert judge([500, 10, 110, 211]).jumped.tolist() == [False, False, False, True]


def test_nothing_is_compared_across_a_reset():
    judge = JankJudge(MS)
    judge.judge(integers([10, 10, 10]))
    judge.reset()
    judged = judge.judge(integers([500, 10, 2000]))
    assert (judged.level.tolist(), judged.jumped.tolist()) == ([0, 0, 0], [False, False, True])


def test_a_slice_keeps_each_intervals_verdicts():
    part = judge([10, 10, 10, 200, 400, 10])[3:5]
    assert (len(part), part.intervals.tolist(), part.jumped.tolist()) == (2, [200, 400], [True, True])
    assert (part.level.tolist(), part.perfdog_level.tolist()) == ([3, 3], [3, 0])


def test_intervals_must_be_positive_integers():
    with pytest.raises(ValueError, match="at least one tick"):
        judge([10, 0])
    with pytest.raises(TypeError, match="float64"):
        JankJudge(MS).judge(np.array([16.7]))


@given(chains_and_timebase(), st.integers(0, 1000))
def test_verdicts_match_the_reference_in_any_batching(frames, seed):
    chains, timebase = frames
    judge, rng = JankJudge(timebase), random.Random(seed)
    for chain in chains:
        parts = [judge.judge(batch) for batch in batches(chain, rng)]
        judge.reset()
        for field, expected in {
            "level": reference.jank_levels(chain, timebase),
            "perfdog_level": reference.jank_levels(chain, timebase, perfdog=True),
            "jumped": reference.jumps(chain, timebase),
        }.items():
            assert np.concatenate([getattr(part, field) for part in parts]).tolist() == expected
