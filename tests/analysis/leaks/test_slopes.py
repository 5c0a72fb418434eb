import numpy as np
import pytest
from scipy import stats

from perfowl.analysis.leaks.buckets import Buckets, Points
from perfowl.analysis.leaks.slopes import drift, lasting_slope


@pytest.mark.parametrize("count", range(3, 23))
def test_drift_is_a_t_interval_on_the_steps(count):
    levels = np.random.default_rng(count).normal(size=count).cumsum()
    slope = drift(Points(list(range(count)), levels.tolist()))
    low, high = stats.ttest_1samp(np.diff(levels), 0).confidence_interval()
    assert (slope.value, slope.high - slope.low) == pytest.approx(((low + high) / 2, high - low), rel=3e-4)


@pytest.mark.parametrize("count", [9, 12, 32])
def test_the_lasting_slope_is_the_best_least_squares_fit_with_a_quarter_skipped(count):
    rng = np.random.default_rng(count)
    positions, levels = rng.uniform(1, 5, count).cumsum(), rng.normal(size=count).cumsum()
    index, fits = np.arange(count), []
    for start in range(count - count // 4 + 1):
        before, after = index < start, index >= start + count // 4
        design, kept = np.column_stack([positions, before, after]), before | after
        solution = np.linalg.lstsq(design[kept], levels[kept])[0]
        fits.append((np.sum((design @ solution - levels)[kept] ** 2), solution[0]))
    assert lasting_slope(Points(positions.tolist(), levels.tolist())).slope.value == pytest.approx(
        min(fits)[1]
    )


def test_merged_buckets_keep_each_block_s_mean_and_lowest_sample():
    values, buckets = np.random.default_rng(0).normal(size=2048), Buckets()
    for position, value in enumerate(values.tolist()):
        buckets.add(position, value)
    blocks = (values - values[0]).reshape(16, -1)
    assert buckets.means(0, 16).levels == pytest.approx(blocks.mean(axis=1))
    lowest_at = blocks.argmin(axis=1) + 128 * np.arange(16)
    assert buckets.floors(0, 16) == (lowest_at.tolist(), blocks.min(axis=1).tolist())
