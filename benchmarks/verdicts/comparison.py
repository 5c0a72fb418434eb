"""How often a build is called worse than itself, and how often a slower launch is caught."""

import numpy as np

from perfowl.analysis.comparison.inference import compare_samples
from perfowl.protocol.verdicts import ComparisonVerdict, Direction

MOST_FALSE_REGRESSIONS = 0.05
LEAST_CAUGHT = 0.95
SIDES = ((3, 3), (5, 5), (10, 10), (20, 20), (3, 10), (20, 5))
STATISTICS = 60
PHASES_MS = np.array([90, 25, 40, 30, 5, 120, 15, 5, 70])


def normal(rng, runs):
    return rng.normal(100, 5, (runs, STATISTICS))


def skewed(rng, runs):
    return rng.lognormal(3, 1, (runs, STATISTICS))


def heavy_tailed(rng, runs):
    return 100 + rng.standard_t(2, (runs, STATISTICS))


def discrete(rng, runs):
    return rng.poisson(np.geomspace(0.02, 5, STATISTICS), (runs, STATISTICS))


def correlated(rng, runs):
    """Four causes move everything; a quarter each of the statistics are skewed, counts and constant."""
    causes = rng.normal(size=(runs, 4))[:, np.arange(STATISTICS) % 4]
    plain, tails, counts, fixed = np.split(causes + rng.normal(0, 0.3, (runs, STATISTICS)), 4, axis=1)
    return np.hstack([100 + 5 * plain, np.exp(tails), rng.poisson(np.exp(counts - 1)), 60 + 0 * fixed])


NOISES = (normal, skewed, heavy_tailed, discrete, correlated)


def regressed(base, candidate):
    """The columns that are called regressed. Higher is worse in all, so that skew always points one way."""
    columns = zip(base.T.tolist(), candidate.T.tolist(), strict=True)
    differences = compare_samples({str(i): (*sides, Direction.HIGHER) for i, sides in enumerate(columns)})
    return {int(i) for i, found in differences.items() if found.verdict is ComparisonVerdict.REGRESSED}


def false_regressions(noise, sides, trials):
    rng = np.random.default_rng([NOISES.index(noise), *sides])
    return np.mean([bool(regressed(*(noise(rng, runs) for runs in sides))) for _ in range(trials)])


def slower_launch_caught(launches, shared, trials):
    """How often the total, the last of ten statistics, is called regressed when every phase is 10% slower.

    Each phase has 5% noise. If that is `shared` by the phases of a launch, so has the total; if not, less.
    """
    rng = np.random.default_rng([launches, shared])

    def series(slowness):
        phases = PHASES_MS * slowness * rng.normal(1, 0.05, (launches, 1 if shared else len(PHASES_MS)))
        return np.column_stack([phases, phases.sum(axis=1)])

    return np.mean([len(PHASES_MS) in regressed(series(1), series(1.1)) for _ in range(trials)])


def one_slower_caught(launches, trials):
    """The hardest reading: ten independent statistics with 5% noise, of which only one is 10% slower."""
    rng = np.random.default_rng(launches)
    slowness = np.array([1.1] + [1] * 9)
    pairs = rng.normal(100, 5, (trials, 2, launches, 10))
    return np.mean([0 in regressed(base, candidate * slowness) for base, candidate in pairs])


def report(trials):
    """Print the tables; true if both targets are met."""
    print(f"A build against itself: % of {trials} trials with any of {STATISTICS} statistics regressed")
    print(f"{'runs':14}" + "".join(f"{f'{base} v {candidate}':>9}" for base, candidate in SIDES))
    worst = 0
    for noise in NOISES:
        rates = [false_regressions(noise, sides, trials) for sides in SIDES]
        worst = max(worst, *rates)
        print(f"{noise.__name__:14}" + "".join(f"{100 * rate:9.1f}" for rate in rates), flush=True)
    print(f"\n10% slower with 5% noise: % of {trials} trials caught")
    print(f"{'launches':14}{'shared noise':>16}{'separate noise':>16}{'one in ten':>16}")
    caught = {}
    for launches in (3, 5, 10, 20):
        caught[launches] = [slower_launch_caught(launches, shared, trials) for shared in (True, False)]
        caught[launches].append(one_slower_caught(launches, trials))
        print(f"{launches:<14}" + "".join(f"{100 * rate:16.1f}" for rate in caught[launches]), flush=True)
    return worst <= MOST_FALSE_REGRESSIONS and min(caught[20]) >= LEAST_CAUGHT
