"""Claiming a folder for a new session."""

import fcntl
import os
import re
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from perfowl.protocol.barriers import WrittenFile
from perfowl.protocol.errors import InputError
from perfowl.protocol.plan import CapturePlan
from perfowl.store import layout
from perfowl.store.files import publish, sync_folder


def _in_use(folder: Path) -> InputError:
    return InputError(
        "folder-in-use",
        f"{folder} already holds files, and Perfowl never overwrites; name a new folder with --out.",
    )


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            "folder-unwritable",
            f"A session cannot be written at {folder} ({error.strerror}); name a writable folder with --out.",
        ) from error


def _missing_folders(folder: Path) -> list[Path]:
    """Outermost first."""
    return [path for path in reversed([folder, *folder.parents]) if not path.exists()]


def default_folder(bundle_id: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9.-]", "_", bundle_id)[:100]
    return Path(layout.DEFAULT_PARENT) / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def check_folder(folder: Path) -> None:
    """Refuse a folder that could not take a session. Leaves nothing behind."""
    with _writing_to(folder):
        missing = _missing_folders(folder)
        if not missing and any(folder.iterdir()):
            raise _in_use(folder)
        tempfile.TemporaryFile(dir=missing[0].parent if missing else folder).close()


@contextmanager
def hold_folder(folder: Path) -> Iterator[None]:
    """Shows that a live process is writing the session. The lock dies with its owner."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        # Some network file systems cannot lock a folder, which is no reason not to record.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def is_held(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


def claim_folder(folder: Path, plan: CapturePlan) -> WrittenFile:
    """Make the folder a session's, durably. Of two recorders that try at once, one fails. Returns the plan."""
    check_folder(folder)
    with _writing_to(folder):
        for path in _missing_folders(folder):
            path.mkdir(exist_ok=True)
            sync_folder(path.parent)
        try:
            (folder / layout.RAW).mkdir(0o700)
        except FileExistsError:
            raise _in_use(folder) from None
        folder.chmod(0o700)
        for name in (layout.DERIVED, layout.SCENES, layout.ATTACHMENTS, layout.LOGS):
            (folder / name).mkdir(0o700)
        sync_folder(folder / layout.DERIVED)
        return publish(folder, layout.PLAN, plan.json())
