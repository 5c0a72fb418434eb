"""The lock that keeps two recorders off one phone, whoever runs them. It dies with its owner."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Mapping

import msgspec
import psutil
import trio

from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.values import Value

# Not under TMPDIR, which differs from user to user. Not sticky, so that anyone can clear a dead owner's file.
FOLDER = "/tmp/perfowl-locks"

_SYSTEM_USBMUX = "/var/run/usbmuxd"
_TRIES, _RETRY_S = 40, 0.05


class _Holder(Value, frozen=True):
    pid: int
    user: str
    bundle_id: str


def lock_name(udid: str, environment: Mapping[str, str]) -> str:
    address = environment.get("USBMUXD_SOCKET_ADDRESS") or _SYSTEM_USBMUX
    place = address if ":" in address else os.path.realpath(address)
    return hashlib.sha256(os.fsencode(f"{udid.replace('-', '').lower()}\0{place}")).hexdigest()[:32]


class PhoneLock:
    """Its descriptor closes on exec, and actors fork from the template, so no child ever holds it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = {**os.environ, **environment}
        self._held: str | None = None
        self._cleanup = contextlib.ExitStack()

    async def take(self, udid: str, bundle_id: str) -> None:
        """Raises `PerfowlError` if another recorder has the phone, and `OSError` if no lock can be made."""
        name = lock_name(udid, self._environment)
        if name == self._held:
            return
        self.release()
        with contextlib.ExitStack() as cleanup:
            folder = _open_folder()
            cleanup.callback(os.close, folder)
            _sweep(folder)
            descriptor = await _take(folder, name, udid)
            cleanup.callback(_remove, folder, name, descriptor)
            os.ftruncate(descriptor, 0)
            holder = _Holder(os.getpid(), psutil.Process().username(), bundle_id)
            os.write(descriptor, msgspec.json.encode(holder))
            self._held, self._cleanup = name, cleanup.pop_all()

    def release(self) -> None:
        self._held = None
        self._cleanup.close()


def _open_folder() -> int:
    with contextlib.suppress(FileExistsError):
        os.mkdir(FOLDER)  # noqa: PTH102
    folder = os.open(FOLDER, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    with contextlib.suppress(PermissionError):
        os.fchmod(folder, 0o777)
    return folder


async def _take(folder: int, name: str, udid: str) -> int:
    who = "another recorder"
    for _ in range(_TRIES):
        if (descriptor := _try_lock(folder, name, os.O_CREAT)) is not None:
            return descriptor
        # A file that names nobody alive is only being swept, or has just been made.
        if holder := _read_holder(folder, name):
            who = f"process {holder.pid} of user {holder.user}, for {holder.bundle_id}"
            if psutil.pid_exists(holder.pid):
                break
        await trio.sleep(_RETRY_S)
    raise PerfowlError("phone-busy", f"The phone {udid} is in use by {who}; stop that recorder first.")


def _try_lock(folder: int, name: str, flags: int = 0) -> int | None:
    descriptor = os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | flags, 0o666, dir_fd=folder)
    with contextlib.ExitStack() as cleanup, contextlib.suppress(BlockingIOError):
        cleanup.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # No link: its last owner has removed it since. Two: it is some other file too, and not ours to write.
        if os.fstat(descriptor).st_nlink == 1:
            with contextlib.suppress(PermissionError):
                os.fchmod(descriptor, 0o666)
            cleanup.pop_all()
            return descriptor
    return None


def _read_holder(folder: int, name: str) -> _Holder | None:
    with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with os.fdopen(descriptor, "rb") as file:
            return msgspec.json.decode(file.read(1 << 16), type=_Holder)
    return None


def _remove(folder: int, name: str, descriptor: int) -> None:
    with contextlib.suppress(OSError):
        os.unlink(name, dir_fd=folder)
    os.close(descriptor)


def _sweep(folder: int) -> None:
    """Removes the files of owners that were killed."""
    for name in os.listdir(folder):
        with contextlib.suppress(OSError):
            if (descriptor := _try_lock(folder, name)) is not None:
                _remove(folder, name, descriptor)
