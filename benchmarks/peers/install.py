"""Installs a pinned peer in a folder of its own, once."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path

VERSIONS = {"tidevice": "0.12.11", "py-ios-device": "2.4.25", "pymobiledevice3": "11.45.0", "go-ios": "1.2.0"}

_PROGRAMS = {"tidevice": "tidevice", "py-ios-device": "pyidevice", "pymobiledevice3": "pymobiledevice3"}
# py-ios-device imports X509Req, which the newest pyOpenSSL no longer has.
_ALSO = {"py-ios-device": ["pyopenssl==25.1.0"]}
_GO_MACHINES = {"x86_64": "amd64", "aarch64": "arm64"}


class Unavailable(Exception):
    """Its text says why."""


def install(peer: str, cache: Path) -> Path:
    """Returns the peer's program."""
    version = VERSIONS[peer]
    folder = cache / "peers" / f"{peer}-{version}"
    if peer in _PROGRAMS:
        program = folder / "bin" / _PROGRAMS[peer]
        wanted = [f"{peer}=={version}", *_ALSO.get(peer, ())]
        steps = [
            [sys.executable, "-m", "venv", "--clear", str(folder)],
            [str(folder / "bin" / "python"), "-m", "pip", "install", "--quiet", *wanted],
        ]
    else:
        # The package holds a binary for each host. Its install script would copy one out of the folder.
        machine = _GO_MACHINES.get(platform.machine(), platform.machine())
        program = folder / f"node_modules/go-ios/dist/go-ios-linux-{machine}_linux_{machine}/ios"
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund"]
        steps = [["npm", "install", "--prefix", str(folder), *quiet, f"{peer}@{version}"]]
    finished = folder / "installed"
    if not finished.exists():
        for step in steps:
            run_step(step)
        finished.touch()
    if not program.exists():
        raise Unavailable(f"{peer} {version} has no program for this host")
    return program


def run_step(command: list[str]) -> None:
    if not shutil.which(command[0]):
        raise Unavailable(f"{command[0]} is not installed")
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{Path(command[0]).name} failed: {done.stderr.strip()[-300:]}")
