"""A private folder for Unix sockets, whose paths must be short."""

import os
import tempfile
from pathlib import Path

# macOS allows 103 bytes in all. This leaves room for the folder's own name and a socket's.
_LONGEST_PARENT_BYTES = 50


def make_socket_folder(prefix: str) -> Path:
    """Only its owner can enter it, which is what keeps others from the phone."""
    parent = tempfile.gettempdir()
    short = len(os.fsencode(parent)) <= _LONGEST_PARENT_BYTES and parent.isascii() and ":" not in parent
    return Path(tempfile.mkdtemp(prefix=prefix, dir=parent if short else "/tmp"))
