"""The crash report folder. An .ips file is one line of JSON and then a body."""

import json
import uuid
from typing import Any

from perfowl.chaos.phone.clock import Clock
from perfowl.chaos.phone.processes import FOREIGN_MARK, SIGKILL, InstalledApp, Process, Processes, State
from perfowl.chaos.phone.truth import Truth
from perfowl.chaos.phone.usage import Usage
from perfowl.chaos.scenario import Scenario

_EXCEPTIONS = {
    4: ("EXC_BAD_INSTRUCTION", "SIGILL", "Illegal instruction: 4"),
    5: ("EXC_BREAKPOINT", "SIGTRAP", "Trace/BPT trap: 5"),
    6: ("EXC_CRASH", "SIGABRT", "Abort trap: 6"),
    SIGKILL: ("EXC_CRASH", "SIGKILL", "Killed: 9"),
    10: ("EXC_BAD_ACCESS", "SIGBUS", "Bus error: 10"),
    11: ("EXC_BAD_ACCESS", "SIGSEGV", "Segmentation fault: 11"),
}
# Variant: bug type, file name's tag, event, and the line that says what was used.
_RESOURCES = {
    "wakeups": ("142", "wakeups", "wakeups", "Wakeups: 45001 wakeups over the last 112 seconds"),
    "cpu": ("202", "cpu", "cpu usage", "CPU: 90 seconds cpu time over 104 seconds (87% cpu average)"),
    "disk-writes": ("145", "diskwrites", "disk writes", "Writes: 1073.75 MB of file backed memory dirtied"),
}
_WATCHDOG = {
    "namespace": "FRONTBOARD",
    "code": 0x8BADF00D,
    "flags": 6,
    "reasons": ["scene-update watchdog transgression: exhausted real (wall clock) time allowance of 10.00 s"],
}


