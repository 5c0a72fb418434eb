"""The sending half of one DTX connection. The world never waits for a client, so what it sends is queued."""

import asyncio
import itertools
from collections import deque
from typing import Any

from perfowl.chaos.instruments.framing import Kind, Message, encode
from perfowl.chaos.phone import Phone

_LARGEST_BACKLOG_BYTES = 256 << 20


class Connection:
    def __init__(self, phone: Phone) -> None:
        phone.instruments_connections += 1
        self.phone = phone
        self.number = phone.instruments_connections
        self.client_capabilities: dict[str, Any] = {}
        self.sysmon_stopped = False
        self._message_numbers = itertools.count(1)
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        self._filled = asyncio.Event()
        self.overflowed = asyncio.Event()

    def note(self, kind: str, /, **fields: object) -> None:
        self.phone.truth.note(kind, connection=self.number, **fields)

    def push(
        self, channel: int, kind: Kind, payload: bytes, arguments: bytes = b"", expects_reply: bool = False
    ) -> None:
        """What the phone starts goes out on the negative of the client's channel code."""
        self._queue(
            Message(kind, next(self._message_numbers), 0, -channel, payload, arguments, expects_reply)
        )

    def reply(self, request: Message, kind: Kind, payload: bytes = b"") -> None:
        if request.expects_reply:
            self._queue(Message(kind, request.number, request.conversation + 1, request.channel, payload))

    async def send_forever(self, writer: asyncio.StreamWriter) -> None:
        while True:
            await self._filled.wait()
            self._filled.clear()
            while self._backlog:
                self._backlog_bytes -= len(self._backlog[0])
                writer.write(self._backlog.popleft())
                await writer.drain()

    def _queue(self, message: Message) -> None:
        if self._backlog_bytes > _LARGEST_BACKLOG_BYTES:
            self.overflowed.set()
        if not self.overflowed.is_set():
            self._backlog.append(encode(message))
            self._backlog_bytes += len(self._backlog[-1])
            self._filled.set()
