"""Serving the workbench on loopback until it is told to stop, and saving what is recording before it does."""

import contextlib
import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import trio

from perfowl.protocol.errors import InputError
from perfowl.supervisor.controller import Setting
from perfowl.supervisor.crew import Emit
from perfowl.viewer.page import WORKBENCH_SCRIPTS, build_page
from perfowl.workbench.connections import serve_connections
from perfowl.workbench.guard import Guard
from perfowl.workbench.phones import Phones
from perfowl.workbench.routes import make_app

LOOPBACK = "127.0.0.1"
# A browser remembers the chosen charts for one port, so the same is used whenever it is free.
USUAL_PORT = 8737


def listen(port: int | None) -> socket.socket:
    if port is None:
        with contextlib.suppress(InputError):
            return listen(USUAL_PORT)
        return listen(0)
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        sentence = (
            f"Port {port} cannot be used ({error.strerror}); name another with --port, or leave it out."
        )
        raise InputError("port-in-use", sentence) from error


class Workbench:
    def __init__(self, root: Path, listener: socket.socket) -> None:
        self._root, self._listener = root, listener
        self._port: int = listener.getsockname()[1]
        self._token = secrets.token_urlsafe(24)
        self.address = f"http://{LOOPBACK}:{self._port}/?token={self._token}"

    async def serve(
        self, setting: Setting, emit: Emit, on_ready: Callable[[Callable[[str], None]], None]
    ) -> None:
        """`on_ready` is given the function that stops it, which takes the cause."""
        page, stopped = build_page(WORKBENCH_SCRIPTS, connects=True), trio.Event()
        async with trio.open_nursery() as serving:
            async with trio.open_nursery() as controllers:
                phones = Phones(controllers, setting, self._root, emit)
                app = make_app(self._root, phones, page)
                guarded = Guard(app, token=self._token, port=self._port, policy=page.policy)
                serving.start_soon(serve_connections, guarded, self._listener)

                def stop(cause: str) -> None:
                    phones.close(cause)
                    stopped.set()

                on_ready(stop)
                await stopped.wait()
            serving.cancel_scope.cancel()
