"""Launches the app and follows it through background, death and relaunch.

Three things tell of the app, in any order: notifications, the exit callback and the process list. Only the
list says whether it is in front, and only the other two say when something happened.
"""

import posixpath
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import anyio
import msgspec

from perfowl.actors.archives import ArchiveError, find_process
from perfowl.actors.device_errors import RefusedError, device_call
from perfowl.actors.dvt.clock import DeviceClock
from perfowl.actors.instruments import Instruments, Invocation, Service, integer, number
from perfowl.actors.outbox import Outbox
from perfowl.actors.source import Feed
from perfowl.protocol.control import AppProcess, AppRunning, LaunchApp
from perfowl.protocol.device import App
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.records import (
    AppExit,
    AppFollowed,
    AppLaunched,
    AppNotice,
    AppPoll,
    AppState,
    Reading,
)
from perfowl.protocol.sources import Source

POLL_S = 2.0
# The list is some 70 KB. If no metric asks whether the app is in front, it only backs up the other two
# tellers, and is read at every fifth poll. The clock is still mapped at each.
_POLLS_A_LIST = 5
# The list can trail a notification, so an app that is not yet in front is looked at again this soon.
_FOLLOW_UPS_S = (0.1, 0.2, 0.4)
# A death is told twice within moments. Waiting for both dates it exactly.
_SETTLE_S = 0.02
_LAUNCH = "launchSuspendedProcessWithDevicePath:bundleIdentifier:environment:arguments:options:"
_LAUNCH_ANSWER_S = 30
# The phone's passing refusal: its screen is locked, or the old process is still exiting.
_NOT_NOW = 2
_LAUNCH_TRIES = 4
_SIGKILL = 9
_STATES = {
    "Foreground Running": AppState.FOREGROUND,
    "Background Running": AppState.BACKGROUND,
    "Background Task Suspended": AppState.SUSPENDED,
    "Suspended": AppState.SUSPENDED,
    "Terminated": AppState.NOT_RUNNING,
}


def _counts(host_ns: int, *, exits: int = 0, memory_warnings: int = 0) -> Reading:
    return Reading(Source.LIFECYCLE, host_ns, {"exits": exits, "memoryWarnings": memory_warnings})


