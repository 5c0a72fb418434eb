"""Puts an export in place whole or not at all, owner-only, and never over anything."""

import os
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from perfowl.api.session import Session
from perfowl.exports.formats import Format
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.store.files import sync

# Given the work done and the work in all.
Progress = Callable[[int, int], None]
Writer = Callable[[Session, Path, Progress], None]

# Each of these formats is also the name of an extra, which installs these packages.
_EXTRAS = {Format.PARQUET: ("pyarrow",), Format.PERFETTO: ("perfetto", "google")}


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
        _sync(out.parent)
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
        raise PerfowlError(
            "extra-missing",
            f"The {kind} format needs the package {_EXTRAS[kind][0]}; "
            f"in Perfowl's source folder, run `pip install '.[{kind}]'`.",
        ) from error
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


def _sync(path: str | Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def _make_durable(draft: Path) -> int:
    if draft.is_dir():
        with os.scandir(draft) as entries:
            byte_count, mode = sum(_make_durable(Path(entry)) for entry in entries), 0o700
    else:
        byte_count, mode = draft.stat().st_size, 0o600
    draft.chmod(mode)
    _sync(draft)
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
