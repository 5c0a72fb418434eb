import struct
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfowl.analysis import kernel
from perfowl.analysis.kernel import FRAME_FILTER, LAUNCH_FILTER, KernelError, KernelStream, view_records
from perfowl.analysis.kernel_frames import SWAP_ID
from perfowl.analysis.launch_phases import MARKERS
from tests.analysis.kernel_records import STACKSHOT, header, record, text_record

KEPT = [0x07000004, 0x07020008, 0x1F070034, 0x2B870168, 0x2BDC0010, 0x31CA0006, 0x31800318]
BLANKED = [0x07010004, 0x07010013, 0x07020011, 0x03010090, 0x1F080001, 0x25010014]


def cut(data, cuts):
    return [data[a:b] for a, b in pairwise([0, *sorted(c % (len(data) + 1) for c in cuts), len(data)])]


cut_points = st.lists(st.integers(0, 40) | st.integers(0, 10_000), max_size=8)


@given(
    st.lists(st.sampled_from(KEPT + BLANKED), max_size=30),
    st.sampled_from([0, 3, 119, 120]),
    st.sampled_from([b"", STACKSHOT, STACKSHOT + b"\0"]),
    cut_points,
    cut_points,
)
def test_only_text_is_blanked_however_the_stream_is_cut(debug_ids, threads, stackshot, early_cuts, cuts):
    sent = [text_record(n, debug_id, 77, b"x" * 32) for n, debug_id in enumerate(debug_ids)]
    expected = [
        sent[n] if debug_id in KEPT else record(n, debug_id, 77) for n, debug_id in enumerate(debug_ids)
    ]
    stream = KernelStream()
    pieces = cut(stackshot, [*early_cuts, len(stackshot) - 1]) + cut(header(threads) + b"".join(sent), cuts)
    stored = [stream.feed(piece) for piece in pieces]
    assert all(len(part) % 64 == 0 for part in stored)
    assert b"".join(stored) == b"".join(expected)
    assert (stream.thread_count, stream.tick_rate) == (threads, 24_000_000)


def test_a_stackshot_never_comes_out_before_or_after_the_header():
    stream = KernelStream()
    assert stream.feed(STACKSHOT) == b""
    assert (stream.thread_count, stream.tick_rate) == (None, None)
    assert stream.feed(header()) + stream.feed(STACKSHOT) == b""
    assert stream.feed(record(1, KEPT[0])) == record(1, KEPT[0])


def test_the_real_chunk_keeps_its_records_and_loses_its_names(captures):
    data = (captures / "go-ios/instruments-metrics-dtx.decompressed.bin").read_bytes()
    stream = KernelStream()
    stored = stream.feed(data)
    assert (stream.thread_count, stream.tick_rate, len(stored) // 64) == (980, 24_000_000, 1966)
    for name in (b"sysmond", b"launchd", b"xpcproxy", b"/Developer"):
        assert name in data
        assert name not in stored
    sent = struct.iter_unpack("<Q32sQIIQ", data[32768:])
    for before, after in zip(sent, struct.iter_unpack("<Q32sQIIQ", stored), strict=True):
        arguments = before[1] if before[3] >> 16 in (0x0700, 0x1F07, 0x2599) else bytes(32)
        assert after == (before[0], arguments, *before[2:])


def test_the_filters_let_through_all_that_is_decoded():
    assert {m.debug_id >> 16 for m in MARKERS} | {0x0700, 0x0702} <= {i >> 16 for i in LAUNCH_FILTER}
    assert SWAP_ID >> 16 in {i >> 16 for i in FRAME_FILTER}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x00\x03\xaa\x55" + bytes(60), "version 2"),
        (record(1, KEPT[0]), "neither"),
        (b"\x00\x02\xaa\x55" + b"\xff" * 60, "threads"),
        (header(tick_rate=0), "clock"),
        (header(flags=0), "64-bit"),
        (header() + b"secret text " * 20, "not records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_data_is_refused_with_its_cause(data, cause):
    with pytest.raises(KernelError, match=cause):
        KernelStream().feed(data)


def test_a_stackshot_cannot_go_on_for_ever():
    stream, megabyte = KernelStream(), STACKSHOT.ljust(1 << 20)
    for _ in range(kernel.MAX_STACKSHOT_BYTES >> 20):
        stream.feed(megabyte)
    with pytest.raises(KernelError, match="no header"):
        stream.feed(megabyte)


def test_part_of_a_record_cannot_be_viewed():
    with pytest.raises(KernelError, match="65 bytes"):
        view_records(bytes(65))
