"""processcontrol: launching, signalling, and word of an observed process's end."""

from typing import Annotated, Any

import msgspec

from perfowl.chaos.instruments.channel import SERVICES, Channel, Refusal, selector
from perfowl.chaos.phone.processes import SIGKILL, Process, State
from perfowl.chaos.scenario import FaultKind

_DOMAIN = "com.apple.dt.deviceprocesscontrolservice"
_WANTS_EXITS = "com.apple.instruments.client.processcontrol.capability.terminationCallback"
# Darwin's numbers, which are not the host's.
_SIGSTOP, _SIGCONT = 17, 19
_HARMLESS_SIGNALS = {0, 16, 20, 23, 28, 29}


class LaunchOptions(msgspec.Struct, frozen=True):
    """The phone takes either as true unless it is plainly false."""

    suspended: bool = msgspec.field(default=True, name="StartSuspendedKey")
    kill_existing: bool = msgspec.field(default=True, name="KillExisting")


class ProcessControl(Channel):
    IDENTIFIER = SERVICES + "processcontrol"
    NAME = "process-control"

    def opened(self) -> None:
        self._processes = self.phone.processes
        self._observed: set[Process] = set()
        self._launched: Process | None = None
        self.running.callback(self._processes.changed.listen(self._report_exit))
        self.running.callback(self.phone.launcher.finished.listen(self._forward_output))

    @selector("launchSuspendedProcessWithDevicePath:bundleIdentifier:environment:arguments:options:")
    def launch(
        self, _path: Any, bundle_id: str, _environment: Any, _argv: Any, options: LaunchOptions
    ) -> int:
        app = self._processes.installed.get(bundle_id)
        failed = f"Request to launch {bundle_id} failed."
        if app is None:
            raise Refusal(f"{failed} The application is unknown to FrontBoard.", _DOMAIN, 1)
        if self.phone.scenario.device.locked or self.conditions.strikes(FaultKind.LAUNCH_REFUSED, 1):
            self.note("launch-refused", bundle_id=bundle_id)
            raise Refusal(f"{failed} The request was denied by SpringBoard.", _DOMAIN, 2)
        if existing := self._processes.of_app(app):
            if not options.kill_existing:
                self.phone.launcher.activate(existing)
                return existing.pid
            self._processes.end(existing, "killed", signal=SIGKILL)
        self._launched = self.phone.launcher.launch(app, suspended=options.suspended)
        return self._launched.pid

    @selector("processIdentifierForBundleIdentifier:")
    def pid_of(self, bundle_id: str) -> int:
        app = self._processes.installed.get(bundle_id)
        process = self._processes.of_app(app) if app else None
        return process.pid if process else 0

    @selector("sendSignal:toPid:")
    def signal(self, signal: Annotated[int, msgspec.Meta(ge=0, le=31)], pid: int) -> None:
        process = self._processes.running.get(pid)
        if process is None or process in self._processes.system.values() or signal in _HARMLESS_SIGNALS:
            return
        if signal == _SIGSTOP:
            self._processes.move(process, State.SUSPENDED)
        elif signal != _SIGCONT:
            self._processes.end(process, "killed", signal=signal)
        elif process.state is State.SUSPENDED:
            self.phone.launcher.activate(process)

    @selector("killPid:")
    def kill(self, pid: int) -> None:
        self.signal(SIGKILL, pid)

    @selector("suspendPid:")
    def suspend(self, pid: int) -> None:
        self.signal(_SIGSTOP, pid)

    @selector("resumePid:")
    def resume(self, pid: int) -> None:
        self.signal(_SIGCONT, pid)

    @selector("startObservingPid:")
    def observe(self, pid: int) -> None:
        if process := self._processes.running.get(pid):
            self._observed.add(process)

    @selector("stopObservingPid:")
    def stop_observing(self, pid: int) -> None:
        self._observed = {process for process in self._observed if process.pid != pid}

    def _report_exit(self, process: Process) -> None:
        if process.state is State.TERMINATED and process in self._observed:
            self._observed.remove(process)
            if self.connection.client_capabilities.get(_WANTS_EXITS):
                name = "processWithPID:terminatedWithExitCode:orCrashingSignal:"
                self.invoke(name, process.pid, process.exit_code, process.signal)

    def _forward_output(self, process: Process) -> None:
        if process is self._launched:
            line = f"{process.name}[{process.pid}:{process.main_thread}] finished launching\n"
            unix_us = int(self.clock.unix(self.clock.now) * 1e6)
            self.invoke("outputReceived:fromProcess:atTime:", line, process.pid, unix_us)
