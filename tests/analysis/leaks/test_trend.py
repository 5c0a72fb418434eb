import math
import pickle
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfowl.analysis.leaks import Quantity, RepeatTrend, Trend
from perfowl.protocol.verdicts import Growth, LeakVerdict

HOUR = 3600


def played(shape, times_s, quantity=Quantity.FOOTPRINT, noise=0.0):
    trend, rng = Trend(quantity), random.Random(1)
    for time_s in times_s:
        trend.add(time_s, 200 + shape(time_s) + rng.gauss(0, noise))
    return trend


def repeated(levels, every_s=2):
    trend = RepeatTrend(Quantity.FOOTPRINT)
    for index, level in enumerate(levels):
        trend.add(index * every_s, level)
    return trend.growth()


def ramp(start_s, length_s, size):
    return lambda t: size * min(1, max(0, (t - start_s) / length_s))


HEALTHY = {
    "flat": lambda t: 0,
    "warm-up": lambda t: -120 * math.exp(-t / 400),
    "early step": ramp(2000, 1, 80),
    "late step": ramp(12_000, 1, 80),
    "ramp": ramp(6000, 2400, 80),
    "saw-tooth": lambda t: t % 700 / 700 * 50,
    "purge": ramp(9000, 1, -80),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_shape_is_stable_and_hides_no_leak(name):
    shape, times_s = HEALTHY[name], range(4 * HOUR)
    assert played(shape, times_s, noise=0.5).growth().verdict is LeakVerdict.STABLE
    leaking = played(lambda t: shape(t) + 10 * t / HOUR, times_s, noise=0.5).growth()
    assert leaking.verdict is LeakVerdict.LEAK
    assert leaking.per_hour == pytest.approx(10, abs=1)


def test_nine_samples_give_no_rate():
    growth = played(lambda t: t, range(9)).growth()
    assert (growth.per_hour, growth.sample_count, growth.reason) == (None, 9, "too-few-samples")


@pytest.mark.parametrize("seconds", [10, 60, 500])
def test_a_short_series_gives_its_rate_but_no_verdict(seconds):
    growth = played(lambda t: t / 6, range(seconds)).growth()
    assert (growth.verdict, growth.reason, growth.unit) == (LeakVerdict.INCONCLUSIVE, "too-short", "MiB/h")
    assert growth.low < 600 == pytest.approx(growth.per_hour)
    assert growth.high > 600


def test_one_step_in_a_short_series_leaves_zero_in_the_interval():
    growth = played(ramp(30, 1, 50), range(60)).growth()
    assert growth.low < 0 < growth.per_hour


def test_a_clean_leak_is_called_in_ten_minutes():
    assert played(lambda t: t / 60, range(598), noise=0.1).growth().verdict is LeakVerdict.LEAK


@pytest.mark.parametrize("quantity", Quantity)
def test_a_constant_is_stable_in_twenty_minutes(quantity):
    growth = played(lambda t: 0.1, range(1200), quantity).growth()
    assert (growth.verdict, growth.per_hour, growth.reason) == (LeakVerdict.STABLE, 0, None)


@pytest.mark.parametrize(
    ("shape", "seconds", "verdict", "reason"),
    [
        (lambda t: 3 * t / HOUR, 4 * HOUR, LeakVerdict.STABLE, "slow-growth"),
        (lambda t: 10 * t / HOUR, 600, LeakVerdict.INCONCLUSIVE, "too-little-growth"),
        (ramp(13_000, 2000, 50), 4 * HOUR, LeakVerdict.INCONCLUSIVE, "late-growth"),
        (lambda t: -300 * math.exp(-t / 4000), 4 * HOUR, LeakVerdict.INCONCLUSIVE, "levelling-off"),
        (lambda t: t % 700 / 10, 1200, LeakVerdict.INCONCLUSIVE, "unsteady-growth"),
        (lambda t: 30 * math.sin(t / 200), 1800, LeakVerdict.INCONCLUSIVE, "wide-interval"),
    ],
)
def test_growth_that_is_not_called_a_leak_says_why(shape, seconds, verdict, reason):
    growth = played(shape, range(seconds)).growth()
    assert (growth.verdict, growth.reason) == (verdict, reason)


def test_a_gap_changes_no_rate():
    growth = played(lambda t: t / 60, [*range(3000), *range(9000, 11_000)]).growth()
    assert (growth.verdict, growth.per_hour) == (LeakVerdict.LEAK, pytest.approx(60))


def test_state_is_small_at_first_and_stays_bounded():
    trend = played(math.sin, range(10))
    assert len(pickle.dumps(trend)) < 1024
    for time_s in range(10, 140_000):
        trend.add(time_s, math.sin(time_s))
        if time_s % 997 == 0:
            assert len(pickle.dumps(trend)) < 5 * 1024


@pytest.mark.parametrize("kind", [Trend, RepeatTrend])
@pytest.mark.parametrize("sample", [(4, 1), (math.nan, 1), (math.inf, 1), (6, math.nan), (6, math.inf)])
def test_a_bad_sample_is_refused_and_changes_nothing(kind, sample):
    trend = kind(Quantity.THREADS)
    trend.add(5, 1)
    before = pickle.dumps(trend)
    with pytest.raises(ValueError, match="finite"):
        trend.add(*sample)
    assert pickle.dumps(trend) == before


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from([Trend, RepeatTrend]),
    st.lists(st.tuples(st.sampled_from([0, 1, 900]), st.floats(-1e9, 1e9), st.integers(1, 40)), max_size=12),
)
def test_any_series_gives_a_sound_result_however_often_it_is_read(kind, stretches):
    watched, unwatched, time_s = kind(Quantity.FOOTPRINT), kind(Quantity.FOOTPRINT), 0
    for step_s, value, count in stretches:
        for _ in range(count):
            time_s += step_s
            watched.add(time_s, value)
            unwatched.add(time_s, value)
        growth = watched.growth()
        assert msgspec.json.decode(msgspec.json.encode(growth), type=Growth) == growth
        assert growth.reason or growth.verdict is not LeakVerdict.INCONCLUSIVE
        assert growth.per_hour is None or growth.low <= growth.per_hour <= growth.high
    assert watched.growth() == unwatched.growth()


