"""Every frame statistic by sorting and scanning, in plain Python. It shares no code with the product."""

import math
import statistics
from collections import Counter
from fractions import Fraction
from itertools import pairwise


def agrees(actual, expected):
    """Counts and None must be equal, and floats within max(1e-9, 1e-9 * |expected|)."""
    if isinstance(expected, float) and actual is not None:
        return abs(actual - expected) <= max(1e-9, 1e-9 * abs(expected))
    return actual == expected


def milliseconds(ticks, timebase):
    return ticks * Fraction(timebase) / 1_000_000


def percentile(values, percent):
    return sorted(values)[math.ceil(Fraction(percent, 100) * len(values)) - 1]


def jank_levels(chain, timebase, *, perfdog=False):
    """0 (none), 1 (tiny), 2 (jank) or 3 (big) for each interval of one chain, given in ticks."""
    levels, history = [], []
    for ticks in chain:
        t = milliseconds(ticks, timebase)
        level = 0
        if len(history) >= 3 and t > 2 * sum(history[-3:]) / 3:
            level = 3 if t > 125 else 2 if t > 84 else 1 if t > 42 else 0
        levels.append(level)
        history.append(t)
        if perfdog and level >= 2:
            history = []
    return levels


def jumps(chain, timebase):
    return [at > 0 and milliseconds(chain[at] - chain[at - 1], timebase) > 100 for at in range(len(chain))]


def frame_statistics(
    chains: list[list[int]],
    windows_of_seconds: list[list[int]],
    refresh_ticks: list[int],
    covered_ticks: int,
    timebase: Fraction,
) -> dict[str, float | int | None]:
    """`chains` holds the valid intervals of each unbroken chain; a window holds each second's frame count."""
    found = {}

    def put(name, needs, formula):
        value = formula() if needs else None
        found[name] = float(value) if isinstance(value, Fraction) else value

    def share(values, test):
        return Fraction(100 * sum(1 for value in values if test(value)), len(values))

    series = [Fraction(frames) for window in windows_of_seconds for frames in window]
    drops = sum(before - after > 8 for window in windows_of_seconds for before, after in pairwise(window))
    put("fps.avg", series, lambda: statistics.mean(series))
    put("fps.var", series, lambda: statistics.pvariance(series))
    put("fps.std", series, lambda: math.sqrt(found["fps.var"]))
    put("fps.min", series, lambda: int(min(series)))
    put("fps.ge_18", series, lambda: share(series, lambda frames: frames >= 18))
    put("fps.ge_25", series, lambda: share(series, lambda frames: frames >= 25))
    put("fps.drop_per_hour", series, lambda: drops / Fraction(len(series), 3600))
    put("fps.idle_seconds", series, lambda: series.count(0))

    in_order = [milliseconds(ticks, timebase) for chain in chains for ticks in chain]
    times = sorted(in_order)
    rates = [1000 / t for t in times]
    median_rate = statistics.median(rates) if times else None
    median = statistics.median(times) if times else None
    mean = statistics.mean(times) if times else None
    variance = statistics.pvariance(times) if times else None
    longest = times[-max(1, math.ceil(Fraction(len(times), 100))) :]
    put("fps.median", times, lambda: median_rate)
    put("fps.med_range", times, lambda: share(rates, lambda rate: 8 <= 10 * rate / median_rate <= 12))
    put("fps.one_percent_low", times, lambda: 1000 / statistics.mean(longest))
    put("frame.time.avg", times, lambda: mean)
    put("frame.time.var", times, lambda: variance)
    put("frame.time.std", times, lambda: math.sqrt(variance))
    put("frame.time.max", times, lambda: times[-1])
    put("frame.time.p50", times, lambda: median)
    put("frame.time.p90", times, lambda: percentile(times, 90))
    put("frame.time.p95", times, lambda: percentile(times, 95))
    put("frame.time.p99", times, lambda: percentile(times, 99))
    put("frame.jitter", times, lambda: percentile(times, 95) - median)
    put("frame.time.ge_100ms", times, lambda: share(times, lambda t: t >= 100))
    put("frame.smooth", len(times) >= 4, lambda: 100 * math.sqrt(variance + (mean - median) ** 2) / median)

    covered_ms = milliseconds(covered_ticks, timebase)
    has_rates = times and covered_ms
    jump_count = sum(sum(jumps(chain, timebase)) for chain in chains)
    put("frame.time.delta_per_hour", has_rates, lambda: jump_count * 3_600_000 / covered_ms)

    def put_count(name, levels, least):
        put(name, times, lambda: sum(level >= least for level in levels))
        put(f"{name}_per_10min", has_rates, lambda: found[name] * 600_000 / covered_ms)

    def put_rule(prefix, levels):
        put_count(f"{prefix}.jank", levels, 2)
        put_count(f"{prefix}.big_jank", levels, 3)
        jank_ms = sum(t for t, level in zip(in_order, levels, strict=True) if level >= 2)
        put(f"{prefix}.stutter", has_rates, lambda: 100 * min(jank_ms, covered_ms) / covered_ms)

    ours = [level for chain in chains for level in jank_levels(chain, timebase)]
    put_count("frame.tiny_jank", ours, 1)
    put_rule("frame", ours)
    put_rule("perfdog", [level for chain in chains for level in jank_levels(chain, timebase, perfdog=True)])

    votes = Counter(1000 / milliseconds(ticks, timebase) for ticks in refresh_ticks if ticks > 0)
    put("display.refresh_rate", votes, lambda: max(votes, key=lambda rate: (votes[rate], rate)))
    return found


def network(samples):
    """(scope, pair count, mean of send plus receive) of (scope, direction, time, rate) samples."""
    series = {(scope, direction): {} for scope in ("process", "device") for direction in ("send", "receive")}
    for scope, direction, time, rate in samples:
        series[scope, direction][time] = Fraction(rate)
    scope = "process" if series["process", "send"] and series["process", "receive"] else "device"
    send, receive = series[scope, "send"], series[scope, "receive"]
    pairs = [send[time] + receive[time] for time in send if time in receive]
    return scope, len(pairs), float(statistics.mean(pairs)) if pairs else None