class Reports:
    def __init__(
        self, scenario: Scenario, clock: Clock, truth: Truth, processes: Processes, usage: Usage
    ) -> None:
        self._scenario, self._clock, self._truth = scenario, clock, truth
        self._processes, self._usage = processes, usage
        self._os_version = f"iPhone OS {scenario.ios} (Virtual)"
        self._written = 0
        self.files: dict[str, bytes] = {}

    def leave_old_reports(self) -> None:
        """A phone in use has reports from before the recording, of this app and of others."""
        then = self._clock.now - min(self._clock.ticks(seconds=7200), self._clock.now // 4)
        other = InstalledApp("org.bystander.mail", f"{FOREIGN_MARK} Mail", f"{FOREIGN_MARK}Mail", "3.1")
        for pid, app in enumerate((self._processes.subject, other), 20):
            process = Process(pid, pid, app.executable, app.path, then // 2, app, State.TERMINATED)
            self._file(*self._crash(process, 6, then))

    def crash(self, process: Process, signal: int, after_ns: int) -> None:
        """SIGKILL stands for the watchdog, the only sender of it that leaves a crash report."""
        what = "watchdog" if signal == SIGKILL else "crash"
        self._deliver(what, process, after_ns, *self._crash(process, signal, self._clock.now))

    def jetsam(self, victim: Process, after_ns: int) -> None:
        """Every process is listed. Only the victim has a reason."""
        page_size = self._scenario.device.page_size
        entries = [
            {
                "uuid": self._uuid(process.path),
                "states": ["frontmost"] if process.state is State.FOREGROUND else ["idle"],
                "pid": process.pid,
                "name": process.name,
                "rpages": self._usage.footprint_bytes(process) // page_size,
                "lifetimeMax": self._usage.footprint_bytes(process) // page_size,
                "age": self._clock.now - process.start_ticks,
                "coalition": process.unique_id + 7000,
            }
            | ({"reason": "per-process-limit", "killDelta": 2210} if process is victim else {})
            for process in self._processes.running.values()
        ]
        header = self._header("298", self._clock.now)
        body = {
            "build": self._os_version,
            "product": self._scenario.device.model,
            "incident": header["incident_id"],
            "date": header["timestamp"],
            "bug_type": "298",
            "memoryStatus": {"pageSize": page_size, "memoryPages": {"free": 1800, "wired": 57_600}},
            "largestProcess": max(self._processes.running.values(), key=self._usage.footprint_bytes).name,
            "processes": entries,
        }
        self._deliver("jetsam", victim, after_ns, "JetsamEvent", self._clock.now, header, _json(body))

    def resource(self, process: Process, variant: str, after_ns: int) -> None:
        bug_type, tag, event, used = _RESOURCES[variant]
        now = self._clock.now
        header = self._header(bug_type, now) | self._identity(process)
        lines = [
            f"Date/Time: {self._date(max(process.start_ticks, now - self._clock.ticks(seconds=100)), 3)}",
            f"End time: {self._date(now, 3)}",
            f"OS Version: {self._os_version}",
            f"Incident Identifier: {header['incident_id']}",
            f"Command: {process.name}",
            f"Path: {process.path}",
            f"Identifier: {header['bundleID']}",
            f"PID: {process.pid}",
            f"Event: {event}",
            "Action taken: none",
            used,
        ]
        body = "".join(
            f"{name + ':':<18}{value}\n" for name, value in (line.split(": ", 1) for line in lines)
        )
        self._deliver("resource", process, after_ns, f"{process.name}.{tag}_resource", now, header, body)

    def _crash(self, process: Process, signal: int, ticks: int) -> tuple[str, int, dict[str, Any], str]:
        exception, signal_name, indicator = _EXCEPTIONS[signal]
        header = self._header("309", ticks) | self._identity(process)
        by_signal = {"namespace": "SIGNAL", "code": signal, "flags": 0, "indicator": indicator}
        frames = [
            {"imageOffset": 0x4F20, "symbol": "FeedCell.layout()", "symbolLocation": 88, "imageIndex": 0},
            {"imageOffset": 0x1A04, "symbol": "main", "symbolLocation": 64, "imageIndex": 0},
        ]
        registers = {"flavor": "ARM_THREAD_STATE64", "x": [{"value": 0}], "pc": {"value": 0x100004F20}}
        thread = {"id": process.main_thread, "triggered": True, "frames": frames, "threadState": registers}
        body = {
            "incident": header["incident_id"],
            "modelCode": self._scenario.device.model,
            "captureTime": self._date(ticks, 4),
            "procLaunch": self._date(process.start_ticks, 4),
            "procStartAbsTime": process.start_ticks,
            "procExitAbsTime": ticks,
            "pid": process.pid,
            "procName": process.name,
            "procPath": f"/private{process.path}",
            "bundleInfo": {
                "CFBundleIdentifier": header["bundleID"],
                "CFBundleShortVersionString": header["app_version"],
                "CFBundleVersion": header["build_version"],
            },
            "parentProc": "launchd",
            "parentPid": 1,
            "exception": {"type": exception, "signal": signal_name, "codes": "0x0, 0x0", "rawCodes": [0, 0]},
            "termination": _WATCHDOG if signal == SIGKILL else by_signal,
            "faultingThread": 0,
            "threads": [thread],
            "usedImages": [
                {"base": 1 << 32, "uuid": header["slice_uuid"], "path": process.path, "name": process.name}
            ],
        }
        return process.name, ticks, header, _json(body)

    def _deliver(
        self,
        what: str,
        about: Process,
        after_ns: int,
        stem: str,
        ticks: int,
        header: dict[str, Any],
        body: str,
    ) -> None:
        def arrive() -> None:
            self._truth.note(
                "report",
                what=what,
                file=self._file(stem, ticks, header, body),
                pid=about.pid,
                of_app=about.app is self._processes.subject,
                event_ticks=ticks,
                footprint_bytes=footprint,
            )

        footprint = self._usage.footprint_bytes(about)
        self._clock.after(after_ns, arrive)

    def _file(self, stem: str, ticks: int, header: dict[str, Any], body: str) -> str:
        dated = f"{stem}-{self._clock.local_time(ticks):%Y-%m-%d-%H%M%S}"
        name = f"{dated}.{len(self.files):03}.ips" if f"{dated}.ips" in self.files else f"{dated}.ips"
        self.files[name] = f"{json.dumps(header, separators=(',', ':'))}\n{body}".encode()
        return name

    def _header(self, bug_type: str, ticks: int) -> dict[str, Any]:
        self._written += 1
        return {
            "bug_type": bug_type,
            # The header's time is cut to the second.
            "timestamp": f"{self._clock.local_time(ticks):%Y-%m-%d %H:%M:%S.00 %z}",
            "os_version": self._os_version,
            "incident_id": self._uuid(f"{self._scenario.device.udid} {ticks} {self._written}").upper(),
        }

    def _identity(self, process: Process) -> dict[str, Any]:
        app = process.app
        return {
            "app_name": process.name,
            "name": process.name,
            "bundleID": app and app.bundle_id,
            "app_version": app and app.version,
            "build_version": "1",
            "slice_uuid": self._uuid(process.path),
        }

    def _date(self, ticks: int, decimals: int) -> str:
        moment = self._clock.local_time(ticks)
        return f"{moment:%Y-%m-%d %H:%M:%S}.{f'{moment:%f}'[:decimals]} {moment:%z}"

    @staticmethod
    def _uuid(subject: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, subject))


def _json(body: dict[str, Any]) -> str:
    return json.dumps(body, indent=2, separators=(",", " : ")) + "\n"
