"""`perfowl record --json` as a real process, watched from outside as a script would watch it."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from perfowl.chaos.runner import VirtualPhone

Event = dict[str, Any]

COMMAND = (sys.executable, "-P", "-m", "perfowl")
# Only a hang takes this long, however loaded the host.
PATIENCE_S = 90


class Recorder:
    def __init__(
        self, process: subprocess.Popen[bytes], folder: Path, errors: Any, snapshots: bool = True
    ) -> None:
        self.process = process
        self.folder = folder
        self.events: list[Event] = []
        # As of the latest snapshot.
        self.device_s = 0.0
        self._errors = errors
        self._snapshots = snapshots
        self._ended = False
        self._news = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def of_kind(self, kind: str, **fields: object) -> list[Event]:
        return [e for e in list(self.events) if e["kind"] == kind and fields.items() <= e.items()]

    def until(self, condition: Callable[[], Any], within_s: float = PATIENCE_S) -> Any:
        """Wait until the events so far make the condition true. Returns its value, which is false if never."""
        with self._news:
            self._news.wait_for(lambda: self._ended or condition(), within_s)
        return condition()

    def wait_for(self, kind: str, **fields: object) -> Event:
        """The first event of that kind with those fields."""
        found: list[Event] = self.until(lambda: self.of_kind(kind, **fields))
        if not found:
            kinds = [event for event in self.events if event["kind"] != "snapshot"]
            raise TimeoutError(f"no {kind} {fields} among {kinds}; standard error: {self.errors}")
        return found[0]

    def pid(self, actor: str) -> int:
        """Of the actor's latest process."""
        self.wait_for("actor_started", name=actor)
        return int(self.of_kind("actor_started", name=actor)[-1]["pid"])

    def wait(self, within_s: float = PATIENCE_S) -> int:
        status = self.process.wait(within_s)
        self._reader.join(within_s)
        return status

    @property
    def errors(self) -> str:
        descriptor = self._errors.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def _read(self) -> None:
        assert self.process.stdout is not None
        for line in self.process.stdout:
            # A killed recorder can leave half a line.
            if not line.endswith(b"\n"):
                continue
            event = json.loads(line)
            if event["kind"] == "snapshot":
                self.device_s = event["timeS"]
            if self._snapshots or event["kind"] != "snapshot":
                with self._news:
                    self.events.append(event)
                    self._news.notify_all()
        with self._news:
            self._ended = True
            self._news.notify_all()


def recorder(
    phone: VirtualPhone,
    folder: Path,
    arguments: Sequence[str] = (),
    environment: Mapping[str, str] | None = None,
    *,
    snapshots: bool = True,
) -> contextlib.AbstractContextManager[Recorder]:
    """Records the phone's own app.

    Hours of snapshots take gigabytes, so they can be left out of the events.
    """
    command = ["record", phone.bundle_id, "--json", "--out", str(folder), *arguments]
    return watched_command(command, folder, {**phone.environment, **(environment or {})}, snapshots=snapshots)


@contextlib.contextmanager
def watched_command(
    arguments: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    *,
    cwd: Path | None = None,
    snapshots: bool = True,
) -> Iterator[Recorder]:
    """Any `perfowl` command that prints JSON events. One that is still running at the end is killed."""
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [*COMMAND, *arguments],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, **environment},
            start_new_session=True,
        )
        watched = Recorder(process, folder, errors, snapshots)
        try:
            yield watched
        finally:
            process.kill()
            watched.wait()
            assert process.stdout is not None
            process.stdout.close()
