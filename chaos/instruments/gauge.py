"""What Xcode's polled gauges share: they answer only for live processes that they were told to sample."""

from perfowl.chaos.instruments.channel import Channel, selector
from perfowl.chaos.phone.processes import Process

GAUGES = "com.apple.xcode.debug-gauge-data-providers."


class Gauge(Channel):
    def opened(self) -> None:
        self._sampled: set[int] = set()

    @selector("startSamplingForPIDs:")
    def start(self, pids: list[int]) -> None:
        self._sampled.update(pids)

    @selector("stopSamplingForPIDs:")
    def stop(self, pids: list[int]) -> None:
        self._sampled.difference_update(pids)

    def sampled(self, pids: list[int]) -> list[Process]:
        running = self.phone.processes.running
        return [running[pid] for pid in pids if pid in self._sampled and pid in running]
