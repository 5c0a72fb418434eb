"""How often the leak verdict is right, on a set of generated series."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from perfowl.analysis.leaks import Lifetimes, Quantity, RepeatTrend, Trend
from perfowl.protocol.verdicts import Growth, LeakVerdict

LEAK_PER_HOUR = {Quantity.FOOTPRINT: 10, Quantity.THREADS: 8, Quantity.MACH_PORTS: 40}
LEAK_PER_REPEAT_MIB = 1
LEAST_FOUND = 0.95
MOST_FALSE_ALARMS = 0.02

# Takes the quantity, the times in seconds and the values in the quantity's unit.
Judge = Callable[[Quantity, list[float], list[float]], Growth]


def through_trend(quantity, times_s, values, kind=Trend):
    trend = kind(quantity)
    for time_s, value in zip(times_s, values, strict=True):
        trend.add(time_s, value)
    return trend.growth()


class Outcome(NamedTuple):
    """The verdicts on healthy and on leaking series, and the true rate of the leak."""

    healthy: list[Growth]
    leaking: list[Growth]
    per_hour: float

    @property
    def found(self):
        return share(self.leaking, LeakVerdict.LEAK)

    @property
    def false_alarms(self):
        return share(self.healthy, LeakVerdict.LEAK)


def coverage(growths, truth):
    return np.mean([growth.low is not None and growth.low <= truth <= growth.high for growth in growths])


def share(growths, verdict):
    return np.mean([growth.verdict is verdict for growth in growths])


def together(outcomes):
    healthy = [growth for outcome in outcomes for growth in outcome.healthy]
    leaking = [growth for outcome in outcomes for growth in outcome.leaking]
    return Outcome(healthy, leaking, outcomes[0].per_hour)


def over_time(series_set, quantity, count, seconds, per_hour, judge: Judge = through_trend):
    """The outcome of each family, on `count` healthy and `count` leaking series."""
    step = quantity.scale.resolution
    outcomes = {}
    for index, family in enumerate(series_set.FAMILIES[quantity]):
        rng = np.random.default_rng([series_set.SEED, list(Quantity).index(quantity), index, seconds])
        outcome = outcomes[family.__name__] = Outcome([], [], per_hour)
        for _ in range(count):
            for growths in (outcome.healthy, outcome.leaking):
                values = family(rng, seconds)
                if growths is outcome.leaking:
                    values = values + series_set.leak(rng, seconds, per_hour)
                kept = series_set.sampled(rng, seconds)
                times_s = np.arange(seconds) + rng.uniform(0, 0.05, seconds)
                readings = np.round(values / step) * step
                growths.append(judge(quantity, times_s[kept].tolist(), readings[kept].tolist()))
    return outcomes


def over_repeats(series_set, count, repeats, every_s=5.0):
    rng = np.random.default_rng([series_set.SEED, repeats])
    outcome = Outcome([], [], LEAK_PER_REPEAT_MIB * 3600 / every_s)
    times_s = (np.arange(repeats) * every_s).tolist()
    for _ in range(count):
        for growths, per_repeat in ((outcome.healthy, 0), (outcome.leaking, LEAK_PER_REPEAT_MIB)):
            levels = series_set.repeats(rng, repeats) + per_repeat * np.arange(repeats)
            growths.append(through_trend(Quantity.FOOTPRINT, times_s, levels.tolist(), RepeatTrend))
    return outcome


def over_lifetimes(outcome, count, lifetimes):
    """Sessions of lifetimes drawn from `outcome`; a leaking session has just one that leaks.

    The rule for folding lifetimes was chosen with every set in view, so these figures are not held out.
    """
    rng = np.random.default_rng(lifetimes)
    folded = Outcome([], [], outcome.per_hour)
    for _ in range(count):
        session = Lifetimes(Quantity.FOOTPRINT)
        for index in rng.integers(len(outcome.healthy), size=lifetimes - 1):
            session.include(outcome.healthy[index])
        for growths, last in ((folded.healthy, outcome.healthy), (folded.leaking, outcome.leaking)):
            growths.append(session.overall(last[rng.integers(len(last))]))
    return folded


def print_row(name, outcome):
    rates = (
        outcome.found,
        share(outcome.leaking, LeakVerdict.INCONCLUSIVE),
        share(outcome.leaking, LeakVerdict.STABLE),
        coverage(outcome.leaking, outcome.per_hour),
        outcome.false_alarms,
        share(outcome.healthy, LeakVerdict.INCONCLUSIVE),
        share(outcome.healthy, LeakVerdict.STABLE),
        coverage(outcome.healthy, 0),
    )
    print(f"{name:36}{len(outcome.healthy):6}" + "".join(f"{100 * rate:8.1f}" for rate in rates), flush=True)


def print_headings():
    headings = "".join(f"{heading:>8}" for heading in ("leak", "inconc.", "stable", "covered"))
    print(f"{'':42}{'% of leaking':^32}{'% of healthy':^32}")
    print(f"{'series':36}{'each':>6}{headings}{headings}")


def report(series_set, count):
    """Print the table; true if the four-hour footprint series meet both targets."""
    print_headings()
    totals = {}
    for quantity, per_hour in LEAK_PER_HOUR.items():
        outcomes = over_time(series_set, quantity, count, 4 * 3600, per_hour)
        for name, outcome in outcomes.items():
            print_row(f"  {name}", outcome)
        totals[quantity] = together(list(outcomes.values()))
        print_row(f"{quantity}, 4 h, {per_hour} {quantity.scale.unit}/h", totals[quantity])
    for minutes, per_hour in ((60, 60), (20, 600), (10, 600), (1, 600)):
        outcomes = over_time(series_set, Quantity.FOOTPRINT, count, minutes * 60, per_hour)
        print_row(f"footprint, {minutes} min, {per_hour} MiB/h", together(list(outcomes.values())))
    for repeats in (10, 20, 100):
        print_row(
            f"{repeats} repeats, {LEAK_PER_REPEAT_MIB} MiB each", over_repeats(series_set, 5 * count, repeats)
        )
    footprint = totals[Quantity.FOOTPRINT]
    for lifetimes in (3, 10, 100):
        print_row(f"{lifetimes} lifetimes, one leaking", over_lifetimes(footprint, 5 * count, lifetimes))
    return footprint.found >= LEAST_FOUND and footprint.false_alarms <= MOST_FALSE_ALARMS