def test_the_result_is_the_same_to_the_last_bit_on_every_machine():
    """Saved reports are compared with their replay, so a change here needs a new algorithm version."""
    trend = Trend(Quantity.FOOTPRINT)
    for second in range(9000):
        trend.add(second * 1.01, 200 + second / 300 + second * second % 1009 / 97)
    growth = trend.growth()
    assert (growth.per_hour, growth.low, growth.high) == (
        11.88393992263949,
        11.743755363795707,
        11.999259903526779,
    )


@pytest.mark.parametrize("every_s", [0.1, 2, 300])
def test_ten_repeats_are_judged_however_short(every_s):
    wobble = [-30, 0.02, -0.03, 0, 0.04, -0.01, 0.02, -0.04, 0.01, 0]
    assert repeated(wobble, every_s).verdict is LeakVerdict.STABLE
    leaking = repeated([level + index for index, level in enumerate(wobble)], every_s)
    assert (leaking.verdict, leaking.per_repeat) == (LeakVerdict.LEAK, pytest.approx(1, abs=0.05))
    assert leaking.per_hour == pytest.approx(leaking.per_repeat * HOUR / every_s)


def test_fewer_repeats_give_a_rate_or_nothing():
    assert (repeated(range(9)).reason, repeated(range(9)).per_repeat) == ("too-short", pytest.approx(1))
    assert (repeated(range(3)).reason, repeated(range(3)).per_repeat) == ("too-few-samples", None)


def test_a_cache_that_fills_in_one_repeat_is_no_leak():
    assert repeated([100] * 5 + [140] * 7).verdict is LeakVerdict.STABLE
