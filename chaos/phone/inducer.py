"""The conditions that a client can put the phone in, one at a time: a slow network, heat, a GPU state."""

import msgspec

from perfowl.chaos.phone.conditions import Conditions
from perfowl.chaos.phone.usage import Usage
from perfowl.chaos.scenario import FaultKind


class Profile(msgspec.Struct, frozen=True):
    group: str
    name: str
    down_and_up_kbit_per_s: tuple[float, float] | None = None
    thermal_level: int | None = None


NETWORK, THERMAL, GPU = "SlowNetworkCondition", "ThermalCondition", "GPUPerformanceState"
GROUP_NAMES = {NETWORK: "Network Link", THERMAL: "Thermal State", GPU: "GPU Performance State"}
# The rates are this phone's own: a real one's are not known.
PROFILES = {
    "SlowNetwork100PctLoss": Profile(NETWORK, "100% packet loss", (0, 0)),
    "SlowNetwork2GUrban": Profile(NETWORK, "2G Network - Urban", (40, 20)),
    "SlowNetwork3GGood": Profile(NETWORK, "3G Network - good", (320, 40)),
    "ThermalFair": Profile(THERMAL, "Fair", thermal_level=1),
    "ThermalSerious": Profile(THERMAL, "Serious", thermal_level=2),
    "ThermalCritical": Profile(THERMAL, "Critical", thermal_level=3),
    "GPUPerformanceStateMin": Profile(GPU, "Minimum"),
    "GPUPerformanceStateMid": Profile(GPU, "Medium"),
    "GPUPerformanceStateMax": Profile(GPU, "Maximum"),
}


class Inducer:
    def __init__(self, conditions: Conditions, usage: Usage) -> None:
        self._conditions, self._usage = conditions, usage
        self.active: str | None = None
        self.owner: object = None

    def switch(self, profile: str | None, owner: object = None) -> None:
        self.active, self.owner = profile, owner
        self._usage.limit_network(PROFILES[profile].down_and_up_kbit_per_s if profile else None)

    def induced_thermal_level(self) -> int | None:
        return PROFILES[self.active].thermal_level if self.active else None

    def thermal_level(self) -> int:
        """The hotter of a `thermal` fault and an induced state."""
        fault = self._conditions.get(FaultKind.THERMAL)
        return max(fault.level if fault else 0, self.induced_thermal_level() or 0)
