"""The CoreProfile data stream to whole kernel records that are fit to store."""

import io
import struct

import numpy as np
from numpy.typing import NDArray

from perfowl.protocol.errors import PerfowlError

# `debug_id` is class (8 bits), subclass (8), code (14) and function (2). Ticks are mach absolute time.
RECORD = np.dtype(
    [
        ("ticks", "<u8"),
        ("arguments", "<u8", (4,)),
        ("thread_id", "<u8"),
        ("debug_id", "<u4"),
        ("cpu", "<u4"),
        ("unused", "<u8"),
    ]
)

_WHOLE_SUBCLASS = 0xFFFC
_TEXT_SUBCLASS = 0x0701
_INFO_TEXT_ID = 0x07020010

# The `kdf2` ids. The kernel's mask has one bit for each subclass, so any id lets its whole subclass through.
LAUNCH_FILTER = frozenset(
    subclass << 16 | _WHOLE_SUBCLASS for subclass in (0x0700, 0x0701, 0x0702, 0x1F07, 0x2B87, 0x2BDC, 0x31CA)
)
# The first three are the only set that is known to deliver frame events; the last reports losses.
FRAME_FILTER = frozenset((0x25990000, 0x31B00000, 0x31800108, 0x0702 << 16 | _WHOLE_SUBCLASS))

MAX_STACKSHOT_BYTES = 64 << 20
MAX_THREADS = 1 << 20
MAX_CPUS = 4096

_HEADER_MAGIC = b"\x00\x02\xaa\x55"
# A KCDATA buffer: a stackshot, a delta stackshot, or a compressed one.
_STACKSHOT_MAGICS = tuple(struct.pack("<I", magic) for magic in (0x59A25807, 0xDE17A59A, 0x434F4D50))
_HEADER_FIELDS = struct.Struct("<4xI12xIQ")
_HEADER_BYTES = 288
_THREAD_BYTES = 32
_PAGE_BYTES = 4096
_IS_64_BIT = 1

_BLANKED = np.ones(1 << 16, np.bool_)
_BLANKED[[debug_id >> 16 for debug_id in LAUNCH_FILTER | FRAME_FILTER]] = False
_BLANKED[_TEXT_SUBCLASS] = True
_ARGUMENT_BYTES = np.dtype({"names": ["arguments"], "formats": ["V32"], "offsets": [8], "itemsize": 64})
_NO_ARGUMENTS = np.zeros((), "V32")


class KernelError(PerfowlError):
    """The kernel trace is malformed or beyond a limit."""

    def __init__(self, sentence: str) -> None:
        super().__init__("bad-stream", sentence)


def view_records(records: bytes) -> NDArray[np.void]:
    """Whole records as an array, without a copy."""
    if len(records) % RECORD.itemsize:
        raise KernelError(f"{len(records)} bytes are not a whole number of kernel records.")
    return np.frombuffer(records, RECORD)


class KernelStream:
    """Drops the stackshot and the thread map, which name every process, and blanks any text in records.

    `thread_count` and `tick_rate` (ticks a second) are None until the header has been read.
    """

    def __init__(self) -> None:
        self.thread_count: int | None = None
        self.tick_rate: int | None = None
        self._stackshot_bytes = 0
        self._to_skip = 0
        self._unfinished = b""

    def feed(self, data: bytes) -> bytes:
        """Take the next data message and give the records that it completes.

        A stackshot and the header each begin a message, and may go on over any number of them.
        """
        if self.tick_rate is None:
            data = self._read_header(data)
        elif not self._unfinished and not self._to_skip and data.startswith(_STACKSHOT_MAGICS):
            # It is not known that the stackshot always comes first.
            return b""
        if self.tick_rate is None:
            return b""
        skipped = min(self._to_skip, len(data))
        self._to_skip -= skipped
        # Unlike a bytearray, a BytesIO gives up its bytes without a second copy.
        buffer = io.BytesIO()
        buffer.writelines((self._unfinished, memoryview(data)[skipped:]))
        whole = buffer.seek(buffer.tell() - buffer.tell() % RECORD.itemsize)
        self._unfinished = buffer.read()
        if not whole:
            return b""
        buffer.truncate(whole)
        # Bytes that are not records could carry text in any field, and rarely pass for a processor's number.
        if np.frombuffer(buffer.getbuffer(), RECORD)["cpu"].max() >= MAX_CPUS:
            raise KernelError("The kernel trace holds data that is not records.")
        _blank_text(buffer.getbuffer())
        return buffer.getvalue()

    def _read_header(self, data: bytes) -> bytes:
        """Everything from the header's first byte on, once its fields are all there; until then nothing."""
        joined, self._unfinished = self._unfinished + data, b""
        # Inside a stackshot, what looked like the start of a header may have been the stackshot's last bytes.
        header = next((part for part in (joined, data) if _may_start(part, _HEADER_MAGIC)), None)
        if header is None:
            self._skip_stackshot(joined)
            return b""
        if len(header) < _HEADER_FIELDS.size:
            self._unfinished = header
            return b""
        thread_count, flags, tick_rate = _HEADER_FIELDS.unpack_from(header)
        if thread_count > MAX_THREADS:
            raise KernelError(f"The kernel trace lists {thread_count} threads; the limit is {MAX_THREADS}.")
        if not flags & _IS_64_BIT or not tick_rate:
            raise KernelError("The kernel trace's header does not describe a 64-bit kernel with a clock.")
        self.thread_count, self.tick_rate = thread_count, tick_rate
        size = _HEADER_BYTES + thread_count * _THREAD_BYTES
        self._to_skip = size + -size % _PAGE_BYTES
        return header

    def _skip_stackshot(self, data: bytes) -> None:
        if not self._stackshot_bytes:
            if not any(_may_start(data, magic) for magic in _STACKSHOT_MAGICS):
                raise KernelError("The kernel trace begins with neither a stackshot nor a version 2 header.")
            if len(data) < len(_HEADER_MAGIC):
                self._unfinished = data
                return
        self._stackshot_bytes += len(data)
        if self._stackshot_bytes > MAX_STACKSHOT_BYTES:
            raise KernelError(f"The kernel trace has no header in its first {MAX_STACKSHOT_BYTES} bytes.")


def _may_start(data: bytes, magic: bytes) -> bool:
    return magic.startswith(data[: len(magic)])


def _blank_text(buffer: memoryview) -> None:
    debug_ids = np.frombuffer(buffer, RECORD)["debug_id"].copy()
    blanked = _BLANKED.take(debug_ids >> 16)
    blanked |= debug_ids >> 2 == _INFO_TEXT_ID >> 2
    np.frombuffer(buffer, _ARGUMENT_BYTES)["arguments"][blanked] = _NO_ARGUMENTS
