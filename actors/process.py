"""The life of one actor's process, from its lifeline to its last words.

On the lifeline the supervisor sends one `Birth` line. The child answers with a line holding its pid, `BEAT`
while a source's loop turns, `TERMINATED` if it gets SIGTERM, and a `Failure` if it fails. Either side reads
the end of it as the other's death.
"""

import asyncio
import contextlib
import importlib
import math
import os
import selectors
import signal
import socket
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

import anyio
import msgspec

from perfowl.actors import heap, logs
from perfowl.actors.failures import describe
from perfowl.actors.post import serve
from perfowl.protocol.control import BEAT, BEAT_S, TERMINATED, Birth
from perfowl.protocol.sources import Actor

# pymobiledevice3 runs only on asyncio.
ACTORS = {
    Actor.LINK: ("perfowl.actors.link.actor", "asyncio"),
    Actor.DVT: ("perfowl.actors.dvt.actor", "asyncio"),
    Actor.ACTIVITY_TRACE: ("perfowl.actors.activity_trace.actor", "asyncio"),
    Actor.CORE_PROFILE: ("perfowl.actors.core_profile", "asyncio"),
    Actor.SCREENSHOTS: ("perfowl.actors.screenshots", "asyncio"),
    Actor.WRITER: ("perfowl.actors.writer", "trio"),
    Actor.REPORT: ("perfowl.actors.report", "trio"),
}


def _tend(lifeline: socket.socket) -> NoReturn:
    """The supervisor sends nothing more, so the lifeline becomes readable only at its death."""
    try:
        with selectors.DefaultSelector() as selector:
            selector.register(lifeline, selectors.EVENT_READ)
            while not selector.select(heap.RELEASE_EVERY_S):
                heap.release()
    finally:
        os._exit(1)


def _beat(lifeline: socket.socket) -> None:
    # A supervisor that stands still reads nothing, and must not hold up a source.
    with contextlib.suppress(OSError):
        lifeline.send(BEAT, socket.MSG_DONTWAIT)
    # All sources beat together, so that the supervisor wakes once for them.
    wait_s = BEAT_S - math.remainder(time.monotonic(), BEAT_S)
    asyncio.get_running_loop().call_later(wait_s, _beat, lifeline)


def _adopt(environment: dict[str, str]) -> None:
    """A template serves many phones, so each child takes its own phone's environment."""
    os.environ.update(environment)
    # pymobiledevice3 works out its folder of pair records when this module runs, which the template has done.
    if folders := sys.modules.get("pymobiledevice3.common"):
        importlib.reload(folders)


def live(descriptor: int) -> NoReturn:
    lifeline = socket.socket(fileno=descriptor)
    lifeline.setblocking(True)
    with lifeline.makefile("rb") as lines:
        birth = msgspec.json.decode(lines.readline(), type=Birth)
    lifeline.sendall(b"%d\n" % os.getpid())
    heap.keep_freed_memory()
    threading.Thread(target=_tend, args=(lifeline,), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: lifeline.sendall(TERMINATED))

    def fail(error: BaseException) -> NoReturn:
        """At once: unwinding could block on a dead peer, and a failed actor must write nothing more."""
        try:
            lifeline.sendall(msgspec.json.encode(describe(error)))
            logs.log_failure(error)
        finally:
            os._exit(1)

    module, backend = ACTORS[birth.actor]

    async def work() -> None:
        create = importlib.import_module(module).create
        if backend == "asyncio":
            _beat(lifeline)
        await serve(birth, create, fail)

    try:
        logs.open_log(Path(birth.log_path))
        _adopt(birth.environment)
        anyio.run(work, backend=backend)
    except BaseException as error:
        fail(error)
    os._exit(0)


if __name__ == "__main__":
    live(int(sys.argv[1]))
