"""A second connection to Instruments, for a channel that cannot be started again on the first."""

import contextlib

import anyio

from perfowl.actors.device_errors import device_call
from perfowl.actors.instruments import Instruments
from perfowl.protocol.errors import PerfowlError

# Some hundreds of connections wedge a phone, and these are outside the supervisor's budget.
BURST, REFILL_S = 5, 600


class Spare:
    def __init__(self, link_path: str) -> None:
        self._link_path = link_path
        self._connection: Instruments | None = None
        self._full_at = anyio.current_time()

    async def renewed(self) -> Instruments | None:
        """A new connection in place of the last, or None if too many have been opened of late."""
        if self._full_at - anyio.current_time() > (BURST - 1) * REFILL_S:
            return None
        self._full_at = max(self._full_at, anyio.current_time()) + REFILL_S
        if self._connection:
            with contextlib.suppress(PerfowlError), device_call("closing a connection"):
                await self._connection.aclose()
        self._connection = await Instruments.through(self._link_path)
        return self._connection
