"""The faults that turn a new connection away: a wedged Instruments, and a close in the handshake."""

import asyncio

from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import Fault, FaultKind

_CONNECTIONS_UNTIL_WEDGED = 3


async def is_wedged(phone: Phone, reader: asyncio.StreamReader) -> bool:
    """Count a connection to Instruments. One that stalls is kept here until the client gives up."""
    fault = phone.conditions.wears_out(FaultKind.INSTRUMENTS_WEDGE, _CONNECTIONS_UNTIL_WEDGED)
    if fault:
        note_struck(phone, fault)
        while fault.variant == "stall" and await reader.read(1 << 16):
            pass
    return bool(fault)


def closes_handshake(phone: Phone, variant: str) -> bool:
    fault = phone.conditions.strikes(FaultKind.HANDSHAKE_CLOSE, None, lambda each: each.variant == variant)
    if fault:
        note_struck(phone, fault)
    return bool(fault)


def note_struck(phone: Phone, fault: Fault) -> None:
    phone.truth.note("fault-struck", fault=fault.kind, variant=fault.variant, channel=None)
