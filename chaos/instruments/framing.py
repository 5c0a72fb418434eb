"""DTX messages: headers, fragments and the arguments of a call."""

import asyncio
import struct
from enum import IntEnum
from typing import Any

import msgspec

from perfowl.chaos.instruments.archive import archive, unarchive

_MAGIC = 0x1F3D5B79
# Magic, header size, fragment index and count, size, message id, conversation index, channel, flags.
_HEADER = struct.Struct("<IIHHIIIiI")
# Kind, size of the arguments, size of the arguments and the payload.
_BODY_HEADER = struct.Struct("<IIQ")
_FRAGMENT_BYTES = 65_504
_LARGEST_REQUEST_BYTES = 16 << 20
_COMPRESSED = 0x0707
_BLOCK_BYTES = 1 << 16
_NULL, _TEXT, _BUFFER = 10, 1, 2
_NUMBERS = {3: "<i", 4: "<q", 5: "<I", 6: "<q", 9: "<d"}


class Kind(IntEnum):
    OK = 0
    DATA = 1
    CALL = 2
    OBJECT = 3
    ERROR = 4
    BARRIER = 5


class Message(msgspec.Struct, frozen=True):
    kind: int
    number: int
    conversation: int
    channel: int
    payload: bytes = b""
    arguments: bytes = b""
    expects_reply: bool = False


def encode(message: Message) -> bytes:
    sizes = len(message.arguments), len(message.arguments) + len(message.payload)
    body = memoryview(b"".join((_BODY_HEADER.pack(message.kind, *sizes), message.arguments, message.payload)))
    route = message.number, message.conversation, message.channel, message.expects_reply
    if len(body) <= _FRAGMENT_BYTES:
        return _HEADER.pack(_MAGIC, _HEADER.size, 0, 1, len(body), *route) + body
    pieces = [body[start : start + _FRAGMENT_BYTES] for start in range(0, len(body), _FRAGMENT_BYTES)]
    # The first of several fragments is a header alone, with the whole size.
    parts: list[bytes | memoryview] = [
        _HEADER.pack(_MAGIC, _HEADER.size, 0, len(pieces) + 1, len(body), *route)
    ]
    for index, piece in enumerate(pieces, 1):
        parts += _HEADER.pack(_MAGIC, _HEADER.size, index, len(pieces) + 1, len(piece), *route), piece
    return b"".join(parts)


def compressed(message: Message) -> Message:
    """Apple's LZ4 container around the payload. Each block is one run of literals, which any decoder takes."""
    parts = [struct.pack("<I", len(message.payload))]
    for start in range(0, len(message.payload), _BLOCK_BYTES):
        plain = message.payload[start : start + _BLOCK_BYTES]
        full, rest = divmod(len(plain) - 15, 255)
        length = bytes([len(plain) << 4]) if len(plain) < 15 else b"\xf0" + b"\xff" * full + bytes([rest])
        parts += struct.pack("<4sII", b"bv41", len(plain), len(length) + len(plain)), length, plain
    return msgspec.structs.replace(message, kind=_COMPRESSED, payload=b"".join([*parts, b"bv4$"]))


def cut_short(encoded: bytes) -> bytes:
    """The message up to the middle of its last fragment's body."""
    _, _, _, count, size, *_ = _HEADER.unpack_from(encoded)
    return encoded[: -((size - max(0, count - 2) * _FRAGMENT_BYTES + 1) // 2)]


class MessageReader:
    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self._partial: dict[tuple[int, int], bytearray] = {}
        self._held_bytes = 0

    async def read(self) -> Message:
        """Raises ValueError if the stream is not DTX, and EOFError at its end."""
        while True:
            fields = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
            magic, header_size, index, count, size, number, conversation, channel, flags = fields
            if magic != _MAGIC or header_size != _HEADER.size or index >= count:
                raise ValueError("not a DTX header")
            if self._held_bytes + size > _LARGEST_REQUEST_BYTES:
                raise ValueError(f"more than {_LARGEST_REQUEST_BYTES >> 20} MiB of requests at once")
            if count > 1 and index == 0:
                continue
            self._held_bytes += size
            body = self._partial.setdefault((number, conversation), bytearray())
            body += await self._reader.readexactly(size)
            if index < count - 1:
                continue
            self._held_bytes -= len(self._partial.pop((number, conversation)))
            if len(body) < _BODY_HEADER.size:
                raise ValueError("a message shorter than its header")
            kind, argument_size, _ = _BODY_HEADER.unpack_from(body)
            split = _BODY_HEADER.size + argument_size
            arguments, payload = bytes(body[_BODY_HEADER.size : split]), bytes(body[split:])
            return Message(kind & 0xFF, number, conversation, channel, payload, arguments, bool(flags & 1))


def encode_arguments(values: tuple[object, ...]) -> bytes:
    """Each argument is a value under a null key. None is an empty buffer."""
    buffers = [b"" if value is None else archive(value) for value in values]
    entries = b"".join(struct.pack("<III", _NULL, _BUFFER, len(buffer)) + buffer for buffer in buffers)
    return struct.pack("<QQ", 0x1F0, len(entries)) + entries


def decode_arguments(data: bytes) -> list[Any]:
    values: list[Any] = []
    offset = 16
    try:
        while offset < len(data):
            (tag,) = struct.unpack_from("<I", data, offset)
            offset += 4
            if tag in _NUMBERS:
                values += struct.unpack_from(_NUMBERS[tag], data, offset)
                offset += struct.calcsize(_NUMBERS[tag])
            elif tag in (_TEXT, _BUFFER):
                (size,) = struct.unpack_from("<I", data, offset)
                (content,) = struct.unpack_from(f"{size}s", data, offset + 4)
                values.append(content.decode() if tag == _TEXT else unarchive(content) if size else None)
                offset += 4 + size
            elif tag != _NULL:
                raise ValueError(f"an argument of unknown type {tag}")
    except struct.error:
        raise ValueError("the arguments are cut short") from None
    return values
