"""The order index alone: exact results, memory, disk, the slowest add, and how a query's cost grows."""

import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.analysis.process import Memory, in_new_process
from benchmarks.results import Bench, Row
from perfowl.analysis.statistics.order_index import OrderIndex, Scratch
from perfowl.analysis.statistics.scratch import DEFAULT_MEMORY_BYTES

SIZES, QUICK_SIZES = (1_000_000, 5_000_000), (100_000, 200_000)
BATCH = 125  # About a second of frames at 120 Hz.
REPEATED_DISTINCT = 100_000  # Too many to stay in memory, so the same values recur in many runs.
# A query's cost swings with the merges under way, so it is timed at each of these stops in the last half.
STOPS = 10
ROUNDS_A_STOP = 40
MOST_DISK_BYTES_A_VALUE = 24
MOST_QUERY_GROWTH = 2
SLOWEST_ADD_MS = 25  # A tenth of the 250 ms in which a stop should be saved.


class Round(NamedTuple):
    """One select, one range count and one largest sum over the first `added` values."""

    added: int
    rank: int
    low: int
    high: int
    k: int


class Measured(NamedTuple):
    answers: list[tuple[int, int, int]]
    memory_mib: float
    disk_bytes: int
    slowest_add_ms: float
    round_us: float


def make_values(size: int, is_repeated: bool, is_sorted: bool) -> np.ndarray:
    rng = np.random.default_rng(size)
    values = 200_000 + 37 * (
        rng.integers(0, REPEATED_DISTINCT, size) if is_repeated else rng.permutation(size)
    )
    return np.sort(values) if is_sorted else values


def make_rounds(values: np.ndarray) -> tuple[list[Round], list[tuple[int, int, int]]]:
    """Random queries, and their answers by sorting."""
    rng, rounds, answers = np.random.default_rng(1), [], []
    for stop in range(1, STOPS + 1):
        count = len(values) * (STOPS + stop) // (2 * STOPS)
        ordered = np.sort(values[:count])
        sums_from_top = ordered[::-1].cumsum()
        for rank, first, second, k in rng.integers(1, count, (ROUNDS_A_STOP, 4)).tolist():
            low, high = sorted((ordered.item(first), ordered.item(second)))
            inside = int(ordered.searchsorted(high, "right") - ordered.searchsorted(low, "left"))
            rounds.append(Round(count, rank, low, high, k))
            answers.append((ordered.item(rank), inside, sums_from_top.item(k - 1)))
    return rounds, answers


def _measure(path: Path, rounds: list[Round]) -> Measured:
    memory = Memory()
    answers, slowest_add_ns, query_ns = [], 0, 0
    with path.open("rb") as file, Scratch(path.parent) as scratch:
        index = OrderIndex(scratch)
        for count, rank, low, high, k in rounds:
            while index.count < count:
                batch = np.frombuffer(file.read(8 * min(BATCH, count - index.count)), np.int64)
                start_ns = time.process_time_ns()
                index.add(batch)
                slowest_add_ns = max(slowest_add_ns, time.process_time_ns() - start_ns)
            start_ns = time.process_time_ns()
            answers.append((index.select(rank), index.range_count(low, high), index.largest_sum(k)))
            query_ns += time.process_time_ns() - start_ns
        return Measured(
            answers,
            memory.risen_mib(),
            scratch.disk_bytes,
            slowest_add_ns / 1e6,
            query_ns / 1e3 / len(rounds),
        )


def rows(bench: Bench) -> Iterator[Row]:
    """Each figure is that of the worst case, and its rounds are the cases."""
    wrong, memory_mib, disk_bytes, slowest_ms, round_us, growth = ({} for _ in range(6))
    for is_repeated, is_sorted in product((True, False), repeat=2):
        for size in QUICK_SIZES if bench.quick else SIZES:
            case = f"{size:,} {'repeated' if is_repeated else 'distinct'} values"
            case += ", sorted" if is_sorted else ", shuffled"
            values = make_values(size, is_repeated, is_sorted)
            rounds, expected = make_rounds(values)
            values.tofile(path := bench.scratch / "values")
            found = in_new_process(_measure, path, rounds)
            wrong[case] = sum(ours != theirs for ours, theirs in zip(found.answers, expected, strict=True))
            memory_mib[case], slowest_ms[case] = found.memory_mib, found.slowest_add_ms
            disk_bytes[case] = found.disk_bytes / (1 + int(np.count_nonzero(np.diff(np.sort(values)))))
            round_us[case] = found.round_us
        smaller, larger = list(round_us.values())[-2:]
        growth[case] = larger / smaller

    for measure, by_case, unit, at_most in (
        ("answers that differ from a sort's", wrong, "", 0),
        ("disk for each distinct value", disk_bytes, "B", MOST_DISK_BYTES_A_VALUE),
        ("memory", memory_mib, "MiB", DEFAULT_MEMORY_BYTES >> 20),
        (f"slowest add of {BATCH} values", slowest_ms, "ms", SLOWEST_ADD_MS),
        ("a select, a range count and a largest sum", round_us, "µs", None),
        ("those queries at the larger size over the smaller", growth, "times", MOST_QUERY_GROWTH),
    ):
        worst = max(by_case, key=by_case.get)
        yield Row(
            measure=f"Order index: {measure}",
            value=by_case[worst],
            unit=unit,
            at_most=at_most,
            note=f"Worst with {worst}" if by_case[worst] else "",
            rounds=list(by_case.values()),
        )
