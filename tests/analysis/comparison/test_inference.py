import math

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.verdicts import comparison
from perfowl.analysis.comparison.inference import compare_samples
from perfowl.protocol.verdicts import ComparisonVerdict as Verdict
from perfowl.protocol.verdicts import Difference, Direction, Estimate, Side

BASE, CANDIDATE = [10.1, 9.7, 10.4, 9.9, 10.0], [10.9, 10.3, 11.8, 10.2, 11.1, 12.0]


def compared(base, candidate, worse=Direction.HIGHER):
    return compare_samples({"x": (base, candidate, worse)})["x"]


@pytest.mark.parametrize("runs", [3, 4, 5, 20])
def test_a_deterministic_change_is_judged_among_sixty_statistics(runs):
    before, after = [223.75] * runs, [246.1] * runs
    statistics = {f"same {i}": ([i] * runs, [i] * runs, Direction.HIGHER) for i in range(55)}
    statistics |= {worse.value: (before, after, worse) for worse in Direction}
    statistics["fell"] = (after, before, Direction.LOWER)
    statistics["rounding"] = (before, [223.75 * (1 + 1e-9)] * runs, Direction.HIGHER)
    verdicts = {name: found.verdict for name, found in compare_samples(statistics).items()}
    assert {name: verdict for name, verdict in verdicts.items() if verdict is not Verdict.NO_EVIDENCE} == {
        "higher": Verdict.REGRESSED,
        "lower": Verdict.IMPROVED,
        "neither": Verdict.CHANGED,
        "fell": Verdict.REGRESSED,
    }


def test_crashes_from_none_have_no_relative_difference():
    found = compared([0] * 5, [1, 2, 1, 1, 3])
    assert (found.verdict, found.absolute.value, found.relative) == (Verdict.REGRESSED, 1.6, None)


def test_too_few_runs_show_the_difference_and_no_verdict():
    found = compared([100], [150, 160, 200])
    assert (found.verdict, found.reason, found.p_value) == (Verdict.CANNOT_JUDGE, "too-few-runs", None)
    assert (found.candidate, found.absolute, found.relative) == (
        Side(3, 170, 160),
        Estimate(70),
        Estimate(0.7),
    )
    assert compared([1, 1], [1, 1]).verdict is Verdict.CANNOT_JUDGE
    assert compared([], [1, 2, 3]).reason == "no-values"


def test_a_statistic_missing_from_some_runs_leaves_the_others_judged():
    result = compare_samples(
        {"whole": ([1] * 5, [2] * 5, Direction.HIGHER), "patchy": ([1] * 3, [2] * 3, Direction.HIGHER)}
    )
    assert (result["whole"].verdict, result["patchy"].verdict) == (Verdict.REGRESSED, Verdict.CANNOT_JUDGE)


def test_the_interval_p_value_and_effect_size_match_their_references():
    found = compared(BASE, CANDIDATE)
    welch = stats.ttest_ind(CANDIDATE, BASE, equal_var=False)
    assert (found.absolute.low, found.absolute.high) == pytest.approx(tuple(welch.confidence_interval()))
    exact = stats.ttest_ind(CANDIDATE, BASE, equal_var=False, method=stats.PermutationMethod())
    assert found.p_value == found.corrected_p_value == pytest.approx(exact.pvalue)
    cohen = stats.ttest_ind(CANDIDATE, BASE).statistic * math.sqrt(1 / 5 + 1 / 6)
    assert found.effect_size == pytest.approx(cohen * (1 - 3 / 35))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_relative_interval_ends_where_a_scaled_base_just_differs(sign):
    base, candidate = sign * np.array(BASE), sign * np.array(CANDIDATE)
    relative = compared(base.tolist(), candidate.tolist()).relative
    quantile = stats.t.ppf(0.975, stats.ttest_ind(candidate, base, equal_var=False).df)
    for end in (relative.low, relative.high):
        score = stats.ttest_ind(candidate, base * (1 + sign * end), equal_var=False).statistic
        assert abs(score) == pytest.approx(quantile)


def test_copies_of_a_statistic_cost_nothing_but_independent_ones_do():
    alone, rng = compared(BASE, CANDIDATE).corrected_p_value, np.random.default_rng(0)
    copies = {str(i): (BASE, CANDIDATE, Direction.HIGHER) for i in range(60)}
    assert compare_samples(copies)["0"].corrected_p_value == alone
    others = {str(i): (rng.normal(size=5), rng.normal(size=6), Direction.HIGHER) for i in range(1, 60)}
    assert compare_samples(copies | others)["0"].corrected_p_value > 10 * alone


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match=r"x: .*nan"):
        compared([1, 2, math.nan], [1, 2, 3])
    with pytest.raises(ValueError, match="alpha"):
        compare_samples({}, alpha=0)


RUNS = st.lists(st.integers(-2, 2) | st.floats(-1e12, 1e12), max_size=6)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(RUNS, RUNS, st.sampled_from(Direction)), max_size=3))
def test_any_values_give_a_sound_result(samples):
    for found in compare_samples({str(i): sample for i, sample in enumerate(samples)}).values():
        assert msgspec.json.decode(msgspec.json.encode(found), type=Difference) == found
        if found.verdict is Verdict.CANNOT_JUDGE:
            assert found.reason
        else:
            assert 0 < found.p_value <= found.corrected_p_value <= 1


@pytest.mark.parametrize("sides", [(3, 3), (5, 5)])
def test_a_build_is_seldom_worse_than_itself(sides):
    rates = [comparison.false_regressions(noise, sides, 40) for noise in comparison.NOISES]
    assert np.mean(rates) <= comparison.MOST_FALSE_REGRESSIONS


def test_a_launch_that_is_a_tenth_slower_is_caught():
    assert comparison.one_slower_caught(20, 40) >= comparison.LEAST_CAUGHT
