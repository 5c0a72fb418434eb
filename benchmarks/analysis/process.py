"""Runs one case in a process of its own, so that the peak memory is that case's."""

import multiprocessing
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

import psutil

from benchmarks.stopwatch import peak_mib

T = TypeVar("T")


class Memory:
    """Counts from the moment that it is made, which is after the imports."""

    def __init__(self) -> None:
        self.loaded_mib = psutil.Process().memory_info().rss / 2**20

    def risen_mib(self) -> float:
        return peak_mib(resource.getrusage(resource.RUSAGE_SELF)) - self.loaded_mib


def in_new_process(case: Callable[..., T], *arguments: object) -> T:
    # A child of the fork server does not inherit this process's peak memory, as a spawned one would.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(case, *arguments).result()
