"""The control protocol as JSON lines, on standard input or on the socket of a running session."""

import contextlib
import math
import re
import socket
from collections.abc import AsyncIterable, Callable
from typing import Any, Literal, get_args

import msgspec
import trio

from perfowl.protocol.commands import RequestID, UserCommand
from perfowl.protocol.errors import InputError
from perfowl.protocol.lines import LONGEST_LINE_BYTES, read_lines
from perfowl.protocol.toml_files import explain
from perfowl.protocol.values import Value
from perfowl.supervisor.order import Order, Reply, rejection

Submit = Callable[[UserCommand, Callable[[Reply], None]], Order]

_BY_KIND = {command.__struct_config__.tag: command for command in get_args(UserCommand)}
_Kinded = msgspec.defstruct("_Kinded", [("kind", Literal[tuple(_BY_KIND)])])


class _Identified(Value, frozen=True):
    request_id: RequestID | None = None


def _cause_and_remedy(error: Exception, line: bytes, expected: type) -> tuple[str, str]:
    if len(line) > LONGEST_LINE_BYTES:
        return f"it is over {LONGEST_LINE_BYTES} bytes", "shorten it"
    if isinstance(error, msgspec.ValidationError) and not re.fullmatch(
        r"Expected `object`, got `\w+`", str(error)
    ):
        return explain(str(error), expected)
    return "it is not one JSON object in UTF-8", "send one that `perfowl agent --schema` describes"


def submit_json(line: bytes, submit: Submit, on_reply: Callable[[Reply], None]) -> Order | None:
    """A line that is no command is rejected, under its request id if that much can be read."""
    request_id = None
    expected: Any = _Identified
    try:
        if len(line) > LONGEST_LINE_BYTES:
            raise ValueError
        text = line.decode("utf-8-sig")
        request_id = msgspec.json.decode(text, type=_Identified).request_id
        expected = _Kinded
        expected = _BY_KIND[msgspec.json.decode(text, type=expected).kind]
        command = msgspec.json.decode(text, type=expected)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        sentence = f"That is not a command: {'; '.join(_cause_and_remedy(error, line, expected))}."
        on_reply(rejection(InputError("bad-command", sentence), request_id))
        return None
    return submit(command, on_reply)


async def take_commands(
    stream: AsyncIterable[bytes | bytearray], submit: Submit, on_reply: Callable[[Reply], None]
) -> None:
    """Returns at the end of the stream, whatever is still unanswered."""
    async for line in read_lines(stream):
        if line.strip():
            submit_json(line, submit, on_reply)


async def serve_socket(path: str, submit: Submit, task_status: trio.TaskStatus[None]) -> None:
    """Its folder is owner-only. A client gets the replies to its own commands, and no events."""

    async def serve(stream: trio.SocketStream) -> None:
        replies, unsent = trio.open_memory_channel[Reply](math.inf)

        async def send_replies() -> None:
            with contextlib.suppress(trio.BrokenResourceError):
                async for reply in unsent:
                    await stream.send_all(msgspec.json.encode(reply) + b"\n")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(send_replies)
            with contextlib.suppress(trio.BrokenResourceError):
                await take_commands(stream, submit, replies.send_nowait)
            nursery.cancel_scope.cancel()

    listening = trio.socket.socket(socket.AF_UNIX)
    await listening.bind(path)
    listening.listen()
    task_status.started()
    await trio.serve_listeners(serve, [trio.SocketListener(listening)])
