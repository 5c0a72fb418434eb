"""Thinning a session's screenshots to what fits in one file."""

import bisect
import io
import itertools
from array import array
from collections.abc import Iterator, Sequence
from typing import IO

import msgspec
from PIL import Image

from perfowl.protocol.records import Stored

# A preview's size. Only a larger picture is scaled.
_LARGEST_PIXELS = (640, 640)


class Shots:
    """A session's screenshots in order of time. Only their times are in memory, and the rest is in `spool`."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._offsets = array("q")
        self.times_s = array("d")

    def add(self, time_s: float, stored: Stored) -> None:
        at = bisect.bisect_right(self.times_s, time_s)
        self.times_s.insert(at, time_s)
        self._offsets.insert(at, self._spool.seek(0, io.SEEK_END))
        self._spool.write(msgspec.json.encode(stored) + b"\n")

    def stored(self, index: int) -> Stored:
        self._spool.seek(self._offsets[index])
        return msgspec.json.decode(self._spool.readline(), type=Stored)


def by_worth(times_s: Sequence[float], moments_s: Sequence[float]) -> Iterator[int]:
    """Every index once. Those around the moments take turns with an even spread that grows ever finer."""
    count, given = len(times_s), bytearray(len(times_s))
    after = (bisect.bisect_left(times_s, moment_s) for moment_s in moments_s)
    around = (index for later in after for index in (later - 1, later))
    strides = (1 << shift for shift in range(count.bit_length(), -1, -1))
    spread = itertools.chain([count - 1], (index for stride in strides for index in range(0, count, stride)))
    for index in itertools.chain.from_iterable(itertools.zip_longest(around, spread, fillvalue=-1)):
        if 0 <= index < count and not given[index]:
            given[index] = True
            yield index


def as_preview(content: bytes) -> bytes | None:
    """A JPEG no larger than a preview, or None if the phone sent no readable picture."""
    try:
        with Image.open(io.BytesIO(content), formats=("JPEG", "PNG")) as picture:
            if picture.format == "JPEG" and max(picture.size) <= max(_LARGEST_PIXELS):
                return content
            picture.thumbnail(_LARGEST_PIXELS, reducing_gap=1)
            scaled = io.BytesIO()
            picture.convert("RGB").save(scaled, "JPEG", quality=70)
            return scaled.getvalue()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
