"""What the processes and the whole phone are using at this moment, under sysmontap's names."""

from perfowl.chaos.phone.clock import Clock
from perfowl.chaos.phone.conditions import Conditions
from perfowl.chaos.phone.processes import Process, Processes, State
from perfowl.chaos.scenario import FaultKind, Scenario

MIB = 1 << 20
_MEMORY_BYTES = 6 << 30
_PACKET_BYTES = 1024
# No two rates are alike, so a value under the wrong name cannot pass for right.
_COUNTS_PER_SECOND = {
    "ctxSwitch": 1400,
    "intWakeups": 120,
    "platIdleWakeups": 15,
    "timerWakeBin1": 70,
    "timerWakeBin2": 9,
    "faults": 260,
    "cowFaults": 3,
    "vmPageIns": 5,
    "sysCallsUnix": 2100,
    "sysCallsMach": 3300,
    "msgSent": 810,
    "msgRecv": 640,
}
_DEVICE_COUNTS_PER_SECOND = {
    "diskBytesRead": 700 << 10,
    "diskBytesWritten": 300 << 10,
    "diskReadOps": 44,
    "diskWriteOps": 19,
    "netBytesIn": 80 << 10,
    "netBytesOut": 20 << 10,
    "netPacketsIn": 90,
    "netPacketsOut": 35,
}

Value = int | float | str | None


