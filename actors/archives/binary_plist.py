"""Random access to the objects of a binary property list. An object is named by its reference number."""

import struct
from collections.abc import Sequence
from plistlib import UID

import numpy as np
from numpy.typing import NDArray

MAX_BYTES = 32 << 20
# Objects can be shared, so a small archive can describe endless work. A step is about one object.
MAX_STEPS = 500_000

APPLE_EPOCH_UNIX_SECONDS = 978_307_200

Indices = NDArray[np.intp]

_MAGIC = b"bplist00"
_TRAILER = struct.Struct(">6xBBQQQ")
_INTEGER, _REAL, _DATE, _DATA, _ASCII, _UTF16, _UID, _ARRAY, _DICTIONARY = 1, 2, 3, 4, 5, 6, 8, 10, 13
_CONSTANTS = {0x00: None, 0x08: False, 0x09: True}
_REALS = {0x22: struct.Struct(">f"), 0x23: struct.Struct(">d"), 0x33: struct.Struct(">d")}
_UNSIGNED_FORMATS = {1: "B", 2: "H", 4: "I", 8: "Q"}

# By marker byte: how far to shift the eight bytes after it to leave only its number.
_SHIFTS = np.zeros(256, np.uint64)
_SHIFTS[[0x10, 0x11, 0x12, 0x22]] = (56, 48, 32, 32)
_SHIFTS[0x80:0x88] = range(56, -8, -8)


class ArchiveError(Exception):
    """An archive is malformed, beyond a limit, or not what its message should hold."""


