"""Xcode's Energy gauge. Its costs have no unit, and both totals are 10 less than their parts."""

from typing import Any

from perfowl.chaos.instruments.archive import archive_like_before
from perfowl.chaos.instruments.channel import Archived, selector
from perfowl.chaos.instruments.gauge import GAUGES, Gauge
from perfowl.chaos.instruments.notifications import STATES
from perfowl.chaos.phone.processes import Process, State
from perfowl.chaos.scenario import FaultKind

_OFFSET = -10
_NOT_IN_FIRST_REPLY = ("cpu", "gpu", "display", "location")


class Energy(Gauge):
    IDENTIFIER = GAUGES + "Energy"
    NAME = "energy"

    def opened(self) -> None:
        super().opened()
        self._first_ticks: dict[Process, int] = {}

    @selector("sampleAttributes:forPIDs:")
    def sample(self, _attributes: Any, pids: list[int]) -> Archived:
        empty = self.conditions.variant(FaultKind.ENERGY_EMPTY)
        processes = [] if empty == "reply" else self.sampled(pids)
        return Archived(archive_like_before({p.pid: self._reading(p, empty == "keys") for p in processes}))

    def _reading(self, process: Process, without_costs: bool) -> dict[str, object]:
        scenario, in_front = self.phone.scenario, process.state is State.FOREGROUND
        costs = {
            "cpu": self.phone.usage.cpu_percent(process) * 1.5,
            "gpu": scenario.device.gpu_percent * 0.75 * in_front,
            "networking": min(1000.0, (scenario.app.recv_kb_per_s + scenario.app.send_kb_per_s) * 2),
            "location": 0,
            "display": 214.25 * in_front,
        }
        if self.conditions.get(FaultKind.ENERGY_IDLE):
            costs = dict.fromkeys(costs, 0)
        first = process not in self._first_ticks
        if first:
            self._first_ticks[process] = self.clock.now
            costs = {part: cost for part, cost in costs.items() if part not in _NOT_IN_FIRST_REPLY}
        radio_overhead = 500 if costs["networking"] else 0
        inducer = self.phone.inducer
        reading: dict[str, object] = {
            "energy.version": 1,
            "kIDEGaugeSecondsSinceInitialQueryKey": int(
                self.clock.seconds(self.clock.now - self._first_ticks[process])
            ),
        }
        if not without_costs:
            reading |= {
                **{f"energy.{part}.cost": cost for part, cost in costs.items()},
                **{f"energy.{part}.overhead": 0 for part in (*_NOT_IN_FIRST_REPLY, "appstate")},
                # The phone's own spelling.
                "energy.networkning.overhead": radio_overhead,
                "energy.cost": float(sum(costs.values()) + _OFFSET),
                "energy.overhead": float(radio_overhead + _OFFSET),
                "energy.appstate.cost": STATES[process.state][0],
                "energy.thermalstate.cost": inducer.thermal_level(),
                "energy.inducedthermalstate.cost": inducer.induced_thermal_level() or -1,
            }
        self.note("energy", pid=process.pid, first=first, sample=reading)
        return reading | self.unknown_fields()
