"""CoreDeviceProxy, from iOS 17.4: a handshake, then bare IPv6 packets that carry RSD and its services."""

import asyncio
import functools
import ipaddress
import secrets
import struct
from typing import Annotated, Literal

import msgspec

from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import FaultKind
from perfowl.chaos.transport.cable import is_too_large
from perfowl.chaos.transport.connections import BadRequest, Connections, Handler, Route
from perfowl.chaos.transport.refusals import note_struck
from perfowl.chaos.transport.rsd import RSD, Discovery
from perfowl.chaos.transport.segments import (
    HEADER_BYTES,
    IPV6_HEADER,
    SYN,
    TCP,
    Segment,
    pack_packet,
    parse_segment,
)
from perfowl.chaos.transport.tcp import Responder

_HANDSHAKE_HEADER = struct.Struct(">8sH")
_MAGIC = b"CDTunnel"
_MAX_MTU = 16000
# With this much unread, the host has stopped; what is dropped here, TCP sends again later.
_MAX_BACKLOG_BYTES = 1 << 20


class _Handshake(msgspec.Struct, frozen=True):
    type: Literal["clientHandshakeRequest"]
    mtu: Annotated[int, msgspec.Meta(ge=1280)]


async def serve_tunnel(
    phone: Phone, connections: Connections, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Each tunnel has its own addresses and its own ports."""
    magic, size_bytes = _HANDSHAKE_HEADER.unpack(await reader.readexactly(_HANDSHAKE_HEADER.size))
    if magic != _MAGIC:
        raise BadRequest("not a CDTunnel handshake")
    mtu = min(msgspec.json.decode(await reader.readexactly(size_bytes), type=_Handshake).mtu, _MAX_MTU)

    network = ipaddress.IPv6Network((b"\xfd" + secrets.token_bytes(5) + bytes(10), 64))
    phone_address, host_address = network[1].packed, network[2].packed
    discovery = Discovery(phone, Route.TUNNEL)
    services, ports = discovery.handlers, discovery.ports
    ports |= {name: connections.next_port() for name in services}
    reply = msgspec.json.encode(
        {
            "type": "serverHandshakeResponse",
            "clientParameters": {"address": str(network[2]), "netmask": str(network.netmask), "mtu": mtu},
            "serverAddress": str(network[1]),
            "serverRSDPort": ports[RSD],
        }
    )
    writer.write(_HANDSHAKE_HEADER.pack(_MAGIC, len(reply)) + reply)

    def accept(name: str, handler: Handler) -> asyncio.Protocol:
        accepted = connections.acceptor(connections.over_cable(Route.TUNNEL, name, handler))
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), accepted)

    def send(segments: list[Segment]) -> None:
        if phone.conditions.holding:
            segments = [each for each in segments if not is_too_large(phone, len(each.payload))]
        if not writer.is_closing() and writer.transport.get_write_buffer_size() < _MAX_BACKLOG_BYTES:
            writer.write(b"".join(pack_packet(phone_address, host_address, each) for each in segments))

    stuck: set[tuple[int, int]] = set()

    def is_stuck(syn: Segment) -> bool:
        """A SYN that is sent again has the same port and number."""
        attempt = syn.source_port, syn.sequence
        if attempt not in stuck and (fault := phone.conditions.strikes(FaultKind.STUCK_PORT, None)):
            note_struck(phone, fault)
            stuck.add(attempt)
        return attempt in stuck

    listeners = {ports[name]: functools.partial(accept, name, each) for name, each in services.items()}
    responder = Responder(listeners, mtu - HEADER_BYTES, send)
    try:
        while True:
            header = await reader.readexactly(IPV6_HEADER.size)
            first_word, size_bytes, next_header, _, source, destination = IPV6_HEADER.unpack(header)
            if first_word >> 28 != 6:
                raise BadRequest("not an IPv6 packet")
            payload = await reader.readexactly(size_bytes)
            # Hosts also send router solicitations and multicast reports, which need no answer.
            if (next_header, source, destination) == (TCP, host_address, phone_address):
                segment = parse_segment(payload)
                if not (segment.flags & SYN and is_stuck(segment)):
                    responder.receive(segment)
    finally:
        responder.close()
