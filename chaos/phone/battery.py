"""The battery gauge, as its IOPMPowerSource registry entry."""

from typing import Any

from perfowl.chaos.phone.clock import Clock
from perfowl.chaos.phone.conditions import Conditions
from perfowl.chaos.phone.inducer import Inducer
from perfowl.chaos.phone.truth import Truth
from perfowl.chaos.scenario import FaultKind, Scenario

_CAPACITY_MAH = 3200
_BOARD_MW = 60


class Battery:
    def __init__(
        self, scenario: Scenario, clock: Clock, truth: Truth, conditions: Conditions, inducer: Inducer
    ) -> None:
        self._plan, self._clock, self._truth, self._conditions = scenario.battery, clock, truth, conditions
        self._inducer = inducer
        self._external = self._plan.external_power
        self._since_ticks = clock.now
        self._since_percent = float(self._plan.level_percent)

    def shut_down(self) -> None:
        self._since_percent = self._percent(self._clock.now)
        self._since_ticks = self._clock.now

    def boot(self) -> None:
        self._since_ticks = self._clock.now

    def switch_supply(self, switched: bool) -> None:
        """The gauge refreshes at once when the supply changes."""
        self._since_percent, self._since_ticks = self._percent(self._clock.now), self._clock.now
        self._external = self._plan.external_power != switched

    def registry(self) -> dict[str, Any] | None:
        plan, clock, holds = self._plan, self._clock, self._conditions.get
        if holds(FaultKind.BATTERY_MISSING):
            return None
        updated = clock.now - (clock.now - self._since_ticks) % clock.ticks(ns=plan.refresh_ns)
        level = round(self._percent(updated))
        charging = self._external and level < 100
        current_ma = plan.charge_ma if charging else 0 if self._external else -plan.discharge_ma
        temperature = round(100 * plan.temperature_c) + 300 * self._inducer.thermal_level()
        load_mw = plan.discharge_ma * plan.voltage_mv // 1000 + _BOARD_MW
        self._truth.note(
            "battery",
            update_ticks=updated,
            update_time=int(clock.unix(updated)),
            level_percent=level,
            temperature_c=temperature / 100,
            voltage_mv=plan.voltage_mv,
            current_ma=current_ma,
            external_power=self._external,
            charging=charging,
            system_load_mw=load_mw if plan.system_load else None,
        )
        sent_ma = current_ma % 2**64 if holds(FaultKind.BATTERY_UNSIGNED_WRAP) else current_ma
        entry = {
            "UpdateTime": int(clock.unix(updated)),
            "CurrentCapacity": level,
            "MaxCapacity": 100,
            "DesignCapacity": _CAPACITY_MAH,
            "CycleCount": 212,
            "Temperature": 0 if holds(FaultKind.BATTERY_TEMPERATURE_ZERO) else temperature,
            "Voltage": plan.voltage_mv,
            "InstantAmperage": sent_ma,
            "Amperage": sent_ma,
            "ExternalConnected": self._external,
            "IsCharging": charging,
            "FullyCharged": level == 100,
            "AdapterDetails": {"Voltage": 5000, "Watts": 15} if self._external else {"FamilyCode": 0},
        }
        if plan.system_load:
            battery_mw = current_ma * plan.voltage_mv // 1000
            entry["PowerTelemetryData"] = {
                "SystemLoad": load_mw,
                "SystemPowerIn": load_mw + battery_mw if self._external else 0,
                "BatteryPower": battery_mw,
            }
        return entry

    def _percent(self, ticks: int) -> float:
        current_ma = self._plan.charge_ma if self._external else -self._plan.discharge_ma
        hours = self._clock.seconds(ticks - self._since_ticks) / 3600
        return min(100.0, max(0.0, self._since_percent + 100 * current_ma * hours / _CAPACITY_MAH))
