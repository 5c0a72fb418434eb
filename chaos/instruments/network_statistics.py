"""Xcode's NetworkStatistics gauge. Each reply holds the sample that was taken at the poll before."""

from typing import Any, NamedTuple

from perfowl.chaos.instruments.archive import date
from perfowl.chaos.instruments.channel import selector
from perfowl.chaos.instruments.gauge import GAUGES, Gauge
from perfowl.chaos.scenario import FaultKind

_LEFTOVER_AGE_S = 90


class Reading(NamedTuple):
    ticks: int
    totals: dict[str, int]
    true_totals: dict[str, int]


class NetworkStatistics(Gauge):
    IDENTIFIER = GAUGES + "NetworkStatistics"
    NAME = "network-statistics"

    def opened(self) -> None:
        super().opened()
        # The first reply is left over from another client.
        self._other = self.phone.processes.system["SpringBoard"]
        totals = self.phone.usage.network_totals(self._other)
        long_ago = self.clock.now - self.clock.ticks(seconds=_LEFTOVER_AGE_S)
        self._held = {self._other.pid: Reading(long_ago, totals, totals)}

    @selector("sampleAttributes:forPIDs:")
    def sample(self, _attributes: Any, pids: list[int]) -> dict[float, object] | None:
        stuck = self.conditions.variant(FaultKind.NETWORK_STUCK)
        due, self._held = self._held, {}
        for process in self.sampled(pids):
            totals = true_totals = self.phone.usage.network_totals(process)
            if stuck == "frozen" and process.pid in due:
                totals = due[process.pid].totals
            elif stuck == "zero":
                totals = dict.fromkeys(totals, 0)
            self._held[process.pid] = Reading(self.clock.now, totals, true_totals)
        if stuck == "nil":
            return None
        if stuck == "missing-pid":
            return {}
        if stuck == "other-pid":
            totals = self.phone.usage.network_totals(self._other)
            due = {self._other.pid: Reading(self.clock.now, totals, totals)}
        as_key = float if self.conditions.variant(FaultKind.NUMBER_TYPES) == "float" else int
        return {as_key(pid): self._entry(as_key(pid), reading) for pid, reading in due.items()}

    def _entry(self, pid: float, reading: Reading) -> dict[str, object]:
        unix, totals = self.clock.unix(reading.ticks), reading.totals
        self.note(
            "network",
            pid=int(pid),
            sample_ticks=reading.ticks,
            unix_time=unix,
            sent=totals,
            totals=reading.true_totals,
        )
        sums = {
            f"net.{unit}": totals[f"net.rx.{unit}"] + totals[f"net.tx.{unit}"]
            for unit in ("bytes", "packets")
        }
        # A phone's deltas do not match the change in its totals, and nor do these. Only a total of 0 has none.
        deltas = {f"{name}.delta": total and 1 + total % 97 for name, total in (totals | sums).items()}
        return {"pid": pid, "time": date(unix), **totals, **sums, **deltas, **self.unknown_fields()}
