"""The 16-bit words of the ActivityTrace stream: cutting them into instructions, and reading pushed values.

An instruction is one operation word, or a push: a run of words that give 14 bits each, most significant
first. The phone leaves off the trailing bytes of a value that equal the padding byte, which is normally 0.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint16]
Indices = NDArray[np.intp]

MAX_VALUE_BYTES = 1 << 20

# The high byte of an operation word is its code, and the low byte its argument.
DEFINE_TABLE = 0x0100
END_ROW = 0x0200
MARK_TIME = 0x0500
RESET = 0x6400
COPY = 0x6500
SET_PADDING = 0x6600
NULL = 0x6800
STRUCT = 0x6900
DROP = 0x6A00
CHECK_DEPTH = 0x6B00
PUSH = 0x8000
CODE = np.uint16(0xFF00)
ARGUMENT = np.uint16(0x00FF)
# As the argument of a copy or a struct: the real argument is the number on top of the stack.
LONG = 0xFF

NUMBER_WORDS = 5

_LAST_OF_PUSH = 0xC000
_PAYLOAD = 0x3FFF
_MAX_VALUE_WORDS = -(-MAX_VALUE_BYTES * 8 // 14)
# Bounds the working arrays, however large a message is.
_BLOCK_BYTES = 1 << 18

_NUMBER_SPAN = np.arange(NUMBER_WORDS)[:, np.newaxis]
_NUMBER_SHIFTS = np.array([[50], [36], [22], [8], [0]], np.uint64)
_UNSENT_BITS = np.array([(1 << max(64 - 14 * n, 0)) - 1 for n in range(NUMBER_WORDS + 1)], np.uint64)
_EVERY_BYTE = np.uint64(0x0101010101010101)


class StreamError(Exception):
    """The signpost stream is malformed or beyond a limit. Nothing after that point can be read."""


class WordCutter:
    """Regroups data that is cut anywhere into blocks of whole instructions."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._odd_byte = b""

    def feed(self, data: bytes) -> Iterator[tuple[Words, Indices]]:
        """Yield blocks of words, each with the index of every instruction's last word."""
        data = self._odd_byte + data
        whole = len(data) & ~1
        self._odd_byte = data[whole:]
        for start in range(0, whole, _BLOCK_BYTES):
            words = np.frombuffer(data, "<u2", min(whole - start, _BLOCK_BYTES) // 2, start)
            # Read as signed, the words that promise another (top bits 10) are the lowest quarter.
            signed = words.view("<i2")
            closes = signed >= _LAST_OF_PUSH - 0x10000
            operation = signed >= 0
            if (operation[1:] > closes[:-1]).any() or (self._unfinished and operation[0]):
                raise StreamError("An operation interrupts a value in the signpost stream.")
            lasts = closes.nonzero()[0]
            # A block is smaller than the limit, so only a value that began in an earlier one can pass it.
            held = len(self._unfinished) // 2
            if held + (lasts[0] + 1 if len(lasts) else len(words)) > _MAX_VALUE_WORDS:
                raise StreamError(f"A value in the signpost stream is over {MAX_VALUE_BYTES} bytes.")
            if not len(lasts):
                self._unfinished += words.tobytes()
                continue
            rest = bytearray(words[lasts[-1] + 1 :].tobytes())
            if held:
                words = np.concatenate((np.frombuffer(self._unfinished, "<u2"), words))
                lasts += held
            self._unfinished = rest
            yield words, lasts


def read_numbers(words: Words, firsts: Indices, counts: Indices, padding: Words) -> NDArray[np.uint64]:
    """The first eight bytes of each of many pushes, as little-endian numbers."""
    payload = (words.take(firsts + _NUMBER_SPAN, mode="clip") & _PAYLOAD).astype(np.uint64)
    payload[-1] >>= 6
    payload <<= _NUMBER_SHIFTS
    bits: NDArray[np.uint64] = np.bitwise_or.reduce(payload)
    bits ^= (bits ^ padding * _EVERY_BYTE) & _UNSENT_BITS.take(counts, mode="clip")
    return bits.byteswap(inplace=True)


def read_text(words: Words, padding: int) -> str:
    """The text of one push, up to its NUL."""
    return _read_text(words.tobytes(), padding)


@lru_cache(maxsize=32)
def _read_text(raw: bytes, padding: int) -> str:
    bits = np.unpackbits(np.frombuffer(raw, "<u2").astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 2:]
    text = np.packbits(bits)
    text[-1] |= padding & ((1 << (-bits.size % 8)) - 1)
    return text.tobytes().partition(b"\0")[0].decode(errors="replace")
