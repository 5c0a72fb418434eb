"""The raw and derived logs: CBOR messages in zstd-compressed MCAP segments."""

import io
import struct
import zlib
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, cast

import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Chunk
from mcap.writer import MCAP0_MAGIC, IndexType, Writer

from perfowl.protocol.barriers import FileState
from perfowl.protocol.channel import MESSAGE_LIMIT_BYTES
from perfowl.store.files import AppendFile
from perfowl.store.segments import Segments

# The writer ends a chunk with the message that takes it past 1 MiB.
CHUNK_LIMIT_BYTES = 2 * MESSAGE_LIMIT_BYTES

# Compressing this much takes longer than handing it to a thread, and zstd lets other threads run meanwhile.
LARGE_MESSAGE_BYTES = 256 << 10

_RECORD_HEAD = struct.Struct("<BQ")
# A message's channel, number and two times.
_MESSAGE_HEAD_BYTES = 22
_IN_FILE = frozenset(Opcode) - {Opcode.MESSAGE}
_IN_CHUNK = frozenset((Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE))


class LogError(Exception):
    """A segment cannot be read beyond this point. The text goes on from the file's name."""


class Log(Segments):
    """A large message is compressed and written in a thread. The next call waits for it, and raises its error."""

    def __init__(self, root: Path, folder: str) -> None:
        super().__init__(root, folder, ".mcap")
        self._appended = 0
        self._compressor = ThreadPoolExecutor(max_workers=1)
        self._in_flight: Future[None] | None = None

    def append(self, topic: str, time_ns: int, message: bytes) -> None:
        self._settle()
        self._segment()
        if topic not in self._channels:
            self._channels[topic] = self._writer.register_channel(topic, "cbor", schema_id=0)
        self._appended += 1
        # MCAP's time is unsigned and serves only other tools; the message holds the exact one.
        time_ns = min(max(time_ns, 0), 2**64 - 1)
        fields = self._channels[topic], time_ns, message, time_ns, self._appended % 2**32
        if len(message) < LARGE_MESSAGE_BYTES:
            self._writer.add_message(*fields)
        else:
            self._in_flight = self._compressor.submit(self._writer.add_message, *fields)

    def freeze(self, *, final: bool = False) -> Callable[[], list[FileState]]:
        self._settle()
        return super().freeze(final=final)

    def _settle(self) -> None:
        if self._in_flight:
            self._in_flight.result()
            self._in_flight = None

    def _begin(self, file: AppendFile) -> None:
        self._channels: dict[str, int] = {}
        self._writer = Writer(cast(IO[bytes], file), index_types=IndexType.CHUNK | IndexType.MESSAGE)
        self._writer.start()

    def _flush(self, file: AppendFile, *, closing: bool) -> None:
        if closing:
            self._writer.finish()  # type: ignore[no-untyped-call]
        else:
            self._writer.flush()  # type: ignore[no-untyped-call]


def read_messages(segment: Path, topics: Container[str] | None = None) -> Iterator[bytes]:
    """The messages of one segment, in the order written, and then `LogError` if it is damaged or unfinished.

    MCAP's own readers allocate whatever a length inside a record claims, and take a checksum of 0 as a pass.
    """
    # The channel ids of those topics, as the two bytes that begin each of their messages.
    wanted: set[bytes] = set()
    with segment.open("rb") as file:
        if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
            raise LogError("is not an MCAP file")
        for opcode, body in _records(file, _IN_FILE):
            if opcode == Opcode.CHUNK:
                for kind, data in _records(io.BytesIO(_unpack(body)), _IN_CHUNK):
                    if kind == Opcode.MESSAGE and (topics is None or data[:2] in wanted):
                        yield data[_MESSAGE_HEAD_BYTES:]
                    elif kind == Opcode.CHANNEL and topics is not None and _topic(data) in topics:
                        wanted.add(data[:2])
            elif opcode == Opcode.FOOTER and file.read(len(MCAP0_MAGIC) + 1) == MCAP0_MAGIC:
                return
    raise LogError("does not end as an MCAP file does")


def read_chunks(segment: Path, offset: int) -> Iterator[tuple[list[bytes], int | None]]:
    """Each chunk's messages and the offset to go on from, which is None at the segment's end.

    It begins at 0 or at an offset that it gave. A segment that is still growing ends in `LogError`.
    """
    with segment.open("rb") as file:
        file.seek(offset or len(MCAP0_MAGIC))
        for opcode, body in _records(file, _IN_FILE):
            if opcode == Opcode.CHUNK:
                records = _records(io.BytesIO(_unpack(body)), _IN_CHUNK)
                yield (
                    [data[_MESSAGE_HEAD_BYTES:] for kind, data in records if kind == Opcode.MESSAGE],
                    file.tell(),
                )
            elif opcode == Opcode.FOOTER:
                yield [], None
                return
    raise LogError("does not end as an MCAP file does")


def _topic(channel: bytes) -> str:
    """It follows the channel's id and its schema's, after its own length."""
    return channel[8 : 8 + int.from_bytes(channel[4:8], "little")].decode(errors="replace")


def _records(stream: IO[bytes], expected: Container[int]) -> Iterator[tuple[int, bytes]]:
    while head := stream.read(_RECORD_HEAD.size):
        if len(head) < _RECORD_HEAD.size:
            raise LogError("is cut short")
        opcode, length = _RECORD_HEAD.unpack(head)
        if opcode not in expected or not 0 < length <= CHUNK_LIMIT_BYTES:
            raise LogError(f"has a record that Perfowl never writes, of type {opcode} and {length} bytes")
        if len(body := stream.read(length)) < length:
            raise LogError("is cut short")
        yield opcode, body


def _unpack(body: bytes) -> bytes:
    try:
        chunk = Chunk.read(ReadDataStream(io.BytesIO(body)))
        # zstd allocates the size that the frame states, whatever maximum it is given.
        if not 0 < zstandard.frame_content_size(chunk.data) == chunk.uncompressed_size <= CHUNK_LIMIT_BYTES:
            raise LogError(f"has a chunk whose size is misstated or over {CHUNK_LIMIT_BYTES >> 20} MiB")
        records = zstandard.decompress(chunk.data)
    except (McapError, struct.error, OverflowError, UnicodeDecodeError, zstandard.ZstdError) as error:
        raise LogError("has a chunk that cannot be unpacked") from error
    if zlib.crc32(records) != chunk.uncompressed_crc:
        raise LogError("has a chunk that fails its checksum")
    return records
