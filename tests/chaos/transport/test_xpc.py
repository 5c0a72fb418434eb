import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymobiledevice3.remote import xpc_message as reference

from perfowl.chaos.transport import xpc
from perfowl.chaos.transport.connections import BadRequest

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=9)
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(0, 2**64 - 1).map(reference.XpcUInt64Type),
    st.integers(-(2**63), -1).map(reference.XpcInt64Type),
    st.floats(allow_nan=False),
    st.binary(max_size=9),
    st.uuids(),
    texts,
)
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)
bodies = st.dictionaries(texts, values, min_size=1, max_size=4)


@given(bodies, st.integers(0, 2**64 - 1))
def test_messages_match_pymobiledevice3s_in_both_directions(body, message_id):
    theirs = reference.create_xpc_wrapper(body, message_id)
    message = xpc.Message(xpc.ALWAYS_SET | xpc.DATA_PRESENT, message_id, body)
    assert xpc.pack_message(message) == theirs
    assert xpc.take_message(bytearray(theirs)) == message


def test_a_message_is_taken_only_when_its_last_byte_has_come():
    packed = reference.create_xpc_wrapper({"UUID": uuid.UUID(int=7)})
    stream = bytearray()
    for byte in packed[:-1]:
        stream.append(byte)
        assert xpc.take_message(stream) is None
    stream += packed[-1:] + b"next"
    assert xpc.take_message(stream).body == {"UUID": uuid.UUID(int=7)}
    assert stream == b"next"


@given(bodies, st.integers(0), st.integers(1, 255))
def test_a_damaged_message_is_read_or_refused_but_raises_nothing_else(body, position, flip):
    stream = bytearray(reference.create_xpc_wrapper(body))
    stream[position % len(stream)] ^= flip
    size = len(stream)
    try:
        message = xpc.take_message(stream)
    except BadRequest:
        return
    assert (message is None) == (len(stream) == size)


def test_deep_nesting_is_refused():
    body = {}
    for _ in range(40):
        body = {"a": body}
    with pytest.raises(BadRequest, match="nested"):
        xpc.take_message(bytearray(reference.create_xpc_wrapper(body)))
