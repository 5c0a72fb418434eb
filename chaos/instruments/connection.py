"""The sending half of one DTX connection. The world never waits for a client, so what it sends is queued."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from typing import Any

from perfowl.chaos.instruments.framing import Kind, Message, compressed, cut_short, encode
from perfowl.chaos.instruments.slow_link import SlowLink
from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import Fault, FaultKind

_LARGEST_BACKLOG_BYTES = 256 << 20
_RESET_POLL_S = 0.01


class Connection:
    def __init__(self, phone: Phone) -> None:
        phone.instruments_connections += 1
        self.phone = phone
        self.number = phone.instruments_connections
        self.client_capabilities: dict[str, Any] = {}
        self.sysmon_stopped = False
        self._message_numbers = itertools.count(1)
        self._backlog: deque[memoryview] = deque()
        self._backlog_bytes = 0
        self._filled = asyncio.Event()
        self.channel_names = {0: "control"}
        self.cancel_channel: Callable[[int], None]
        self.end_reason: str | None = None
        """Once there is one, nothing more is queued or answered."""
        self.resets = False
        self.given_up = asyncio.Event()

    @property
    def unsent_bytes(self) -> int:
        return self._backlog_bytes

    def end_when_sent(self, reason: str, *, reset: bool = False) -> None:
        if self.end_reason is None:
            self.end_reason, self.resets = reason, reset
            self._filled.set()

    def give_up(self, reason: str, *, reset: bool = False) -> None:
        """End without sending the backlog."""
        self.end_reason, self.resets = reason, reset
        self.given_up.set()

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

    async def send_until_ended(self, writer: asyncio.StreamWriter) -> None:
        link = SlowLink(self.phone) if self.phone.plans(FaultKind.SLOW_LINK) else None
        while self.end_reason is None or self._filled.is_set():
            await self._filled.wait()
            self._filled.clear()
            while self._backlog and not self.given_up.is_set():
                data = self._backlog.popleft()
                size_bytes = await link.allowance(len(data), self._backlog_bytes) if link else len(data)
                if size_bytes < len(data):
                    self._backlog.appendleft(data[size_bytes:])
                self._backlog_bytes -= size_bytes
                writer.write(data[:size_bytes])
                await writer.drain()
        # A reset discards what the transport still holds, and no event tells when that has gone.
        while self.resets and not writer.is_closing() and writer.transport.get_write_buffer_size():  # noqa: ASYNC110
            await asyncio.sleep(_RESET_POLL_S)

    def _queue(self, message: Message) -> None:
        if self.end_reason is not None:
            return
        if self._backlog_bytes > _LARGEST_BACKLOG_BYTES:
            self.give_up("the client fell too far behind")
            return
        data = self._spoil(message) if self.phone.conditions.holding else encode(message)
        if data:
            self._backlog.append(memoryview(data))
            self._backlog_bytes += len(data)
            self._filled.set()

    def _spoil(self, message: Message) -> bytes:
        """The message's bytes, as the faults that hold leave them."""
        conditions, channel = self.phone.conditions, self.channel_names.get(abs(message.channel), "control")

        def aimed(fault: Fault) -> bool:
            return fault.aims_at(channel)

        if reset := conditions.strikes(FaultKind.CONNECTION_RESET, 1, aimed):
            self.note("fault-struck", fault=reset.kind, variant=reset.variant, channel=channel)
            self.end_when_sent("reset", reset=True)
            return cut_short(encode(message)) if reset.variant == "mid-fragment" else b""
        if (
            message.payload
            and not message.arguments
            and (fault := conditions.strikes(FaultKind.COMPRESSED_MESSAGE, 1, aimed))
        ):
            self.note("fault-struck", fault=fault.kind, variant=fault.variant, channel=channel)
            message = compressed(message)
        return encode(message)
