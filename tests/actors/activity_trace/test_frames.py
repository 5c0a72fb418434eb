import contextlib
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfowl.actors.activity_trace.frames import FrameDecoder, StreamError
from perfowl.actors.activity_trace.shapes import MAX_UNPAIRED
from perfowl.protocol.frames import FRAME
from tests.actors.activity_trace.reference import SHAPES, SUBSYSTEM, TABLES, Encoder, steady_frames

A, B, C = steady_frames(3)


def decode(data, cuts=()):
    decoder = FrameDecoder()
    results = [decoder.feed(data[a:b]) for a, b in pairwise([0, *cuts, len(data)])]
    assert all(result.frames.dtype == FRAME for result in results)
    return [frame for result in results for frame in result.frames.tolist()], results[-1].schema_error


def busy_stream(shape, frames, **options):
    encoder = Encoder(**options)
    for number, frame in enumerate(frames):
        encoder.foreign(number, 5)
        encoder.frame(shape, frame)
        encoder.foreign(number + 17, 6, name=None)
    return encoder.take()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("options", [{}, {"reset_depth": 80}, {"share_texts": False}], ids=str)
def test_each_shape_gives_the_frames_that_were_sent(shape, options):
    frames = steady_frames(40)
    assert decode(busy_stream(shape, frames, **options)) == (frames, None)


@st.composite
def any_frame(draw):
    begin = draw(st.integers(0, 2**63 - 2**32))
    lifetime, refresh = draw(st.integers(0, 2**32 - 1)), draw(st.integers(0, 2**32 - 1))
    previous, swap_id = draw(st.integers(0, 2**63 - 1)), draw(st.integers(0, 2**64 - 1))
    return begin, begin + lifetime, previous, refresh, swap_id, draw(st.integers(0, 255)), draw(st.booleans())


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(SHAPES), any_frame()), max_size=6), st.integers(0, 2**32))
def test_any_frames_survive_any_cuts_column_order_padding_and_depth(sent, seed):
    rng = random.Random(seed)
    tables = {name: rng.sample([*TABLES[name], "new"], len(TABLES[name]) + 1) for name in TABLES}
    encoder = Encoder(dict(rng.sample(list(tables.items()), 4)), reset_depth=rng.choice([60, 5000]))
    for shape, frame in sent:
        encoder.set_padding(rng.choice([0, 0, 0xFF]))
        encoder.frame(shape, frame)
        for number in range(rng.choice([0, 300])):
            encoder.push(number)
        encoder.push(list(range(rng.choice([0, 300]))))
        encoder.check_depth()
    data = encoder.take()
    assert decode(data, sorted(rng.sample(range(len(data)), 12))) == ([frame for _, frame in sent], None)


def test_data_may_come_one_byte_at_a_time():
    data = busy_stream("pair", [A])
    assert decode(data, range(1, len(data))) == ([A], None)


def test_one_large_message_is_decoded_whole():
    encoder = Encoder()
    encoder.frame("row", A)
    first = encoder.take()
    encoder.frame("row", B)
    assert decode(first + encoder.take() * 3000) == ([A] + [B] * 3000, None)


def test_the_real_preamble_is_accepted_and_holds_no_rows(captures):
    decoded = FrameDecoder().feed((captures / "go-ios/unknown-d-h-h-message.bin").read_bytes()[48:])
    assert (len(decoded.frames), decoded.latest_ticks, decoded.schema_error) == (0, None, None)


def test_the_published_format_string_is_read_by_name():
    format_string = (
        "Unique ID is a pack of two 32-bit update_seed and swap_id."
        " base_mct=%{signpost.generator:base_mct}llu"
        "  args1=%{public, name=args1}#llx args2=%{public, name=args2}#llx"
        " contributors=%{public, name=contributors}.*P"
        " FrameLifetimeInterval=%{name=FrameLifetimeInterval,signpost.generator:begin_end_32b}llu "
        " FrameRender=%{name=FrameRender,signpost.generator:begin_end_32b}llu "
        " FrameReady=%{name=FrameReady,signpost.generator:event}u "
        " FramePrevious=%{name=FramePrevious,signpost.generator:event}llu "
    )
    arguments = [(None, "x", "uint64", value) for value in (1000, 2 << 48, 400_000, None, 70, 5, 6, 900)]
    encoder = Encoder()
    labels = {"name": "FrameUpdate", "subsystem": SUBSYSTEM, "category": "IOMFBServer", "identifier": 8}
    encoder.record([("Event", 1, True)], format_string, arguments, **labels)
    assert decode(encoder.take()) == ([(1000, 1070, 900, 400_000, 8, 2, False)], None)


@pytest.mark.parametrize(
    "labels",
    [
        {"name": "FrameLifetimeInterval"},
        {"name": "FrameRender"},
        {"name": None},
        {"subsystem": "com.apple.coreanimation2"},
        {"subsystem": None},
        {"category": "IOMFBServer.Other"},
    ],
    ids=str,
)
def test_a_signpost_that_only_resembles_a_frame_is_ignored(labels):
    encoder = Encoder()
    encoder.frame("row", A, **labels)
    encoder.frame("row", B, without=["prev_frame"], **labels)
    encoder.frame("row", C)
    assert decode(encoder.take()) == ([C], None)


