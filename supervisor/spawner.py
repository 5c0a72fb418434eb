"""The supervisor's side of the template process, which makes the actors."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import trio

from perfowl.protocol.scratch import make_socket_folder
from perfowl.protocol.sources import Actor

# System frameworks on macOS do not survive a fork.
FORKS = sys.platform == "linux"
_EXIT_S = 1


class Template:
    """Any number of phones may share one, and with it the memory of its preloaded modules."""

    def __init__(self, folder: Path, environment: Mapping[str, str], *, fork: bool) -> None:
        self.folder = folder
        self._fork = fork
        self.tenants = itertools.count(1)
        # Whatever a library leaves in its temporary folder goes with ours. numpy's threads would only idle.
        self._environment = {**os.environ, **environment, "TMPDIR": str(folder), "OPENBLAS_NUM_THREADS": "1"}
        self._template: trio.Process | None = None
        self._line: socket.socket | None = None
        self._starting = trio.Lock()

    async def new_lifeline(self) -> trio.SocketStream:
        """The other end goes to a new child. Only this process holds ours, so its death closes it."""
        async with self._starting:
            if self._line is None or self._template is None or self._template.poll() is not None:
                self._line = await self._start_template()
        self.wake()
        ours, theirs = socket.socketpair()
        # Closing the line of a template that lives would end every phone's children.
        with theirs, suppress(OSError):
            try:
                socket.send_fds(self._line, [b"+"], [theirs.fileno()])
            except ConnectionError:
                # The template has just died. The caller finds this lifeline closed, as if the child had.
                self._line.close()
                self._line = None
        return trio.SocketStream(trio.socket.from_stdlib_socket(ours))

    def wake(self) -> None:
        """A template that someone has stopped would leave every new child unborn."""
        if self._template:
            self._template.send_signal(signal.SIGCONT)

    def last_complaint(self) -> str:
        """What a child said that died before it could open a log."""
        lines = (self.folder / "template.log").read_text(errors="replace").strip().splitlines()
        return lines[-1] if lines else "it was killed"

    async def _start_template(self) -> socket.socket:
        if self._line:
            self._line.close()
        ours, theirs = socket.socketpair()
        method = "fork" if self._fork else "spawn"
        with theirs, (self.folder / "template.log").open("ab") as log:
            self._template = await trio.lowlevel.open_process(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "perfowl.actors.template",
                    str(theirs.fileno()),
                    self.folder,
                    method,
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=self._environment,
                start_new_session=True,
            )
        return ours

    async def aclose(self) -> None:
        if self._line:
            self._line.close()
        if self._template:
            with trio.move_on_after(_EXIT_S, shield=True):
                await self._template.wait()
            self._template.kill()
            with trio.CancelScope(shield=True):
                await self._template.wait()


class Spawner:
    """One phone's use of a template: its own sockets and epochs, and the environment of its children."""

    def __init__(self, template: Template, environment: Mapping[str, str]) -> None:
        self.template = template
        self.folder = template.folder / str(next(template.tenants))
        self.environment = {**environment, "TMPDIR": str(self.folder)}
        # Never reused, so that no two processes share a socket path or an epoch.
        self.epochs: Counter[Actor] = Counter()


@asynccontextmanager
async def open_template(environment: Mapping[str, str], *, fork: bool = FORKS) -> AsyncIterator[Template]:
    template = Template(make_socket_folder("perfowl-"), environment, fork=fork)
    try:
        yield template
    finally:
        await template.aclose()
        shutil.rmtree(template.folder, ignore_errors=True)


@asynccontextmanager
async def open_spawner(
    environment: Mapping[str, str], *, fork: bool = FORKS, template: Template | None = None
) -> AsyncIterator[Spawner]:
    """Without a template to share, it has one of its own."""
    async with AsyncExitStack() as cleanup:
        template = template or await cleanup.enter_async_context(open_template(environment, fork=fork))
        spawner = Spawner(template, environment)
        spawner.folder.mkdir(0o700)
        cleanup.callback(shutil.rmtree, spawner.folder, ignore_errors=True)
        yield spawner
