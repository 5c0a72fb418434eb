"""TCP segments inside IPv6 packets, to and from bytes."""

import struct

import msgspec

from perfowl.chaos.transport.connections import BadRequest

FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10

# Version, class and label; payload size; next header; hop limit; source; destination.
IPV6_HEADER = struct.Struct(">IHBB16s16s")
# Ports, sequence number, acknowledgement, header words, flags, window, checksum, urgent pointer.
_TCP_HEADER = struct.Struct(">HHIIBBHHH")
HEADER_BYTES = IPV6_HEADER.size + _TCP_HEADER.size
TCP = 6

_END, _PADDING, _SEGMENT_SIZE, _WINDOW_SHIFT = range(4)


class Segment(msgspec.Struct, frozen=True):
    source_port: int
    destination_port: int
    sequence: int
    acknowledged: int
    flags: int
    window: int = 0
    payload: bytes = b""
    # Options, which only a SYN carries.
    max_segment_bytes: int | None = None
    window_shift: int | None = None


def parse_segment(data: bytes) -> Segment:
    """The checksum is not verified: the packet came over TLS."""
    if len(data) < _TCP_HEADER.size:
        raise BadRequest("a TCP segment shorter than its header")
    source, destination, sequence, acknowledged, words, flags, window, _, _ = _TCP_HEADER.unpack_from(data)
    start = (words >> 4) * 4
    if not _TCP_HEADER.size <= start <= len(data):
        raise BadRequest("a TCP header of impossible length")
    options = _parse_options(data[_TCP_HEADER.size : start]) if flags & SYN else {}
    size, shift = options.get(_SEGMENT_SIZE), options.get(_WINDOW_SHIFT)
    return Segment(source, destination, sequence, acknowledged, flags, window, data[start:], size, shift)


def _parse_options(data: bytes) -> dict[int, int]:
    options = {}
    while len(data) >= 2 and data[0] != _END:
        if data[0] == _PADDING:
            data = data[1:]
        else:
            options[data[0]] = int.from_bytes(data[2 : data[1]])
            data = data[max(data[1], 2) :]
    return options


def pack_packet(source: bytes, destination: bytes, segment: Segment) -> bytes:
    options = b""
    if segment.max_segment_bytes is not None:
        options += struct.pack(">BBH", _SEGMENT_SIZE, 4, segment.max_segment_bytes)
    if segment.window_shift is not None:
        options += bytes([_PADDING, _WINDOW_SHIFT, 3, segment.window_shift])
    header_bytes = _TCP_HEADER.size + len(options)
    size_bytes = header_bytes + len(segment.payload)
    fields = (
        segment.source_port,
        segment.destination_port,
        segment.sequence,
        segment.acknowledged,
        header_bytes // 4 << 4,
        segment.flags,
        segment.window,
    )
    covered = source + destination + _TCP_HEADER.pack(*fields, 0, 0) + options + segment.payload
    # As 2**16 is 1 modulo 0xFFFF, the ones' complement sum of the words is the remainder of the whole.
    total = int.from_bytes(covered) % 0xFFFF << 8 * (len(covered) % 2)
    checksum = -(total + size_bytes + TCP) % 0xFFFF
    ip_header = IPV6_HEADER.pack(6 << 28, size_bytes, TCP, 64, source, destination)
    return ip_header + _TCP_HEADER.pack(*fields, checksum, 0) + options + segment.payload
