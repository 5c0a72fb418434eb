import math
import random
import statistics
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfowl.analysis.statistics.moments import Moments, Tally
from tests.analysis.statistics.strategies import INT64_MAX, batches

FLOATS = st.lists(st.floats(-1e100, 1e100), max_size=12)
INT64S = st.lists(st.integers(-INT64_MAX - 1, INT64_MAX), max_size=20)


def filled(values):
    tally = Tally()
    for value in values:
        tally.add(value)
    return tally


def test_zero_is_a_sample_and_a_missing_value_cannot_become_one():
    tally = filled([0, 10])
    for missing, error in [(None, TypeError), (math.nan, ValueError), (math.inf, ValueError)]:
        with pytest.raises(error):
            tally.add(missing)
    assert (tally.count, tally.mean) == (2, 5)


def test_the_sign_of_a_zero_extreme_does_not_depend_on_order():
    assert repr(filled([-0.0, 0.0]).minimum) == repr(filled([0.0, -0.0]).minimum)


@settings(max_examples=60)
@given(INT64S, st.integers(0, 1000))
def test_moments_are_those_of_the_population_however_it_is_cut(ticks, seed):
    moments = Moments()
    for batch in batches(ticks, random.Random(seed)):
        moments.add(batch.tolist())
    exact = [Fraction(value) for value in ticks]
    expected = (statistics.mean(exact), statistics.pvariance(exact)) if exact else (None, None)
    assert (moments.count, moments.mean, moments.variance) == (len(exact), *expected)


@settings(max_examples=60)
@given(FLOATS, FLOATS, INT64S, st.fractions(-100, 100, max_denominator=24_000))
def test_a_tally_matches_the_reference(first, second, ticks, scale):
    tally = filled(first)
    tally.add_scaled(ticks, scale)
    for value in second:
        tally.add(value)
    exact = [Fraction(value) for value in first + second] + [value * scale for value in ticks]
    expected = [float(formula(exact)) if exact else None for formula in (statistics.mean, min, max)]
    assert [tally.count, tally.mean, tally.minimum, tally.maximum] == [len(exact), *expected]
