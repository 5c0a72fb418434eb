"""A command to a session that another process is recording, through the socket that its manifest names."""

import socket
from pathlib import Path

import msgspec

from perfowl.protocol.commands import UserCommand
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.events import Answer, ControlRejected, Done, answer_of
from perfowl.protocol.lines import LONGEST_LINE_BYTES
from perfowl.store.reader import read_manifest

# Longer than a stop can take, or a mark that waits for the app's launch.
_ANSWER_S = 60


def ask_session(folder: Path, command: UserCommand) -> Answer:
    path = read_manifest(folder).control_socket
    not_recording = PerfowlError("no-session", f"The session in {folder} is not recording.")
    if path is None:
        raise not_recording
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(_ANSWER_S)
        try:
            connection.connect(path)
            connection.sendall(msgspec.json.encode(command) + b"\n")
            line = replies.readline(LONGEST_LINE_BYTES)
        except TimeoutError as error:
            raise PerfowlError(
                "no-answer", f"The recorder of {folder} gave no answer in {_ANSWER_S} s."
            ) from error
        except (FileNotFoundError, ConnectionError) as error:
            raise not_recording from error
    if not line.endswith(b"\n"):
        raise not_recording
    return answer_of(msgspec.json.decode(line, type=Done | ControlRejected))
