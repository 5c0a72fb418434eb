"""deviceinfo: clocks, hardware and the process list."""

from functools import lru_cache

from perfowl.chaos.instruments.archive import archive, date
from perfowl.chaos.instruments.channel import SERVICES, Archived, Channel, selector
from perfowl.chaos.phone import Phone
from perfowl.chaos.phone.clock import ZONE_NAME
from perfowl.chaos.phone.processes import State
from perfowl.chaos.scenario import FaultKind

_TRACE_CODES = {
    0x07000004: "TRACE_DATA_NEWTHREAD",
    0x07000008: "TRACE_DATA_EXEC",
    0x07010004: "TRACE_STRING_NEWTHREAD",
    0x07010008: "TRACE_STRING_EXEC",
    0x07020008: "TRACE_LOST_EVENTS",
}


class DeviceInfo(Channel):
    IDENTIFIER = SERVICES + "deviceinfo"
    NAME = "device-info"

    def opened(self) -> None:
        self._captured_lists = self.replays("process-list")

    @selector("machTimeInfo")
    def time_info(self) -> list[object]:
        clock, scenario = self.clock, self.phone.scenario
        items: list[object] = [clock.now, *scenario.timebase]
        if scenario.ios_version >= (17,):
            items += [clock.now + clock.continuous_offset, clock.unix(clock.now), ZONE_NAME]
            items += self.unknown_fields().values()
        return items

    @selector("runningProcesses")
    def running_processes(self) -> Archived:
        if self._captured_lists:
            return Archived(self._captured_lists[-1])
        extended = bool(self.conditions.get(FaultKind.UNKNOWN_FIELDS))
        return Archived(_process_list(self.phone, self.phone.processes.changes, extended))

    @selector("isRunningPid:")
    def is_running(self, pid: int) -> bool:
        return pid in self.phone.processes.running

    @selector("execnameForPid:")
    def executable_path(self, pid: int) -> str | None:
        process = self.phone.processes.running.get(pid)
        return process.path if process else None

    @selector("hardwareInformation")
    def hardware(self) -> dict[str, object]:
        cpu_count = self.phone.scenario.device.cpu_count
        return {
            "numberOfCpus": cpu_count,
            "numberOfPhysicalCpus": cpu_count,
            "hwCPUtype": 0x0100000C,
            "hwCPUsubtype": 2,
            "hwCPU64BitCapable": 1,
            **self.unknown_fields(),
        }

    @selector("systemInformation")
    def system(self) -> dict[str, object]:
        scenario = self.phone.scenario
        return {
            "_deviceDisplayName": scenario.device.name,
            "_deviceIdentifier": self.phone.udid,
            "_productType": scenario.device.model,
            "_productVersion": scenario.ios,
            "_xrdeviceClassName": "XRMobileDevice",
        }

    @selector("networkInformation")
    def network(self) -> dict[str, str]:
        return {"lo0": "Loopback", "en0": "Wi-Fi"}

    @selector("sysmonProcessAttributes")
    def process_attributes(self) -> list[str]:
        return list(self.phone.usage.process_values(self.phone.processes.system["launchd"]))

    @selector("sysmonSystemAttributes")
    def system_attributes(self) -> list[str]:
        return list(self.phone.usage.system_values())

    @selector("traceCodesFile")
    def trace_codes(self) -> str:
        return "".join(f"{code:#x}\t{name}\n" for code, name in _TRACE_CODES.items())

    @selector("nameForUID:", "nameForGID:")
    def account_name(self, number: int) -> str:
        return "mobile" if number else "root"


@lru_cache(maxsize=1)
def _process_list(phone: Phone, _changes: int, extended: bool) -> bytes:
    entries = []
    for process in phone.processes.running.values():
        is_springboard = process is phone.processes.system["SpringBoard"]
        entry: dict[str, object] = {
            "pid": process.pid,
            "name": process.name,
            "realAppName": process.path,
            "isApplication": bool(process.app) or is_springboard,
        }
        if process.pid:
            entry["startDate"] = date(phone.clock.unix(process.start_ticks))
        # The key is there only when true, and SpringBoard always has it.
        if process.state is State.FOREGROUND or is_springboard:
            entry["foregroundRunning"] = True
        if process.app and phone.scenario.ios_version >= (17,):
            entry["bundleIdentifier"] = process.app.bundle_id
        if extended:
            entry["futureField"] = 1
        entries.append(entry)
    return archive(entries)
