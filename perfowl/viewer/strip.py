"""Thinning a session's screenshots to what fits in one file."""

import bisect
import io
import itertools
from collections.abc import Iterator, Sequence

from PIL import Image

# A preview's size. Only a larger picture is scaled.
_LARGEST_PIXELS = (640, 640)


def by_worth(times_s: Sequence[float], moments_s: Sequence[float]) -> Iterator[int]:
    """Every index once. Those around the moments take turns with an even spread that grows ever finer."""
    count, given = len(times_s), set[int]()
    after = (bisect.bisect_left(times_s, moment_s) for moment_s in moments_s)
    around = (index for later in after for index in (later - 1, later))
    strides = (1 << shift for shift in range(count.bit_length(), -1, -1))
    spread = itertools.chain([count - 1], (index for stride in strides for index in range(0, count, stride)))
    for index in itertools.chain.from_iterable(itertools.zip_longest(around, spread, fillvalue=-1)):
        if 0 <= index < count and index not in given:
            given.add(index)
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
