import random
import statistics

import pytest

from perfowl.analysis.statistics.median import Median
from perfowl.analysis.statistics.order_index import Scratch


@pytest.mark.parametrize("distinct", [1, 61, 150, 10**12])
def test_the_median_is_exact_after_every_value_however_many_are_distinct(distinct):
    rng, values = random.Random(distinct), []
    with Scratch(memory_bytes=1 << 14) as scratch:
        median = Median(scratch)
        assert median.value() is None
        for _ in range(500):
            values.append(rng.randrange(distinct))
            median.add(values[-1])
            assert median.value() == statistics.median(values)