class BinaryPlist:
    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_BYTES:
            raise ArchiveError(f"The archive is larger than {MAX_BYTES} bytes.")
        if len(data) < len(_MAGIC) + _TRAILER.size or not data.startswith(_MAGIC):
            raise ArchiveError("The archive is not a binary property list.")
        trailer_at = len(data) - _TRAILER.size
        self._offset_size, self._ref_size, self._count, top, self._table = _TRAILER.unpack_from(
            data, trailer_at
        )
        self.top: int = top
        if not (
            1 <= self._offset_size <= 8
            and 1 <= self._ref_size <= 8
            and self._table + self._count * self._offset_size <= trailer_at
        ):
            raise ArchiveError("The archive is cut short or its trailer is damaged.")
        self._data = data
        self._steps_left = MAX_STEPS
        self._strings: dict[int, str] = {}
        # The eight bytes from every position on. The trailer keeps those of any object inside the data.
        self._windows: NDArray[np.uint64] = np.ndarray((len(data) - 7,), ">u8", data, strides=(1,))

    def scalar(self, ref: int) -> object:
        """A number, string, bytes, UID or None; a date as Unix seconds."""
        if (text := self._strings.get(ref)) is not None:
            return text
        at = self._locate(ref)
        marker = self._data[at]
        kind, low = marker >> 4, marker & 15
        if kind == _INTEGER and low <= 4:
            return int.from_bytes(self._slice(at + 1, 1 << low), signed=low >= 3)
        if kind == _UID and low < 8:
            return UID(self.uid(ref))
        if marker in _REALS:
            (real,) = _REALS[marker].unpack(self._slice(at + 1, 1 << low))
            return real + APPLE_EPOCH_UNIX_SECONDS if kind == _DATE else real
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if kind not in (_DATA, _ASCII, _UTF16):
            raise ArchiveError(
                f"The archive has an object of type {marker:#04x} where a plain value belongs."
            )
        start, length = self._extent(at, 2 if kind == _UTF16 else 1)
        if kind == _DATA:
            return self._data[start : start + length]
        raw = self._data[start : start + (2 * length if kind == _UTF16 else length)]
        text = self._strings[ref] = raw.decode("utf-16-be" if kind == _UTF16 else "ascii", "replace")
        return text

    def uid(self, ref: int) -> int:
        at = self._locate(ref)
        size = self._data[at] - 0x7F
        if not 1 <= size <= 8:
            raise ArchiveError("The archive has a plain value where a reference belongs.")
        return int.from_bytes(self._data[at + 1 : at + 1 + size])

    def dictionary(self, ref: int) -> dict[object, int] | None:
        """The references of a dictionary's values by key; None if the object is something else."""
        at = self._locate(ref)
        if self._data[at] >> 4 != _DICTIONARY:
            return None
        start, count = self._extent(at, 2 * self._ref_size)
        refs = self._refs(start, 2 * count)
        return dict(zip(map(self.scalar, refs[:count]), refs[count:], strict=True))

    def array(self, ref: int) -> Sequence[int]:
        return self._refs(*self.array_extent(ref))

    def array_extent(self, ref: int) -> tuple[int, int]:
        """Where an array's references start, and their number."""
        at = self._locate(ref)
        if self._data[at] >> 4 != _ARRAY:
            raise ArchiveError("The archive has something else where an array belongs.")
        return self._extent(at, self._ref_size)

    def entry(self, extent: tuple[int, int], position: int) -> int:
        """One reference of an array."""
        start, count = extent
        if position >= count:
            raise _dangling()
        at = start + position * self._ref_size
        return int.from_bytes(self._data[at : at + self._ref_size])

    def entries(self, extent: tuple[int, int], positions: Indices) -> Indices:
        """Many references of an array."""
        return self._look_up(*extent, self._ref_size, positions)

    def uids(self, array: int) -> Indices:
        """All of an array of UIDs."""
        extent = self.array_extent(array)
        markers, numbers = self._numbers(self.entries(extent, np.arange(extent[1])))
        if (markers >> 3 != 0x80 >> 3).any():
            raise ArchiveError("The archive has a plain value where a reference belongs.")
        return numbers.view(np.intp)

    def find_number(self, refs: Indices, wanted: int) -> Indices:
        """The positions of the objects that equal a whole number from 0 to 2**53, as integers or as reals."""
        markers, numbers = self._numbers(refs)
        found = (numbers == wanted) & (markers >> 2 == 0x10 >> 2)
        for marker in (0x22, 0x23):
            raw = _REALS[marker].pack(wanted)
            if _REALS[marker].unpack(raw) == (wanted,):
                found |= (numbers == int.from_bytes(raw)) & (markers == marker)
        positions: Indices = found.nonzero()[0]
        return positions

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise ArchiveError(f"Reading the archive takes more than {MAX_STEPS} steps.")

    def _numbers(self, refs: Indices) -> tuple[NDArray[np.uint8], NDArray[np.uint64]]:
        """Each object's marker byte, and the bits after it, which mean something for numbers and UIDs."""
        offsets = self._look_up(self._table, self._count, self._offset_size, refs)
        if len(offsets) and offsets.view(np.uint64).max() >= self._table:
            raise _dangling()
        markers = np.frombuffer(self._data, np.uint8).take(offsets)
        return markers, self._windows[offsets + 1] >> _SHIFTS.take(markers)

    def _look_up(self, start: int, count: int, size: int, positions: Indices) -> Indices:
        if len(positions) and positions.view(np.uint64).max() >= count:
            raise _dangling()
        return (self._windows[start::size][positions] >> np.uint64(64 - 8 * size)).view(np.intp)

    def _locate(self, ref: int) -> int:
        self.spend(1)
        entry = self._table + ref * self._offset_size
        at = int.from_bytes(self._data[entry : entry + self._offset_size])
        if ref >= self._count or at >= self._table:
            raise _dangling()
        return at

    def _extent(self, at: int, entry_size: int) -> tuple[int, int]:
        start, count = at + 1, self._data[at] & 15
        if count == 15:
            marker = self._data[start]
            if marker >> 2 != 0x10 >> 2:
                raise ArchiveError("The archive has an object with a damaged length.")
            size = 1 << (marker & 3)
            count = int.from_bytes(self._data[start + 1 : start + 1 + size])
            start += 1 + size
        if start + count * entry_size > self._table:
            raise _overrun()
        self.spend(count >> 4)
        return start, count

    def _refs(self, start: int, count: int) -> Sequence[int]:
        self.spend(count)
        if code := _UNSIGNED_FORMATS.get(self._ref_size):
            return struct.unpack_from(f">{count}{code}", self._data, start)
        return [self.entry((start, count), position) for position in range(count)]

    def _slice(self, start: int, size: int) -> bytes:
        if start + size > self._table:
            raise _overrun()
        return self._data[start : start + size]


def _dangling() -> ArchiveError:
    return ArchiveError("The archive refers to an object that it does not hold.")


def _overrun() -> ArchiveError:
    return ArchiveError("An object runs past the end of the archive.")
