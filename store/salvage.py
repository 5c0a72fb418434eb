"""Reading an interrupted session, whose files may end anywhere and were never sealed."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from perfowl.protocol.codec import CodecError, Decoder
from perfowl.protocol.records import Entry
from perfowl.store import layout
from perfowl.store.files import is_inside
from perfowl.store.log import LogError, read_messages
from perfowl.store.seal import Checkpoint

decode_entry: Decoder[Entry] = Decoder(Entry)

_CHECKPOINT_LIMIT_BYTES = 1 << 20


def checkpointed_sequence(root: Path) -> int | None:
    """How far the writer said that the log was durable."""
    path = root / layout.CHECKPOINT
    try:
        if path.is_file() and path.stat().st_size <= _CHECKPOINT_LIMIT_BYTES:
            return msgspec.json.decode(path.read_bytes(), type=Checkpoint).sequence
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass
    return None


def intact_entries(root: Path) -> Iterator[Entry]:
    """The raw log's longest prefix in which every checksum holds and no sequence number is skipped."""
    expected = 1
    for number in itertools.count(1):
        path = f"{layout.RAW}/{number:06}.mcap"
        if not is_inside(root, path) or not (root / path).is_file():
            return
        for entry in _until_damage(root / path):
            if entry.sequence != expected:
                return
            yield entry
            expected += 1


def _until_damage(segment: Path) -> Iterator[Entry]:
    with suppress(LogError, CodecError):
        yield from map(decode_entry, read_messages(segment))