def test_latest_ticks_is_the_last_row_of_any_process_in_this_data():
    encoder, decoder = Encoder(), FrameDecoder()
    encoder.foreign(1, 900)
    encoder.foreign(2, 700, name=None)
    assert decoder.feed(encoder.take()).latest_ticks == 700
    encoder.foreign(3, 800)
    encoder.reset()
    assert decoder.feed(encoder.take()).latest_ticks == 800
    assert decoder.feed(b"").latest_ticks is None


def half(encoder, event_type, frame, has_message=True):
    encoder.frame("pair", frame, rows=[(event_type, frame[event_type == "End"], has_message)])


def test_a_begin_or_an_end_without_its_partner_is_no_frame():
    encoder = Encoder()
    half(encoder, "Begin", A)
    half(encoder, "End", B)
    half(encoder, "End", (*A[:5], 2, A[6]))
    encoder.frame("pair", C)
    half(encoder, "End", C)
    assert decode(encoder.take()) == ([C], None)


def test_pairs_may_interleave_across_displays_and_resets():
    encoder, other = Encoder(), (*B[:4], A[4], 2, False)
    half(encoder, "Begin", A)
    half(encoder, "Begin", other)
    encoder.reset()
    half(encoder, "End", A)
    half(encoder, "End", other)
    assert decode(encoder.take()) == ([A, other], None)


@pytest.mark.parametrize(("in_begin", "in_end"), [(True, False), (False, True), (False, False)])
def test_one_row_of_a_pair_must_carry_the_arguments(in_begin, in_end):
    encoder = Encoder()
    half(encoder, "Begin", A, in_begin)
    half(encoder, "End", A, in_end)
    frames, error = decode(encoder.take())
    assert (frames, error is None) == (([A], True) if in_begin or in_end else ([], False))


def test_only_the_latest_unpaired_begins_are_remembered():
    encoder, frames = Encoder(), steady_frames(MAX_UNPAIRED + 1)
    for frame in frames:
        half(encoder, "Begin", frame)
    half(encoder, "End", frames[0])
    half(encoder, "End", frames[1])
    assert decode(encoder.take()) == ([frames[1]], None)


@pytest.mark.parametrize(
    ("shape", "change", "field"),
    [
        ("row", {"without": ["prev_frame"]}, "prev_frame"),
        ("row", {"without": ["end_time"]}, "end_time"),
        ("pair", {"without": ["display_id"]}, "display_id"),
        ("pair", {"rows": [("Event", 5, True)]}, "begin_time"),
        ("pair", {"rows": [("End", None, True)]}, "time"),
        ("update", {"without": ["FramePrevious"]}, "FramePrevious"),
        ("update", {"rows": [("Event", 5, False)]}, "base_mct"),
        ("update", {"identifier": None}, "identifier"),
        ("row", {"changed": {"frame_seed": (None, None)}}, "begin_time"),
        ("row", {"changed": {"prev_frame": ("string", "secret")}}, "prev_frame"),
        ("row", {"changed": {"prev_frame": ("fixed-decimal", 5)}}, "prev_frame"),
        ("pair", {"changed": {"refresh_interval": ("private", None)}}, "refresh_interval"),
        ("update-27", {"changed": {"args2": ("uint64", [1, 2])}}, "args2"),
        ("update", {"changed": {"args1": ("uint64", b"\x01" * 12)}}, "args1"),
        ("row", {"changed": {"end_time": ("uint64", 2**63)}}, "end_time"),
        ("pair", {"changed": {"display_id": ("uint64", 2**32)}}, "display_id"),
        ("update", {"changed": {"base_mct": ("uint64", 2**63 - 1)}}, "FrameLifetimeInterval"),
    ],
    ids=str,
)
@pytest.mark.parametrize("cut", [False, True])
def test_a_changed_schema_ends_the_frames_and_names_the_field(shape, change, field, cut):
    encoder = Encoder()
    encoder.frame(shape, A)
    encoder.frame(shape, B, **change)
    data = encoder.take()
    encoder.frame(shape, C)
    frames, error = decode(data + encoder.take(), [len(data)] * cut)
    assert frames == [A]
    assert field in error
    assert "secret" not in error


def test_a_signpost_table_without_a_needed_column_is_a_changed_schema():
    columns = [column for column in TABLES["os-signpost"] if column != "identifier"]
    decoded = FrameDecoder().feed(busy_stream("row", [A], tables=TABLES | {"os-signpost": columns}))
    assert (len(decoded.frames), decoded.latest_ticks) == (0, 6)
    assert "identifier" in decoded.schema_error


def test_rows_without_a_signpost_table_are_a_changed_schema():
    encoder = Encoder({"renamed": ["time"]})
    encoder.row("renamed", {"time": 1})
    assert "os-signpost" in FrameDecoder().feed(encoder.take()).schema_error


def test_nothing_is_decoded_after_a_malformed_stream():
    decoder = FrameDecoder()
    for data in (b"\x00\x70", busy_stream("row", [A])):
        with pytest.raises(StreamError, match="unknown operation"):
            decoder.feed(data)


def test_damage_gives_frames_or_a_stream_error_and_nothing_else():
    rng, finished = random.Random(1), 0
    streams = [busy_stream(shape, [A, B]) for shape in SHAPES]
    for _ in range(400):
        data = bytearray(rng.choice(streams))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([rng.randrange(256), 0xFF, 0x65, 0x69, 0])
        with contextlib.suppress(StreamError):
            assert len(decode(bytes(data), [rng.randrange(len(data))])[0]) <= 2
            finished += 1
    assert 0 < finished < 400
