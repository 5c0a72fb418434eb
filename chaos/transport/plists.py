"""Property lists as usbmuxd and lockdown's services exchange them."""

import asyncio
import plistlib
import struct
from collections.abc import AsyncIterator
from typing import Any, TypeVar

import msgspec

from perfowl.chaos.transport.connections import BadRequest

Plist = dict[str, Any]
RequestT = TypeVar("RequestT")

# The largest real request, a pair record, is under 10 KiB.
MAX_REQUEST_BYTES = 1 << 20

_LENGTH = struct.Struct(">I")


async def read_body(reader: asyncio.StreamReader, size_bytes: int) -> bytes:
    """The rest of a request whose header gave this size."""
    if not 0 <= size_bytes <= MAX_REQUEST_BYTES:
        raise BadRequest(f"a request of {size_bytes} bytes; the limit is {MAX_REQUEST_BYTES}")
    return await reader.readexactly(size_bytes)


def parse_plist(body: bytes, shape: type[RequestT]) -> RequestT:
    try:
        fields = plistlib.loads(body)
    except Exception as error:  # plistlib lets its parsers' own errors through, of many types.
        raise BadRequest(f"not a property list: {error}") from error
    return msgspec.convert(fields, shape)


async def read_plist(reader: asyncio.StreamReader, shape: type[RequestT]) -> RequestT:
    (size_bytes,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
    return parse_plist(await read_body(reader, size_bytes), shape)


async def requests(reader: asyncio.StreamReader, shape: type[RequestT]) -> AsyncIterator[RequestT]:
    """Each request. Like every read here, it raises IncompleteReadError when the client hangs up."""
    while True:
        yield await read_plist(reader, shape)


def pack_plist(fields: Plist) -> bytes:
    body = plistlib.dumps(fields)
    return _LENGTH.pack(len(body)) + body


async def send_plist(writer: asyncio.StreamWriter, fields: Plist) -> None:
    writer.write(pack_plist(fields))
    await writer.drain()
