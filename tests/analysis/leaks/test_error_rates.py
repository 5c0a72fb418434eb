"""A small run of `python -m benchmarks.verdicts leaks`."""

from benchmarks.verdicts import held_out_set, leaks
from perfowl.analysis.leaks import Quantity


def test_four_hour_series_meet_both_targets_alone_and_as_many_lifetimes():
    outcomes = leaks.over_time(held_out_set, Quantity.FOOTPRINT, 8, 4 * 3600, 10)
    outcome = leaks.together(list(outcomes.values()))
    assert outcome.found >= leaks.LEAST_FOUND
    assert outcome.false_alarms <= leaks.MOST_FALSE_ALARMS
    assert leaks.over_lifetimes(outcome, 20, 50).false_alarms <= leaks.MOST_FALSE_ALARMS


def test_twenty_repeats_meet_both_targets():
    outcome = leaks.over_repeats(held_out_set, 200, 20)
    assert outcome.found >= leaks.LEAST_FOUND
    assert outcome.false_alarms <= leaks.MOST_FALSE_ALARMS
