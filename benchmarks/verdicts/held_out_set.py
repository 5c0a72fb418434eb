"""Series that the leak detector was not tuned on: scripted test runs and random processes of other kinds.

This set judges the detector only for as long as no constant is chosen by looking at it. After such a
change, write another. It has the same interface as the tuning set.
"""

import numpy as np
from scipy.signal import fftconvolve, lfilter
from scipy.special import expit

from perfowl.analysis.leaks import Quantity

SEED = 5_902_117


def _decaying(impulses, half_life_s):
    return lfilter([1], [1, -(0.5 ** (1 / half_life_s))], impulses)


def _smooth(rng, seconds, deviation, width_s):
    """A Gaussian process with no sharp edge."""
    kernel = np.hanning(int(width_s) + 3)
    shocks = rng.normal(0, deviation / np.linalg.norm(kernel), seconds + len(kernel) - 1)
    return fftconvolve(shocks, kernel, "valid")


def _app(rng, seconds):
    """An overshoot at launch that settles, heavy-tailed jitter and a gentle swell."""
    time_s = np.arange(seconds)
    launch = np.interp(time_s, np.cumsum([0, *rng.uniform(3, 150, 2)]), [-60, rng.uniform(0, 50), 0])
    jitter = rng.standard_t(3, seconds) * rng.uniform(0.05, 0.8)
    swell = _smooth(rng, seconds, rng.uniform(0.3, 2), rng.uniform(20, 400))
    return rng.uniform(100, 900) + launch + jitter + swell


def _scripted(rng, seconds, depth):
    """The same steps again and again, at a pace that varies."""
    pace = np.exp(_smooth(rng, seconds, 0.15, 200)) / rng.uniform(30, 900)
    profile = rng.uniform(0, depth, rng.integers(4, 30))
    return np.interp(np.cumsum(pace), np.linspace(0, 1, len(profile), endpoint=False), profile, period=1)


def scripted_loop(rng, seconds):
    return _app(rng, seconds) + _scripted(rng, seconds, rng.uniform(10, 100))


def popular_items(rng, seconds):
    """A cache with no limit, over a finite catalogue in which a few items draw most requests."""
    items = rng.integers(100, 1000)
    popularity = np.arange(1, items + 1) ** -rng.uniform(0.5, 1)
    first_s = rng.exponential(popularity.sum() / popularity / rng.uniform(0.5, 5))
    sizes = rng.exponential(rng.uniform(30, 150) / items, items)
    return _app(rng, seconds) + np.histogram(first_s, seconds, (0, seconds), weights=sizes)[0].cumsum()


def late_feature(rng, seconds):
    """A feature is first used at any time, and its memory builds along an S-curve."""
    progress = (np.arange(seconds) - rng.uniform(0, seconds)) / rng.uniform(2, 400)
    return _app(rng, seconds) + rng.uniform(15, 150) * expit(progress)


def shot_noise(rng, seconds):
    """Allocations of very uneven size, each released little by little."""
    impulses = (rng.random(seconds) < 1 / rng.uniform(20, 300)) * rng.weibull(0.7, seconds)
    return _app(rng, seconds) + _decaying(impulses * rng.uniform(2, 10), rng.uniform(10, 150))


def two_modes(rng, seconds):
    """The app flips between a light and a heavy mode, and stays minutes in each."""
    heavy = np.cumsum(rng.random(seconds) < 1 / rng.uniform(60, 400)) % 2
    return _app(rng, seconds) + rng.uniform(5, 50) * heavy


def nested_flushes(rng, seconds):
    """Three buffers, each flushed at uneven times on a scale of its own."""
    values, time_s = _app(rng, seconds), np.arange(seconds)
    for every_s in rng.uniform([10, 60, 300], [60, 300, 1200]):
        flushes_s = np.cumsum([0, *rng.gamma(8, every_s / 8, int(2 * seconds / every_s) + 5)])
        age_s = time_s - flushes_s[np.searchsorted(flushes_s, time_s, "right") - 1]
        values += age_s / every_s * rng.uniform(2, 20)
    return values


def slow_swell(rng, seconds):
    return _app(rng, seconds) + _smooth(rng, seconds, rng.uniform(1, 4), rng.uniform(600, 2400))


def bounded_walk(rng, seconds):
    """Fragmentation: a random walk between two walls."""
    room = rng.uniform(4, 15)
    walk = rng.uniform(0, 2 * room) + np.cumsum(rng.laplace(0, rng.uniform(0.02, 0.15), seconds))
    return _app(rng, seconds) + np.abs(walk % (2 * room) - room)


def scripted_threads(rng, seconds):
    started = rng.integers(0, 8) * (np.arange(seconds) > rng.uniform(0, seconds))
    return 10 + started + _scripted(rng, seconds, rng.uniform(2, 15)) + rng.binomial(4, 0.1, seconds)


def scripted_ports(rng, seconds):
    requests = _decaying(rng.poisson(0.02, seconds) * rng.uniform(3, 15), rng.uniform(20, 200))
    return 200 + 4 * scripted_threads(rng, seconds) + requests + _smooth(rng, seconds, 3, 900)


def leak(rng, seconds, per_hour):
    """Lost at a rate that waxes and wanes, and seen only when the allocator takes another slab."""
    turns = np.arange(seconds) / seconds * rng.uniform(4, 40) + rng.random()
    lost = np.cumsum(1 + rng.uniform(0, 0.9) * np.sin(2 * np.pi * turns))
    slabs = 2 ** rng.integers(4, 11)
    return np.ceil(lost / lost[-1] * slabs) / slabs * per_hour * seconds / 3600


def sampled(rng, seconds):
    """Many short outages."""
    outages = (rng.random(seconds) < rng.uniform(0, 0.002)).astype(float)
    return np.convolve(outages, np.ones(rng.integers(2, 40)))[:seconds] == 0


def repeats(rng, count):
    """A dear first visit, a pool that is emptied every few repeats, and noise that carries over by one."""
    index, shocks = np.arange(count), rng.uniform(-1, 1, count + 1) * rng.uniform(0.03, 0.5)
    pool = (index + rng.integers(4)) % rng.integers(1, 5) * rng.uniform(0, 0.4)
    return 300 + rng.uniform(-25, 25) * (index == 0) + pool + shocks[1:] + 0.6 * shocks[:-1]


FAMILIES = {
    Quantity.FOOTPRINT: [
        *(scripted_loop, popular_items, late_feature, shot_noise),
        *(two_modes, nested_flushes, slow_swell, bounded_walk),
    ],
    Quantity.THREADS: [scripted_threads],
    Quantity.MACH_PORTS: [scripted_ports],
}
