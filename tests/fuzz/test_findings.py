"""What fuzzing has found in the parsers of streams, messages and typed text."""

import cbor2
import pytest

from perfowl.actors.activity_trace.frames import FrameDecoder, StreamError
from perfowl.actors.activity_trace.stack import NAME_WORDS, StackMachine
from perfowl.actors.link.ips import MAX_CONTAINERS, UnreadableError, read_report
from perfowl.analysis.kernel_frames import SWAP_ID, frame_ticks
from perfowl.analysis.launch import LaunchDecoder, Phase, Reason
from perfowl.protocol.codec import ITEM_LIMIT, CodecError, Decoder, encode
from perfowl.protocol.durations import parse_duration_ns
from perfowl.protocol.errors import InputError
from perfowl.protocol.records import KernelRecords, Record, Tick
from tests.analysis.kernel_records import launch, record
from tests.fuzz.runner import replay
from tests.fuzz.targets.crash_reports import APP, report
from tests.fuzz.targets.signposts import redefinitions, relabelled_rows


@pytest.mark.parametrize("costly", [{"columns": 255}, {"held_values": 3}])
def test_costly_table_definitions_cannot_be_repeated_without_end(costly):
    FrameDecoder().feed(redefinitions(1, columns=costly.get("columns", 1)))
    with pytest.raises(StreamError, match="table definitions"):
        FrameDecoder().feed(redefinitions(300, **costly))


def test_only_the_start_of_a_long_column_name_is_read():
    *_, run = StackMachine().feed(redefinitions(1, name_bytes=4000))
    assert run.tables[9].columns == ("0".ljust(NAME_WORDS * 14 // 8, "x"),)


def test_rows_that_copy_long_labels_stay_within_the_caps(tmp_path):
    assert replay("signposts", [relabelled_rows(40_000, 150_000)], tmp_path).outcomes == {"taken": 1}


def test_a_swap_with_an_impossible_time_is_not_a_frame_before_boot():
    assert frame_ticks(record(2**63, SWAP_ID) + record(5, SWAP_ID)).tolist() == [5]


def test_callbacks_whose_times_run_backwards_do_not_lengthen_scene_creation():
    records, decoder = launch(500), LaunchDecoder()
    for name, ticks in (("connect", 299), ("connect-end", 310)):
        records[name] = (ticks - 200).to_bytes(8, "little") + records[name][8:]
    # With the callback before it unfinished, no open gap shows that the time has gone back.
    records["did-end"], records["connect"] = records["connect"], records["did-end"]
    decoder.bind(500)
    decoder.feed(b"".join(records.values()))
    scene = decoder.phases()[Phase.SCENE_CREATION]
    assert (scene.ticks, scene.reason) == (None, Reason.UNPAIRED_CALLBACK)


def jetsam(states):
    return report("298", f'{{"processes": [{{"name": "Owl", "reason": "vm", "states": {states}}}]}}')


def test_a_nested_jetsam_entry_does_not_swell_when_it_is_kept():
    content = jetsam("[" * 200 + "0," * 5000 + "0" + "]" * 200)
    assert len(read_report(content, APP, 1).content) < 2 * len(content)


def test_a_jetsam_entry_too_large_to_keep_is_unreadable():
    with pytest.raises(UnreadableError):
        read_report(jetsam('"' + "\1" * 200_000 + '"'), APP, 1)


@pytest.mark.parametrize(("pages", "page_size"), [(-1, 16384), (-(2**62), 16384), (-1, -1), (2**62, 2)])
def test_an_impossible_jetsam_footprint_is_missing(pages, page_size):
    killed = {"name": "Owl", "reason": "vm", "rpages": pages}
    content = report("298", {"memoryStatus": {"pageSize": page_size}, "processes": [killed]})
    assert read_report(content, APP, 1).footprint_bytes is None


def test_a_report_of_countless_empty_lists_is_unreadable():
    with pytest.raises(UnreadableError):
        read_report(report("309", {"threads": [[]] * MAX_CONTAINERS}), APP, 1)


def test_a_message_may_have_items_up_to_the_limit_and_no_more():
    decode = Decoder(list[int | str])
    items = [1000, "text", "x" * 300, *[0] * (ITEM_LIMIT - 4)]
    assert decode(encode(items)) == items
    with pytest.raises(CodecError, match=str(ITEM_LIMIT)):
        decode(encode([*items, 0]))


def test_a_long_byte_string_is_one_item():
    message = KernelRecords(b"\x80" * 2 * ITEM_LIMIT)
    assert Decoder(Record)(encode(message)) == message


@pytest.mark.parametrize(
    "value",
    [
        [cbor2.CBORTag(28, [0.5]), cbor2.CBORTag(29, 0)],
        cbor2.CBORTag(256, ["shared text", cbor2.CBORTag(25, 0)]),
        cbor2.CBORTag(35, "(a*)*b"),
        10**400,
        {(1, 2): 3},
    ],
    ids=["shared list", "shared text", "regex", "huge number", "list as a key"],
)
def test_cbor_that_no_message_uses_is_refused_even_under_an_unknown_key(value):
    tick = {"kind": "tick", "hostNs": 1}
    assert Decoder(Record)(cbor2.dumps(tick | {"other": [0.5]})) == Tick(1)
    with pytest.raises(CodecError):
        Decoder(Record)(cbor2.dumps(tick | {"other": value}))


def test_the_product_of_two_64_bit_numbers_survives():
    products = [2**64, (2**64 - 1) ** 2, -(2**127)]
    assert Decoder(list[int])(encode(products)) == products


def test_numeric_keys_survive_although_only_text_keys_travel():
    assert Decoder(dict[int, int])(encode({1: 2})) == {1: 2}


def test_bytes_after_a_message_are_refused():
    with pytest.raises(CodecError):
        Decoder(Record)(encode(Tick(1)) + encode(Tick(2)))


def test_an_endless_duration_is_not_quoted_back():
    with pytest.raises(InputError) as refusal:
        parse_duration_ns("9" * 100_000)
    assert len(refusal.value.sentence) < 200
