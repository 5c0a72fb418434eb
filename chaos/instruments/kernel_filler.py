"""The `kernel-flood` fault's records: other threads' scheduling, calls and loading, made in bulk."""

import bisect
import itertools
from array import array
from collections.abc import Callable, Sequence

from perfowl.chaos.instruments.kernel_records import Record, numbers

RECORD_BYTES = 64
_WORDS = RECORD_BYTES // 8
# Context switches, Mach and BSD calls, page faults, then dyld, UIKit and Core Animation: none is a launch's mark.
_DEBUG_IDS = (
    0x01400000,
    0x010C007D,
    0x010C007E,
    0x040C000D,
    0x040C000E,
    0x01300009,
    0x0130000A,
    0x1F070009,
    0x1F07000A,
    0x2B870191,
    0x2B870192,
    0x31CA0011,
    0x31CA0012,
)
_PATTERN_RECORDS = 1024


class Filler:
    def __init__(self, threads: Sequence[int], admits: Callable[[int], bool]) -> None:
        """It keeps to the client's filter, unless that would leave nothing."""
        debug_ids = itertools.cycle([each for each in _DEBUG_IDS if admits(each)] or _DEBUG_IDS)
        self._pattern = b"".join(
            Record(
                0,
                next(debug_ids),
                threads[index // 16 % len(threads)],
                numbers(0x1_0000_0000 + index * 0x4000, index),
            ).encode()
            for index in range(_PATTERN_RECORDS)
        )

    def mix(self, records: Sequence[Record], count: int, span: range) -> bytes:
        """These records, in order of time among `count` others that are spread over the span."""
        step = len(span) // count
        times = array(
            "Q", span[::step][:count] if step else (span[i * len(span) // count] for i in range(count))
        )
        words = array("Q", (self._pattern * (count // _PATTERN_RECORDS + 1))[: count * RECORD_BYTES])
        words[::_WORDS] = times
        parts: list[bytes | memoryview] = []
        filler, start = memoryview(words), 0
        for record in records:
            end = bisect.bisect(times, record.ticks)
            parts += filler[start * _WORDS : end * _WORDS], record.encode()
            start = end
        return b"".join([*parts, filler[start * _WORDS :]])
