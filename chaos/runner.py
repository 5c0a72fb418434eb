"""Starts a virtual iPhone in a process of its own, and ends it."""

import contextlib
import pickle
import selectors
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from perfowl.chaos.scenario import Scenario
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.scratch import make_socket_folder

SOCKET_NAME = "usbmuxd"

_FOLDER_PREFIX = "perfowl-phone-"
_START_DEADLINE_S = 60
_STOP_DEADLINE_S = 5


class VirtualPhone(msgspec.Struct, frozen=True):
    """A virtual iPhone that is listening."""

    pid: int
    address: str
    udid: str
    bundle_id: str
    tunneld: str | None
    home: str
    truth_path: str | None

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point a client at this phone, and away from the user's own pair records."""
        return {
            "USBMUXD_SOCKET_ADDRESS": self.address,
            "HOME": self.home,
            "XDG_DATA_HOME": self.home,
            # When this names someone, pymobiledevice3 takes their home instead of HOME.
            "SUDO_USER": "",
        }

    def truth(self) -> list[dict[str, Any]]:
        """What the phone has played so far. A line that is still being written is left out."""
        if self.truth_path is None:
            raise ValueError("This virtual iPhone was started without a truth log.")
        lines, _, _ = Path(self.truth_path).read_bytes().rpartition(b"\n")
        return msgspec.json.Decoder(dict[str, Any]).decode_lines(lines)


@contextlib.contextmanager
def virtual_phone(
    scenario: Scenario, *, truth: bool = False, tunneld: bool = False
) -> Iterator[VirtualPhone]:
    """The phone's standard input is its lifeline: when this process dies, it cleans up and exits.

    It has its own process session, so that Ctrl-C stops a recording and leaves the phone to be drained.
    If it had anything to complain of, that is passed to standard error when it ends.
    """
    with contextlib.ExitStack() as cleanup:
        try:
            folder = make_socket_folder(_FOLDER_PREFIX)
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            complaints = cleanup.enter_context(tempfile.TemporaryFile("w+", errors="replace", dir=folder))
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "perfowl.chaos.device"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=complaints,
                start_new_session=True,
            )
        except OSError as error:
            raise _start_failure(str(error)) from error
        ready = b""
        try:
            ready = _hand_over(process, folder, (scenario, truth, tunneld))
            if ready:
                yield msgspec.json.decode(ready, type=VirtualPhone)
        finally:
            _stop(process)
            complaints.seek(0)
            complaint = complaints.read()
            if ready:
                sys.stderr.write(complaint)
        if not ready:
            last_line = complaint.strip().rpartition("\n")[2]
            raise _start_failure(last_line or f"its process ended with status {process.returncode}")


def _hand_over(process: subprocess.Popen[bytes], folder: Path, orders: tuple[Scenario, bool, bool]) -> bytes:
    """Returns the line that the phone writes once it is listening, or nothing if it ended first."""
    assert process.stdin is not None and process.stdout is not None
    with contextlib.suppress(BrokenPipeError):
        # The folder goes first and alone, so that the phone can remove it even if the rest never comes.
        process.stdin.write(pickle.dumps(folder) + pickle.dumps(orders))
        process.stdin.flush()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        if not selector.select(_START_DEADLINE_S):
            raise _start_failure(f"it was not listening after {_START_DEADLINE_S} s")
    return process.stdout.readline()


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_DEADLINE_S)
    except subprocess.TimeoutExpired:
        process.kill()
    # Closes the pipes and reaps the process.
    with contextlib.suppress(BrokenPipeError), process:
        pass


def _start_failure(cause: str) -> PerfowlError:
    return PerfowlError("virtual-phone-failed", f"The virtual iPhone did not start: {cause.rstrip('.')}.")
