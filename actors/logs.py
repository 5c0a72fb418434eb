"""An actor's log. It begins beside the sockets, and moves into the session folder once there is one."""

import logging
import os
import traceback
from pathlib import Path

from perfowl.actors.failures import describe
from perfowl.protocol.errors import innermost
from perfowl.protocol.sources import Actor
from perfowl.store import layout

log = logging.getLogger("perfowl")


class _Discreet(logging.Formatter):
    """Libraries log whole messages from the phone, which name other apps. Keep only where they did so."""

    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage() if record.name == log.name else f"at {record.module}:{record.lineno}"
        return f"{self.formatTime(record)} {os.getpid()} {record.levelname} {record.name} {text}"


def _redirect(path: Path) -> None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)


def open_log(path: Path) -> None:
    _redirect(path)
    handler = logging.StreamHandler()
    handler.setFormatter(_Discreet())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    # A full disk must fail the session's own writes, not its logging.
    logging.raiseExceptions = False
    log.setLevel(logging.INFO)


def move_log(folder: Path, actor: Actor, epoch: int) -> None:
    so_far = os.pread(2, os.fstat(2).st_size, 0)
    _redirect(folder / layout.LOGS / f"{actor}.log")
    os.write(2, so_far)
    log.info("%s joined the session in epoch %d", actor, epoch)


def log_failure(error: BaseException) -> None:
    frames = "".join(traceback.format_tb(innermost(error).__traceback__))
    log.error("%s\n%s", describe(error).sentence, frames.rstrip())
