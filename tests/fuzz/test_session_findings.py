"""What fuzzing has found in the session reader. Every hash in these sessions is right."""

import json
import tracemalloc

import cbor2
import pytest

from perfowl.api.session import Session
from perfowl.recovery import recover
from perfowl.store import layout
from perfowl.store.log import read_messages
from perfowl.store.reader import DamagedError
from perfowl.verification import verify
from tests.fuzz.sessions import (
    RAW,
    chunk,
    edited,
    load,
    mcap_record,
    message_records,
    save,
    segment,
    zeros_frame,
)

pytestmark = pytest.mark.xdist_group("fuzz")

GIB = 1 << 30
BAD_CHUNKS = {
    "chunk claims a gigabyte": lambda records: chunk(records, size=GIB, frame=zeros_frame(1)),
    "frame claims a gigabyte": lambda records: chunk(records, frame=zeros_frame(1, GIB)),
    "frame holds a gigabyte": lambda records: chunk(records, size=GIB, frame=zeros_frame(8192, GIB)),
    "data length is a gigabyte": lambda records: chunk(records, frame_length=GIB, frame=b"x"),
    "data length overflows": lambda records: chunk(records, frame_length=2**64 - 1),
    "name length is a gigabyte": lambda records: chunk(records, name_length=GIB),
    "record length is a gigabyte": lambda records: mcap_record(6, records, GIB),
    "message length is a gigabyte": lambda records: chunk(mcap_record(5, records, GIB)),
    "name is not text": lambda records: chunk(records, name=b"\xff"),
    "checksum is wrong": lambda records: chunk(records, crc=1),
    "checksum is zeroed": lambda records: chunk(records, crc=0),
    "zeros": lambda records: bytes(9000) + chunk(records),
}


@pytest.fixture
def messages(recorded_session):
    return list(read_messages(recorded_session / RAW))


@pytest.fixture
def copy_with(recorded_session, tmp_path):
    return lambda path, content: save(edited(load(recorded_session), path, content), tmp_path / "copy")


@pytest.fixture
def copy_with_entry(copy_with, messages):
    """Changes the first tick's entry: a short session on a busy machine may lack any other kind."""

    def copy(**changes):
        entries = list(map(cbor2.loads, messages))
        next(entry for entry in entries if entry["record"]["kind"] == "tick").update(changes)
        return copy_with(RAW, segment(chunk(message_records(map(cbor2.dumps, entries)))))

    return copy


def test_a_log_that_was_only_packed_again_still_verifies(copy_with, messages):
    assert verify(copy_with(RAW, segment(chunk(message_records(messages))))).record_count == len(messages)


@pytest.mark.parametrize("damage", BAD_CHUNKS)
def test_a_bad_chunk_is_named_and_all_before_it_is_recovered(damage, copy_with, messages, tmp_path):
    good, bad = message_records(messages[:5]), message_records(messages[5:])
    root = copy_with(RAW, segment(chunk(good), BAD_CHUNKS[damage](bad)))
    tracemalloc.start()
    try:
        with pytest.raises(DamagedError, match=RAW):
            verify(root)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 32 << 20
    assert recover(root, tmp_path / "rebuilt").record_count == 5


def test_an_index_that_names_an_impossibly_long_path_is_damage(copy_with):
    line = json.dumps({"path": "x" * 5000, "length": 1, "sha256": ""}).encode()
    with pytest.raises(DamagedError):
        verify(copy_with(f"{layout.RAW}/{layout.INDEX}", line))


@pytest.mark.parametrize(
    "change", [{"offset": -1}, {"offset": 2**64 - 1}, {"size": -2}, {"pack": "x" * 5000}]
)
def test_an_attachment_in_an_impossible_place_costs_only_itself(change, copy_with_entry, tmp_path):
    stored = {"pack": layout.PLAN, "name": "a.jpg", "offset": 0, "size": 1, "sha256": ""} | change
    root = copy_with_entry(record={"kind": "screenshot", "hostNs": 0, "stored": stored})
    assert recover(root, tmp_path / "rebuilt").lost_attachments == 1


def test_a_record_received_before_the_session_began_is_recovered(copy_with_entry, messages, tmp_path):
    assert recover(copy_with_entry(receivedNs=0), tmp_path / "rebuilt").record_count == len(messages)


def test_part_of_a_kernel_record_is_a_recorded_loss(copy_with_entry, tmp_path):
    recover(copy_with_entry(record={"kind": "kernel_records", "packed": b"x"}), tmp_path / "rebuilt")
    problems = Session(tmp_path / "rebuilt").report.problems
    assert ("startup", "implausible-record") in [(problem.source, problem.reason) for problem in problems]
