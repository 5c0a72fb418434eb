"""Real tap control messages, from the wire through the recorder's own connection and tap."""

import asyncio
import socket
import struct

import anyio
import pytest
from bpylist2 import archiver

from perfowl.actors.activity_trace.actor import read_time_mapping
from perfowl.actors.instruments import Instruments
from perfowl.protocol.errors import PerfowlError

OK, DATA, OBJECT = 0, 1, 3


def frame(kind, payload=b"", identifier=100, conversation=0, channel=-1):
    body = struct.pack("<IIII", kind, 0, len(payload), 0) + payload
    return (
        struct.pack("<IIHHIIIiI", 0x1F3D5B79, 32, 0, 1, len(body), identifier, conversation, channel, 0)
        + body
    )


async def read_tap(archives, *, stopped):
    """The phone's side sends these bare archives, and each `bytearray` as data, once the channel is open."""
    ours, phone = socket.socketpair()
    connection = Instruments(*await asyncio.open_connection(sock=ours))
    connection.sent_capabilities = None
    with phone:
        async with connection:
            opening = asyncio.create_task(connection.open("tap"))
            phone.setblocking(False)
            await asyncio.get_running_loop().sock_recv(phone, 4096)
            phone.sendall(frame(OK, identifier=1, conversation=1, channel=0))
            tap, controls, until = await opening, [], anyio.Event()
            phone.sendall(b"".join(frame(DATA if isinstance(a, bytearray) else OBJECT, a) for a in archives))
            await tap.start({})
            if stopped:
                until.set()
            await tap.read(lambda data: controls.append(tap.with_queued_data(data)), controls.append, until)
    return controls


@pytest.fixture
def messages(captures):
    names = ["DTSysmonTapMessage", "dttapstatusmessage", "DTTapHeartbeatMessage", "dttapmessage"]
    return [(captures / "go-ios" / f"{name}.bin").read_bytes() for name in names]


def test_the_acknowledgement_time_mapping_heartbeat_and_end_are_each_understood(messages):
    status, heartbeat = asyncio.run(read_tap(messages, stopped=True))
    mapping = read_time_mapping(status["info"], host_ns=0)
    assert (mapping.ticks, mapping.continuous_ticks, mapping.timebase) == (
        28483226158831,
        86049763493672,
        (125, 3),
    )
    assert heartbeat == {"k": 8, "heart": 0}


def test_an_end_that_nobody_asked_for_is_a_failure():
    with pytest.RaisesGroup(pytest.RaisesExc(PerfowlError, check=lambda error: error.code == "tap-ended")):
        asyncio.run(read_tap([archiver.archive({"k": 0}), archiver.archive({"k": 5})], stopped=False))


def test_data_that_waits_together_is_joined_but_never_across_a_control_message():
    start, beat, end = (archiver.archive({"k": k}) for k in (0, 8, 5))
    sent = [start, bytearray(b"a"), bytearray(b"b"), beat, bytearray(b"c"), end]
    assert asyncio.run(read_tap(sent, stopped=True)) == [b"ab", {"k": 8}, b"c"]
