"""The writer's files: the raw log and the attachments, and the checkpoint and the seal that vouch for them."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import msgspec

from perfowl.protocol.barriers import FileState, ReportFinished, WrittenFile
from perfowl.protocol.codec import encode
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.records import Attachment, Entry, Record, SessionStarted
from perfowl.protocol.sources import Actor
from perfowl.store import layout
from perfowl.store.log import Log
from perfowl.store.packs import Packs
from perfowl.store.seal import Seal, publish_checkpoint, publish_seal


class Journal:
    def __init__(self, root: Path, started: SessionStarted, plan_file: WrittenFile) -> None:
        self._root = root
        self._session_id = started.session_id
        self._origin_ns = started.clock.host_ns
        self._origin_unix_s = int(datetime.fromisoformat(started.started_at).timestamp())
        self._named = [plan_file]
        self._raw, self._packs = Log(root, layout.RAW), Packs(root)
        self.sequence = 0
        self.unsynced_bytes = 0

    @property
    def full(self) -> bool:
        return self._raw.full or self._packs.full

    def append(
        self, actor: Actor, epoch: int, source_sequence: int, received_ns: int, record: Record
    ) -> tuple[Entry, bytes]:
        """Returns the entry, and its bytes as logged."""
        self.sequence += 1
        time_ns = received_ns - self._origin_ns
        if isinstance(record, Attachment) and record.content is not None:
            self.unsynced_bytes += len(record.content)
            name, unix_s = f"{self.sequence:09}{record.suffix}", self._origin_unix_s + time_ns // SECOND_NS
            stored = self._packs.append(name, record.content, unix_s)
            record = msgspec.structs.replace(record, content=None, stored=stored)
        entry = Entry(self.sequence, actor, epoch, source_sequence, received_ns, record)
        encoded = encode(entry)
        self._raw.append(actor, time_ns, encoded)
        self.unsynced_bytes += len(encoded)
        return entry, encoded

    def freeze(self) -> Callable[[], list[FileState]]:
        """As `Segments.freeze`."""
        self.unsynced_bytes = 0
        sync_packs, sync_raw = self._packs.freeze(), self._raw.freeze()
        return lambda: sync_packs() + sync_raw()

    def checkpoint(self, sequence: int, files: list[FileState]) -> WrittenFile:
        return publish_checkpoint(self._root, self._session_id, sequence, files)

    def close(self) -> None:
        self._named += [self._packs.finish(), self._raw.finish()]

    def seal(self, report: ReportFinished, integrity_mode: str) -> tuple[Seal, str]:
        indexes = [file.state for file in (*self._named, *report.named) if file.state.path in layout.INDEXES]
        named = [*self._named, self.checkpoint(self.sequence, indexes)]
        indexed = self._raw.closed + self._packs.closed
        return publish_seal(
            self._root, self._session_id, self.sequence, report, named, indexed, integrity_mode
        )
