"""The life of a client's connection: one task each, ended by the client, an unplug or shutdown."""

import asyncio
import contextlib
import enum
import functools
import itertools
import logging
from collections.abc import Awaitable, Callable

import msgspec

from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import FaultKind
from perfowl.chaos.transport import cable

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

TUNNEL_SERVICE = "com.apple.internal.devicecompute.CoreDeviceProxy"

_DYNAMIC_PORTS = range(49152, 65536)

_log = logging.getLogger(__name__)


class BadRequest(Exception):
    """The client broke the protocol. A phone hangs up without a word."""


class Route(enum.StrEnum):
    USBMUX = "usbmux"
    TUNNEL = "tunnel"
    TUNNELD = "tunneld"


class Connections:
    """Every open connection of one phone's process."""

    def __init__(self, phone: Phone) -> None:
        self._phone = phone
        self._tasks: set[asyncio.Task[None]] = set()
        self._on_cable: set[asyncio.Task[None]] = set()
        self._ports = itertools.cycle(_DYNAMIC_PORTS)
        self._relayed = phone.plans(FaultKind.BLACK_HOLE, FaultKind.SLEEP)

    def next_port(self) -> int:
        """A port on the phone that has not been used lately."""
        return next(self._ports)

    def acceptor(self, handler: Handler) -> Callable[[asyncio.StreamReader, asyncio.StreamWriter], None]:
        """A callback for an asyncio server that runs the handler on each connection, then closes it."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(self._serve(handler, reader, writer))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        return accept

    def over_cable(self, route: Route, service: str, handler: Handler) -> Handler:
        """The same handler, noted in the truth log and cut off by an unplug."""

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.current_task()
            assert task is not None
            if not self._phone.plugged:
                return
            self._on_cable.add(task)
            task.add_done_callback(self._on_cable.discard)
            self._phone.truth.note("connection", route=route.value, service=service)
            # What is inside a tunnel has already crossed the cable.
            if self._relayed and route is not Route.TUNNEL:
                served = functools.partial(self._serve, handler)
                await cable.relay(
                    self._phone, served, reader, writer, carries_packets=service == TUNNEL_SERVICE
                )
            else:
                await handler(reader, writer)

        return serve

    def unplug(self) -> None:
        for task in self._on_cable:
            task.cancel()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(
        self, handler: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        # TLS swaps the writer's transport for one that cannot be aborted in every state.
        transport = writer.transport
        try:
            # The end of the client's stream is how most connections end; replies still queued go out.
            with contextlib.suppress(asyncio.IncompleteReadError):
                await handler(reader, writer)
            if not writer.is_closing():
                writer.close()
            await writer.wait_closed()
        except OSError:
            # asyncio keeps a second copy of a lost connection's error, and logs it if nobody takes it.
            if reader.exception():
                with contextlib.suppress(OSError):
                    await writer.wait_closed()
        except (BadRequest, msgspec.DecodeError, asyncio.LimitOverrunError) as error:
            self._phone.truth.note("bad-request", cause=str(error))
        except Exception:
            _log.exception("The virtual iPhone failed while serving a connection.")
        finally:
            cable.abort(transport)
