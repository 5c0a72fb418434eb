"""A connection's bytes on the cable, where a black hole or a sleeping phone holds them up.

A stream cannot lose bytes and go on, so what is dropped arrives once the fault ends, as if sent again.
"""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Coroutine

from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import FaultKind

_CHUNK_BYTES = 256 << 10


def is_too_large(phone: Phone, size_bytes: int) -> bool:
    holes = phone.conditions.all(FaultKind.BLACK_HOLE)
    return any(hole.variant == "large" and size_bytes > hole.size_bytes for hole in holes)


async def relay(
    phone: Phone,
    serve: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Coroutine[None, None, None]],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    *,
    carries_packets: bool,
) -> None:
    """Stand between the client and `serve`, beneath any TLS. A tunnel drops its own large packets."""
    conditions = phone.conditions

    def swallowed() -> bool:
        return any(hole.variant == "all" for hole in conditions.all(FaultKind.BLACK_HOLE))

    def deaf() -> bool:
        return swallowed() or bool(conditions.get(FaultKind.SLEEP))

    async def inwards(near: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(_CHUNK_BYTES):
                await conditions.outlast(deaf)
                near.write(data)
                await near.drain()
        await conditions.outlast(deaf)
        near.close()

    async def outwards(near: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError):
            while data := await near.read(_CHUNK_BYTES):
                await conditions.outlast(
                    lambda: swallowed() or (not carries_packets and is_too_large(phone, len(data)))
                )
                writer.write(data)
                await writer.drain()
        await conditions.outlast(swallowed)

    await conditions.outlast(deaf)
    with contextlib.ExitStack() as cleanup:
        near_socket, far_socket = map(cleanup.enter_context, socket.socketpair())
        near_reader, near_writer = await asyncio.open_connection(sock=near_socket)
        cleanup.callback(abort, near_writer.transport)
        far_reader, far_writer = await _accept(far_socket)
        cleanup.callback(abort, far_writer.transport)
        async with asyncio.TaskGroup() as group:
            # The service is first, so that it starts TLS before any byte reaches its plain reader.
            tasks = group.create_task(serve(far_reader, far_writer)), group.create_task(inwards(near_writer))
            await outwards(near_reader)
            for task in tasks:
                task.cancel()


async def _accept(accepted: socket.socket) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """A stream takes the server's side of TLS only if its protocol has a server's callback."""
    reader = asyncio.StreamReader()
    writers: list[asyncio.StreamWriter] = []
    protocol = asyncio.StreamReaderProtocol(reader, lambda _, writer: writers.append(writer))
    await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, accepted)
    return reader, writers[0]


def abort(transport: asyncio.WriteTransport) -> None:
    if transport.get_protocol() is not None:
        transport.abort()
