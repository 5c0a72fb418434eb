"""The `slow-link` fault: how much of a connection's backlog may go out, and when."""

import asyncio

from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import FaultKind

_TURN_S = 0.01


class SlowLink:
    """One connection's share of a rate that all of them draw on."""

    def __init__(self, phone: Phone) -> None:
        self._phone = phone
        self._bursts = self._burst_bytes = 0

    async def allowance(self, wanted_bytes: int, backlog_bytes: int) -> int:
        """Wait for a turn, and return how many of these bytes have passed in it."""
        phone, clock = self._phone, self._phone.clock
        while not self._burst_bytes and (fault := phone.conditions.get(FaultKind.SLOW_LINK)):
            age_ticks = clock.reading() - phone.conditions.began_world_ticks(fault)
            periods = age_ticks // max(1, clock.ticks(ns=fault.delay_ns))
            if fault.variant == "stall" and periods:
                await phone.conditions.outlast(lambda: phone.conditions.get(FaultKind.SLOW_LINK) is fault)
            elif fault.variant == "burst" and periods != self._bursts:
                self._bursts, self._burst_bytes = periods, backlog_bytes
            else:
                bytes_per_host_s = fault.kb_per_s * 1024 * phone.scenario.speed
                size_bytes = min(wanted_bytes, max(1, int(bytes_per_host_s * _TURN_S)))
                async with phone.link_turn:
                    await asyncio.sleep(size_bytes / bytes_per_host_s)
                return size_bytes
        self._burst_bytes = max(0, self._burst_bytes - wanted_bytes)
        return wanted_bytes