class Lifecycle:
    def __init__(
        self,
        app: App,
        instruments: Instruments,
        services: tuple[Service, Service, Service],
        outbox: Outbox,
        on_change: Callable[[AppProcess], None],
        *,
        needs_foreground: bool,
    ) -> None:
        self.app = app
        self._instruments = instruments
        self._device_info, self._control, self._notifications = services
        self._control.on_push = self._notifications.on_push = self._on_push
        self._outbox = outbox
        self._on_change = on_change
        self.clock = DeviceClock(self._device_info)
        self._current: AppProcess | None = None
        self._checked = False
        self._ended: deque[AppProcess] = deque(maxlen=4)
        self._unclaimed: deque[tuple[int, int, AppState]] = deque(maxlen=32)
        self._numbered = 0
        # The pid that we last killed.
        self._doomed: int | None = None
        self._news = 0
        self._wake = anyio.Event()
        self._attached = anyio.Event()
        self._looking = anyio.Lock()
        self._in_front = False
        self._needs_foreground = needs_foreground
        self._polls_unlisted = 0

    @property
    def process(self) -> AppProcess | None:
        """The app's live process, once its identity has been checked."""
        return self._current if self._checked else None

    @property
    def ever_followed(self) -> bool:
        return self._attached.is_set() and bool(self._checked or self._ended)

    async def running_pid(self) -> int | None:
        return (
            integer(await self._control.call("processIdentifierForBundleIdentifier:", self.app.bundle_id))
            or None
        )

    async def launch(self, command: LaunchApp) -> AppRunning:
        async with self._looking:
            before, kill_existing = await self.running_pid(), command.kill_existing
            if before and command.unless_running:
                return AppRunning(before, fresh=False)
            self._unclaimed.clear()
            requested_ns = time.monotonic_ns()
            self._doomed = before if kill_existing else None
            try:
                pid = await self._request_launch(self.app.bundle_id, kill_existing)
            except PerfowlError:
                self._doomed = None
                raise
            fresh = pid != before
            self._outbox.put(AppLaunched(pid, fresh, requested_ns, time.monotonic_ns()))
            if before and fresh and kill_existing and not self._known(before, dead_too=True):
                self._killed_unfollowed(before, requested_ns)
            elif self._current and self._current.pid != pid:
                self._end(self._current)
            if self._current is None or self._current.pid != pid:
                await self._follow(pid, None)
        return AppRunning(pid, fresh)

    async def activate(self, bundle_id: str) -> None:
        """Another app's launch is not recorded. It shows only as this one leaving the front."""
        if bundle_id == self.app.bundle_id:
            await self.launch(LaunchApp(kill_existing=False))
        else:
            await self._request_launch(bundle_id, kill_existing=False)
        self._wake.set()

    async def kill(self) -> None:
        async with self._looking:
            if (pid := await self.running_pid()) is None:
                return
            self._doomed, host_ns = pid, time.monotonic_ns()
            # `killPid:` takes no reply, and can be lost.
            await self._control.call("sendSignal:toPid:", _SIGKILL, pid)
            if not self._known(pid, dead_too=True):
                self._killed_unfollowed(pid, host_ns)
            with device_call("the kill"):
                while await self.running_pid() == pid:  # noqa: ASYNC110
                    await anyio.sleep(_SETTLE_S)

    def _killed_unfollowed(self, pid: int, host_ns: int) -> None:
        self._outbox.put(AppExit(None, pid, host_ns, by_recorder=True))
        self._count(host_ns, exits=1)

    async def attach(self, earlier: AppProcess | None) -> AppRunning:
        """`earlier` is the last process that a dvt actor before this one followed."""
        if earlier and self._current is None:
            self._numbered = earlier.number
            if earlier.pid:
                self._current, self._checked = earlier, earlier.started_unix_s is not None
                await self._observe_exit(earlier.pid)
        pid = self._current.pid if self._current else None
        await self._poll()
        self._attached.set()
        self._wake.set()
        return AppRunning(self._current.pid if self._current else pid, fresh=False)

    async def run(self, feed: Feed) -> None:
        await self._map_clock()
        await self._notifications.call("setApplicationStateNotificationsEnabled:", True)
        await self._notifications.call("setMemoryNotificationsEnabled:", True)
        feed.started()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._wake_on, feed.stopping)
            tasks.start_soon(self._fail_when_closed)
            waits: list[float] = []
            while True:
                following_up = bool(waits) and not self._in_front
                with anyio.move_on_after(waits.pop(0) if following_up else POLL_S):
                    await self._wake.wait()
                    waits = list(_FOLLOW_UPS_S)
                last = feed.stopping.is_set()
                routine = not (self._wake.is_set() or last or following_up)
                if self._wake.is_set() and not last:
                    await anyio.sleep(_SETTLE_S)
                    last = feed.stopping.is_set()
                self._wake = anyio.Event()
                if self._attached.is_set():
                    await self._poll_and_count(feed, routine=routine)
                else:
                    await self._map_clock()
                if last:
                    tasks.cancel_scope.cancel()
                    return

    def doubt(self) -> None:
        """Another channel has seen something that suggests a look."""
        self._wake.set()

    async def _wake_on(self, event: anyio.Event) -> None:
        await event.wait()
        self._wake.set()

    async def _fail_when_closed(self) -> None:
        # Its pushes go elsewhere, so only the end of the channel arrives here.
        await self._notifications.next(within_s=float("inf"))

    async def _request_launch(self, bundle_id: str, kill_existing: bool) -> int:
        # The phone tests both options for an explicit false.
        options = {"StartSuspendedKey": False, "KillExisting": kill_existing}
        for tries_left in reversed(range(_LAUNCH_TRIES)):
            try:
                reply = await self._control.call(
                    _LAUNCH, "", bundle_id, {}, [], options, within_s=_LAUNCH_ANSWER_S
                )
            except RefusedError as error:
                if error.number != _NOT_NOW or not tries_left:
                    break
                await anyio.sleep(0.5)
            else:
                if pid := integer(reply):
                    return pid
                break
        raise PerfowlError(
            "launch-refused",
            f"The phone would not launch {bundle_id}; unlock it, and check that the app opens by hand.",
        )

    async def _map_clock(self) -> None:
        self._outbox.put(await self.clock.read())

    async def _poll_and_count(self, feed: Feed, *, routine: bool) -> None:
        self._polls_unlisted += 1
        if routine and self.process and not self._needs_foreground and self._polls_unlisted < _POLLS_A_LIST:
            # Neither is news, so they go with the next sample.
            self._outbox.hold(await self.clock.read())
            self._outbox.hold(_counts(feed.now_ns()))
        else:
            await self._poll()
            self._count(feed.now_ns())

    async def _poll(self) -> None:
        async with self._looking:
            self._polls_unlisted = 0
            # A list that a change overtook could show the state on either side of it.
            for _ in range(3):
                news = self._news
                self._outbox.hold(begin := await self.clock.read())
                self._in_front = await self._look()
                self._outbox.put(end := await self.clock.read())
                if news == self._news:
                    process = self._current.number if self._current else None
                    self._outbox.put(AppPoll(begin.ticks, end.ticks, process, self._in_front))
                    return

    async def _look(self) -> bool:
        """Bring the followed process up to date with the list. Returns whether it is in front."""
        listing = await self._instruments.archived_reply(self._device_info, "runningProcesses")
        if current := self._current:
            entry = self._entry(listing, current.pid)
            if entry and (not self._checked or entry[0] == current.started_unix_s):
                if not self._checked:
                    self._current = msgspec.structs.replace(current, started_unix_s=entry[0])
                    self._checked = True
                    self._on_change(self._current)
                return entry[1]
            # A new process is listed as xpcproxy until its last exec.
            if not self._checked and await self.running_pid() == current.pid:
                return False
            self._end(current)
        pid = await self.running_pid()
        entry = self._entry(listing, pid) if pid else None
        if not pid or not entry or any((pid, entry[0]) == (p.pid, p.started_unix_s) for p in self._ended):
            return False
        await self._follow(pid, entry)
        return entry[1]

    def _entry(self, listing: bytes, pid: int) -> tuple[float | None, bool] | None:
        """When that process started and whether it is in front, if it is the app."""
        try:
            entry = find_process(listing, pid)
        except ArchiveError as error:
            raise PerfowlError(
                "bad-stream", f"The phone's process list could not be read: {error}"
            ) from error
        if not entry or not self._names_app(
            entry.get("name"), entry.get("realAppName"), entry.get("bundleIdentifier")
        ):
            return None
        return number(entry.get("startDate")), bool(entry.get("foregroundRunning"))

    def _names_app(self, *names: object) -> bool:
        own = (self.app.executable, self.app.bundle_id)
        return any(isinstance(name, str) and posixpath.basename(name) in own for name in names)

    async def _follow(self, pid: int, entry: tuple[float | None, bool] | None) -> None:
        self._numbered += 1
        self._current = process = AppProcess(self._numbered, pid, entry[0] if entry else None)
        self._checked = entry is not None
        self._doomed = None if self._doomed == pid else self._doomed
        self._outbox.put(AppFollowed(process.number, pid))
        self._on_change(process)
        unclaimed, self._unclaimed = self._unclaimed, deque(maxlen=self._unclaimed.maxlen)
        for noticed_pid, ticks, state in unclaimed:
            if noticed_pid == pid:
                self._notice(process, ticks, state)
        await self._observe_exit(pid)

    async def _observe_exit(self, pid: int) -> None:
        try:
            await self._control.call("startObservingPid:", pid)
        except RefusedError:
            # It may be dead already. The list and the notifications still tell of a death, if not of its cause.
            self._wake.set()

    def _end(self, process: AppProcess, **cause: Any) -> None:
        """Each teller of a death adds what it knows. It is counted once."""
        host_ns = time.monotonic_ns()
        if self._current and self._current.number == process.number:
            self._ended.append(self._current)
            self._current, self._checked = None, False
            self._count(host_ns, exits=1)
            self._on_change(AppProcess(process.number, 0, None))
        self._outbox.put(
            AppExit(process.number, process.pid, host_ns, by_recorder=process.pid == self._doomed, **cause)
        )

    def _count(self, host_ns: int, **counts: int) -> None:
        self._outbox.offer(Source.LIFECYCLE, _counts(host_ns, **counts))

    def _notice(self, process: AppProcess, ticks: int, state: AppState) -> None:
        self._outbox.put(AppNotice(process.number, ticks, state))
        if state is AppState.NOT_RUNNING:
            self._end(process, ticks=ticks)

    def _known(self, pid: int | None, *, dead_too: bool) -> AppProcess | None:
        known = [self._current, *(reversed(self._ended) if dead_too else ())]
        return next((process for process in known if process and process.pid == pid), None)

    def _on_push(self, push: object) -> None:
        match push:
            case Invocation("applicationStateNotification:", [dict() as notice, *_]):
                pid, ticks = integer(notice.get("pid")), integer(notice.get("mach_absolute_time"))
                state = _STATES.get(str(notice.get("state_description")), AppState.UNKNOWN)
                named = self._names_app(notice.get("execName"), notice.get("displayID"))
                process = self._known(pid, dead_too=named and state is AppState.NOT_RUNNING)
                if pid is None or not (process or named):
                    return
                if ticks is not None and process:
                    self._notice(process, ticks, state)
                elif ticks is not None and state is not AppState.NOT_RUNNING:
                    self._unclaimed.append((pid, ticks, state))
            case Invocation("processWithPID:terminatedWithExitCode:orCrashingSignal:", [pid, code, signal]):
                if not (process := self._known(integer(pid), dead_too=True)):
                    return
                self._end(process, exit_code=integer(code), signal=integer(signal) or None)
            case Invocation("memoryLevelNotification:", [dict() as notice, *_]):
                # A pid of -1 is the whole system, of which every app is warned.
                pid = integer(notice.get("pid"))
                if self._current and pid in (-1, self._current.pid):
                    self._count(time.monotonic_ns(), memory_warnings=1)
                return
            case _:
                return
        self._news += 1
        self._wake.set()
