"""The installed apps, the running processes, and which app is in front."""

import itertools
import uuid
from dataclasses import dataclass
from enum import StrEnum

import msgspec

from perfowl.chaos.phone.clock import Clock
from perfowl.chaos.phone.feed import Feed
from perfowl.chaos.phone.truth import Truth
from perfowl.chaos.scenario import Scenario

# In every name and text that belongs to someone else, so that one search finds any leak.
FOREIGN_MARK = "Bystander"
SIGKILL = 9
_SYSTEM_PATHS = {
    "kernel_task": "/mach_kernel",
    "launchd": "/sbin/launchd",
    "SpringBoard": "/System/Library/CoreServices/SpringBoard.app/SpringBoard",
    "backboardd": "/usr/libexec/backboardd",
    "DTServiceHub": "/Developer/Library/PrivateFrameworks/DVTInstrumentsFoundation.framework/DTServiceHub",
}


class State(StrEnum):
    FOREGROUND = "foreground"
    BACKGROUND = "background"
    SUSPENDED = "suspended"
    TERMINATED = "terminated"


class InstalledApp(msgspec.Struct, frozen=True):
    bundle_id: str
    name: str
    executable: str
    version: str
    system: bool = False

    @property
    def folder(self) -> str:
        if self.system:
            return f"/Applications/{self.executable}.app"
        container = str(uuid.uuid5(uuid.NAMESPACE_DNS, self.bundle_id)).upper()
        return f"/private/var/containers/Bundle/Application/{container}/{self.executable}.app"

    @property
    def path(self) -> str:
        """As process lists give it, which is without `/private`."""
        return f"{self.folder}/{self.executable}".removeprefix("/private")


@dataclass(eq=False)
class Process:
    pid: int
    unique_id: int
    name: str
    path: str
    start_ticks: int
    app: InstalledApp | None
    state: State
    end_ticks: int | None = None
    exit_code: int | None = None
    signal: int | None = None

    @property
    def main_thread(self) -> int:
        return self.unique_id * 16 + 1


class Processes:
    def __init__(self, scenario: Scenario, clock: Clock, truth: Truth) -> None:
        self._clock, self._truth = clock, truth
        app = scenario.app
        self.subject = InstalledApp(app.bundle_id, app.name, app.executable, app.version)
        others = [
            InstalledApp(
                f"org.bystander.{name.lower()}", f"{FOREIGN_MARK} {name}", FOREIGN_MARK + name, "3.1"
            )
            for name in ("Notes", "Chat")
        ]
        settings = InstalledApp("com.apple.Preferences", "Settings", "Preferences", "1.0", system=True)
        safari = InstalledApp("com.apple.mobilesafari", "Safari", "MobileSafari", "1.0", system=True)
        self.installed = {app.bundle_id: app for app in (*others, settings, safari, self.subject)}
        self.running: dict[int, Process] = {}
        self.changed: Feed[Process] = Feed()
        self.changes = 0
        self._reserved_pid = app.pid
        self._other_apps, self._count = others, scenario.device.processes
        self.boot()

    def boot(self) -> None:
        """Ids start again, so the app may well get the pid and the unique id that it had before."""
        self.running.clear()
        self.changes += 1
        self._pids = itertools.chain([0, 1], itertools.cycle(range(30, 100_000)))
        self._unique_ids = itertools.count(1000)

        self.system = {name: self._add(name, path) for name, path in _SYSTEM_PATHS.items()}
        for other in self._other_apps:
            self._add(other.executable, other.path, other).state = State.SUSPENDED
        for number in range(len(self.running), self._count):
            self._add(f"{FOREIGN_MARK}{number:03}d", f"/usr/libexec/{FOREIGN_MARK}{number:03}d")
        for process in self.running.values():
            process.start_ticks = self._clock.power_on // 2 + process.unique_id

    def of_app(self, app: InstalledApp) -> Process | None:
        return next((process for process in reversed(self.running.values()) if process.app is app), None)

    def of_subject(self) -> Process | None:
        """The process of the scenario's app."""
        return self.of_app(self.subject)

    def start_app(self, app: InstalledApp, state: State, pid: int | None = None) -> Process:
        if app is self.subject and self._reserved_pid:
            pid, self._reserved_pid = self._reserved_pid, None
        process = self._add(app.executable, app.path, app, pid)
        self._enter(process, state)
        return process

    def start_foreign(self, name: str, pid: int | None = None) -> Process:
        process = self._add(FOREIGN_MARK + name, f"/usr/libexec/{FOREIGN_MARK}{name}", None, pid)
        self._truth.note("foreign-process", pid=process.pid, name=process.name)
        self._enter(process, State.BACKGROUND)
        return process

    def move(self, process: Process, state: State) -> None:
        if process.state not in (state, State.TERMINATED):
            self._enter(process, state)

    def end(
        self, process: Process, cause: str, *, exit_code: int | None = None, signal: int | None = None
    ) -> None:
        if process.state is State.TERMINATED:
            return
        del self.running[process.pid]
        process.end_ticks, process.exit_code, process.signal = self._clock.now, exit_code, signal
        if process.app is self.subject:
            self._truth.note("exit", pid=process.pid, cause=cause, exit_code=exit_code, signal=signal)
        self._enter(process, State.TERMINATED)

    def _add(self, name: str, path: str, app: InstalledApp | None = None, pid: int | None = None) -> Process:
        while pid is None or pid in self.running or pid == self._reserved_pid:
            pid = next(self._pids)
        process = Process(pid, next(self._unique_ids), name, path, self._clock.now, app, State.BACKGROUND)
        self.running[pid] = process
        return process

    def _enter(self, process: Process, state: State) -> None:
        if state is State.FOREGROUND:
            for other in list(self.running.values()):
                if other is not process and other.state is State.FOREGROUND:
                    self._enter(other, State.BACKGROUND)
        process.state = state
        self.changes += 1
        if process.app is self.subject:
            self._truth.note("app-state", pid=process.pid, unique_id=process.unique_id, state=state)
        self.changed.tell(process)
