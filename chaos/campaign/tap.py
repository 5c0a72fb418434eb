"""Runs inside every process of a recorder under test, from a `sitecustomize` on its PYTHONPATH.

It wraps the system calls that change a session's files, to trace them and to make them fail. It and the
campaign meet in a control folder. The recorder knows nothing of either.
"""

import contextlib
import errno
import fcntl
import os
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Any

import msgspec

from perfowl.store import files, layout

# The control folder's files. The last three are flags.
ORDERS, TRACE, BIRTHS, ARMED, HELD, RELEASED = "orders", "trace", "births", "armed", "held", "released"

_LONGEST_HOLD_S = 10


class Call(StrEnum):
    MKDIR = "mkdir"
    CREATE = "create"
    WRITE = "write"
    SYNC = "sync"
    # The sync of a folder. Its path is the name that the same thread touched last.
    SYNC_NAME = "sync-name"
    RENAME = "rename"
    UNLINK = "unlink"
    # The rest are not calls. A sync covers what came before its start, and counts from its return.
    SYNCED = "synced"
    FAILED = "failed"
    TAMPERED = "tampered"
    # The recorder now believes that this file is in place for good, and may say so.
    PUBLISHED = "published"


class Step(msgspec.Struct, frozen=True, array_like=True):
    """`other` is a rename's target, the folder of a name, or the call that failed."""

    thread: str
    call: Call
    path: str
    other: str = ""
    data: bytes = b""


class Birth(msgspec.Struct, frozen=True):
    pid: int
    unix_s: float
    is_template: bool


class DiskFault(StrEnum):
    FULL = "disk-full"
    LOW = "disk-low"
    CRITICAL = "disk-critical"
    FAILED_SYNC = "failed-sync"
    READ_ONLY = "read-only"
    REPLACED = "file-replaced"
    TRUNCATED = "file-truncated"
    REMOVED = "file-removed"


TAMPERING = (DiskFault.REPLACED, DiskFault.TRUNCATED, DiskFault.REMOVED)
_FREE_BYTES = {DiskFault.FULL: 0, DiskFault.CRITICAL: 50 << 20, DiskFault.LOW: 200 << 20}


class Point(msgspec.Struct, frozen=True):
    """The `nth` such call on a path, from 1."""

    call: Call
    path: str
    nth: int

    def __str__(self) -> str:
        return f"{self.call} {self.path} #{self.nth}"


class Orders(msgspec.Struct, frozen=True):
    """Paths are relative to `root`, and only files under it are touched.

    `fault` holds while the `ARMED` flag exists, or once if it is a failed sync or tampering with `victim`.
    Whoever is about to create `hold_at` raises `HELD` and waits for `RELEASED`.
    """

    root: str
    fault: DiskFault | None = None
    victim: str = ""
    hold_at: str | None = None
    fail_at: Point | None = None


