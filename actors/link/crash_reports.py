"""Watches the phone's report folder for new reports of the app. Other apps' reports are never fetched."""

import time
from collections import Counter

import anyio
from pymobiledevice3.exceptions import AfcException
from pymobiledevice3.lockdown import LockdownClient
from pymobiledevice3.lockdown_service_provider import LockdownServiceProvider
from pymobiledevice3.service_connection import ServiceConnection
from pymobiledevice3.services.afc import AfcService
from pymobiledevice3.services.crash_reports import CrashReportsManager

from perfowl.actors.device_errors import device_call
from perfowl.actors.link.ips import UnreadableError, read_report
from perfowl.actors.source import Feed, SourceActor
from perfowl.protocol.control import Handover
from perfowl.protocol.device import App
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.records import IncidentKind, Loss, Reading
from perfowl.protocol.sources import Source

_POLL_S = 5
_EAGER_POLL_S, _EAGER_NS = 0.5, 15 * SECOND_NS
_LAST_LOOK_S = 1
_CONNECT_S = 2
_REPORT_LIMIT_BYTES = 16 << 20
_READ_TRIES = 3
_COUNTED_AS = {
    IncidentKind.CRASH: "crashes",
    IncidentKind.WATCHDOG: "crashes",
    IncidentKind.JETSAM: "jetsams",
    IncidentKind.RESOURCE: "resourceReports",
}


class CrashReports:
    def __init__(self, services: LockdownServiceProvider, app: App, actor: SourceActor) -> None:
        self._services = services
        self._app = app
        self._actor = actor
        self._failed_reads: Counter[str] = Counter()
        self._eager_until_ns = 0
        self._resting = anyio.CancelScope()
        # The names that need no look: those there at the start, and those already read.
        self._known: set[str] | None = None

    def expect_report(self) -> None:
        self._eager_until_ns = time.monotonic_ns() + _EAGER_NS
        self._resting.cancel()

    async def run(self, feed: Feed) -> None:
        folder = CrashReportsManager(self._services)
        try:
            await self._look(folder, feed)
            feed.started()
            while not feed.stopping.is_set():
                with anyio.CancelScope() as self._resting:
                    await feed.rest(_EAGER_POLL_S if time.monotonic_ns() < self._eager_until_ns else _POLL_S)
                # A report may come late or never, so the stop does not wait long for one.
                with anyio.move_on_after(_LAST_LOOK_S if feed.stopping.is_set() else None):
                    await self._look(folder, feed)
        finally:
            with device_call("closing the report folder"):
                await folder.aclose()

    async def _look(self, folder: CrashReportsManager, feed: Feed) -> None:
        with device_call("the report folder"):
            # The mover answers once new reports are in the folder. The manager's own `flush` never closes it.
            mover = await self._connect(folder.crash_mover_service_name)
            try:
                await mover.recvall(len(b"ping\0"))
            finally:
                await mover.close()
            listed = await folder.afc.listdir("/")
        names = {name for name in listed if name.startswith("JetsamEvent") or self._app.executable in name}
        known = self._known
        if known is None:
            inherited = self._actor.handover.known_reports
            known = self._know(names if inherited is None else set(inherited))
        counts = dict.fromkeys(_COUNTED_AS.values(), 0)
        for name in sorted(names - known):
            try:
                report = read_report(await self._fetch(folder.afc, name), self._app, feed.now_ns())
            except UnreadableError:
                self._failed_reads[name] += 1
                if self._failed_reads[name] < _READ_TRIES:
                    continue
                feed.put(Loss(Source.CRASH_REPORTS, "unreadable-report", 1))
            else:
                if report:
                    counts[_COUNTED_AS[report.verdict]] += 1
                    feed.offer(Source.CRASH_REPORTS, report)
            known = self._know(known | {name})
        feed.read(Reading(Source.CRASH_REPORTS, feed.now_ns(), dict(counts)))

    async def _connect(self, name: str) -> ServiceConnection:
        """The tunnel's stack now and then closes without a FIN, takes the same port for the next connection,
        and hangs there. While it does, another try gets another port."""
        for _ in range(0 if isinstance(self._services, LockdownClient) else 2):
            with anyio.move_on_after(_CONNECT_S):
                return await self._services.start_lockdown_service(name)
        return await self._services.start_lockdown_service(name)

    def _know(self, names: set[str]) -> set[str]:
        self._known = names
        self._actor.post.tell_soon(Handover(known_reports=sorted(names)))
        return names

    @staticmethod
    async def _fetch(afc: AfcService, name: str) -> bytes:
        with device_call("fetching a report"):
            try:
                if (await afc.stat(f"/{name}"))["st_size"] > _REPORT_LIMIT_BYTES:
                    raise UnreadableError
                return bytes(await afc.get_file_contents(f"/{name}"))
            except AfcException as error:
                raise UnreadableError from error
