import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfowl.analysis.statistics.network import OPEN_TIMESTAMPS, NetworkJoin, NetworkSummary
from tests.analysis.statistics import reference


def joined(samples):
    join = NetworkJoin()
    for sample in samples:
        join.add(*sample)
    return join


def assert_matches_reference(samples):
    assert joined(samples).summary() == NetworkSummary(*reference.network(samples), late_count=0)


def test_a_repeated_timestamp_replaces_the_earlier_value():
    join = joined([("process", "send", 7, 10), ("process", "receive", 7, 20), ("process", "send", 7, 15)])
    assert join.summary() == NetworkSummary("process", 1, 35, 0)


def test_process_scope_is_chosen_once_it_has_both_series_even_with_no_pair():
    join = joined([("device", "send", 1, 1), ("device", "receive", 1, 2), ("process", "send", 1, 50)])
    assert join.summary() == NetworkSummary("device", 1, 3, 0)
    join.add("process", "receive", 2, 50)
    assert join.summary() == NetworkSummary("process", 0, None, 0)


def test_a_value_older_than_the_open_timestamps_is_counted_as_late():
    join = joined(("device", "send", time, 1) for time in range(OPEN_TIMESTAMPS + 1))
    join.add("device", "receive", 0, 100)
    join.add("device", "receive", 1, 2)
    assert join.summary() == NetworkSummary("device", 1, 3, 1)


@pytest.mark.parametrize(
    "sample", [("app", "send", 1, 1), ("device", "recv", 1, 1), ("device", "send", 1, math.nan)]
)
def test_an_unknown_series_or_a_rate_that_is_no_number_is_refused(sample):
    with pytest.raises(ValueError):
        joined([sample])


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["process", "device", "device"]),
            st.sampled_from(["send", "receive"]),
            st.integers(0, 3),
            st.floats(0, 1e12),
        ),
        max_size=20,
    )
)
def test_the_join_matches_the_reference(samples):
    assert_matches_reference(samples)


def test_a_long_stream_slightly_out_of_order_matches_the_reference():
    rng = random.Random(1)
    assert_matches_reference(
        [
            ("process", rng.choice(["send", "receive"]), at // 2 + rng.randint(0, 50), rng.random() * 1e6)
            for at in range(6 * OPEN_TIMESTAMPS)
        ]
    )
