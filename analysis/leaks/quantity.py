"""The quantities that can leak, and how much growth of each matters."""

from enum import StrEnum
from typing import NamedTuple


class Scale(NamedTuple):
    unit: str
    # Slower growth is not called a leak, however certain it is.
    least_per_hour: float
    # Nor is growth that has not yet added up to this.
    least_rise: float
    # The smallest change that the phone can report.
    resolution: float


class Quantity(StrEnum):
    FOOTPRINT = "footprint"
    THREADS = "threads"
    MACH_PORTS = "mach-ports"

    @property
    def scale(self) -> Scale:
        return _SCALES[self]


_SCALES = {
    Quantity.FOOTPRINT: Scale("MiB", 5.0, 2.0, 1 / 64),
    Quantity.THREADS: Scale("threads", 4.0, 4.0, 1.0),
    Quantity.MACH_PORTS: Scale("ports", 20.0, 6.0, 1.0),
}
