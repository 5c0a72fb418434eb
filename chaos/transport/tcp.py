"""The phone's side of TCP inside one tunnel: it accepts connections and presents each as a transport.

The tunnel is ordered and lossless, so there is no congestion control and no reassembly. The host can
still drop a packet after the tunnel, when the queue to its stack is full. Little is kept in flight so
that this is rare, and a timer sends again from the first unacknowledged byte when it does happen.
"""

import asyncio
import collections
from collections.abc import Callable, Mapping

from perfowl.chaos.transport.segments import ACK, FIN, PSH, RST, SYN, Segment

_SEQUENCE_SPACE = 1 << 32
# Close to the wrap, which a four-hour recording reaches anyway, so that a short one crosses it too.
_FIRST_SEQUENCE = _SEQUENCE_SPACE - (1 << 20)
_RECEIVE_WINDOW_BYTES = 0xFFFF
_DEFAULT_SEGMENT_BYTES = 1220
_MAX_WINDOW_SHIFT = 14
# Not 0, which pmd-pytcp takes for no scaling at all, so that its own 4 MiB window overflows the field.
_OWN_WINDOW_SHIFT = 1
_MAX_CONNECTIONS = 1024

# pymobiledevice3 queues packets in a datagram socket, which Linux caps at 416 KiB, overhead included.
_TUNNEL_FLIGHT_BYTES = 192 << 10
_CONNECTION_FLIGHT_BYTES = 128 << 10
_PAUSE_WRITING_BYTES = 512 << 10
_RESUME_WRITING_BYTES = 256 << 10
_FIRST_RESEND_S = 0.25
_LAST_RESEND_S = 4.0
# pmd-pytcp can close without ever sending its FIN. How long a phone waits is not known; this is Linux's time.
_HALF_CLOSED_S = 60


class Responder:
    """All the connections of one tunnel. `send` is given each batch of segments for the host."""

    def __init__(
        self,
        listeners: Mapping[int, Callable[[], asyncio.Protocol]],
        max_segment_bytes: int,
        send: Callable[[list[Segment]], None],
    ) -> None:
        self._listeners = listeners
        self._max_segment_bytes = max_segment_bytes
        self._send = send
        self._connections: collections.OrderedDict[tuple[int, int], _Connection] = collections.OrderedDict()
        self._flush_due: asyncio.Handle | None = None

    def receive(self, segment: Segment) -> None:
        ports = (segment.destination_port, segment.source_port)
        opening = segment.flags & (SYN | ACK | RST) == SYN
        if ports in self._connections:
            self._connections[ports].receive(segment)
        elif opening and ports[0] in self._listeners and len(self._connections) < _MAX_CONNECTIONS:
            protocol = self._listeners[ports[0]]()
            self._connections[ports] = _Connection(segment, protocol, self._max_segment_bytes, self._wake)
        elif not segment.flags & RST:
            end = segment.sequence + len(segment.payload) + bool(segment.flags & (SYN | FIN))
            self._send([Segment(*ports, segment.acknowledged, end % _SEQUENCE_SPACE, RST | ACK)])
        self._wake()

    def close(self) -> None:
        """The tunnel is gone, and every connection with it."""
        for connection in self._connections.values():
            connection.end(ConnectionResetError("the tunnel closed"))
        self._connections.clear()

    def _wake(self) -> None:
        if self._flush_due is None:
            self._flush_due = asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = None
        segments = []
        room_bytes = _TUNNEL_FLIGHT_BYTES - sum(each.flight_bytes for each in self._connections.values())
        for ports, connection in list(self._connections.items()):
            due = connection.take_segments(room_bytes)
            sent_bytes = sum(len(segment.payload) for segment in due)
            segments += due
            room_bytes -= sent_bytes
            if connection.ended:
                del self._connections[ports]
            elif sent_bytes:
                # To the back of the line, so that a screenshot starves no other stream.
                self._connections.move_to_end(ports)
        if segments:
            self._send(segments)


