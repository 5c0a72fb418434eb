"""What the registry says about one metric."""

from enum import StrEnum

from perfowl.protocol.sources import Source
from perfowl.protocol.values import Value


class Scope(StrEnum):
    DISPLAY = "display"
    PROCESS = "process"
    DEVICE = "device"


class Grade(StrEnum):
    """How well the phone's side of a metric is known."""

    PUBLISHED = "A"
    PEER_SOURCE = "B"
    SPARSE = "S"


class Rule(StrEnum):
    """How a reading's fields become the metric's value."""

    AS_SENT = "as-sent"
    EVENTS = "events"
    RATE = "rate"
    OVER_CPUS = "over-cpus"
    EACH_CPU = "each-cpu"
    PAGES = "pages"
    HUNDREDTHS = "hundredths"
    DISCHARGE_CURRENT = "discharge-current"
    DISCHARGE_POWER = "discharge-power"
    # Computed by a part of the analysis that has no readings: frames, the launch, the app's state.
    ANALYSED = "analysed"


class Metric(Value, frozen=True):
    """One row of the registry.

    `fields` are the phone's own names for the inputs. A value outside `bounds` cannot be physical,
    and is recorded as null. `peers` says how the figure relates to PerfDog's and Xcode's.
    """

    id: str
    unit: str
    scope: Scope
    source: Source
    grade: Grade
    derived: bool
    formula: str
    formula_version: int
    rule: Rule
    fields: tuple[str, ...]
    bounds: tuple[float, float]
    peers: str | None

    @property
    def numeric(self) -> bool:
        return self.unit != "state"
