"""What the leak detector costs, in CPU time and memory."""

import time
import tracemalloc

import numpy as np

from perfowl.analysis.leaks import Quantity, Trend


def filled(values):
    trend = Trend(Quantity.FOOTPRINT)
    for time_s, value in enumerate(values):
        trend.add(time_s, value)
    return trend


def cpu_us(call, *arguments, rounds):
    start = time.process_time()
    for _ in range(rounds):
        call(*arguments)
    return (time.process_time() - start) / rounds * 1e6


def report():
    print(f"{'samples':>8}{'add, us':>10}{'growth, us':>12}{'bytes':>8}")
    for count in (5, 60, 600, 16_000, 144_000):
        values = np.random.default_rng(count).normal(200, 1, count).tolist()
        add_us = cpu_us(filled, values, rounds=1 + 100_000 // count) / count
        tracemalloc.start()
        trend = filled(values)
        held = tracemalloc.get_traced_memory()[0]
        del trend
        held -= tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        print(f"{count:8}{add_us:10.2f}{cpu_us(filled(values).growth, rounds=200):12.1f}{held:8}")
