"""Which statistics differ between two builds, with whole runs as the unit.

Verdicts come from Westfall and Young's step-down permutation test on Welch's t. Runs change sides whole, so
the test assumes no distribution and allows for just as much correlation as the statistics have.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean, median, variance
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from perfowl.protocol.verdicts import ComparisonVerdict, Difference, Direction, Estimate, Side

__all__ = ["LEAST_RUNS", "NEGLIGIBLE", "Direction", "compare_samples"]

# Three runs a side can be split in 20 ways, the fewest among which one is as rare as 5%.
LEAST_RUNS = 3
# A difference under this share of the values is none, however consistent it is.
NEGLIGIBLE = 1e-4

_MOST_SPLITS = 2000
_LARGEST = 1e100
# Added to the variance of a difference of standardised values, so that t is finite where no side varies.
_LEAST_VARIANCE = 1e-8
# Scores this close are tied, and differ only by rounding.
_TIE = 1e-6

_Floats = NDArray[np.float64]


class _Sample(NamedTuple):
    base: Sequence[float]
    candidate: Sequence[float]
    worse: Direction

    @property
    def negligible(self) -> float:
        return NEGLIGIBLE * max(map(abs, (*self.base, *self.candidate)))

    @property
    def varies(self) -> bool:
        values = (*self.base, *self.candidate)
        return max(values) - min(values) > self.negligible


def compare_samples(
    statistics: Mapping[str, tuple[Sequence[float], Sequence[float], Direction]], alpha: float = 0.05
) -> dict[str, Difference]:
    """Compare each statistic's (base values, candidate values, which way is worse).

    Give every statistic's values in the same order of runs, leaving out those that are missing. Between
    equal builds, the chance that any statistic is called regressed is at most `alpha`.
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha}")
    result: dict[str, Difference] = {}
    # Only statistics with the same runs can change sides together.
    groups: dict[tuple[int, int], dict[str, _Sample]] = defaultdict(dict)
    for name, (base, candidate, worse) in statistics.items():
        sample = _Sample(list(map(float, base)), list(map(float, candidate)), Direction(worse))
        for value in (*sample.base, *sample.candidate):
            if not abs(value) < _LARGEST:
                raise ValueError(f"{name}: a value must be a finite number under {_LARGEST}, not {value}")
        result[name] = _describe(sample, alpha)
        if min(len(base), len(candidate)) < LEAST_RUNS:
            continue
        if sample.varies:
            groups[len(base), len(candidate)][name] = sample
        else:
            result[name] = _judge(result[name], sample, 1.0, 1.0, alpha)

    tested = sum(map(len, groups.values()))
    for (base_count, candidate_count), group in groups.items():
        # Each group spends its own share of alpha.
        share = len(group) / tested
        splits = _splits(base_count, candidate_count)
        if 1 / len(splits) / share > alpha:
            continue
        raw, corrected = _p_values(list(group.values()), splits, alpha * share)
        for (name, sample), p_value, in_group in zip(group.items(), raw, corrected, strict=True):
            result[name] = _judge(result[name], sample, p_value, min(1.0, in_group / share), alpha)
    return result


def _describe(sample: _Sample, alpha: float) -> Difference:
    """Everything but the test."""
    base, candidate = (
        Side(len(values), fmean(values), median(values)) if values else Side(0, None, None)
        for values in (sample.base, sample.candidate)
    )
    unjudged = Difference(ComparisonVerdict.CANNOT_JUDGE, base, candidate, 1 - alpha, reason="too-few-runs")
    if base.mean is None or candidate.mean is None:
        return msgspec.structs.replace(unjudged, reason="no-values")
    difference = candidate.mean - base.mean
    absolute = Estimate(difference)
    relative = Estimate(difference / abs(base.mean)) if base.mean else None
    effect_size = None
    if min(base.count, candidate.count) > 1:
        base_variance, candidate_variance = variance(sample.base), variance(sample.candidate)
        base_error, candidate_error = base_variance / base.count, candidate_variance / candidate.count
        freedom = _welch_freedom(base_error, candidate_error, base.count, candidate.count)
        quantile = float(stdtrit(freedom, 1 - alpha / 2))
        margin = quantile * math.sqrt(base_error + candidate_error)
        absolute = Estimate(difference, difference - margin, difference + margin)
        if relative:
            relative = _relative(base.mean, candidate.mean, base_error, candidate_error, quantile)
        pooled_freedom = base.count + candidate.count - 2
        squares = (base.count - 1) * base_variance + (candidate.count - 1) * candidate_variance
        if squares:
            effect_size = (
                difference / math.sqrt(squares / pooled_freedom) * (1 - 3 / (4 * pooled_freedom - 1))
            )
    return msgspec.structs.replace(unjudged, absolute=absolute, relative=relative, effect_size=effect_size)


def _welch_freedom(base_error: float, candidate_error: float, base_count: int, candidate_count: int) -> float:
    """The errors are the variances of the two means."""
    total = base_error + candidate_error
    weight = base_error / total if total else 0.5
    return 1 / (weight**2 / (base_count - 1) + (1 - weight) ** 2 / (candidate_count - 1))


