"""Every write, sync and rename of a session goes through here. Files are hashed as they are written."""

import fcntl
import hashlib
import itertools
import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec

from perfowl.protocol.barriers import FileState, WrittenFile
from perfowl.protocol.errors import PerfowlError


class TamperedError(PerfowlError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__("file-tampered", f"The session's file {path} {cause} while it was recording.")


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        # There, fsync stops at the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def pretty_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


class AppendFile:
    """A new, owner-only file. One thread may `sync` while another writes."""

    def __init__(self, root: Path, path: str) -> None:
        self._root = root
        self.path = path
        self._full_path = f"{root}/{path}"
        self._descriptor = os.open(self._full_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        self._inode = os.fstat(self._descriptor).st_ino
        self._hash = hashlib.sha256()
        self._length = 0
        self._synced_length: int | None = None

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]
        self._hash.update(data)
        self._length += len(data)

    def tell(self) -> int:
        return self._length

    def flush(self) -> None:
        """Nothing is buffered. MCAP's writer calls this."""

    def state(self) -> FileState:
        return FileState(self.path, self._length, self._hash.hexdigest())

    def sync(self) -> None:
        """Make the bytes durable, and the first time also the name."""
        length = self._length
        if length != self._synced_length:
            sync(self._descriptor)
        if self._synced_length is None:
            sync_folder((self._root / self.path).parent)
        self._synced_length = length
        # Whether a folder on the way became a link is left to the seal, since it changes no byte.
        found = _status(self._full_path, self.path)
        if found.st_ino != self._inode:
            raise TamperedError(self.path, "was replaced")
        if found.st_size < length:
            raise TamperedError(self.path, "was cut short")

    def close(self) -> WrittenFile:
        found = os.fstat(self._descriptor)
        os.close(self._descriptor)
        return WrittenFile(self.state(), found.st_ino, found.st_mtime_ns)

    def publish_as(self, path: str, *, durable: bool) -> WrittenFile:
        if durable:
            sync(self._descriptor)
        os.replace(self._full_path, target := f"{self._root}/{path}")  # noqa: PTH105
        self.path, self._full_path = path, target
        if durable:
            sync_folder((self._root / path).parent)
        return self.close()


def publish(root: Path, path: str, content: bytes | Iterable[bytes], *, durable: bool = True) -> WrittenFile:
    """Put a whole file in place: a reader sees the old content or the new, and never a part."""
    draft = AppendFile(root, f"{path}.part")
    for piece in [content] if isinstance(content, bytes) else content:
        draft.write(piece)
    return draft.publish_as(path, durable=durable)


def check_untouched(root: Path, written: WrittenFile) -> None:
    path = written.state.path
    found = _status(f"{root}/{path}", path)
    if not is_inside(root, path) or not stat.S_ISREG(found.st_mode):
        raise TamperedError(path, "became a link or left the folder")
    if found.st_size != written.state.length:
        raise TamperedError(path, "changed its length")
    if (found.st_ino, found.st_mtime_ns) != (written.inode, written.modified_ns):
        raise TamperedError(path, "was replaced or changed")


def is_inside(root: Path, path: str) -> bool:
    """True if the path stays in the folder and passes through no link."""
    parts = path.split("/")
    if "\0" in path or path.startswith("/") or ".." in parts:
        return False
    # The seal asks this of every segment, and pathlib would take several times as long as the calls do.
    steps = itertools.accumulate(parts, lambda folder, name: f"{folder}/{name}")
    return not any(os.path.islink(f"{root}/{step}") for step in steps)  # noqa: PTH114


def _status(full_path: str, path: str) -> os.stat_result:
    try:
        return os.lstat(full_path)
    except FileNotFoundError:
        raise TamperedError(path, "was removed") from None
