"""Rebuilds an interrupted session in a new folder, from its raw log alone. The original is only read."""

import itertools
from pathlib import Path

import msgspec

from perfowl.analysis.session import Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.records import (
    ATTACHMENT_LOST,
    Attachment,
    Record,
    Recovered,
    Screenshot,
    SessionStarted,
)
from perfowl.protocol.sources import Actor
from perfowl.protocol.values import Value
from perfowl.store import layout
from perfowl.store.folder import claim_folder, hold_folder, is_held
from perfowl.store.journal import Journal
from perfowl.store.manifest import first_manifest, publish_manifest, saved_manifest
from perfowl.store.reader import Attachments, DamagedError, Progress, not_a_session, still_recording
from perfowl.store.results import Results
from perfowl.store.salvage import checkpointed_sequence, intact_entries
from perfowl.store.seal import RECOVERY_SEAL
from perfowl.verification import replaying


class Recovery(Value, frozen=True):
    """`record_count` is under `checkpointed_count` only if the files were damaged after they were written."""

    session_id: str
    folder: str
    record_count: int
    checkpointed_count: int | None
    lost_attachments: int
    seconds: float | None


def recover(original: Path, folder: Path, progress: Progress = lambda done, total: None) -> Recovery:
    with replaying(original):
        return _rebuild(original, folder, progress)


def _rebuild(original: Path, folder: Path, progress: Progress) -> Recovery:
    if not (original / layout.RAW).is_dir():
        raise not_a_session(original)
    if is_held(original):
        raise still_recording(original)
    if folder.resolve().is_relative_to(original.resolve()):
        raise InputError(
            "folder-in-use", f"{folder} lies in the session to be recovered; name a folder outside it."
        )
    entries = intact_entries(original)
    first = next(entries, None)
    if first is None or not isinstance(started := first.record, SessionStarted):
        raise PerfowlError(
            "nothing-to-recover", f"{original} holds no intact record, so there is nothing to rebuild."
        )
    checkpointed, attachments, lost_attachments = checkpointed_sequence(original), Attachments(original), 0

    plan_file, manifest = claim_folder(folder, started.plan), first_manifest(started)
    with hold_folder(folder), Scratch(folder / layout.DERIVED) as scratch:
        publish_manifest(folder, manifest)
        journal, results = Journal(folder, started, plan_file), Results(folder)
        analysis = Analysis(started, scratch, results.append)
        for old in itertools.chain([first], entries):
            record, lost = _with_content(attachments, old.record)
            lost_attachments += lost
            entry, _ = journal.append(old.actor, old.epoch, old.source_sequence, old.received_ns, record)
            analysis.consume(entry)
            if journal.full or results.full:
                journal.checkpoint(journal.sequence, journal.freeze()() + results.freeze()())
            if not entry.sequence % 512:
                progress(entry.sequence, max(checkpointed or 0, entry.sequence))
        record_count, end_ns = entry.sequence, entry.received_ns
        analysis.consume(journal.append(Actor.WRITER, 1, 0, end_ns, Recovered(end_ns))[0])
        journal.close()
        watermark, report = analysis.watermark, analysis.finish()
        seal, seal_hash = journal.seal(results.finish(watermark, report, analysis.snapshot(1)), RECOVERY_SEAL)
        publish_manifest(folder, saved_manifest(manifest, seal, seal_hash, None))
    seconds = report.timeline.cutoff_s
    return Recovery(started.session_id, str(folder), record_count, checkpointed, lost_attachments, seconds)


def _with_content(attachments: Attachments, record: Record) -> tuple[Record, bool]:
    """One lost file costs only itself. Also returns whether this one was lost."""
    if not isinstance(record, Attachment) or record.stored is None:
        return record, False
    try:
        return msgspec.structs.replace(record, content=attachments.read(record.stored), stored=None), False
    except DamagedError:
        if isinstance(record, Screenshot):
            record = msgspec.structs.replace(record, missing=ATTACHMENT_LOST)
        return msgspec.structs.replace(record, stored=None), True
