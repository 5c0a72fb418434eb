import math
import random
import statistics
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfowl.analysis.statistics.moments import Moments, Tally
from tests.analysis.statistics.strategies import INT64_MAX, batches, integers

FLOATS = st.lists(st.floats(-1e100, 1e100), max_size=12)
INT64S = st.lists(st.integers(-INT64_MAX - 1, INT64_MAX), max_size=20)


def filled(kind, values):
    accumulator = kind()
    for value in values:
        accumulator.add(value)
    return accumulator


def assert_moments(moments, values):
    exact = [Fraction(value) for value in values]
    expected = (float(statistics.mean(exact)), float(statistics.pvariance(exact))) if exact else (None, None)
    assert (moments.count, moments.mean, moments.variance) == (len(exact), *expected)


def test_variance_is_that_of_the_population():
    assert filled(Moments, [1, 2, 3]).variance == 2 / 3


@pytest.mark.parametrize("kind", [Moments, Tally])
def test_zero_is_a_sample_and_a_missing_value_cannot_become_one(kind):
    accumulator = filled(kind, [0, 10])
    for missing, error in [(None, TypeError), (math.nan, ValueError), (math.inf, ValueError)]:
        with pytest.raises(error):
            accumulator.add(missing)
    assert (accumulator.count, accumulator.mean) == (2, 5)


def test_removing_an_outlier_leaves_no_trace_of_it():
    moments = filled(Moments, [1, 1e18, 2, 3])
    moments.remove(1e18)
    assert (moments.mean, moments.variance) == (2, 2 / 3)


def test_removing_from_nothing_is_refused():
    with pytest.raises(ValueError, match="no sample"):
        Moments().remove(1)


def test_the_sign_of_a_zero_extreme_does_not_depend_on_order():
    assert repr(filled(Tally, [-0.0, 0.0]).minimum) == repr(filled(Tally, [0.0, -0.0]).minimum)


@settings(max_examples=60)
@given(FLOATS, FLOATS, INT64S, st.integers(0, 1000))
def test_moments_match_the_reference_through_adds_merges_and_removes(first, second, ticks, seed):
    moments = filled(Moments, first)
    assert_moments(moments, first)
    moments.merge(filled(Moments, second))
    for batch in batches(ticks, random.Random(seed)):
        moments.add_integers(batch)
    assert_moments(moments, first + second + ticks)
    for value in first + ticks:
        moments.remove(value)
    assert_moments(moments, second)


@settings(max_examples=60)
@given(FLOATS, FLOATS, INT64S, st.fractions(-100, 100, max_denominator=24_000))
def test_a_tally_matches_the_reference(first, second, ticks, scale):
    tally = filled(Tally, first)
    tally.add_integers(integers(ticks), scale)
    tally.merge(filled(Tally, second))
    exact = [Fraction(value) for value in first + second] + [value * scale for value in ticks]
    expected = [float(formula(exact)) if exact else None for formula in (statistics.mean, min, max)]
    assert [tally.count, tally.mean, tally.minimum, tally.maximum] == [len(exact), *expected]
