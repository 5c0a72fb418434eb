"""The log of what was really played, from which a test works out the report that it should get."""

from pathlib import Path

import msgspec

from perfowl.chaos.phone.clock import Clock
from perfowl.protocol.errors import InputError


class Truth:
    def __init__(self, clock: Clock, path: Path | None) -> None:
        self._clock = clock
        self._path = path
        self.enabled = path is not None
        try:
            self._append(b"")
        except OSError as error:
            sentence = f"The truth log {path} cannot be written ({error.strerror}); choose another path."
            raise InputError("bad-truth-path", sentence) from None

    def note(self, kind: str, /, **fields: object) -> None:
        """Append one line, which a reader can see as soon as this returns."""
        if not self.enabled:
            return
        with self._clock.moment():
            clock = self._clock
            stamp = {
                "kind": kind,
                "ticks": clock.now,
                "continuous": clock.now + clock.continuous_offset,
                "boot": clock.boot,
                "world_ticks": clock.world,
            }
            self._append(msgspec.json.encode(stamp | fields, enc_hook=repr) + b"\n")

    def _append(self, line: bytes) -> None:
        if self._path:
            with self._path.open("ab") as file:
                file.write(line)
