"""The process that makes the actors: `python -m perfowl.actors.template DESCRIPTOR FOLDER fork|spawn`.

Each descriptor that the supervisor sends becomes the lifeline of a new child. Forked children share this
process's preloaded modules, which takes a fraction of the memory of fresh interpreters. It must never
open an nng socket: nng aborts in a child of a process that has.

When the supervisor goes, however it goes, this kills the children and removes their socket folder.
"""

import contextlib
import gc
import importlib
import os
import shutil
import signal
import socket
import sys

from perfowl.actors import process


def _preload() -> None:
    for module, _ in process.ACTORS.values():
        importlib.import_module(module)
    gc.collect()
    gc.freeze()


def _fork(supervisor: socket.socket, lifeline: int) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            supervisor.close()
            os.setsid()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
            process.live(lifeline)
        finally:
            os._exit(1)
    return pid


def _spawn(lifeline: int) -> int:
    os.set_inheritable(lifeline, True)
    command = [sys.executable, "-P", "-m", process.__name__, str(lifeline)]
    return os.posix_spawn(sys.executable, command, os.environ, setsid=True, setsigmask=[])


def serve(supervisor: socket.socket, *, fork: bool) -> None:
    children: set[int] = set()

    def reap(*_: object) -> None:
        with contextlib.suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                children.discard(pid)

    signal.signal(signal.SIGCHLD, reap)
    try:
        while lifelines := socket.recv_fds(supervisor, 1, 1)[1]:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
            try:
                children.add(_fork(supervisor, lifelines[0]) if fork else _spawn(lifelines[0]))
            except OSError as error:
                # One child that cannot be made must not cost every phone its processes.
                print(error.strerror, file=sys.stderr, flush=True)
            os.close(lifelines[0])
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    finally:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # A stopped child cannot notice its lifeline.
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


if __name__ == "__main__":
    # A service manager may signal every process at once. The supervisor then stops them in order.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.set_inheritable(int(sys.argv[1]), False)
    # Outside the clean-up, so that the supervisor can read in the log why a module would not load.
    if forks := sys.argv[3] == "fork":
        _preload()
    try:
        serve(socket.socket(fileno=int(sys.argv[1])), fork=forks)
    finally:
        shutil.rmtree(sys.argv[2], ignore_errors=True)
        os._exit(0)
