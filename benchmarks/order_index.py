"""The order index at 1 and 5 million values: exact results, memory, disk, the slowest add and query growth.

Run `python benchmarks/order_index.py`. It exits with 1 if a target is missed. Times are process CPU time.
Each case runs in a new process that reads its values from a file, so its peak resident memory is the index's.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from perfowl.analysis.statistics.order_index import OrderIndex, Scratch
from perfowl.analysis.statistics.scratch import DEFAULT_MEMORY_BYTES

SIZES = (1_000_000, 5_000_000)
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
    memory_bytes: int
    disk_bytes: int
    mean_add_us: float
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


def measure(path: Path, rounds: list[Round]) -> Measured:
    resident_before = psutil.Process().memory_info().rss
    answers, add_ns, slowest_add_ns, query_ns = [], 0, 0, 0
    with path.open("rb") as file, Scratch(path.parent) as scratch:
        index = OrderIndex(scratch)
        for count, rank, low, high, k in rounds:
            while index.count < count:
                batch = np.frombuffer(file.read(8 * min(BATCH, count - index.count)), np.int64)
                start_ns = time.process_time_ns()
                index.add(batch)
                spent_ns = time.process_time_ns() - start_ns
                add_ns, slowest_add_ns = add_ns + spent_ns, max(slowest_add_ns, spent_ns)
            start_ns = time.process_time_ns()
            answers.append((index.select(rank), index.range_count(low, high), index.largest_sum(k)))
            query_ns += time.process_time_ns() - start_ns
        resident_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Measured(
            answers=answers,
            memory_bytes=resident_peak * (1 if sys.platform == "darwin" else 1024) - resident_before,
            disk_bytes=scratch.disk_bytes,
            mean_add_us=add_ns / 1e3 / (index.count / BATCH),
            slowest_add_ms=slowest_add_ns / 1e6,
            round_us=query_ns / 1e3 / len(rounds),
        )


def measure_in_new_process(values: np.ndarray, rounds: list[Round]) -> Measured:
    # A child of the fork server does not inherit this process's peak memory, as a spawned one would.
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool,
    ):
        path = Path(folder, "values")
        values.tofile(path)
        return pool.submit(measure, path, rounds).result()


def print_row(case: str, *cells: str) -> None:
    print(f"{case:<22}" + "".join(f"{cell:>13}" for cell in cells), flush=True)


def main() -> int:
    print_row("", "", "memory", "disk a", f"add of {BATCH}", "slowest", "3 queries", "query")
    print_row("case", "exact", "MiB", "distinct, B", "us", "add, ms", "us", "growth")
    limits = (
        DEFAULT_MEMORY_BYTES >> 20,
        MOST_DISK_BYTES_A_VALUE,
        "-",
        SLOWEST_ADD_MS,
        "-",
        MOST_QUERY_GROWTH,
    )
    print_row("target, at most", "yes", *map(str, limits))
    misses = []
    for is_repeated, is_sorted in product((True, False), repeat=2):
        smaller_round_us = None
        for size in SIZES:
            case = f"{'repeated' if is_repeated else 'distinct'} {'sorted' if is_sorted else 'shuffled'}"
            case += f" {size // 1_000_000}M"
            values = make_values(size, is_repeated, is_sorted)
            rounds, expected = make_rounds(values)
            found = measure_in_new_process(values, rounds)
            disk_bytes_a_value = found.disk_bytes / len(np.unique(values, return_counts=True)[0])
            growth = None if smaller_round_us is None else found.round_us / smaller_round_us
            smaller_round_us = found.round_us
            print_row(
                case,
                "yes" if found.answers == expected else "NO",
                f"{found.memory_bytes / (1 << 20):.1f}",
                f"{disk_bytes_a_value:.1f}",
                f"{found.mean_add_us:.0f}",
                f"{found.slowest_add_ms:.1f}",
                f"{found.round_us:.0f}",
                "-" if growth is None else f"{growth:.2f}",
            )
            met = {
                "exact results": found.answers == expected,
                "memory": found.memory_bytes <= DEFAULT_MEMORY_BYTES,
                "disk": disk_bytes_a_value <= MOST_DISK_BYTES_A_VALUE,
                "slowest add": found.slowest_add_ms <= SLOWEST_ADD_MS,
                "query growth": growth is None or growth <= MOST_QUERY_GROWTH,
            }
            misses += [f"MISSED: {target}, {case}" for target, is_met in met.items() if not is_met]
    print("\n".join(misses) or "Every target is met.")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
