"""Hypercorn's trio server, one connection at a time, so that no connection can hold up or end the rest.

`hypercorn.trio.serve` shields its sends from cancellation: a client that stops reading would keep its answer
in memory, and the process alive, for ever. It also lets one connection's failure cancel all that surrounds it.
"""

import socket
import sys
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from starlette.types import ASGIApp

# Well under the 256 files that macOS lets a process open, which the recordings need too.
MOST_CONNECTIONS = 128
STALLED_S = 30


class _ImpatientStream:
    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream
        self.socket, self.receive_some = stream.socket, stream.receive_some
        self.send_eof, self.aclose = stream.send_eof, stream.aclose

    async def send_all(self, data: bytes) -> None:
        with trio.move_on_after(STALLED_S):
            return await self._stream.send_all(data)
        self.socket.close()
        raise trio.BrokenResourceError


async def serve_connections(app: ASGIApp, listener: socket.socket) -> None:
    config, context, open_count = Config(), WorkerContext(None), 0
    # An access log would hold the token.
    config.accesslog, config.loglevel, config.include_server_header = None, "WARNING", False
    # Room for the longest list of sessions to compare.
    config.h11_max_incomplete_size = 1 << 18

    async def close_when_cancelled(stream: trio.SocketStream) -> None:
        async with stream:
            await trio.sleep_forever()

    async def serve(stream: trio.SocketStream) -> None:
        nonlocal open_count
        if open_count >= MOST_CONNECTIONS:
            return
        open_count += 1
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(close_when_cancelled, stream)
                impatient = cast(Any, _ImpatientStream(stream))
                await TCPServer(ASGIWrapper(cast(Any, app)), config, context, cast(Any, {}), impatient).run()
                nursery.cancel_scope.cancel()
        except* Exception as errors:
            # Only the kinds are named, since a message could quote the request and its token.
            kinds = ", ".join(type(error).__name__ for error in errors.exceptions)
            print(f"perfowl: a connection failed ({kinds}); the workbench goes on.", file=sys.stderr)
        finally:
            open_count -= 1

    await trio.serve_listeners(serve, [trio.SocketListener(trio.socket.from_stdlib_socket(listener))])
