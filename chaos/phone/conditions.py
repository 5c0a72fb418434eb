"""The faults that hold at this moment."""

from collections import Counter

from perfowl.chaos.scenario import Fault, FaultKind


class Conditions:
    def __init__(self) -> None:
        self._holding: dict[int, Fault] = {}
        self._strikes: Counter[int] = Counter()

    def begin(self, number: int, fault: Fault) -> None:
        self._holding[number] = fault

    def end(self, number: int) -> None:
        del self._holding[number]

    def all(self, kind: FaultKind) -> list[Fault]:
        return [fault for fault in self._holding.values() if fault.kind is kind]

    def get(self, kind: FaultKind) -> Fault | None:
        """The one of this kind that began last."""
        return next(reversed(self.all(kind)), None)

    def variant(self, kind: FaultKind) -> str | None:
        fault = self.get(kind)
        return fault.variant if fault else None

    def strikes(self, kind: FaultKind, default_count: int | None) -> bool:
        """Whether a fault that spoils only its first `count` attempts spoils this one."""
        for number, fault in self._holding.items():
            count = default_count if fault.count is None else fault.count
            if fault.kind is kind and (count is None or self._strikes[number] < count):
                self._strikes[number] += 1
                return True
        return False
