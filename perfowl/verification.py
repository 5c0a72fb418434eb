"""The independent audit of a saved session: every byte against the seal, and the report against a replay."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from perfowl.analysis.session import ALGORITHM_VERSIONS, Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.protocol.codec import CodecError, encode
from perfowl.protocol.derived import Derived
from perfowl.protocol.records import SessionStarted
from perfowl.protocol.report import Completeness
from perfowl.protocol.values import Value
from perfowl.store import layout
from perfowl.store.files import pretty_json
from perfowl.store.reader import DamagedError, Progress, SavedSession
from perfowl.store.results import DERIVED_FOLDERS, folder_of
from perfowl.store.salvage import decode_entry

REPLAYED = "full-replay-verified"
BYTES_ONLY = "bytes-verified"


class Verification(Value, frozen=True):
    session_id: str
    integrity_mode: str
    data_completeness: Completeness
    file_count: int
    byte_count: int
    record_count: int


@contextlib.contextmanager
def replaying(folder: Path) -> Iterator[None]:
    """A record can be well formed and pass its checksum, and still hold what no recorder writes."""
    try:
        yield
    except (ArithmeticError, LookupError, ValueError) as error:
        raise DamagedError(
            folder, layout.RAW, f"holds a record that cannot be replayed ({error!r})"
        ) from error


def verify(folder: Path, progress: Progress = lambda done, total: None) -> Verification:
    """Raises `PerfowlError`, naming the file, unless the session is exactly what was sealed."""
    session = SavedSession(folder)
    manifest, seal, files = session.manifest, session.seal, session.sealed_files()
    for file in files:
        session.check(file)
    told = (manifest.session_id, manifest.watermarks, manifest.data_completeness, manifest.capture_plan_hash)
    plan_hash = hashlib.sha256(session.read(layout.PLAN)).hexdigest()
    if told != (seal.session_id, seal.watermarks, seal.data_completeness, plan_hash):
        raise DamagedError(folder, layout.MANIFEST, "disagrees with the seal")
    comparable = seal.algorithm_versions == ALGORITHM_VERSIONS
    if comparable:
        with replaying(folder):
            _replay(session, progress)
    return Verification(
        session_id=seal.session_id,
        integrity_mode=REPLAYED if comparable else BYTES_ONLY,
        data_completeness=seal.data_completeness,
        file_count=len(files),
        byte_count=sum(file.length for file in files),
        record_count=seal.final_sequence,
    )


def _replay(session: SavedSession, progress: Progress) -> None:
    root, total = session.root, session.seal.final_sequence
    stored = {folder: session.messages(folder) for folder in DERIVED_FOLDERS}

    def compare(record: Derived) -> None:
        if encode(record) != next(stored[folder_of(type(record))], None):
            raise DamagedError(root, layout.DERIVED, f"differs from a replay at {record.time_s:.3f} s")

    analysis = None
    with Scratch() as scratch:
        for message in session.messages(layout.RAW):
            try:
                entry = decode_entry(message)
            except CodecError as error:
                raise DamagedError(
                    root, layout.RAW, f"holds a record that cannot be read ({error})"
                ) from error
            if analysis is None:
                if not isinstance(entry.record, SessionStarted):
                    break
                analysis = Analysis(entry.record, scratch, compare)
            analysis.consume(entry)
            if not entry.sequence % 512:
                progress(entry.sequence, total)
        if analysis is None or analysis.watermark != total:
            raise DamagedError(root, layout.RAW, f"does not hold records 1 to {total}")
        report = analysis.finish()
    if any(next(messages, None) for messages in stored.values()):
        raise DamagedError(root, layout.DERIVED, "holds more than a replay gives")
    if pretty_json(report) != session.read(layout.FINAL):
        raise DamagedError(root, layout.FINAL, "differs from a replay of the raw log")
