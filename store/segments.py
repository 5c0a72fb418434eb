"""A growing body of data kept as numbered files, with an appended index of the closed ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import msgspec

from perfowl.protocol.barriers import FileState, WrittenFile
from perfowl.store import layout
from perfowl.store.files import AppendFile

SEGMENT_BYTES = 64 << 20
# Closing an MCAP file costs time for each chunk, and each checkpoint ends a chunk.
SEGMENT_CHECKPOINTS = 600


class Segments(ABC):
    """Segments close only at checkpoints, so that appending never waits for a sync."""

    def __init__(self, root: Path, folder: str, suffix: str) -> None:
        self._root = root
        self._name = f"{folder}/{{:06}}{suffix}"
        self._index = AppendFile(root, f"{folder}/{layout.INDEX}")
        self._open: AppendFile | None = None
        self._opened = 0
        self._checkpoints = 0
        self.closed: list[WrittenFile] = []

    @abstractmethod
    def _begin(self, file: AppendFile) -> None: ...

    @abstractmethod
    def _flush(self, file: AppendFile, *, closing: bool) -> None: ...

    def _segment(self) -> AppendFile:
        if self._open is None:
            self._opened += 1
            self._checkpoints = 0
            self._open = AppendFile(self._root, self._name.format(self._opened))
            self._begin(self._open)
        return self._open

    @property
    def full(self) -> bool:
        return self._open is not None and self._open.tell() >= SEGMENT_BYTES

    def freeze(self, *, final: bool = False) -> Callable[[], list[FileState]]:
        """Fix what a checkpoint covers, and return the slow part, which makes that durable.

        The slow part may run in a thread while appends go on. It must end before the next freeze.
        """
        file = self._open
        self._checkpoints += 1
        closing = file is not None and (final or self.full or self._checkpoints >= SEGMENT_CHECKPOINTS)
        if file is not None:
            self._flush(file, closing=closing)
        if closing:
            self._open = None
        still_open = [] if self._open is None else [self._open.state()]

        def make_durable() -> list[FileState]:
            if file is not None:
                file.sync()
                if closing:
                    self.closed.append(file.close())
                    self._index.write(msgspec.json.encode(file.state()) + b"\n")
            self._index.sync()
            return [self._index.state(), *still_open]

        return make_durable

    def finish(self) -> WrittenFile:
        """Close the last segment and the index, durably. Returns the index."""
        self.freeze(final=True)()
        return self._index.close()
