"""The file of usbmuxd's Unix socket: owner-only, and never in place of anything that is in use."""

import contextlib
import os
import socket
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from perfowl.protocol.errors import InputError

_MAX_PATH_BYTES = 107 if sys.platform == "linux" else 103


def path_fault(path: Path) -> str | None:
    """Why no client could reach a socket at this absolute path, if the spelling alone rules it out."""
    size_bytes = len(os.fsencode(path))
    if size_bytes > _MAX_PATH_BYTES:
        return f"it is {size_bytes} bytes long and the limit is {_MAX_PATH_BYTES}"
    if ":" in str(path):
        return "clients read a path with a colon as HOST:PORT"
    return None


@contextlib.contextmanager
def listen_at(path: Path) -> Iterator[socket.socket]:
    """A listening socket, whose file is removed afterwards. One that a dead process left is replaced."""
    if fault := path_fault(path):
        raise _refusal(path, fault)
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _remove_if_abandoned(path)
            listener.bind(str(path))
        except (FileNotFoundError, NotADirectoryError) as error:
            raise _refusal(path, "its folder does not exist") from error
        except OSError as error:
            raise _refusal(path, f"it cannot be written ({error.strerror})") from error
        created = path.lstat()
        try:
            # Nobody can connect before `listen`, so the mode is never too wide while it matters.
            path.chmod(0o600)
            listener.listen()
            yield listener
        finally:
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(created, path.lstat()):
                    path.unlink()


def _remove_if_abandoned(path: Path) -> None:
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISSOCK(mode):
        raise _refusal(path, "something that is not a socket is already there")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except BlockingIOError:
            pass  # Its server is alive, with a full queue.
    raise _refusal(path, "a running process is serving it")


def _refusal(path: Path, cause: str) -> InputError:
    return InputError("bad-socket-path", f"Cannot listen at {path}: {cause}; choose another socket path.")