def _relative(base: float, candidate: float, base_error: float, candidate_error: float, t: float) -> Estimate:
    """Fieller's interval for a ratio, which has no bounds if the base's mean may be 0."""
    value, ratio = (candidate - base) / abs(base), candidate / base
    base_margin = t * math.sqrt(base_error) / abs(base)
    candidate_margin = t * math.sqrt(candidate_error) / abs(base)
    if base_margin >= 1:
        return Estimate(value)
    firmness = 1 - base_margin**2
    margin = math.hypot(ratio * base_margin, math.sqrt(firmness) * candidate_margin) / firmness
    centre = value + math.copysign(1, base) * ratio * base_margin**2 / firmness
    return Estimate(value, centre - margin, centre + margin)


def _splits(base_count: int, candidate_count: int) -> _Floats:
    """A row for each way of choosing the base's runs, or for a fixed sample of them; the true one is first."""
    count = base_count + candidate_count
    if math.comb(count, base_count) <= _MOST_SPLITS:
        chosen = np.array(list(combinations(range(count), base_count)))
        splits = np.zeros((len(chosen), count))
        np.put_along_axis(splits, chosen, 1.0, axis=1)
        return splits
    splits = np.zeros((_MOST_SPLITS, count))
    splits[:, :base_count] = 1
    splits[1:] = np.random.default_rng(0).permuted(splits[1:], axis=1)
    return splits


def _p_values(samples: list[_Sample], splits: _Floats, alpha: float) -> tuple[list[float], list[float]]:
    """Each statistic's own p-value, and the one corrected for all of these."""
    values = np.array([(*sample.base, *sample.candidate) for sample in samples]).T
    values /= np.abs(values).max(axis=0)
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    values *= [-1 if sample.worse is Direction.LOWER else 1 for sample in samples]
    base_count, candidate_count = len(samples[0].base), len(samples[0].candidate)
    base_mean, base_error = _mean_and_error(values, splits, base_count)
    candidate_mean, candidate_error = _mean_and_error(values, 1 - splits, candidate_count)
    scores = (candidate_mean - base_mean) / np.sqrt(base_error + candidate_error + _LEAST_VARIANCE)
    if base_count == candidate_count:
        # Every split has a mirror image, in which an improvement would outscore a regression beside it.
        raw, corrected = _step_down(np.abs(scores)) / 2
    else:
        # Skewed values give uneven sides a skewed t, so each direction is held to its own tail.
        raw, corrected = np.where(scores[0] >= 0, _step_down(scores), _step_down(-scores))
    if 2 / len(splits) <= alpha:
        return np.minimum(1, 2 * raw).tolist(), np.minimum(1, 2 * corrected).tolist()

    # Too few splits to spend half of alpha on each direction, so each gets all of it, and Welch's own
    # two-sided test, with Bonferroni's correction, must agree.
    freedom = [
        _welch_freedom(*errors, base_count, candidate_count)
        for errors in zip(base_error[0], candidate_error[0], strict=True)
    ]
    welch = 2 * stdtr(np.array(freedom), -np.abs(scores[0]))
    return np.maximum(raw, welch).tolist(), np.clip(welch * len(samples), corrected, 1).tolist()


def _mean_and_error(values: _Floats, chosen: _Floats, count: int) -> tuple[_Floats, _Floats]:
    """For each split and statistic, the mean of the chosen runs and the variance of that mean."""
    # einsum stays on this thread; waking a BLAS pool costs more than products this small.
    mean = np.einsum("sr,rv->sv", chosen, values) / count
    squares = np.einsum("sr,rv->sv", chosen, values * values) / count
    return mean, np.maximum(squares - mean * mean, 0) / (count - 1)


def _step_down(scores: _Floats) -> _Floats:
    """Two rows of upper-tail p-values: raw, and against the best score among statistics that did no better."""
    reached = scores[0] - _TIE * (1 + np.abs(scores[0]))
    order = np.argsort(scores[0])
    best = np.maximum.accumulate(scores[:, order], axis=1)
    corrected = np.empty(len(order))
    corrected[order[::-1]] = np.maximum.accumulate((best >= reached[order]).mean(axis=0)[::-1])
    return np.array([(scores >= reached).mean(axis=0), corrected])


def _judge(described: Difference, sample: _Sample, raw: float, corrected: float, alpha: float) -> Difference:
    difference = fmean(sample.candidate) - fmean(sample.base)
    if corrected > alpha or abs(difference) <= sample.negligible:
        verdict = ComparisonVerdict.NO_EVIDENCE
    elif sample.worse is Direction.NEITHER:
        verdict = ComparisonVerdict.CHANGED
    elif (difference > 0) == (sample.worse is Direction.HIGHER):
        verdict = ComparisonVerdict.REGRESSED
    else:
        verdict = ComparisonVerdict.IMPROVED
    return msgspec.structs.replace(
        described, verdict=verdict, p_value=raw, corrected_p_value=corrected, reason=None
    )
