"""Simulations of what apps do, with the interface of the tuning set.

The leak detector's rule for slow bends was chosen with these in view, so they do not count as held out.
"""

import numpy as np

from perfowl.analysis.leaks import Quantity

SEED = 77003


def _held(seconds, durations_s, levels):
    """Each level for its duration."""
    return levels[np.searchsorted(np.cumsum(durations_s), np.arange(seconds)).clip(max=len(levels) - 1)]


def _alive(seconds, starts_s, lives_s, sizes):
    """The total size of the objects that are alive at each second."""
    ends = np.minimum(starts_s + np.ceil(lives_s), seconds).astype(int)
    changes = np.bincount(starts_s, sizes, seconds + 1) - np.bincount(ends, sizes, seconds + 1)
    return np.cumsum(changes)[:seconds]


def _launched(rng, seconds):
    """Libraries and assets load in the first minutes; then short-lived objects come and go."""
    loads = rng.integers(5, 40)
    loaded_s = np.minimum(rng.gamma(1.5, rng.uniform(5, 60), loads), seconds - 1).astype(int)
    loaded = _alive(seconds, loaded_s, np.inf, rng.lognormal(0.7, 0.9, loads))
    objects = int(seconds * rng.uniform(0.1, 1))
    lives_s, sizes = rng.lognormal(1.5, 1, objects), rng.lognormal(-1.5, 1, objects)
    return (
        rng.uniform(40, 500) + loaded + _alive(seconds, rng.integers(seconds, size=objects), lives_s, sizes)
    )


def navigation(rng, seconds):
    """A user moves among screens, each with a working set and with something kept from its first visit."""
    screens, visits = rng.integers(4, 16), seconds // 4
    visited = rng.choice(screens, visits, p=rng.dirichlet(np.full(screens, 2)))
    kept = np.zeros(visits)
    firsts = np.unique(visited, return_index=True)[1]
    kept[firsts] = rng.exponential(3, len(firsts))
    levels = rng.gamma(2, rng.uniform(3, 12), screens)[visited] + np.cumsum(kept)
    return _launched(rng, seconds) + _held(seconds, rng.lognormal(rng.uniform(2.3, 3.6), 0.8, visits), levels)


def image_cache(rng, seconds):
    """Images arrive from the moment that a feed is opened, until the cache reaches its limit."""
    opened_s, limit = int(rng.uniform(0, 0.8) * seconds), rng.uniform(30, 200)
    arrivals = rng.poisson(0.2, seconds) * rng.lognormal(0, 0.7, seconds)
    arrivals *= limit / rng.uniform(120, 3000) / arrivals.mean()
    arrivals[:opened_s] = 0
    total = np.cumsum(arrivals)
    evicted = rng.uniform(0.02, 0.2) * limit
    return _launched(rng, seconds) + np.where(total < limit, total, limit - (limit - total) % evicted)


def collector(rng, seconds):
    """Garbage builds up at a pace that follows the load, and is collected at a threshold."""
    pace = _held(seconds, rng.exponential(300, 200), rng.lognormal(rng.uniform(-3, -0.5), 0.6, 200))
    return _launched(rng, seconds) + np.cumsum(pace * rng.exponential(1, seconds)) % rng.uniform(15, 90)


def pink_noise(rng, seconds):
    """Equal power in every octave, so no averaging time is long enough."""
    bins = seconds // 2 + 1
    spectrum = (rng.normal(size=bins) + 1j * rng.normal(size=bins)) / np.sqrt(np.arange(1, bins + 1))
    noise = np.fft.irfft(spectrum, seconds)
    return _launched(rng, seconds) + noise / noise.std() * rng.uniform(1, 5)


def bursts(rng, seconds):
    """Large buffers with heavy-tailed sizes and lives."""
    count = rng.poisson(seconds / rng.uniform(60, 600))
    lives_s, sizes = 10 * (1 + rng.pareto(1.3, count)), 10 * (1 + rng.pareto(2, count))
    return _launched(rng, seconds) + _alive(seconds, rng.integers(seconds, size=count), lives_s, sizes)


