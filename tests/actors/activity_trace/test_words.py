import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfowl.actors.activity_trace.words import (
    MAX_VALUE_BYTES,
    StreamError,
    WordCutter,
    read_numbers,
    read_text,
)
from tests.actors.activity_trace.reference import Encoder

paddings = st.sampled_from([0, 0xFF, 0x5A])


def pushed(item, padding):
    encoder = Encoder()
    encoder.set_padding(padding)
    encoder.take()
    encoder.push(item)
    return np.frombuffer(encoder.take(), "<u2")


def number(words, padding=0):
    followed = np.append(words, np.full(5, 0xFFFF, np.uint16))
    return read_numbers(
        followed, np.array([0]), np.array([len(words)]), np.array([padding], np.uint16)
    ).item()


@pytest.mark.parametrize(("wire", "value"), [("00c0", 0), ("40c0", 1), ("06a060e0", 400_000)])
def test_known_words_give_their_numbers(wire, value):
    assert number(np.frombuffer(bytes.fromhex(wire), "<u2")) == value


def test_captured_words_give_their_text():
    assert read_text(np.frombuffer(bytes.fromhex("dc9bd6b2bdb100e7"), "<u2"), 0) == "os-log"


@given(st.integers(0, 2**64 - 1) | st.integers(2**64 - 70_000, 2**64 - 1), paddings)
def test_a_number_is_extended_with_the_padding_byte(value, padding):
    assert number(pushed(value, padding), padding) == value


@given(st.text(st.characters(codec="utf-8", min_codepoint=1)), paddings)
def test_text_reads_back(text, padding):
    assert read_text(pushed(text, padding), padding) == text


@pytest.mark.parametrize("pieces", [[b"\x00\x80\x00\x68"], [b"\x00\x80", b"\x00\x68"]])
def test_an_operation_inside_a_value_is_refused(pieces):
    cutter = WordCutter()
    with pytest.raises(StreamError, match="interrupts"):
        [list(cutter.feed(piece)) for piece in pieces]


def test_a_value_may_reach_the_limit_but_not_go_on_for_ever():
    start = b"\x00\x80" * (MAX_VALUE_BYTES * 8 // 14)
    ((_, lasts),) = WordCutter().feed(start + b"\x00\xc0")
    assert lasts.tolist() == [len(start) // 2]
    with pytest.raises(StreamError, match=str(MAX_VALUE_BYTES)):
        list(WordCutter().feed(start + b"\x00\x80" * 2))
