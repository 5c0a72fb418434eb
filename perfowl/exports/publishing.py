"""Puts an export in place whole or not at all, owner-only, and never over anything."""

import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import islice
from pathlib import Path

from perfowl.api.session import Session
from perfowl.exports.formats import Format
from perfowl.protocol.errors import InputError, PerfowlError, extra_missing
from perfowl.store.files import sync, sync_folder
from perfowl.store.reader import Progress

Writer = Callable[[Session, Path, Progress], None]

# Each of these formats is also the name of an extra, which installs these packages.
_EXTRAS = {Format.PARQUET: ("pyarrow",), Format.PERFETTO: ("perfetto", "google")}
# A sync mostly waits for the disk, and those that wait together share its flushes.
_SYNCS_AT_ONCE = 8
_FILES_A_TASK = 128


def export(session: Session, kind: Format, out: Path, progress: Progress = lambda done, total: None) -> int:
    """Returns the bytes written."""
    write = _writer(kind)
    try:
        _check_target(session, kind, out)
        out.parent.mkdir(parents=True, exist_ok=True)
        drafts = tempfile.TemporaryDirectory(prefix=".perfowl-export-", dir=out.parent)
    except OSError as error:
        raise InputError(
            "out-unwritable",
            f"Nothing can be written at {out} ({error.strerror}); name another place with --out.",
        ) from error
    try:
        with drafts as folder:
            draft = Path(folder) / out.name
            write(session, draft, progress)
            byte_count = _make_durable(draft)
            _move(draft, out)
        sync_folder(out.parent)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise PerfowlError(
            "export-failed",
            f"The export to {out} failed ({cause}); make room, or name another place with --out.",
        ) from error
    return byte_count


def _writer(kind: Format) -> Writer:
    try:
        write: Writer = import_module(f"perfowl.exports.{kind}").write
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRAS.get(kind, ()):
            raise
        raise extra_missing(f"The {kind} format", _EXTRAS[kind][0], kind) from error
    return write


def _taken(out: Path) -> InputError:
    return InputError(
        "out-exists", f"{out} already exists, and Perfowl never overwrites; name a new one with --out."
    )


def _check_target(session: Session, kind: Format, out: Path) -> None:
    real = Path(os.path.realpath(out))
    # By identity, since a volume may ignore the case of a name.
    if any(path.exists() and path.samefile(session.folder) for path in (real, *real.parents)):
        raise InputError(
            "out-in-session",
            f"{out} lies in the session, which an export never changes; name a place outside it.",
        )
    # An empty folder is replaced, which would strand a shell that stands in it.
    vacant = kind is Format.SCREENSHOTS and out.is_dir() and not out.samefile(".") and not any(out.iterdir())
    if out.is_symlink() or (out.exists() and not vacant):
        raise _taken(out)


def _make_durable(draft: Path) -> int:
    """A folder holds only files."""
    if not draft.is_dir():
        return _sync_files([draft])
    byte_count = 0
    with os.scandir(draft) as entries, ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        paths = map(Path, entries)
        while shares := [
            share for _ in range(_SYNCS_AT_ONCE) if (share := list(islice(paths, _FILES_A_TASK)))
        ]:
            byte_count += sum(pool.map(_sync_files, shares))
    draft.chmod(0o700)
    sync_folder(draft)
    return byte_count


def _sync_files(paths: list[Path]) -> int:
    byte_count = 0
    for path in paths:
        with path.open("rb", buffering=0) as file:
            os.fchmod(file.fileno(), 0o600)
            sync(file.fileno())
            byte_count += os.fstat(file.fileno()).st_size
    return byte_count


def _move(draft: Path, out: Path) -> None:
    """A rename never replaces a folder that holds files, but would replace a file, so that name is claimed first."""
    if draft.is_dir():
        draft.rename(out)
        return
    try:
        out.touch(0o600, exist_ok=False)
    except FileExistsError:
        raise _taken(out) from None
    try:
        draft.replace(out)
    finally:
        if draft.exists():
            out.unlink()
