"""The crash report folder, read-only, over Apple File Conduit."""

import asyncio
import enum
import io
import itertools
import posixpath
import struct
import time

from perfowl.chaos.phone import Phone
from perfowl.chaos.transport.connections import BadRequest
from perfowl.chaos.transport.plists import MAX_REQUEST_BYTES, read_body

# Magic, whole length, length up to the bulk data, packet number, operation.
_HEADER = struct.Struct("<8s4Q")
_MAGIC = b"CFA6LPAA"
_WORD = struct.Struct("<Q")
_READ_ONLY = 1
_MAX_OPEN_FILES = 256
_MAX_READ_BYTES = 16 * MAX_REQUEST_BYTES


class _Operation(enum.IntEnum):
    STATUS = 1
    DATA = 2
    READ_DIRECTORY = 3
    REMOVE = 8
    MAKE_DIRECTORY = 9
    FILE_INFO = 10
    OPEN = 13
    OPENED = 14
    READ = 15
    WRITE = 16
    CLOSE = 20
    RENAME = 24


class _Status(enum.IntEnum):
    SUCCESS = 0
    NO_RESOURCES = 3
    READ_ERROR = 4
    INVALID_ARGUMENT = 7
    NOT_FOUND = 8
    IS_DIRECTORY = 9
    PERMISSION_DENIED = 10
    NOT_SUPPORTED = 15


_Reply = tuple[_Operation, bytes]


async def serve_crash_files(phone: Phone, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    folder = _Folder(phone)
    while True:
        magic, size_bytes, _, number, operation = _HEADER.unpack(await reader.readexactly(_HEADER.size))
        if magic != _MAGIC:
            raise BadRequest("not an AFC packet")
        request = await read_body(reader, size_bytes - _HEADER.size)
        try:
            kind, body = folder.answer(operation, request)
        except struct.error:
            kind, body = _status(_Status.INVALID_ARGUMENT)
        size_bytes = _HEADER.size + len(body)
        head_bytes = _HEADER.size if kind is _Operation.DATA else size_bytes
        writer.write(_HEADER.pack(_MAGIC, size_bytes, head_bytes, number, kind) + body)
        await writer.drain()


class _Folder:
    """One connection's view of the reports, with the files that it has open."""

    def __init__(self, phone: Phone) -> None:
        self._phone = phone
        self._open: dict[int, io.BytesIO] = {}
        self._handles = itertools.count(1)
        self._opened_ns = time.time_ns()

    def answer(self, operation: int, request: bytes) -> _Reply:
        match operation:
            case _Operation.READ_DIRECTORY:
                return self._list(_path(request))
            case _Operation.FILE_INFO:
                return self._stat(_path(request))
            case _Operation.OPEN:
                return self._open_file(_path(request[_WORD.size :]), *_WORD.unpack_from(request))
            case _Operation.READ:
                handle, size_bytes = struct.unpack("<2Q", request)
                if handle not in self._open:
                    return _status(_Status.INVALID_ARGUMENT)
                return _Operation.DATA, self._open[handle].read(min(size_bytes, _MAX_READ_BYTES))
            case _Operation.CLOSE:
                closed = self._open.pop(_WORD.unpack(request)[0], None)
                return _status(_Status.INVALID_ARGUMENT if closed is None else _Status.SUCCESS)
            case _Operation.REMOVE | _Operation.MAKE_DIRECTORY | _Operation.WRITE | _Operation.RENAME:
                return _status(_Status.PERMISSION_DENIED)
            case _:
                return _status(_Status.NOT_SUPPORTED)

    def _list(self, path: str) -> _Reply:
        files = self._phone.crash_files()
        names = _children(files, path)
        if names is None:
            return _status(_Status.READ_ERROR if path in files else _Status.NOT_FOUND)
        return _strings(".", "..", *names)

    def _stat(self, path: str) -> _Reply:
        files = self._phone.crash_files()
        if path not in files and _children(files, path) is None:
            return _status(_Status.NOT_FOUND)
        size_bytes = len(files.get(path, b""))
        fields = {
            "st_size": size_bytes,
            "st_blocks": -(-size_bytes // 512),
            "st_nlink": 1,
            "st_ifmt": "S_IFREG" if path in files else "S_IFDIR",
            # The phone keeps no file times. A report's own time is in its name and its header.
            "st_mtime": self._opened_ns,
            "st_birthtime": self._opened_ns,
        }
        return _strings(*(str(each) for pair in fields.items() for each in pair))

    def _open_file(self, path: str, mode: int) -> _Reply:
        files = self._phone.crash_files()
        if mode != _READ_ONLY:
            return _status(_Status.PERMISSION_DENIED)
        if path not in files:
            return _status(_Status.NOT_FOUND if _children(files, path) is None else _Status.IS_DIRECTORY)
        if len(self._open) == _MAX_OPEN_FILES:
            return _status(_Status.NO_RESOURCES)
        handle = next(self._handles)
        self._open[handle] = io.BytesIO(files[path])
        return _Operation.OPENED, _WORD.pack(handle)


def _path(request: bytes) -> str:
    """A path as the phone's table spells it: no leading slash, and empty for the folder itself."""
    return posixpath.normpath("/" + request.partition(b"\0")[0].decode(errors="replace")).lstrip("/")


def _children(files: dict[str, bytes], path: str) -> list[str] | None:
    """The names in a directory, or None if the path is not one."""
    prefix = f"{path}/" if path else ""
    names = {name.removeprefix(prefix).partition("/")[0] for name in files if name.startswith(prefix)}
    return sorted(names) if names or not path else None


def _status(status: _Status) -> _Reply:
    return _Operation.STATUS, _WORD.pack(status)


def _strings(*texts: str) -> _Reply:
    return _Operation.DATA, b"".join(text.encode() + b"\0" for text in texts)