class _Connection(asyncio.Transport):
    def __init__(
        self, syn: Segment, protocol: asyncio.Protocol, max_segment_bytes: int, wake: Callable[[], None]
    ) -> None:
        super().__init__()
        self._protocol = protocol
        self._wake = wake
        self._ports = (syn.destination_port, syn.source_port)
        self._segment_bytes = min(max_segment_bytes, syn.max_segment_bytes or _DEFAULT_SEGMENT_BYTES)
        self._host_shift = min(syn.window_shift or 0, _MAX_WINDOW_SHIFT)
        self._own_shift = None if syn.window_shift is None else _OWN_WINDOW_SHIFT
        self._established = False
        self._closing = False
        self._released = False
        self.ended = False

        # Sending. The two counts are from the first unacknowledged byte; a FIN counts as one byte.
        self._unacknowledged = bytearray()
        self._sequence = _FIRST_SEQUENCE
        self.flight_bytes = 0
        self._ever_sent_bytes = 0
        self._host_window_bytes = 0
        self._fin_acknowledged = False
        self._writing_paused = False
        self._resend_s = _FIRST_RESEND_S
        self._timer: asyncio.TimerHandle | None = None

        # Receiving.
        self._expected = (syn.sequence + 1) % _SEQUENCE_SPACE
        self._window_bytes = _RECEIVE_WINDOW_BYTES
        self._reading = True
        self._host_finished = False
        self._ack_due = False

        opening = (_FIRST_SEQUENCE - 1, self._expected, SYN | ACK, self._window_bytes)
        self._syn_ack = Segment(*self._ports, *opening, b"", max_segment_bytes, self._own_shift)
        self._due = [self._syn_ack]

    # What the responder calls.

    def receive(self, segment: Segment) -> None:
        if self.ended:
            return
        if segment.flags & RST:
            self.end(ConnectionResetError("the host reset the connection"))
        elif segment.flags & SYN:
            self._due.append(self._syn_ack)
        elif segment.flags & ACK:
            if not self._established:
                self._established = True
                self._protocol.connection_made(self)
            self._receive_acknowledgement(segment)
            self._receive_data(segment)

    def take_segments(self, room_bytes: int) -> list[Segment]:
        """What is due to be sent, with at most this much data."""
        segments, self._due = self._due, []
        if self.ended:
            return segments
        waiting_bytes = len(self._unacknowledged)
        allowed_bytes = min(self._host_window_bytes, waiting_bytes)
        limit_bytes = min(self.flight_bytes + room_bytes, _CONNECTION_FLIGHT_BYTES)
        while (start := self.flight_bytes) < allowed_bytes:
            end = min(start + self._segment_bytes, allowed_bytes)
            if end > limit_bytes:
                break
            segments.append(self._segment(start, ACK | PSH, bytes(self._unacknowledged[start:end])))
            self.flight_bytes = end
        if self._closing and not self._fin_acknowledged and self.flight_bytes == waiting_bytes:
            segments.append(self._segment(waiting_bytes, ACK | FIN))
            self.flight_bytes += 1
        self._ever_sent_bytes = max(self._ever_sent_bytes, self.flight_bytes)
        if self._ack_due and not segments:
            segments.append(self._segment(self._ever_sent_bytes, ACK))
        self._ack_due = False
        if self._fin_acknowledged and self._host_finished:
            self.end(None)
        elif self._timer is None and self._fin_acknowledged:
            self._timer = asyncio.get_running_loop().call_later(_HALF_CLOSED_S, self._forget)
        elif self._timer is None and (self.flight_bytes or waiting_bytes):
            self._timer = asyncio.get_running_loop().call_later(self._resend_s, self._resend)
        return segments

    def end(self, error: Exception | None) -> None:
        self.ended = self._closing = True
        self._unacknowledged.clear()
        self.flight_bytes = 0
        self._stop_timer()
        self._release(error)

    # The two directions.

    def _receive_acknowledgement(self, segment: Segment) -> None:
        advance_bytes = (segment.acknowledged - self._sequence) % _SEQUENCE_SPACE
        if advance_bytes > self._ever_sent_bytes:
            return
        self._host_window_bytes = segment.window << self._host_shift
        if not advance_bytes:
            return
        if advance_bytes > len(self._unacknowledged):
            self._fin_acknowledged = True
            self._release(None)
        del self._unacknowledged[:advance_bytes]
        self._sequence = segment.acknowledged
        self.flight_bytes = max(self.flight_bytes - advance_bytes, 0)
        self._ever_sent_bytes -= advance_bytes
        self._stop_timer()
        self._resend_s = _FIRST_RESEND_S
        if self._writing_paused and len(self._unacknowledged) <= _RESUME_WRITING_BYTES:
            self._writing_paused = False
            self._protocol.resume_writing()

    def _receive_data(self, segment: Segment) -> None:
        seen_bytes = (self._expected - segment.sequence) % _SEQUENCE_SPACE
        # An empty segment one byte back is a keep-alive or a window probe, and wants an answer too.
        self._ack_due |= bool(segment.payload or segment.flags & FIN or seen_bytes == 1)
        if self._host_finished or seen_bytes > len(segment.payload):
            return
        fresh = segment.payload[seen_bytes : seen_bytes + self._window_bytes]
        self._host_finished = bool(segment.flags & FIN) and seen_bytes + len(fresh) == len(segment.payload)
        self._expected = (self._expected + len(fresh) + self._host_finished) % _SEQUENCE_SPACE
        if self._closing:
            return
        if not self._reading:
            self._window_bytes -= len(fresh)
        if fresh:
            self._protocol.data_received(fresh)
        if self._host_finished and not self._protocol.eof_received():
            self.close()

    def _forget(self) -> None:
        self.end(None)
        self._wake()

    def _resend(self) -> None:
        self._timer = None
        self._resend_s = min(2 * self._resend_s, _LAST_RESEND_S)
        self.flight_bytes = 0
        if not self._host_window_bytes:
            # The word that the window has reopened may have been dropped: ask for it again.
            self._due.append(self._segment(-1, ACK))
        self._wake()

    def _segment(self, offset: int, flags: int, payload: bytes = b"") -> Segment:
        sequence = (self._sequence + offset) % _SEQUENCE_SPACE
        window = self._window_bytes >> (self._own_shift or 0)
        return Segment(*self._ports, sequence, self._expected, flags, window, payload)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _release(self, error: Exception | None) -> None:
        if self._established and not self._released:
            self._released = True
            asyncio.get_running_loop().call_soon(self._protocol.connection_lost, error)

    # asyncio's transport.

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._closing:
            return
        self._unacknowledged += data
        self._wake()
        if not self._writing_paused and len(self._unacknowledged) > _PAUSE_WRITING_BYTES:
            self._writing_paused = True
            self._protocol.pause_writing()

    def close(self) -> None:
        self._closing = True
        self.resume_reading()

    def abort(self) -> None:
        if not self._released:
            self._due.append(self._segment(self._ever_sent_bytes, RST | ACK))
            self.end(None)
            self._wake()

    def pause_reading(self) -> None:
        self._reading = False

    def resume_reading(self) -> None:
        self._reading = True
        self._window_bytes = _RECEIVE_WINDOW_BYTES
        self._ack_due = True
        self._wake()

    def is_closing(self) -> bool:
        return self._closing

    def get_protocol(self) -> asyncio.BaseProtocol:
        return self._protocol

    def get_write_buffer_size(self) -> int:
        return len(self._unacknowledged)
