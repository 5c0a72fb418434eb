"""A connection to the phone's Instruments service through the link, and its channels and taps."""

import asyncio
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import anyio
from pymobiledevice3.dtx import (
    DTXConnection,
    DTXContext,
    DTXNsError,
    DTXService,
    dtx_on_data,
    dtx_on_dispatch,
    dtx_on_notification,
)
from pymobiledevice3.dtx.ns_types import NSError
from pymobiledevice3.dtx.structs import DTXMessageType

from perfowl.actors.device_errors import CALL_DEADLINE_S, device_call
from perfowl.protocol.errors import PerfowlError, connection_lost

SERVICES = "com.apple.instruments.server.services."

_TERMINATION_CALLBACK = "com.apple.instruments.client.processcontrol.capability.terminationCallback"
# Taps send a heartbeat when they have nothing else, at least once a second.
SILENCE_S = 6
_TAP_STARTED, _TAP_ENDED = 0, 5
# The link opens its connections one at a time, so one may wait its turn. pymobiledevice3 gives up at 15 s.
_HANDSHAKE_S = 14
_MOST_JOINED = 8
_CLOSED = object()


class Invocation(NamedTuple):
    selector: str
    arguments: tuple[Any, ...]


def number(value: object) -> int | float | None:
    """Phones differ in whether a figure comes as a flag, an integer or a float."""
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**64 else None
    return float(value) if isinstance(value, float) and math.isfinite(value) else None


def integer(value: object) -> int | None:
    found = number(value)
    return int(found) if found is not None and found == int(found) and abs(found) < 2**63 else None


class Service(DTXService):
    """One channel. What the phone pushes goes to `on_push`, which by default queues it for `next`."""

    def __init__(self, ctx: DTXContext) -> None:
        super().__init__(ctx)
        self.channel = self._channel
        self.name = self.channel.identifier.rsplit(".", 1)[-1]
        self.closed = False
        self._pushes: asyncio.Queue[object] = asyncio.Queue()
        self._taken_ahead: list[object] = []
        self.on_push: Callable[[object], None] = self._pushes.put_nowait

    @dtx_on_data
    async def _on_data(self, data: bytes) -> None:
        self.on_push(data)

    @dtx_on_notification
    async def _on_object(self, payload: object) -> None:
        self.on_push(payload)

    @dtx_on_dispatch
    async def _on_invocation(self, selector: str, *arguments: Any) -> None:
        self.on_push(Invocation(selector, arguments))

    def on_closed(self, reason: str = "") -> None:
        self.closed = True
        self._pushes.put_nowait(_CLOSED)

    def ignore_pushes(self) -> None:
        self.on_push = lambda _: None

    async def call(self, selector: str, *arguments: object, within_s: float = CALL_DEADLINE_S) -> Any:
        with device_call(f"the call {selector}", within_s):
            return await self.invoke(selector, *arguments)

    async def notify(self, selector: str, *arguments: object) -> None:
        with device_call(f"the call {selector}"):
            await self.invoke(selector, *arguments, expects_reply=False)

    async def next(self, within_s: float = SILENCE_S) -> object:
        # Never yielding while pushes are queued keeps pymobiledevice3 from reading ahead without bound.
        if self._taken_ahead:
            push = self._taken_ahead.pop()
        elif self._pushes.empty():
            try:
                with anyio.fail_after(within_s):
                    push = await self._pushes.get()
            except TimeoutError:
                raise PerfowlError(
                    "silent", f"The phone's {self.name} sent nothing for {within_s:g} s."
                ) from None
        else:
            push = self._pushes.get_nowait()
        if push is _CLOSED:
            raise connection_lost()
        return push

    def with_queued_data(self, data: bytes) -> bytes:
        """This, and the data that is queued right behind it, for a stream that may be cut anywhere."""
        parts = [data]
        while len(parts) < _MOST_JOINED and not self._taken_ahead and not self._pushes.empty():
            if isinstance(push := self._pushes.get_nowait(), bytes):
                parts.append(push)
            else:
                self._taken_ahead.append(push)
        return b"".join(parts)


class Tap(Service):
    async def start(self, config: dict[str, object]) -> None:
        await self.notify("setConfig:", config)
        await self.notify("start")
        while True:
            match await self.next(CALL_DEADLINE_S):
                case {"k": k} if k == _TAP_STARTED:
                    return
                case dict() as notice if integer(notice.get("status")):
                    raise tap_error(self.name, notice)

    async def read(
        self,
        on_data: Callable[[bytes], None],
        on_control: Callable[[dict[str, Any]], None],
        until: anyio.Event,
        silence_s: float = SILENCE_S,
    ) -> None:
        """Returns when the phone confirms the stop that `until` asks for. Silence is no confirmation."""

        async def stop() -> None:
            await until.wait()
            await self.notify("stop")

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stop)
            while True:
                match await self.next(silence_s):
                    case bytes() as data:
                        on_data(data)
                    case {"k": k} if k == _TAP_ENDED:
                        if until.is_set():
                            return
                        raise PerfowlError("tap-ended", f"The phone ended its {self.name} unasked.")
                    case dict() as control:
                        on_control(control)


def tap_error(name: str, notice: dict[str, Any]) -> PerfowlError:
    status = notice["status"] & 0xFFFFFFFF
    return PerfowlError(
        "tap-failed", f"The phone's {name} failed ({status:#x}): {str(notice.get('notice'))[:200]}"
    )


class Instruments(DTXConnection):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__(reader, writer)
        self._open: dict[str, Tap] = {}

    @classmethod
    async def through(cls, link_path: str) -> "Instruments":
        try:
            return await cls._connect(link_path)
        except PerfowlError as error:
            if error.code != "connection-lost":
                raise
        # The tunnel hands out a socket before the phone has accepted it, so a passing refusal shows only here.
        return await cls._connect(link_path)

    @classmethod
    async def _connect(cls, link_path: str) -> "Instruments":
        with device_call("connecting to Instruments", _HANDSHAKE_S):
            connection = cls(*await asyncio.open_unix_connection(link_path, limit=1 << 20))
            connection.sent_capabilities = {**cls.DEFAULT_CAPABILITIES, _TERMINATION_CALLBACK: 1}
            await connection.connect()
        return connection

    def capability(self, name: str) -> int | None:
        return integer((self.supported_identifiers or {}).get(name))

    async def open(self, identifier: str) -> Tap:
        """The channel that is already open, if there is one, so that preparing again costs the phone nothing."""
        if identifier not in self._open or self._open[identifier].closed:
            with device_call(f"the channel {identifier.removeprefix(SERVICES)}"):
                self._open[identifier] = await self.open_channel(identifier, Tap)
        return self._open[identifier]

    async def close_channel(self, service: Service) -> None:
        service.ignore_pushes()
        self._open.pop(service.channel.identifier, None)
        if not service.closed:
            with device_call(f"closing {service.name}"):
                await self.cancel_channel(service.channel)

    async def archived_reply(self, service: Service, selector: str) -> bytes:
        """A reply as sent. `invoke` would unarchive all of it, which costs more than the rest of a poll."""
        with device_call(f"the call {selector}"):
            reply = await self._wait_for_reply(await self.send_dispatch(service.channel.code, selector))
            if reply.type == DTXMessageType.ERROR and isinstance(reply.payload, NSError):
                raise DTXNsError(reply.payload)
        return bytes(reply.payload_data)
