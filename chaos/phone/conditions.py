"""The faults that hold at this moment."""

import asyncio
from collections import Counter
from collections.abc import Callable

from perfowl.chaos.scenario import Fault, FaultKind

Aim = Callable[[Fault], bool]


class Conditions:
    def __init__(self) -> None:
        self.holding: dict[int, Fault] = {}
        self._began_world_ticks: dict[int, int] = {}
        self._strikes: Counter[int] = Counter()
        self._uses: Counter[int] = Counter()
        self._eased = asyncio.Event()

    def begin(self, number: int, fault: Fault, world_ticks: int) -> None:
        self.holding[number] = fault
        self._began_world_ticks[number] = world_ticks

    def end(self, number: int) -> None:
        del self.holding[number]
        self._eased.set()
        self._eased.clear()

    def all(self, kind: FaultKind) -> list[Fault]:
        return [fault for fault in self.holding.values() if fault.kind is kind]

    def get(self, kind: FaultKind) -> Fault | None:
        """The one of this kind that began last."""
        return next(reversed(self.all(kind)), None)

    def on_channel(self, kind: FaultKind, channel: str) -> Fault | None:
        return next((fault for fault in reversed(self.all(kind)) if fault.aims_at(channel)), None)

    def variant(self, kind: FaultKind) -> str | None:
        fault = self.get(kind)
        return fault.variant if fault else None

    def began_world_ticks(self, fault: Fault) -> int:
        return next(self._began_world_ticks[number] for number, each in self.holding.items() if each is fault)

    def strikes(self, kind: FaultKind, default_count: int | None, aim: Aim | None = None) -> Fault | None:
        """The fault that spoils this attempt, of those that spoil only their first `count`."""
        for number, fault in self.holding.items():
            count = default_count if fault.count is None else fault.count
            if (
                fault.kind is kind
                and (not aim or aim(fault))
                and (count is None or self._strikes[number] < count)
            ):
                self._strikes[number] += 1
                return fault
        return None

    def wears_out(self, kind: FaultKind, default_count: int, aim: Aim | None = None) -> Fault | None:
        """The fault that spoils this attempt, of those that spare their first `count` in each boot."""
        worn = None
        for number, fault in self.holding.items():
            if fault.kind is kind and (not aim or aim(fault)):
                self._uses[number] += 1
                if self._uses[number] > (default_count if fault.count is None else fault.count):
                    worn = fault
        return worn

    def forget_wear(self) -> None:
        self._uses.clear()

    async def outlast(self, blocked: Callable[[], object]) -> None:
        """Wait until the faults that block the caller have ended."""
        while blocked():
            await self._eased.wait()