def game_levels(rng, seconds):
    """A loop of levels that last minutes, with a menu between them."""
    sizes = np.resize(np.stack([rng.uniform(40, 200, 5), np.zeros(5)], axis=1), 400)
    durations_s = np.resize([rng.uniform(90, 480), rng.uniform(5, 30)], 400) * rng.uniform(0.7, 1.3, 400)
    return _launched(rng, seconds) + _held(seconds, durations_s, sizes)


def memory_warnings(rng, seconds):
    """Now and then the app sheds its caches, which refill within minutes."""
    values, time_s = _launched(rng, seconds), np.arange(seconds)
    shed = np.zeros(seconds)
    for at_s in rng.integers(seconds, size=rng.poisson(seconds / 4000)):
        refilled = (time_s - at_s) / rng.uniform(30, 400)
        shed = np.maximum(shed, np.where(refilled >= 0, 1 - refilled.clip(0, 1), 0) ** 2)
    return values - rng.uniform(10, 40) * shed


def high_water(rng, seconds):
    """The allocator keeps a part of its highest demand, so the level creeps up ever more rarely."""
    demand = _held(seconds, rng.exponential(20, seconds // 5), rng.gamma(3, rng.uniform(1, 4), seconds // 5))
    kept = rng.uniform(0.1, 0.5)
    return _launched(rng, seconds) + kept * np.maximum.accumulate(demand) + (1 - kept) * demand


def dispatch_queues(rng, seconds):
    """Workers start in batches and idle before they end; a few services start a thread on first use."""
    batches = rng.poisson(seconds / rng.uniform(10, 120))
    sizes = rng.geometric(0.35, batches)
    workers = _alive(seconds, rng.integers(seconds, size=batches), 5 + rng.exponential(20, batches), sizes)
    first_uses_s = np.minimum(rng.exponential(600, 4), seconds - 1).astype(int)
    return 8 + np.minimum(workers, 64) + _alive(seconds, first_uses_s, np.inf, np.ones(4))


def connections(rng, seconds):
    """Each thread holds ports, and so does each connection to a service, for seconds or many minutes."""
    count = rng.poisson(seconds / rng.uniform(10, 90))
    lives_s, sizes = rng.lognormal(3.5, 1.3, count), rng.integers(2, 9, count)
    held = _alive(seconds, rng.integers(seconds, size=count), lives_s, sizes)
    return 150 + 3 * dispatch_queues(rng, seconds) + held


def leak(rng, seconds, per_hour):
    """Objects of uneven size are lost at random, more often while the app is busy."""
    busy = _held(seconds, rng.exponential(seconds / 60, 400), rng.uniform(0.2, 1, 400))
    lost = rng.poisson(busy / busy.sum() * np.exp(rng.uniform(np.log(30), np.log(5000))))
    total = np.cumsum(lost * rng.lognormal(0, 0.6, seconds))
    return total / total[-1] * per_hour * seconds / 3600


def sampled(rng, seconds):
    """Single samples go missing, and the cable comes out for up to a twelfth of the run."""
    kept = rng.random(seconds) > rng.uniform(0, 0.03)
    if rng.random() < 0.3:
        start = rng.integers(seconds)
        kept[start : start + rng.integers(seconds // 12)] = False
    return kept


def repeats(rng, count):
    """Caches fill over the first visits, and now and then a buffer is still alive when the level is read."""
    warming = rng.uniform(1, 30) * rng.uniform(0.05, 0.5) ** np.arange(count)
    buffers = (rng.random(count) < 0.05) * rng.exponential(3, count)
    return 150 - warming + buffers + rng.laplace(0, rng.uniform(0.02, 0.3), count)


FAMILIES = {
    Quantity.FOOTPRINT: [
        *(navigation, image_cache, collector, pink_noise),
        *(bursts, game_levels, memory_warnings, high_water),
    ],
    Quantity.THREADS: [dispatch_queues],
    Quantity.MACH_PORTS: [connections],
}
