"""The folders of one trial, and the campaign's side of the tap in the processes that run there."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import psutil

from perfowl.chaos.campaign import tap
from perfowl.chaos.campaign.tap import Birth, Orders, Step

T = TypeVar("T")

SESSION = "session"
# Linux dates a process from a boot time that it rounds to a second.
_BIRTH_ERROR_S = 2


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sessions, self.scratch, self.control = folder / "sessions", folder / "tmp", folder / "control"
        for path in (self.sessions, self.scratch, self.control):
            path.mkdir()
        for name in (tap.TRACE, tap.BIRTHS):
            (self.control / name).touch()

    def environment(self, preamble: str = "", **orders: Any) -> dict[str, str]:
        """Puts the tap in every process that is given it. Each then runs `preamble`, which is Python."""
        (self.control / tap.ORDERS).write_bytes(msgspec.json.encode(Orders(str(self.sessions), **orders)))
        return self.untapped_environment(
            f"import {tap.__name__} as tap\ntap.install({str(self.control)!r})\n{preamble}"
        )

    def untapped_environment(self, preamble: str) -> dict[str, str]:
        (self.control / "sitecustomize.py").write_text(preamble, encoding="utf-8")
        search = [str(self.control), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {"PYTHONPATH": os.pathsep.join(search), "TMPDIR": str(self.scratch)}

    def trace(self) -> list[Step]:
        return self._lines(tap.TRACE, Step)

    def births(self) -> list[Birth]:
        return self._lines(tap.BIRTHS, Birth)

    def processes(self) -> dict[int, psutil.Process]:
        """Those that were born here and are still alive."""
        alive = {}
        for birth in self.births():
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(birth.pid)
                is_heir = process.create_time() > birth.unix_s + _BIRTH_ERROR_S
                if not is_heir and process.status() != psutil.STATUS_ZOMBIE:
                    alive[birth.pid] = process
        return alive

    def kill_all(self) -> None:
        while processes := self.processes():
            for process in processes.values():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.02)

    def keep(self, target: Path) -> Path:
        """Copies all but the sockets. Returns where, which is beside `target` if that is taken."""
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            target = Path(tempfile.mkdtemp(prefix=f"{target.name}-", dir=target.parent))

        def sockets(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if Path(folder, name).is_socket()]

        return Path(shutil.copytree(self.folder, target, ignore=sockets, dirs_exist_ok=True))

    def _lines(self, name: str, expected: type[T]) -> list[T]:
        found = []
        for line in (self.control / name).read_bytes().splitlines():
            # SIGKILL can cut a long line short, and the next is then joined to it.
            for text in (line, line[line.rfind(b'["') :]):
                with contextlib.suppress(msgspec.DecodeError):
                    found.append(msgspec.json.decode(text, type=expected))
                    break
        return found


@contextlib.contextmanager
def open_stage() -> Iterator[Stage]:
    # A recorder whose temporary folder has a long name puts its sockets elsewhere, out of sight.
    with tempfile.TemporaryDirectory(prefix="perfowl-chaos-", dir="/tmp") as folder:
        stage = Stage(Path(folder).resolve())
        try:
            yield stage
        finally:
            stage.kill_all()
