"""The raw and derived logs: CBOR messages in zstd-compressed MCAP segments."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from mcap.records import Message
from mcap.stream_reader import StreamReader
from mcap.writer import IndexType, Writer

from perfowl.protocol.channel import MESSAGE_LIMIT_BYTES
from perfowl.store.files import AppendFile
from perfowl.store.segments import Segments


class Log(Segments):
    def __init__(self, root: Path, folder: str) -> None:
        super().__init__(root, folder, ".mcap")
        self._appended = 0

    def append(self, topic: str, time_ns: int, message: bytes) -> None:
        self._segment()
        if topic not in self._channels:
            self._channels[topic] = self._writer.register_channel(topic, "cbor", schema_id=0)
        self._appended += 1
        self._writer.add_message(self._channels[topic], time_ns, message, time_ns, self._appended % 2**32)

    def _begin(self, file: AppendFile) -> None:
        self._channels: dict[str, int] = {}
        self._writer = Writer(cast(IO[bytes], file), index_types=IndexType.CHUNK | IndexType.MESSAGE)
        self._writer.start()

    def _flush(self, file: AppendFile, *, closing: bool) -> None:
        if closing:
            self._writer.finish()  # type: ignore[no-untyped-call]
        else:
            self._writer.flush()  # type: ignore[no-untyped-call]


def read_messages(segment: Path) -> Iterator[bytes]:
    """The messages of one segment, in the order written. MCAP's own readers sort by time instead."""
    with segment.open("rb") as file:
        reader = StreamReader(file, validate_crcs=True, record_size_limit=2 * MESSAGE_LIMIT_BYTES)
        yield from (record.data for record in reader.records if isinstance(record, Message))