class Usage:
    def __init__(
        self, scenario: Scenario, clock: Clock, conditions: Conditions, processes: Processes
    ) -> None:
        self._app, self._device = scenario.app, scenario.device
        self._clock, self._conditions, self._processes = clock, conditions, processes
        self._climbs: list[tuple[Process, int, int, float]] = []
        self._network_limits: list[tuple[int, tuple[float, float] | None]] = []

    def boot(self) -> None:
        self._climbs.clear()
        self._network_limits.clear()

    def limit_network(self, down_and_up_kbit_per_s: tuple[float, float] | None) -> None:
        self._network_limits.append((self._clock.now, down_and_up_kbit_per_s))

    def climb(self, process: Process, mb: float, over_ticks: int) -> None:
        self._climbs.append((process, self._clock.now, over_ticks, mb))

    def cpu_percent(self, process: Process) -> float:
        if process.state is State.SUSPENDED:
            return 0.0
        if process.app is not self._processes.subject:
            return process.unique_id % 7 / 16
        spike = self._conditions.get(FaultKind.CPU_SPIKE)
        percent = spike.percent if spike else self._app.cpu_percent
        return max(0.0, percent + self._noise(process, "cpu", self._app.cpu_noise_percent))

    def footprint_bytes(self, process: Process) -> int:
        if process.app is not self._processes.subject:
            return MIB + process.unique_id % 997 * 17_000
        mb = self._app.memory_mb + self._app.leak_mb_per_hour * self._age_s(process) / 3600
        for climber, start_ticks, over_ticks, climb_mb in self._climbs:
            if climber is process:
                mb += climb_mb * (min(1, (self._clock.now - start_ticks) / over_ticks) if over_ticks else 1)
        return max(0, round((mb + self._noise(process, "memory", self._app.memory_noise_mb)) * MIB))

    def process_values(self, process: Process) -> dict[str, Value]:
        app, footprint, cpu = self._app, self.footprint_bytes(process), self.cpu_percent(process)
        is_subject = process.app is self._processes.subject
        age_s = self._age_s(process)
        # The other processes are all but idle, so their counters stand still.
        busy_s = age_s if is_subject else 1 + process.unique_id % 89
        cpu_ns = int(busy_s * (app.cpu_percent if is_subject else 1) * 1e7)
        return {
            "pid": process.pid,
            "ppid": min(1, max(0, process.pid - 1)),
            "uid": 501 if process.app else 0,
            "uniqueID": process.unique_id,
            "startAbsTime": process.start_ticks,
            "name": process.name,
            "comm": process.name[:16],
            "coalitionID": process.unique_id + 7000,
            "responsiblePID": process.pid,
            "procAge": int(age_s * 1e9),
            "cpuUsage": cpu,
            "cpuTotalUser": cpu_ns * 4 // 5,
            "cpuTotalSystem": cpu_ns // 5,
            "threadsUser": cpu_ns * 3 // 4,
            "threadsSystem": cpu_ns // 6,
            "powerScore": cpu * 1.25,
            "avgPowerScore": cpu * 1.125,
            "totalEnergyScore": cpu_ns / 1e7,
            "physFootprint": footprint,
            "memResidentSize": footprint * 5 // 4,
            "memVirtualSize": 418_000_000_000 + footprint,
            "memAnon": footprint * 3 // 4,
            "memAnonPeak": footprint * 7 // 8,
            "memCompressed": footprint // 8,
            "memPurgeable": footprint // 64,
            "memRPrvt": footprint // 2,
            "memRShrd": footprint // 16,
            "wiredSize": footprint // 128,
            "threadCount": app.threads if is_subject else 2,
            "machPortCount": 240 if is_subject else 31,
            "nfiles": 50,
            "diskBytesRead": int(busy_s * app.disk_read_kb_per_s * 1024),
            "diskBytesWritten": int(busy_s * app.disk_write_kb_per_s * 1024),
            **{name: int(busy_s * rate) for name, rate in _COUNTS_PER_SECOND.items()},
        }

    def system_values(self) -> dict[str, int]:
        subject = self._processes.of_subject()
        app_bytes = min(self.footprint_bytes(subject), 2 << 30) if subject else 0
        sizes = {
            "vmWireCount": 900 * MIB,
            "vmIntPageCount": 1100 * MIB + app_bytes,
            "vmExtPageCount": 1300 * MIB,
            "vmCompressorPageCount": 420 * MIB,
        }
        used = sum(sizes.values())
        sizes |= {
            "vmUsedCount": used,
            "vmFreeCount": _MEMORY_BYTES - used,
            "vmActiveCount": 1250 * MIB + app_bytes,
            "vmInactiveCount": 1090 * MIB,
            "vmSpeculativeCount": 60 * MIB,
            "vmPurgeableCount": 35 * MIB,
            "physMemSize": _MEMORY_BYTES,
        }
        up_s = (86_400 if self._clock.boot == 1 else 5) + self._clock.seconds(
            self._clock.now - self._clock.power_on
        )
        return {
            **{name: size // self._device.page_size for name, size in sizes.items()},
            **{name: int(up_s * rate) for name, rate in _DEVICE_COUNTS_PER_SECOND.items()},
            "__vmSwapUsage": 0,
            "threadCount": 2 * len(self._processes.running),
        }

    def core_percents(self) -> list[float]:
        """Core 0 first. It works hardest and the last least, so their order shows."""
        subject = self._processes.of_subject()
        remaining = self._device.cpu_percent + (self.cpu_percent(subject) if subject else 0)
        cores = []
        for left in range(self._device.cpu_count, 0, -1):
            cores.append(min(100.0, remaining * 2 / (left + 1)))
            remaining -= cores[-1]
        return cores

    def network_totals(self, process: Process) -> dict[str, int]:
        received, sent = (
            int(
                1024
                * (self._traffic_kb(process, way, kb) if process.app is self._processes.subject else 977 * kb)
            )
            for way, kb in enumerate((self._app.recv_kb_per_s, self._app.send_kb_per_s))
        )
        return {
            "net.rx.bytes": received,
            "net.tx.bytes": sent,
            "net.rx.packets": received // _PACKET_BYTES,
            "net.tx.packets": sent * 4 // _PACKET_BYTES,
        }

    def _traffic_kb(self, process: Process, way: int, kb_per_s: float) -> float:
        total_kb, since, rate = 0.0, process.start_ticks, kb_per_s
        for ticks, limits in [*self._network_limits, (self._clock.now, None)]:
            if ticks > since:
                total_kb += self._clock.seconds(ticks - since) * rate
                since = ticks
            rate = min(kb_per_s, limits[way] * 1000 / 8 / 1024) if limits else kb_per_s
        return total_kb

    def _age_s(self, process: Process) -> float:
        return self._clock.seconds(self._clock.now - process.start_ticks)

    def _noise(self, process: Process, subject: str, reach: float) -> float:
        if not reach:
            return 0.0
        return self._clock.dice(subject, int(self._age_s(process) * 2)).uniform(-reach, reach)
