"""Reading sessions for the browser, in other processes, so that it never holds up the loop that supervises."""

import os
import re
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TypeVarTuple

import anyio.to_process
import msgspec

from perfowl.api.session import Session
from perfowl.exports import html
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.records import Stored
from perfowl.protocol.values import Failure
from perfowl.store import layout
from perfowl.store.reader import read_attachment
from perfowl.viewer.history import Bookmark, History
from perfowl.viewer.overview import read_overview
from perfowl.viewer.parts import Part
from perfowl.viewer.strip import as_preview
from perfowl.workbench.library import list_sessions, session_folder

Arguments = TypeVarTuple("Arguments")

MOST_COMPARED = 200
_NICENESS = 10
_SCREEN_KEY = re.compile(
    rf"({layout.ATTACHMENTS}/[0-9]{{6}}\.tar):([0-9]{{1,12}}):([0-9]{{1,12}}):([0-9a-f]{{64}})"
)


class Readers:
    """A long job, such as an export, leaves a process free for the live views."""

    def __init__(self) -> None:
        self._quick, self._long = anyio.CapacityLimiter(1), anyio.CapacityLimiter(1)

    async def read(
        self, job: Callable[[*Arguments], bytes], *arguments: *Arguments, long: bool = False
    ) -> bytes:
        limiter = self._long if long else self._quick
        try:
            outcome = await anyio.to_process.run_sync(_do, job, arguments, cancellable=True, limiter=limiter)
        except anyio.BrokenWorkerProcess as error:
            raise PerfowlError("reader-died", "The process that reads sessions died; try again.") from error
        if isinstance(outcome, bytes):
            return outcome
        failure, wrong_input = outcome
        raise (InputError if wrong_input else PerfowlError)(failure.reason, failure.sentence)


def _do(job: Callable[..., bytes], arguments: tuple[object, ...]) -> bytes | tuple[Failure, bool]:
    # Ctrl-C is the server's to handle, and a recording comes first for the processor.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(max(_NICENESS - os.nice(0), 0))
    try:
        return job(*arguments)
    except PerfowlError as error:
        return Failure(error.code, error.sentence), isinstance(error, InputError)
    except OSError as error:
        return Failure("unreadable", f"A file could not be read or written ({error.strerror})."), False


def listing(root: Path) -> bytes:
    return msgspec.json.encode(list_sessions(root))


def overview(root: Path, name: str) -> bytes:
    return msgspec.json.encode(read_overview(session_folder(root, name)))


def part(root: Path, name: str, bookmark: Bookmark) -> bytes:
    history = History(session_folder(root, name), bookmark)
    stretch = Part(history.read_stretch())
    return stretch.pack(with_screens=True, bookmark=history.bookmark, more=history.more)


def screen(root: Path, name: str, key: str) -> bytes:
    if not (found := _SCREEN_KEY.fullmatch(key)):
        raise InputError("unknown-screen", "That is not a screenshot's key; take one from the history.")
    stored = Stored(found[1], "that screenshot", int(found[2]), int(found[3]), found[4])
    if (picture := as_preview(read_attachment(session_folder(root, name), stored))) is None:
        raise PerfowlError("bad-picture", "The phone sent no readable picture at that time.")
    return picture


def comparison(root: Path, base: list[str], candidate: list[str]) -> bytes:
    from perfowl.analysis.comparison.builds import compare_builds

    if not all(0 < len(side) <= MOST_COMPARED for side in (base, candidate)):
        raise InputError("bad-request", f"Name 1 to {MOST_COMPARED} sessions as `base`, and as `candidate`.")
    sides = ([Session(session_folder(root, name)).report for name in side] for side in (base, candidate))
    return msgspec.json.encode(compare_builds(*sides))


def report_file(root: Path, name: str, out: Path) -> bytes:
    html.write(Session(session_folder(root, name)), out, lambda done, total: None)
    return b""