class _Tap:
    def __init__(self, control: Path) -> None:
        self._control = control
        self._orders = msgspec.json.decode((control / ORDERS).read_bytes(), type=Orders)
        self._root = Path(self._orders.root)
        self._write, self._replace, self._unlink = os.write, os.replace, os.unlink
        self._trace, self._births = (
            os.open(control / name, os.O_WRONLY | os.O_APPEND) for name in (TRACE, BIRTHS)
        )
        self._opened: dict[int, tuple[str, int]] = {}
        self._touched = threading.local()
        self._counts: Counter[tuple[Call, str]] = Counter()

    def born(self, *, is_template: bool = False) -> None:
        self._write(self._births, msgspec.json.encode(Birth(os.getpid(), time.time(), is_template)) + b"\n")

    def open(self, real: Callable[..., int], path: Any, flags: int, *rest: Any, **named: Any) -> int:
        name, is_new = self._name(path), flags & os.O_EXCL and flags & os.O_CREAT
        if name and is_new:
            self._before(Call.CREATE, name)
        descriptor = real(path, flags, *rest, **named)
        self._opened.pop(descriptor, None)
        if name and (is_new or os.path.isdir(path)):  # noqa: PTH112
            self._opened[descriptor] = name, os.fstat(descriptor).st_ino
        if name and is_new:
            self._note(Call.CREATE, name)
        return descriptor

    def write(self, real: Callable[..., int], descriptor: int, data: Any) -> int:
        if not (name := self._name_of(descriptor)):
            return real(descriptor, data)
        try:
            self._before(Call.WRITE, name)
        except OSError as error:
            # A disk that fills takes what still fits.
            if error.errno == errno.ENOSPC:
                self._note(Call.WRITE, name, data=bytes(data[: real(descriptor, data[: len(data) // 2])]))
            raise
        count = real(descriptor, data)
        self._note(Call.WRITE, name, data=bytes(data[:count]))
        return count

    def sync(self, real: Callable[..., Any], descriptor: int, *rest: Any) -> Any:
        if not (name := self._name_of(descriptor)):
            return real(descriptor, *rest)
        call, folder = Call.SYNC, ""
        if (self._root / name).is_dir():
            call, name, folder = Call.SYNC_NAME, getattr(self._touched, "name", name), name
        self._before(call, name)
        self._note(call, name, folder)
        result = real(descriptor, *rest)
        self._note(Call.SYNCED, name)
        return result

    def fcntl(self, real: Callable[..., Any], descriptor: int, command: int, *rest: Any) -> Any:
        if command == getattr(fcntl, "F_FULLFSYNC", None):
            return self.sync(real, descriptor, command, *rest)
        return real(descriptor, command, *rest)

    def rename(self, real: Callable[..., None], old: Any, new: Any, **named: Any) -> None:
        if not (name := self._name(old)):
            return real(old, new, **named)
        self._before(Call.RENAME, name)
        real(old, new, **named)
        return self._note(Call.RENAME, name, self._name(new) or "")

    def mkdir(self, real: Callable[..., None], path: Any, *rest: Any, **named: Any) -> None:
        if name := self._name(path):
            self._before(Call.MKDIR, name)
        real(path, *rest, **named)
        if name:
            self._note(Call.MKDIR, name)

    def unlink(self, real: Callable[..., None], path: Any, **named: Any) -> None:
        real(path, **named)
        if name := self._name(path):
            self._note(Call.UNLINK, name)

    def statvfs(self, real: Callable[..., os.statvfs_result], path: Any) -> os.statvfs_result:
        usage, fault = real(path), self._armed_fault()
        if not self._name(path) or fault not in _FREE_BYTES:
            return usage
        blocks = _FREE_BYTES[fault] // usage.f_frsize
        return os.statvfs_result((*usage[:3], blocks, blocks, *usage[5:]))

    def publish(self, real: Callable[..., Any], root: Path, path: str, *rest: Any, **named: Any) -> Any:
        written = real(root, path, *rest, **named)
        if name := self._name(root / path):
            self._note(Call.PUBLISHED, name)
        return written

    def _before(self, call: Call, name: str) -> None:
        if call is Call.CREATE and name == self._orders.hold_at:
            self._hold()
        self._counts[call, name] += 1
        fault, code = self._armed_fault(), None
        if self._orders.fail_at == Point(call, name, self._counts[call, name]):
            code = errno.ENOSPC if call is Call.WRITE else errno.EIO
        elif fault is DiskFault.FULL and call in (Call.WRITE, Call.MKDIR):
            code = errno.ENOSPC
        elif fault is DiskFault.READ_ONLY:
            code = errno.EROFS
        elif fault is DiskFault.FAILED_SYNC and call in (Call.SYNC, Call.SYNC_NAME) and self._disarm():
            code = errno.EIO
        # Both of these come before the seal's own look at the files. Nothing could notice a later change.
        elif fault in TAMPERING and (f"/{layout.RAW}/" in name or name.endswith(f"{layout.FINAL}.part")):
            self._tamper(fault, self._root / self._orders.victim)
        if code:
            self._note(Call.FAILED, name, call)
            raise OSError(code, os.strerror(code))

    def _tamper(self, fault: DiskFault, victim: Path) -> None:
        if not victim.exists() or not self._disarm():
            return
        self._note(Call.TAMPERED, self._orders.victim)
        if fault is DiskFault.REPLACED:
            self._replace(shutil.copy2(victim, self._control / "copy"), victim)
        elif fault is DiskFault.TRUNCATED:
            os.truncate(victim, victim.stat().st_size // 2)
        else:
            self._unlink(victim)

    def _hold(self) -> None:
        (self._control / HELD).touch()
        deadline = time.monotonic() + _LONGEST_HOLD_S
        while not (self._control / RELEASED).exists() and time.monotonic() < deadline:
            time.sleep(0.005)

    def _armed_fault(self) -> DiskFault | None:
        return self._orders.fault if self._orders.fault and (self._control / ARMED).exists() else None

    def _disarm(self) -> bool:
        """True for just one of the processes that try."""
        with contextlib.suppress(FileNotFoundError):
            self._unlink(self._control / ARMED)
            return True
        return False

    def _name(self, path: Any) -> str | None:
        found = Path(os.fsdecode(path))
        return str(found.relative_to(self._root)) if found.is_relative_to(self._root) else None

    def _name_of(self, descriptor: int) -> str | None:
        name, inode = self._opened.get(descriptor, (None, 0))
        # The descriptor may since have been closed, and its number given to a pipe.
        return name if name and os.fstat(descriptor).st_ino == inode else None

    def _note(self, call: Call, name: str, other: str = "", data: bytes = b"") -> None:
        self._touched.name = other if call is Call.RENAME else name
        step = Step(f"{os.getpid()}.{threading.get_ident()}", call, name, other, data)
        self._write(self._trace, msgspec.json.encode(step) + b"\n")


def _wrap(module: Any, name: str, wrapper: Callable[..., Any]) -> None:
    real = getattr(module, name)
    setattr(module, name, lambda *arguments, **named: wrapper(real, *arguments, **named))


def install(control: str) -> None:
    tap = _Tap(Path(control))
    tap.born(is_template="perfowl.actors.template" in sys.orig_argv)
    os.register_at_fork(after_in_child=tap.born)
    for name in ("open", "write", "mkdir", "unlink", "statvfs"):
        _wrap(os, name, getattr(tap, name))
    _wrap(os, "fsync", tap.sync)
    _wrap(os, "replace", tap.rename)
    _wrap(os, "rename", tap.rename)
    _wrap(fcntl, "fcntl", tap.fcntl)
    _wrap(files, "publish", tap.publish)
