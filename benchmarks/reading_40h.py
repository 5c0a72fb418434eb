"""The part `reading`, with 40 hours in place of four. Its session takes 6.3 GiB, and as much again while it runs."""

from benchmarks.reading import against_a_minute
from benchmarks.results import Bench, Part


def measure(bench: Bench) -> Part:
    return against_a_minute(bench, 1 if bench.quick else 40 * 60)
