"""The user's command that drives the app during one session."""

import contextlib
import os
import shutil
import signal
import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

import trio

from perfowl.protocol.errors import InputError
from perfowl.protocol.values import Failure

_GRACE_S = 2
# Only the rig holds the other end of its input, so the group also ends if the rig is killed.
_WATCHER = ("/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"')


def _search_path() -> str:
    """A service's PATH seldom has the folder that holds `perfowl`."""
    return os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])


def check_program(command: Sequence[str], folder: Path) -> None:
    program = command[0]
    if not shutil.which(folder.absolute() / program if "/" in program else program, path=_search_path()):
        raise InputError(
            "bad-workload",
            f"The workload's program {program!r} is not found or not executable; write the program and each "
            'argument as its own item, like ["./scroll.sh", "--fast"].',
        )


async def run_workload(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], log: Path, over: trio.Event
) -> Failure | None:
    """Returns when it ends or `over` is set, with nothing left of its process group. Being ended is no failure."""
    try:
        with log.open("ab") as output:
            process = await trio.lowlevel.open_process(
                command,
                cwd=folder,
                env={**os.environ, "PATH": _search_path(), **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except OSError as error:
        return Failure("workload-failed", f"The workload {command[0]!r} could not start: {error.strerror}.")
    watcher = None
    try:
        watcher = await trio.lowlevel.open_process(
            [*_WATCHER, str(process.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        async with trio.open_nursery() as either:

            async def until_over() -> None:
                await over.wait()
                either.cancel_scope.cancel()

            either.start_soon(until_over)
            await process.wait()
            either.cancel_scope.cancel()
        status = None if over.is_set() else process.returncode
    finally:
        with trio.CancelScope(shield=True):
            await _end(process, watcher)
    if not status:
        return None
    how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
    return Failure("workload-failed", f"The workload {how}; its output is in {log}.")


async def _end(process: trio.Process, watcher: trio.Process | None) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        # macOS refuses to signal a group of zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        with trio.move_on_after(_GRACE_S):
            await process.wait()
    if watcher and watcher.stdin:
        watcher.kill()
        await watcher.wait()
        await watcher.stdin.aclose()
