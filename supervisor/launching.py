"""Starting the app: once at the start, again after a death if that was asked for, or many times in a series."""

import contextlib
from collections.abc import Callable

import trio

from perfowl.protocol import control, events
from perfowl.protocol.commands import LaunchSeries
from perfowl.protocol.control import AppRunning, Done
from perfowl.protocol.errors import PerfowlError, connection_lost
from perfowl.protocol.plan import LaunchMode
from perfowl.protocol.records import LaunchAttempt, Record
from perfowl.protocol.sources import Actor
from perfowl.protocol.values import Failure
from perfowl.supervisor.child import Child
from perfowl.supervisor.crew import Emit
from perfowl.supervisor.pacing import Backoff
from perfowl.supervisor.sources import Sources

_DIED = Failure("app-died", "The app died before its first frame.")


class Launcher:
    def __init__(self, sources: Sources, emit: Emit, record: Callable[[Record], None]) -> None:
        self._sources = sources
        self._emit = emit
        self._record = record
        self.app_died = trio.Event()

    async def attach(self, launched_pid: int | None = None) -> None:
        dvt = self._running(Actor.DVT)
        try:
            # An app that died as it launched is still recorded: that is a result.
            if pid := (await dvt.ask(control.AttachApp(), AppRunning)).pid or launched_pid:
                self._emit(events.Attached(pid))
        except PerfowlError as error:
            dvt.kill(Failure(error.code, error.sentence))
            raise

    async def launch(self, mode: LaunchMode) -> None:
        """And tell the kernel trace what to wait for."""
        traced_pid = None
        if mode is not LaunchMode.ATTACH:
            self._emit(events.LaunchRequested(mode))
            command = control.LaunchApp(kill_existing=mode is LaunchMode.COLD)
            launched = await self._running(Actor.DVT).ask(command, AppRunning)
            assert launched.pid is not None
            self._emit(events.LaunchAcknowledged(launched.pid))
            # The app is launched, so from here a failure is only a gap.
            with contextlib.suppress(PerfowlError):
                await self.attach(launched.pid)
            traced_pid = launched.pid if launched.fresh else None
        if tracer := self._sources.running(Actor.CORE_PROFILE):
            tracer.tell(control.Bind(traced_pid))

    async def activate(self, bundle_id: str) -> None:
        await self._running(Actor.DVT).ask(control.ActivateApp(bundle_id), Done)

    async def relaunch_after_each_death(self) -> None:
        backoff = Backoff(first_s=1, longest_s=60)
        while True:
            await self.app_died.wait()
            await backoff.wait()
            died, self.app_died = self.app_died, trio.Event()
            try:
                command = control.LaunchApp(kill_existing=True, unless_running=True)
                await self._running(Actor.DVT).ask(command, AppRunning)
            except PerfowlError as error:
                self._emit(events.Diagnostic(error.code, error.sentence, Actor.DVT))
                self.app_died = died

    async def run_series(self, series: LaunchSeries) -> None:
        """A launch that fails is recorded as such, and the series goes on."""
        total = series.warmup + series.count
        for number in range(1, total + 1):
            self._pid: int | None = None
            failure = None
            try:
                await self._running(Actor.DVT).ask(control.KillApp(), Done)
                await trio.sleep(series.pause_s)
                await self._traced_launch(number)
            except PerfowlError as error:
                failure = Failure(error.code, error.sentence)
                await trio.sleep(series.pause_s)
            self._record(LaunchAttempt(number, self._pid, failure))
            self._emit(events.LaunchFinished(number, total, failure))

    async def _traced_launch(self, number: int) -> None:
        tracer = self._running(Actor.CORE_PROFILE)
        await tracer.ask(control.TraceLaunch(number), Done)
        try:
            launched = await self._running(Actor.DVT).ask(control.LaunchApp(kill_existing=True), AppRunning)
        except PerfowlError:
            await tracer.ask(control.Bind(None), Done)
            raise
        self._pid, self.app_died = launched.pid, trio.Event()

        async def give_up_on_death() -> None:
            await self.app_died.wait()
            tracer.tell(control.Bind(None))

        async with trio.open_nursery() as watching:
            watching.start_soon(give_up_on_death)
            try:
                await tracer.ask(control.Bind(launched.pid), Done)
                failure = _DIED if self.app_died.is_set() else None
            except PerfowlError as error:
                failure = Failure(error.code, error.sentence)
            watching.cancel_scope.cancel()
        if failure:
            raise PerfowlError(failure.reason, failure.sentence)

    def _running(self, actor: Actor) -> Child:
        if (child := self._sources.running(actor)) is None:
            raise connection_lost()
        return child
