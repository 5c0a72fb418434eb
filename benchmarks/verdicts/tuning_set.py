"""The series on which the leak detector's constants were chosen: sums of textbook shapes.

Each function returns one value a second. A family is a healthy app; `leak` is added to make a leaking one.
"""

import numpy as np
from scipy.signal import lfilter

from perfowl.analysis.leaks import Quantity

SEED = 1


def correlated(rng, seconds, deviation, memory_s):
    keep = np.exp(-1 / memory_s)
    shocks = rng.normal(0, deviation * np.sqrt(1 - keep**2), seconds)
    shocks[0] = rng.normal(0, deviation)
    return lfilter([1], [1, -keep], shocks)


def quiet(rng, seconds):
    jitter = rng.normal(0, rng.uniform(0.05, 1), seconds)
    return 200 + jitter + correlated(rng, seconds, rng.uniform(0.2, 2), rng.uniform(5, 60))


def autocorrelated(rng, seconds):
    return quiet(rng, seconds) + correlated(rng, seconds, rng.uniform(1, 4), rng.uniform(60, 300))


def wandering(rng, seconds):
    return quiet(rng, seconds) + correlated(rng, seconds, rng.uniform(0.5, 2.5), rng.uniform(600, 3600))


def warm_up(rng, seconds):
    return quiet(rng, seconds) - rng.uniform(20, 150) * np.exp(-np.arange(seconds) / rng.uniform(20, 900))


def _fill(rng, seconds, length_s):
    start = rng.uniform(0.05, 0.98) * seconds
    return rng.uniform(10, 120) * np.clip((np.arange(seconds) - start) / length_s, 0, 1)


def cache_step(rng, seconds):
    return quiet(rng, seconds) + _fill(rng, seconds, 1)


def cache_ramp(rng, seconds):
    return quiet(rng, seconds) + _fill(rng, seconds, rng.uniform(0.02, 0.25) * seconds)


def _teeth(rng, seconds):
    period = np.exp(rng.uniform(np.log(20), np.log(1200)))
    return rng.uniform(5, 60) * ((np.arange(seconds) / period + rng.random()) % 1)


def saw_tooth(rng, seconds):
    return quiet(rng, seconds) + _teeth(rng, seconds)


def everything(rng, seconds):
    return warm_up(rng, seconds) + _teeth(rng, seconds) + _fill(rng, seconds, rng.uniform(1, 0.15 * seconds))


def slow_fill(rng, seconds):
    """A cache that is still filling, ever more slowly, for most of the run."""
    return quiet(rng, seconds) - rng.uniform(30, 300) * np.exp(-np.arange(seconds) / rng.uniform(1200, 5400))


def thread_pool(rng, seconds):
    workers = np.maximum(0, correlated(rng, seconds, rng.uniform(0.5, 4), rng.uniform(5, 120)))
    return 12 + workers + _fill(rng, seconds, 1) / 20 * rng.integers(2)


def port_table(rng, seconds):
    return 2 * cache_ramp(rng, seconds) + _teeth(rng, seconds)


def leak(rng, seconds, per_hour):
    """Steady, or in even pieces at least 24 in all."""
    every_s = rng.choice([1, rng.uniform(1, seconds / 24)])
    return np.floor(np.arange(seconds) / every_s + rng.random()) * every_s * per_hour / 3600


def sampled(rng, seconds):
    """Which seconds have a sample."""
    kept = np.ones(seconds, bool)
    for start in rng.integers(seconds, size=rng.integers(3)):
        kept[start : start + rng.integers(seconds // 30)] = False
    return kept


def repeats(rng, count):
    """The level of a healthy scene at each repeat, in MiB."""
    level = 200 + correlated(rng, count, rng.uniform(0.02, 0.5), rng.uniform(0.1, 2))
    level[0] -= rng.uniform(0, 40)
    level[rng.integers(count) :] += rng.choice([0, rng.uniform(5, 40)])
    return level


FAMILIES = {
    Quantity.FOOTPRINT: [
        *(quiet, autocorrelated, wandering, warm_up),
        *(cache_step, cache_ramp, saw_tooth, everything, slow_fill),
    ],
    Quantity.THREADS: [thread_pool],
    Quantity.MACH_PORTS: [port_table],
}
