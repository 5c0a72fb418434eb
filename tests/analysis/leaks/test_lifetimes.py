import pickle

import pytest

from perfowl.analysis.leaks import Lifetimes, Quantity, Trend
from perfowl.protocol.verdicts import Growth, LeakVerdict


def lifetime(verdict, per_hour, margin, seconds=3600, reason=None):
    return Growth(
        verdict, per_hour, per_hour - margin, per_hour + margin, 0.95, "MiB/h", seconds, seconds, reason
    )


STABLE = lifetime(LeakVerdict.STABLE, 0, 1)
CLEAR = lifetime(LeakVerdict.LEAK, 60, 2)
MARGINAL = lifetime(LeakVerdict.LEAK, 10, 9)
NOISY = lifetime(LeakVerdict.INCONCLUSIVE, 4, 20, reason="wide-interval")
SHORT = lifetime(LeakVerdict.INCONCLUSIVE, 900, 100, 60, "too-short")
EMPTY = Trend(Quantity.FOOTPRINT).growth()


def folded(growths):
    lifetimes = Lifetimes(Quantity.FOOTPRINT)
    for growth in growths:
        lifetimes.include(growth)
    return lifetimes


@pytest.mark.parametrize("growth", [STABLE, MARGINAL, NOISY, SHORT, EMPTY])
def test_one_lifetime_is_its_own_verdict(growth):
    assert folded([growth]).overall() == folded([EMPTY]).overall(growth) == growth


@pytest.mark.parametrize(
    ("growths", "verdict", "per_hour", "reason"),
    [
        ([], LeakVerdict.INCONCLUSIVE, None, "too-few-samples"),
        ([STABLE] * 50 + [CLEAR] + [STABLE] * 50, LeakVerdict.LEAK, 60, None),
        ([STABLE] * 9 + [MARGINAL], LeakVerdict.INCONCLUSIVE, 1, "unconfirmed-leak"),
        ([STABLE, MARGINAL] * 10, LeakVerdict.LEAK, 10, None),
        ([SHORT] * 100 + [MARGINAL], LeakVerdict.LEAK, 10, None),
        ([STABLE, STABLE, SHORT], LeakVerdict.STABLE, 0, None),
        ([STABLE, NOISY], LeakVerdict.INCONCLUSIVE, 2, "too-few-stable-lifetimes"),
        ([SHORT, SHORT], LeakVerdict.INCONCLUSIVE, 900, "too-short"),
    ],
)
def test_lifetimes_fold_into_one_verdict(growths, verdict, per_hour, reason):
    overall = folded(growths).overall()
    assert (overall.verdict, overall.per_hour, overall.reason) == (verdict, per_hour, reason)
    assert overall.sample_count == sum(growth.sample_count for growth in growths)


def test_the_open_lifetime_counts_but_is_not_kept():
    lifetimes = folded([STABLE])
    assert lifetimes.overall(CLEAR) == folded([STABLE, CLEAR]).overall()
    assert lifetimes.overall() == STABLE


def test_state_does_not_grow_with_the_lifetimes():
    assert len(pickle.dumps(folded([STABLE, MARGINAL, SHORT] * 1000))) < 1024
