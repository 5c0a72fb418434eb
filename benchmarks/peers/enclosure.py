"""Runs a tool's commands where the virtual iPhone is all that they can reach. It needs Linux, but not root.

They get namespaces of their own: a network with only its own loopback, so no Bonjour, tunneld or download, and an
empty /var/run whose `usbmuxd` leads to the virtual iPhone. The host's /var/run is neither changed nor seen.
"""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.peers.install import run_step
from perfowl.chaos.runner import VirtualPhone

_UNSHARE = "unshare --map-root-user --mount --net --pid --fork --kill-child --mount-proc".split()  # noqa: SIM905
_PATH = f"{os.defpath}:/usr/sbin:/sbin"
_PREPARE = f"set -e; PATH={_PATH}; mount -t tmpfs none /var/run; ip link set lo up"
_STOP_S = 10


def check_host() -> None:
    """Raises `Unavailable` where the namespaces cannot be made."""
    run_step([*_UNSHARE, "sh", "-c", _PREPARE])


@contextlib.contextmanager
def enclosed(commands: Sequence[str], phone: VirtualPhone, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """The shell commands run side by side in the folder, and the Nth writes to N.log. No variable is inherited."""
    script = [
        _PREPARE,
        f"ln -s {shlex.quote(phone.address)} /var/run/usbmuxd",
        *(f"{command} >> {number}.log 2>&1 &" for number, command in enumerate(commands)),
        "wait",
    ]
    home = {"HOME": str(folder), "XDG_DATA_HOME": str(folder)}
    environment = phone.environment | home | {"PATH": _PATH, "PYTHONUNBUFFERED": "1"}
    command = [*_UNSHARE, "sh", "-c", "\n".join(script)]
    with subprocess.Popen(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
                for shell in psutil.Process(process.pid).children():
                    for started in shell.children():
                        started.terminate()
                process.wait(_STOP_S)
            process.kill()
