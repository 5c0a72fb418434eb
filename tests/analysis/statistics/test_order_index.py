import random
import tracemalloc
from bisect import bisect_left, bisect_right

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfowl.analysis.statistics.blocks import Block
from perfowl.analysis.statistics.order_index import OrderIndex, Scratch
from perfowl.analysis.statistics.runs import Merge, Run, cut_into_pages
from tests.analysis.statistics.strategies import INT64_MAX, batches, integers

INT64_MIN = -INT64_MAX - 1
STREAMS = {
    "distinct": lambda rng, at: rng.randint(INT64_MIN, INT64_MAX),
    "rising": lambda rng, at: at,
    "falling": lambda rng, at: -at,
    "repeated": lambda rng, at: rng.randint(0, 300),
    "skewed": lambda rng, at: rng.choice([INT64_MIN, 7, INT64_MAX, rng.randint(0, 5000)]),
}


class CountingScratch(Scratch):
    written = read_count = 0

    def write(self, block):
        self.written += 1
        return super().write(block)

    def read(self, page):
        self.read_count += 1
        return super().read(page)


def assert_matches_sorting(index, values, rng):
    ordered = sorted(values)
    assert index.count == len(ordered)
    assert index.range_count(-(1 << 70), 1 << 70) == len(ordered)
    assert index.largest_sum(len(ordered)) == sum(ordered)
    if ordered:
        rank = rng.choice([len(ordered) - 1, *rng.choices(range(len(ordered)), k=4)])
        assert index.select(rank) == ordered[rank]
        assert index.largest_sum(len(ordered) - rank) == sum(ordered[rank:])
        low, high = (rng.choice(ordered) + rng.randint(-1, 1) for _ in range(2))
        assert index.range_count(low, high) == max(0, bisect_right(ordered, high) - bisect_left(ordered, low))


@settings(max_examples=60)
@given(
    st.lists(st.integers(INT64_MIN, INT64_MAX) | st.integers(-3, 3), max_size=80),
    st.sampled_from([1, 512, 1 << 24]),
    st.integers(0, 1000),
)
def test_queries_match_sorting(values, memory_bytes, seed):
    rng = random.Random(seed)
    with Scratch(memory_bytes=memory_bytes) as scratch:
        index = OrderIndex(scratch)
        for batch in batches(values, rng):
            index.add(batch)
        assert_matches_sorting(index, values, rng)
        assert [index.select(rank) for rank in range(len(values))] == sorted(values)


@pytest.mark.parametrize("stream", STREAMS)
def test_queries_match_sorting_in_the_middle_of_merges(stream):
    rng = random.Random(stream)
    values = [STREAMS[stream](rng, at) for at in range(2000)]
    with Scratch(memory_bytes=1 << 16) as scratch:
        index = OrderIndex(scratch)
        for end in range(8, len(values) + 1, 8):
            index.add(integers(values[end - 8 : end]))
            assert_matches_sorting(index, values[:end], rng)
        assert scratch.disk_bytes > 0


def test_indexes_that_share_a_scratch_and_come_and_go_keep_their_own_values():
    rng = random.Random(1)
    with Scratch(memory_bytes=4096) as scratch:
        scenes = [(OrderIndex(scratch), []) for _ in range(8)]
        for _ in range(400):
            at = rng.randrange(len(scenes))
            index, values = scenes[at]
            batch = [rng.randint(0, 2000) for _ in range(rng.randint(0, 30))]
            index.add(integers(batch))
            values += batch
            if rng.random() < 0.05:
                index.close()
                scenes[at] = (OrderIndex(scratch), [])
            assert_matches_sorting(*rng.choice(scenes), rng)


def test_counts_of_every_width_survive_pages_and_a_merge():
    rng = random.Random(1)
    counts = [rng.choice([1] * 20 + [255, 256, 65_535, 65_536, (1 << 32) - 1, 1 << 32]) for _ in range(300)]
    values = [INT64_MAX - 300 + at for at in range(300)]
    with Scratch(memory_bytes=1) as scratch:
        runs = [Run(scratch), Run(scratch)]
        for run in runs:
            for page in cut_into_pages(Block(integers(values), integers(counts)), scratch.page_bytes):
                run.append_page(page)
        merge = Merge(*runs, scratch)
        while not merge.is_done:
            merge.step()
        for at, value in enumerate(values):
            assert merge.output.count_above(value - 1) == 2 * sum(counts[at:])
            assert merge.output.sum_above(value - 1) == 2 * sum(map(int.__mul__, values[at:], counts[at:]))


def test_no_add_query_or_close_waits_for_a_large_merge():
    values = np.random.default_rng(1).permutation(120_000)
    with CountingScratch(memory_bytes=1 << 20) as scratch:
        index, most_written = OrderIndex(scratch), 0
        for batch in values.reshape(-1, 30):
            scratch.written = 0
            index.add(batch)
            most_written = max(most_written, scratch.written)
        assert most_written <= 24 < 500 < scratch.disk_bytes / scratch.page_bytes
        scratch.written = scratch.read_count = 0
        assert index.select(60_000) == 60_000
        index.close()
        assert scratch.written <= 8
        assert scratch.read_count < 150


@pytest.mark.parametrize("distinct", [910, 1000, 1900, 4000, 15_000])
def test_disk_follows_the_distinct_values_however_often_they_recur(distinct):
    rng = np.random.default_rng(distinct)
    pool = rng.integers(INT64_MIN, INT64_MAX, distinct)
    with Scratch(memory_bytes=1 << 20) as scratch:
        index = OrderIndex(scratch)
        for _ in range(8):
            for batch in np.array_split(rng.permutation(pool), distinct // 120):
                index.add(batch)
        assert 0 < scratch.disk_bytes <= 24 * distinct


def test_many_open_indexes_stay_within_one_memory_bound():
    values = np.random.default_rng(1).permutation(800)
    tracemalloc.start()
    try:
        with Scratch(memory_bytes=1 << 20) as scratch:
            indexes = [OrderIndex(scratch) for _ in range(120)]  # 2.2 MiB, were all kept in memory.
            for index in indexes:
                index.add(values)
                assert index.select(400) == 400
            _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes <= 1 << 20


def test_the_scratch_folder_never_shows_a_file(tmp_path):
    with Scratch(tmp_path, memory_bytes=1) as scratch:
        OrderIndex(scratch).add(np.arange(100))
        assert scratch.disk_bytes > 0
        assert list(tmp_path.iterdir()) == []


def test_a_missing_scratch_folder_is_an_error_at_the_start(tmp_path):
    with pytest.raises(FileNotFoundError):
        Scratch(tmp_path / "absent")


def test_the_caller_may_reuse_its_array():
    with Scratch() as scratch:
        index, values = OrderIndex(scratch), np.arange(10)
        index.add(values[::2])
        values[:] = 0
        assert index.largest_sum(5) == 20


def test_bad_ranks_other_types_and_use_after_close_are_refused():
    with Scratch() as scratch:
        index = OrderIndex(scratch)
        index.add(integers([1, 2]))
        for query, argument in [(index.select, -1), (index.select, 2), (index.largest_sum, 3)]:
            with pytest.raises(IndexError):
                query(argument)
        with pytest.raises(TypeError, match="uint64"):
            index.add(np.array([1 << 63], dtype=np.uint64))
        index.close()
        index.close()
        with pytest.raises(ValueError, match="closed"):
            index.select(0)
