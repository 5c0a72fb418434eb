"""The derived log, read a stretch at a time, whether its session is saved, running or interrupted."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from perfowl.protocol.codec import CodecError, Decoder
from perfowl.protocol.derived import Derived
from perfowl.protocol.values import Value
from perfowl.store import layout
from perfowl.store.files import is_inside
from perfowl.store.log import LogError, read_chunks
from perfowl.store.manifest import SessionState
from perfowl.store.reader import DamagedError, SavedSession, read_manifest
from perfowl.store.results import DERIVED_FOLDERS

# Of each log in one stretch: about ten minutes of a session at 120 Hz.
STRETCH_BYTES = 4 << 20

_decode: Decoder[Derived] = Decoder(Derived)


class Place(Value, frozen=True, array_like=True):
    segment: Annotated[int, Meta(ge=1, le=999_999)] = 1
    offset: Annotated[int, Meta(ge=0, le=1 << 40)] = 0


# One place in each of the derived logs.
Bookmark = tuple[Place, Place]
BEGINNING: Bookmark = (Place(), Place())


class History:
    """A saved session's segments are checked against its seal. Any other's are read as far as they are whole."""

    def __init__(self, folder: Path, bookmark: Bookmark = BEGINNING) -> None:
        self._folder = folder
        self._places = dict(zip(DERIVED_FOLDERS, bookmark, strict=True))
        self._saved = SavedSession(folder) if read_manifest(folder).state is SessionState.SAVED else None
        self._sealed = {log: self._saved.segments(log) if self._saved else [] for log in DERIVED_FOLDERS}
        self.more = True

    @property
    def bookmark(self) -> Bookmark:
        return self._places[layout.DERIVED], self._places[layout.SCENES]

    def progress(self) -> tuple[int, int]:
        """Bytes read and bytes in all, of a saved session."""
        done = total = 0
        for log, segments in self._sealed.items():
            place = self._places[log]
            done += sum(segment.length for segment in segments[: place.segment - 1]) + place.offset
            total += sum(segment.length for segment in segments)
        return done, total

    def read_stretch(self) -> Iterator[Derived]:
        """Afterwards, `more` says whether it stopped short of what is on disk."""
        self.more = False
        for log in DERIVED_FOLDERS:
            read_bytes = 0
            for messages in self._chunks(log):
                try:
                    yield from map(_decode, messages)
                except CodecError as error:
                    cause = f"holds a record that cannot be read ({error})"
                    raise DamagedError(self._folder, log, cause) from error
                if (read_bytes := read_bytes + sum(map(len, messages))) >= STRETCH_BYTES:
                    self.more = True
                    break

    def _chunks(self, log: str) -> Iterator[list[bytes]]:
        while path := self._segment(log):
            number = self._places[log].segment
            try:
                for messages, offset in read_chunks(self._folder / path, self._places[log].offset):
                    self._places[log] = Place(number + 1) if offset is None else Place(number, offset)
                    yield messages
            except LogError as error:
                if self._saved:
                    raise DamagedError(self._folder, path, str(error)) from error
                return

    def _segment(self, log: str) -> str | None:
        number = self._places[log].segment
        if self._saved is None:
            path = f"{log}/{number:06}.mcap"
            return path if is_inside(self._folder, path) and (self._folder / path).is_file() else None
        if number > len(self._sealed[log]):
            return None
        sealed = self._sealed[log][number - 1]
        self._saved.check(sealed)
        return sealed.path
