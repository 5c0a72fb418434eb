"""The folder of a rig: a new numbered folder for each run, and what earlier runs left unsaved."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.store import layout
from perfowl.store.files import sync_folder
from perfowl.store.folder import hold_folder, is_held
from perfowl.store.manifest import SessionState
from perfowl.store.reader import read_manifest

SUMMARY = "summary.json"
LATEST = "latest"

_RUN = re.compile(r"run-([0-9]{1,9})")


def _runs(out: Path) -> dict[int, Path]:
    return {int(found[1]): path for path in out.iterdir() if (found := _RUN.fullmatch(path.name))}


@contextlib.contextmanager
def new_run(out: Path) -> Iterator[Path]:
    """The folder is held while the run lasts, so that no other run takes its sessions for interrupted ones."""
    try:
        out = out.resolve()
        out.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(max(_runs(out), default=0) + 1):
            with contextlib.suppress(FileExistsError):
                (run := out / f"run-{number:03}").mkdir(0o700)
                break
        sync_folder(out)
    except OSError as error:
        raise InputError(
            "folder-unwritable",
            f"A rig cannot write at {out} ({error.strerror}); name a writable folder with --out.",
        ) from error
    # Some file systems have no links, and a `latest` that is no link is the user's.
    with contextlib.suppress(OSError):
        if (out / LATEST).is_symlink():
            (out / LATEST).unlink()
        (out / LATEST).symlink_to(run.name)
    with hold_folder(run):
        yield run


def _is_saved(folder: Path) -> bool:
    try:
        return read_manifest(folder).state is SessionState.SAVED
    except PerfowlError:
        return False


def interrupted_sessions(out: Path) -> list[Path]:
    """Those of runs that ended without a summary, which are neither saved nor recovered yet."""
    found = []
    for _, run in sorted(_runs(out).items()):
        # Another user's runs are theirs to recover.
        with contextlib.suppress(OSError):
            if (run / SUMMARY).exists() or is_held(run):
                continue
            for folder in sorted(raw.parent for raw in run.glob(f"*/*/{layout.RAW}")):
                copies = (folder, *folder.parent.glob(f"{folder.name}-recovered*"))
                if "-recovered" not in folder.name and not any(map(_is_saved, copies)):
                    found.append(folder)
    return found
