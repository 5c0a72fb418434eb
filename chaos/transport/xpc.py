"""RemoteXPC messages: a wrapper with flags and an id, around one typed object aligned to four bytes."""

import struct
import uuid
from collections.abc import Mapping

import msgspec

from perfowl.chaos.transport.connections import BadRequest
from perfowl.chaos.transport.plists import MAX_REQUEST_BYTES

ALWAYS_SET = 0x1
DATA_PRESENT = 0x100

# Magic, flags, payload size, message id.
_WRAPPER = struct.Struct("<IIQQ")
_WRAPPER_MAGIC = 0x29B00B92
_PAYLOAD_HEADER = struct.pack("<II", 0x42133742, 5)
_MAX_DEPTH = 32

_NULL, _BOOL, _INT64, _UINT64, _DOUBLE = 0x1000, 0x2000, 0x3000, 0x4000, 0x5000
_DATA, _STRING, _UUID, _ARRAY, _DICTIONARY = 0x8000, 0x9000, 0xA000, 0xE000, 0xF000
_NUMBERS = {_BOOL: "<?3x", _INT64: "<q", _UINT64: "<Q", _DOUBLE: "<d"}


class Message(msgspec.Struct, frozen=True):
    flags: int
    message_id: int = 0
    body: Mapping[str, object] | None = None


def pack_message(message: Message) -> bytes:
    payload = b"" if message.body is None else _PAYLOAD_HEADER + _pack(message.body)
    return _WRAPPER.pack(_WRAPPER_MAGIC, message.flags, len(payload), message.message_id) + payload


def take_message(stream: bytearray) -> Message | None:
    """Removes the first message from the stream, if all of it has come."""
    if len(stream) < _WRAPPER.size:
        return None
    magic, flags, size_bytes, message_id = _WRAPPER.unpack_from(stream)
    if magic != _WRAPPER_MAGIC or size_bytes > MAX_REQUEST_BYTES:
        raise BadRequest(f"not an XPC message of at most {MAX_REQUEST_BYTES} bytes")
    end = _WRAPPER.size + size_bytes
    if len(stream) < end:
        return None
    payload = bytes(stream[_WRAPPER.size : end])
    del stream[:end]
    if not payload:
        return Message(flags, message_id)
    try:
        body, _ = _unpack(payload, len(_PAYLOAD_HEADER), depth=0)
    except (struct.error, ValueError) as error:
        raise BadRequest(f"a damaged XPC object: {error}") from error
    if not payload.startswith(_PAYLOAD_HEADER) or not isinstance(body, dict):
        raise BadRequest("an XPC payload that is not a version 5 dictionary")
    return Message(flags, message_id, body)


def _pack(value: object) -> bytes:
    match value:
        case None:
            return _word(_NULL)
        case bool():
            return _number(_BOOL, value)
        case int():
            return _number(_INT64 if value < 0 else _UINT64, value)
        case float():
            return _number(_DOUBLE, value)
        case bytes():
            return _sized(_DATA, value)
        case str():
            return _sized(_STRING, value.encode() + b"\0")
        case uuid.UUID():
            return _word(_UUID) + value.bytes
        case list():
            return _sized(_ARRAY, _word(len(value)) + b"".join(map(_pack, value)))
        case Mapping():
            entries = (_padded(key.encode() + b"\0") + _pack(item) for key, item in value.items())
            return _sized(_DICTIONARY, _word(len(value)) + b"".join(entries))
    raise TypeError(f"XPC has no type for {value!r}")


def _unpack(data: bytes, at: int, depth: int) -> tuple[object, int]:
    """The object at an offset, and the offset after it."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"nested more than {_MAX_DEPTH} deep")
    (kind,) = struct.unpack_from("<I", data, at)
    at += 4
    if kind == _NULL:
        return None, at
    if kind in _NUMBERS:
        return struct.unpack_from(_NUMBERS[kind], data, at)[0], at + struct.calcsize(_NUMBERS[kind])
    if kind == _UUID:
        return uuid.UUID(bytes=data[at : at + 16]), at + 16
    if kind in (_DATA, _STRING):
        (size_bytes,) = struct.unpack_from("<I", data, at)
        (content,) = struct.unpack_from(f"{size_bytes}s", data, at + 4)
        return content if kind == _DATA else content[:-1].decode(), _aligned(at + 4 + size_bytes)
    if kind not in (_ARRAY, _DICTIONARY):
        raise ValueError(f"unknown type {kind:#x}")
    _, count = struct.unpack_from("<II", data, at)
    at += 8
    keys, items = [], []
    for _ in range(count):
        if kind == _DICTIONARY:
            end = data.index(b"\0", at)
            keys.append(data[at:end].decode())
            at = _aligned(end + 1)
        item, at = _unpack(data, at, depth + 1)
        items.append(item)
    return items if kind == _ARRAY else dict(zip(keys, items, strict=True)), at


def _word(number: int) -> bytes:
    return number.to_bytes(4, "little")


def _number(kind: int, value: float) -> bytes:
    return _word(kind) + struct.pack(_NUMBERS[kind], value)


def _sized(kind: int, content: bytes) -> bytes:
    return _word(kind) + _word(len(content)) + _padded(content)


def _padded(content: bytes) -> bytes:
    return content.ljust(_aligned(len(content)), b"\0")


def _aligned(offset: int) -> int:
    return offset + -offset % 4
