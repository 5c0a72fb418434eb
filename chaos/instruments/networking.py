"""networking: the whole phone's connections, as events of three kinds on one stream."""

import struct

from perfowl.chaos.instruments.archive import archive
from perfowl.chaos.instruments.channel import SERVICES, Channel, selector
from perfowl.chaos.instruments.framing import Kind
from perfowl.chaos.scenario import FaultKind

_INTERFACE, _CONNECTION, _UPDATE = range(3)
_TCP, _UDP = 1, 2
_WIFI = 14
# The phone does not say whose a connection is.
_NO_PID = -2


class Networking(Channel):
    IDENTIFIER = SERVICES + "networking"
    NAME = "networking"

    @selector("replayLastRecordedSession")
    def replay_last_session(self) -> None:
        """There is none."""

    @selector("startMonitoring")
    def start(self) -> None:
        self.stop()
        self._serial = 0
        self._connect(_TCP)
        # An interface is announced after the connections that use it.
        self._send(_INTERFACE, _WIFI, "en0")
        self.every(self.clock.ticks(seconds=1), self._update)

    @selector("stopMonitoring")
    def stop(self) -> None:
        self.running.close()

    def _update(self) -> None:
        values, seconds = self.phone.usage.system_values(), int(self.clock.seconds(self.clock.now))
        totals = [values[name] for name in ("netPacketsIn", "netBytesIn", "netPacketsOut", "netBytesOut")]
        self._send(_UPDATE, *totals, 0, 0, 0, 0.0125, 0.0505, 1, seconds)
        if self.conditions.get(FaultKind.NETWORK_MIXED_EVENTS):
            self._connect(_UDP)
            for serial in (self._serial, self._serial + 9000):
                self._send(_UPDATE, 1, 80, 1, 60, None, None, None, None, None, serial, seconds)
            self._send(_INTERFACE, _WIFI + 1, "pdp_ip0")

    def _connect(self, protocol: int) -> None:
        self._serial += 1
        local, remote = _address(10, 49_152 + self._serial % 16_000), _address(80, 443)
        self._send(_CONNECTION, local, remote, _WIFI, _NO_PID, 131_072, 0, self._serial, protocol)

    def _send(self, kind: int, *fields: object) -> None:
        self.push(Kind.OBJECT, archive([kind, list(fields)]))


def _address(host: int, port: int) -> bytes:
    """A sockaddr_in, in a range that is reserved for examples."""
    return struct.pack(">BBH4B8x", 16, 2, port, 192, 0, 2, host)
