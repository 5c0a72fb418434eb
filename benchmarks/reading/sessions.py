"""The generated sessions, kept in the cache under a hash of all that generates them."""

import os
import shutil
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchmarks import long_session, replay
from benchmarks.results import sha256
from perfowl.analysis.session import ALGORITHM_VERSIONS
from perfowl.store import layout
from perfowl.store.files import pretty_json, publish
from perfowl.store.manifest import publish_manifest
from perfowl.store.reader import SavedSession
from tests.analysis import kernel_records


def cached_folder(cache: Path, minutes: int) -> Path:
    sources = (Path(module.__file__).read_bytes() for module in (long_session, replay, kernel_records))
    key = sha256(b"".join(sources) + msgspec.json.encode([ALGORITHM_VERSIONS, layout.FORMAT_VERSION]))
    return cache / "sessions" / f"{minutes}min-{key[:16]}"


def generated(cache: Path, minutes: int) -> Path:
    if not (folder := cached_folder(cache, minutes)).exists():
        folder.parent.mkdir(exist_ok=True)
        for stale in folder.parent.glob(f"{minutes}min-*"):
            shutil.rmtree(stale)
        long_session.make(unfinished := folder.with_suffix(".part"), minutes / 60)
        unfinished.rename(folder)
    return folder


def twin(original: Path, folder: Path) -> Path:
    """The same files, linked, under a report with another session id: `compare` counts each id only once."""
    saved = SavedSession(original)
    shutil.copytree(original, folder, copy_function=os.link)
    report = publish(folder, layout.FINAL, pretty_json(replace(saved.report(), session_id=folder.name))).state
    files = [report if file.path == report.path else file for file in saved.seal.files]
    seal = publish(folder, layout.SEAL, pretty_json(replace(saved.seal, files=files))).state
    publish_manifest(folder, replace(saved.manifest, seal_hash=seal.sha256, manifest_hash="0" * 64))
    return folder
