"""The comparison's error rates as `perfowl compare` has them: from reports to the overall verdict."""

from functools import cache
from itertools import count

import numpy as np
from msgspec.structs import replace

from benchmarks import replay
from benchmarks.verdicts import comparison
from benchmarks.verdicts.sessions import analysed
from perfowl.analysis.comparison.builds import compare_builds
from perfowl.analysis.comparison.directions import LAUNCH_PHASES, USUAL
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.records import RecordingBegan
from perfowl.protocol.report import LaunchPhase, Quality, Series, SeriesLaunch
from perfowl.protocol.sources import Actor
from perfowl.protocol.verdicts import ComparisonVerdict

SIDES = ((3, 3), (5, 5), (10, 10), (3, 10))
LAUNCHES = (3, 5, 10, 20)
# Spread over the columns, so that every kind in a mixed noise is among them.
COLUMNS = np.linspace(0, comparison.STATISTICS - 1, len(USUAL)).round().astype(int)

_ids = map(str, count())


@cache
def template():
    """A minute with every source, as the analysis reports it."""
    log = [(second * SECOND_NS, *item) for second, batch in replay.play(60) for item in batch]
    return analysed([log[0], (0, Actor.SUPERVISOR, RecordingBegan(0)), *log[1:]])


def run_with(values):
    """A new session whose statistics have these values."""
    report = template()
    summary, metrics = dict(report.summary), dict(report.metrics)
    for name, value in values.items():
        if name in summary:
            summary[name] = replace(summary[name], value=value, sample_count=1, reason=None)
        else:
            metric_id = name.removesuffix(".mean")
            metrics[metric_id] = replace(metrics[metric_id], mean=value)
    return replace(report, session_id=next(_ids), summary=summary, metrics=metrics)


def series_with(launches_ms):
    """A new series, with a row of the nine phases for each launch."""
    launches = []
    for number, row in enumerate(launches_ms.tolist(), 1):
        *phases, total = (
            LaunchPhase(name.removeprefix("startup."), length_ms, Quality.VALID, None, [])
            for name, length_ms in zip(LAUNCH_PHASES, [*row, sum(row)], strict=True)
        )
        launches.append(SeriesLaunch(number, False, number, None, phases, total))
    return replace(template(), session_id=next(_ids), series=Series(len(launches), 0, 0, {}, launches))


def against_itself(noise, sides, trials):
    """The shares of trials that are called regressed, and that are not judged."""
    rng = np.random.default_rng([comparison.NOISES.index(noise), *sides])

    def runs(how_many):
        rows = noise(rng, how_many)[:, COLUMNS].tolist()
        return [run_with(dict(zip(USUAL, row, strict=True))) for row in rows]

    verdicts = [compare_builds(*map(runs, sides)).verdict for _ in range(trials)]
    return [
        verdicts.count(each) / trials
        for each in (ComparisonVerdict.REGRESSED, ComparisonVerdict.CANNOT_JUDGE)
    ]


def launches_regressed(launches, slowness, shared, trials):
    """The shares of trials in which anything, and in which the total, is called regressed.

    Each phase has 5% noise. If that is `shared` by the phases of a launch, so has the total; if not, less.
    """
    rng = np.random.default_rng([launches, shared, round(100 * slowness)])
    shape = (launches, 1 if shared else len(comparison.PHASES_MS))
    anything = total = 0
    for _ in range(trials):
        sides = (
            [series_with(comparison.PHASES_MS * by * rng.normal(1, 0.05, shape))] for by in (1, slowness)
        )
        found = compare_builds(*sides)
        verdicts = {each.statistic: each.difference.verdict for each in found.differences}
        anything += found.verdict is ComparisonVerdict.REGRESSED
        total += verdicts["startup.total"] is ComparisonVerdict.REGRESSED
    return anything / trials, total / trials


def print_row(name, rates):
    print(f"{name:34}" + "".join(f"{100 * rate:9.1f}" for rate in rates), flush=True)


def report(trials):
    """Print the tables; true if both targets are met."""
    print(f"A build against itself: % of {trials} comparisons regressed, over {len(USUAL)} statistics")
    print(f"{'runs':34}" + "".join(f"{f'{base} v {candidate}':>9}" for base, candidate in SIDES))
    false, unjudged, caught = [], [], []
    for noise in comparison.NOISES:
        rates, withheld = zip(*(against_itself(noise, sides, trials) for sides in SIDES), strict=True)
        print_row(noise.__name__, rates)
        false += rates
        unjudged.append(withheld)
    print_row("not judged, at most", np.max(unjudged, axis=0))
    print(f"\nLaunch series with 5% noise: % of {trials} comparisons")
    print(f"{'launches a side':34}" + "".join(f"{launches:9}" for launches in LAUNCHES))
    for shared, label in ((True, "shared noise"), (False, "separate noise")):
        rates = [launches_regressed(launches, 1, shared, trials)[0] for launches in LAUNCHES]
        print_row(f"same build regressed, {label}", rates)
        false += rates
        rates = [launches_regressed(launches, 1.1, shared, trials)[1] for launches in LAUNCHES]
        print_row(f"10% slower caught, {label}", rates)
        caught.append(rates[-1])
    return max(false) <= comparison.MOST_FALSE_REGRESSIONS and min(caught) >= comparison.LEAST_CAUGHT
