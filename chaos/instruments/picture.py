"""The screen as a PNG: a scrolling feed of cards, above a strip that spells the moment in binary.

Only the strip is compressed for each picture. The rest is compressed once and kept.
"""

import random
import struct
import zlib
from collections.abc import Callable
from functools import lru_cache

_SCROLL_STEPS = 6
_STRIP_ROWS = 24
_STRIP_BITS = 32
_PAPER, _BAR, _LINE, _INK = b"\xf2\xf2\xf7", b"\x1c\x2b\x4a", b"\xc7\xc7\xcc", b"\xff\x9f\x0a"
_CARDS = [bytes.fromhex(colour) for colour in ("0a84ff", "30b86a", "ff6b5e", "af6be0", "ffc53d", "3cc4d0")]


def draw(width: int, height: int, least_bytes: int, moment_ms: int) -> bytes:
    # Large pictures are too big to keep several of.
    scroll = 0 if least_bytes else moment_ms // 1000 % _SCROLL_STEPS
    top, finish = _top(width, height, least_bytes, scroll)
    cells = [_INK if moment_ms >> bit & 1 else _BAR for bit in reversed(range(_STRIP_BITS))]
    row = _row(width, _BAR, *((colour, width // _STRIP_BITS) for colour in cells))
    return b"".join((top, _chunk(b"IDAT", finish(row * _STRIP_ROWS)), _chunk(b"IEND", b"")))


@lru_cache(maxsize=_SCROLL_STEPS + 2)
def _top(width: int, height: int, least_bytes: int, scroll: int) -> tuple[bytes, Callable[[bytes], bytes]]:
    """The file up to the strip, and the call that compresses the strip as the same stream's end."""
    margin, card_rows, bar_rows = width // 16, height // 5, height // 12
    rows = [_row(width, _BAR)] * bar_rows
    card = scroll
    while len(rows) < height:
        gap = [_row(width, _PAPER)] * (card_rows // 10)
        face = _row(width, _PAPER, (_PAPER, margin), (_CARDS[card % len(_CARDS)], width - 2 * margin))
        caption = _row(width, _PAPER, (_PAPER, margin), (_LINE, width * (3 + card % 4) // 8))
        rows += [*gap, *[face] * (card_rows * 2 // 3), *gap, *[caption] * (card_rows // 16), *gap]
        card += 1
    del rows[height - _STRIP_ROWS :]

    # Noise stands for a photograph: it does not compress, and it costs a reader what a real screen would.
    dice = random.Random(0)
    for y in range(bar_rows, min(len(rows), bar_rows + least_bytes // (3 * width))):
        rows[y] = b"\0" + dice.randbytes(3 * width)
    stream = zlib.compressobj(1)
    pixels = stream.compress(b"".join(rows)) + stream.flush(zlib.Z_SYNC_FLUSH)
    header = _chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    padding = _chunk(b"paDd", bytes(least_bytes - len(pixels))) if least_bytes > len(pixels) else b""

    def finish(strip: bytes) -> bytes:
        rest = stream.copy()
        return rest.compress(strip) + rest.flush()

    return b"".join((b"\x89PNG\r\n\x1a\n", header, padding, _chunk(b"IDAT", pixels))), finish


def _row(width: int, ground: bytes, *runs: tuple[bytes, int]) -> bytes:
    """A scanline, led by its filter byte."""
    pixels = b"".join(colour * count for colour, count in runs)
    return b"\0" + pixels + ground * (width - len(pixels) // 3)


def _chunk(kind: bytes, content: bytes) -> bytes:
    checksum = zlib.crc32(content, zlib.crc32(kind))
    return b"".join((struct.pack(">I", len(content)), kind, content, struct.pack(">I", checksum)))
