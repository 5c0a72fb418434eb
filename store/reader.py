"""Reading a session folder. Whatever is returned has been checked against the manifest and the seal."""

import hashlib
import io
import shlex
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from perfowl.protocol.barriers import FileState
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.records import Stored
from perfowl.protocol.report import Report
from perfowl.store import layout
from perfowl.store.files import is_inside
from perfowl.store.folder import is_held
from perfowl.store.log import LogError, read_messages
from perfowl.store.manifest import Manifest, SessionState, matches_own_hash
from perfowl.store.seal import Seal

T = TypeVar("T")
# Whatever reads a whole session tells this the work done and the work in all.
Progress = Callable[[int, int], None]

# The largest of these files, a report with every list full, is about 15 MB.
WHOLE_FILE_LIMIT_BYTES = 64 << 20
# The longest name that a file system takes. A session's own paths have under 30 characters.
_PATH_LIMIT_BYTES = 255


class DamagedError(PerfowlError):
    def __init__(self, root: Path, path: str, cause: str) -> None:
        super().__init__(
            "session-damaged",
            f"{root / path} {cause}, so the session cannot be trusted; restore it from a copy.",
        )


def _locate(root: Path, path: str) -> Path:
    if len(path.encode()) > _PATH_LIMIT_BYTES:
        raise DamagedError(root, f"{path[:40]}...", "is too long a name for a file of the session")
    if not is_inside(root, path):
        raise DamagedError(root, path, "is a link or lies outside the session")
    if not (root / path).is_file():
        raise DamagedError(root, path, "is missing")
    return root / path


def _read_whole(root: Path, path: str) -> bytes:
    file = _locate(root, path)
    if file.stat().st_size > WHOLE_FILE_LIMIT_BYTES:
        raise DamagedError(root, path, f"is over the limit of {WHOLE_FILE_LIMIT_BYTES >> 20} MiB")
    return file.read_bytes()


def _parse(root: Path, path: str, content: bytes, expected: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=expected)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamagedError(root, path, f"is not as Perfowl wrote it ({error})") from error


class _Versioned(msgspec.Struct, rename="camel"):
    format_version: int
    manifest_hash: str


def not_a_session(root: Path) -> InputError:
    return InputError(
        "not-a-session", f"{root} is not a session folder; name the folder that holds {layout.MANIFEST}."
    )


def still_recording(root: Path) -> PerfowlError:
    return PerfowlError("session-active", f"The session in {root} is still recording; stop it first.")


def read_manifest(root: Path) -> Manifest:
    if not (root / layout.MANIFEST).exists():
        if (root / layout.RAW).is_dir():
            raise DamagedError(root, layout.MANIFEST, "is missing")
        raise not_a_session(root)
    content = _read_whole(root, layout.MANIFEST)
    versioned = _parse(root, layout.MANIFEST, content, _Versioned)
    if not matches_own_hash(versioned.manifest_hash, content):
        raise DamagedError(root, layout.MANIFEST, "has changed")
    if versioned.format_version > layout.FORMAT_VERSION:
        raise PerfowlError(
            "newer-format",
            f"{root} has session format {versioned.format_version}; upgrade Perfowl to read it.",
        )
    return _parse(root, layout.MANIFEST, content, Manifest)


def read_seal(root: Path, seal_hash: str | None) -> Seal:
    content = _read_whole(root, layout.SEAL)
    if hashlib.sha256(content).hexdigest() != seal_hash:
        raise DamagedError(root, layout.SEAL, "has changed")
    return _parse(root, layout.SEAL, content, Seal)


def not_saved(root: Path, manifest: Manifest) -> PerfowlError:
    if is_held(root):
        return still_recording(root)
    what = f"failed ({manifest.failure.sentence.rstrip('.')})" if manifest.failure else "was interrupted"
    command = shlex.join(["perfowl", "recover", str(root), "--out", f"{root.absolute()}-recovered"])
    return PerfowlError(
        "not-saved", f"The session in {root} {what} and is not saved; rebuild it with `{command}`."
    )


class Attachments:
    """Each pack's path is checked once, which takes longer than reading a screenshot."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._packs: dict[str, Path] = {}

    def read(self, stored: Stored) -> bytes:
        if stored.pack not in self._packs:
            self._packs[stored.pack] = _locate(self._root, stored.pack)
        with self._packs[stored.pack].open("rb") as pack:
            if not 0 <= stored.offset <= stored.offset + stored.size <= pack.seek(0, io.SEEK_END):
                raise DamagedError(self._root, stored.pack, f"no longer holds {stored.name}")
            pack.seek(stored.offset)
            content = pack.read(min(stored.size, WHOLE_FILE_LIMIT_BYTES))
        if hashlib.sha256(content).hexdigest() != stored.sha256:
            raise DamagedError(self._root, stored.pack, f"no longer holds {stored.name}")
        return content


def read_attachment(root: Path, stored: Stored) -> bytes:
    return Attachments(root).read(stored)


class SavedSession:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.manifest = read_manifest(root)
        if self.manifest.state is not SessionState.SAVED:
            raise not_saved(root, self.manifest)
        self.seal = read_seal(root, self.manifest.seal_hash)
        self._checked: set[FileState] = set()
        self._named = {file.path: file for file in self.seal.files}
        if absent := set(layout.SEALED) - self._named.keys():
            raise DamagedError(root, layout.SEAL, f"does not list {min(absent)}")

    def read(self, path: str) -> bytes:
        """One of the files that the seal names."""
        content = _read_whole(self.root, path)
        self._compare(self._named[path], len(content), hashlib.sha256(content).hexdigest())
        return content

    def report(self) -> Report:
        return _parse(self.root, layout.FINAL, self.read(layout.FINAL), Report)

    def segments(self, folder: str) -> list[FileState]:
        index = f"{folder}/{layout.INDEX}"
        return [_parse(self.root, index, line, FileState) for line in io.BytesIO(self.read(index))]

    def sealed_files(self) -> list[FileState]:
        folders = layout.DATA_FOLDERS
        return [*self.seal.files, *(segment for folder in folders for segment in self.segments(folder))]

    def check(self, sealed: FileState) -> None:
        """Read a whole file and compare it with what was sealed."""
        if sealed not in self._checked:
            with _locate(self.root, sealed.path).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                self._compare(sealed, file.tell(), digest)
            self._checked.add(sealed)

    def messages(
        self, folder: str, topics: Container[str] | None = None, only: FileState | None = None
    ) -> Iterator[bytes]:
        """The messages of a log, or of `only` one of its segments, in order: all, or those of some topics."""
        for segment in [only] if only else self.segments(folder):
            self.check(segment)
            try:
                yield from read_messages(self.root / segment.path, topics)
            except LogError as error:
                raise DamagedError(self.root, segment.path, str(error)) from error

    def _compare(self, sealed: FileState, length: int, sha256: str) -> None:
        if length != sealed.length:
            raise DamagedError(
                self.root, sealed.path, f"has {length} bytes where {sealed.length} were sealed"
            )
        if sha256 != sealed.sha256:
            raise DamagedError(self.root, sealed.path, "has changed")
