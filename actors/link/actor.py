"""Reaches the phone, and gives each source a plain byte stream to Instruments over a Unix socket."""

import asyncio
import contextlib
from functools import partial

import anyio
from pymobiledevice3.service_connection import ServiceConnection
from pymobiledevice3.services.diagnostics import DiagnosticsService

from perfowl.actors.device_errors import device_call
from perfowl.actors.link import battery
from perfowl.actors.link.crash_reports import CrashReports
from perfowl.actors.link.phone import find_app, installed_apps, open_instruments, reach
from perfowl.actors.link.survey import survey
from perfowl.actors.logs import log
from perfowl.actors.post import Post
from perfowl.actors.source import SourceActor, Stream
from perfowl.protocol.control import (
    AppFound,
    CheckLink,
    Command,
    Connect,
    Connected,
    FindApp,
    Installed,
    Investigate,
    ListInstalled,
    Outcome,
    Prepare,
    Survey,
    Surveyed,
)
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.records import Limitation
from perfowl.protocol.sources import Source

# Connections opened in quick succession fail now and then.
_SPACING_S = 0.3
_OPEN_TRIES = 2
_CHECK_S = 3
_CHUNK_BYTES = 1 << 20


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, both: anyio.CancelScope) -> None:
    with contextlib.suppress(OSError):
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
    both.cancel()


class Link(SourceActor):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        # Never unwound: the supervisor ends the process, and the phone sees its connections close.
        self._cleanup = contextlib.AsyncExitStack()
        self._opening = anyio.Lock()
        self._opened_at = 0.0
        self._unused: list[ServiceConnection] = []
        self._reports: CrashReports | None = None

    async def handle(self, command: Command) -> Outcome | None:
        match command:
            case Connect():
                self._phone = await reach(command.udid, command.tunneld, self._cleanup)
                # Opened now, so that a phone without Instruments is refused here and with its own sentence.
                self._unused.append(await self._open())
                self._server = await asyncio.start_unix_server(self._accept, command.socket_path)
                return Connected(self._phone.device)
            case Survey():
                return Surveyed(await survey(command.known))
            case ListInstalled():
                return Installed(await installed_apps(self._phone.services))
            case FindApp():
                return AppFound(await find_app(self._phone.services, command.bundle_id))
            case CheckLink():
                # A fresh connection, since the phone closes an idle one on a link that is sound.
                with device_call("a check of the link", _CHECK_S):
                    async with DiagnosticsService(self._phone.services):
                        pass
            case Investigate():
                if self._reports:
                    self._reports.expect_report()
            case _:
                return await super().handle(command)
        return None

    async def prepare(self, command: Prepare) -> tuple[list[Stream], list[Limitation]]:
        plan, services, streams = command.plan, self._phone.services, []
        self._reports = None
        if fields := plan.fields(Source.BATTERY):
            streams.append(Stream((Source.BATTERY,), partial(battery.run, fields, services)))
        if plan.metrics(Source.CRASH_REPORTS):
            self._reports = CrashReports(services, command.app, self)
            streams.append(Stream((Source.CRASH_REPORTS,), self._reports.run))
        return streams, []

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.post.start_soon(partial(self._relay, reader, writer))

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            try:
                phone = self._unused.pop() if self._unused else await self._open()
            except PerfowlError as error:
                log.warning("no Instruments connection: %s", error.sentence)
                return
            with contextlib.closing(phone.writer):
                async with anyio.create_task_group() as pumps:
                    pumps.start_soon(_pump, reader, phone.writer, pumps.cancel_scope)
                    pumps.start_soon(_pump, phone.reader, writer, pumps.cancel_scope)

    async def _open(self) -> ServiceConnection:
        async with self._opening:
            tries_left = _OPEN_TRIES
            while True:
                await anyio.sleep_until(self._opened_at + _SPACING_S)
                try:
                    return await open_instruments(self._phone.services)
                except PerfowlError as error:
                    tries_left -= 1
                    if not tries_left or error.code != "connection-lost":
                        raise
                finally:
                    self._opened_at = anyio.current_time()


def create(post: Post) -> Link:
    return Link(post)
