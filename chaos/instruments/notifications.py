"""mobilenotifications: changes of app state, and memory warnings."""

import itertools

from perfowl.chaos.instruments.archive import date
from perfowl.chaos.instruments.channel import SERVICES, Channel, selector
from perfowl.chaos.phone.processes import Process, State
from perfowl.chaos.scenario import FaultKind

# The code and the description up to iOS 18, and the description from iOS 26, which does not tell the front.
STATES = {
    State.TERMINATED: (1, "Terminated", "Terminated"),
    State.SUSPENDED: (2, "Background Task Suspended", "Suspended"),
    State.BACKGROUND: (4, "Background Running", "Running"),
    State.FOREGROUND: (8, "Foreground Running", "Running"),
}
_BURST = 300


class Notifications(Channel):
    IDENTIFIER = SERVICES + "mobilenotifications"
    NAME = "notifications"

    def opened(self) -> None:
        self._wants_states = self._wants_warnings = False
        self.running.callback(self.phone.processes.changed.listen(self._send_state))
        self.running.callback(self.phone.memory_warnings.listen(self._send_warning))

    @selector("setApplicationStateNotificationsEnabled:")
    def enable_states(self, enabled: bool) -> None:
        """One event for each running process goes out ahead of the reply."""
        self._wants_states = enabled
        processes = list(self.phone.processes.running.values())
        if fault := self.conditions.get(FaultKind.NOTIFICATION_BURST):
            others = itertools.cycle([p for p in processes if p.app is not self.phone.processes.subject])
            count = _BURST if fault.count is None else fault.count
            processes += itertools.islice(others, max(0, count - len(processes)))
        for process in processes:
            self._send_state(process)

    @selector("setMemoryNotificationsEnabled:")
    def enable_warnings(self, enabled: bool) -> None:
        self._wants_warnings = enabled

    def _send_state(self, process: Process) -> None:
        if not self._wants_states:
            return
        code, old_description, new_description = STATES[process.state]
        event: dict[str, object] = {
            "pid": process.pid,
            "appName": process.app.name if process.app else process.name,
            "mach_absolute_time": self.clock.now,
        }
        if self.phone.scenario.ios_version >= (26,):
            event |= {"execName": process.path, "state_description": new_description}
        else:
            event |= {
                "execName": process.name,
                "displayID": process.app.bundle_id if process.app else process.name,
                "timestamp": date(self.clock.unix(self.clock.now)),
                "state": code,
                "state_description": old_description,
                "elevated_state": code,
                "elevated_state_description": old_description,
            }
        self.invoke("applicationStateNotification:", event | self.unknown_fields())

    def _send_warning(self, pid: int) -> None:
        if self._wants_warnings:
            now = self.clock.now
            event = {
                "code": 1,
                "pid": pid,
                "mach_absolute_time": now,
                "timestamp": date(self.clock.unix(now)),
            }
            self.invoke("memoryLevelNotification:", event | self.unknown_fields())
