import asyncio
import plistlib
import struct

import pytest
from bpylist2 import archiver
from hypothesis import given
from hypothesis import strategies as st
from pymobiledevice3.dtx import DTXNsError
from pymobiledevice3.exceptions import UnrecognizedSelectorError

from perfowl.chaos.instruments.archive import Fixed, archive, archive_like_before, unarchive
from perfowl.chaos.instruments.framing import Kind, Message, MessageReader, encode, encode_arguments
from tests.chaos.instruments.client import SERVICES, fault, refusal, run

NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text("abcé") | st.binary(max_size=8),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("abc") | st.integers(0, 9), inner),
    max_leaves=12,
)


def call(number, channel, selector, *arguments, expects_reply=False):
    return encode(
        Message(Kind.CALL, number, 0, channel, archive(selector), encode_arguments(arguments), expects_reply)
    )


@given(VALUES)
def test_another_unarchiver_reads_what_we_archive(value):
    assert archiver.unarchive(archive([value])) == [value]
    assert archiver.unarchive(archive_like_before([value, Fixed([1]), 2])) == [value, [1], 2]
    assert unarchive(archive(value)) == value


def test_the_real_fragmented_reply_is_framed_again_byte_for_byte(captures):
    real = (captures / "go-ios/fragmentedmessage.bin").read_bytes()

    async def read():
        stream = asyncio.StreamReader()
        stream.feed_data(real)
        return await MessageReader(stream).read()

    assert encode(asyncio.run(read())) == real


@pytest.mark.parametrize(
    ("tap", "place", "name", "skip"),
    [
        ("sysmontap", 0, "DTSysmonTapMessage.bin", 0),
        ("activitytracetap", 0, "dtactivitytapmessage.bin", 48),
        ("activitytracetap", 1, "dttapstatusmessage.bin", 0),
        ("sysmontap", 1, "DTTapHeartbeatMessage.bin", 0),
        ("activitytracetap", -1, "dttapmessage.bin", 0),
    ],
)
def test_tap_control_messages_match_the_captures_but_for_clock_readings(
    tmp_path, captures, tap, place, name, skip
):
    async def story(client):
        reader, writer = await client.stream()
        writer.write(call(1, 0, "_requestChannelWithCode:identifier:", 3, SERVICES + tap))
        writer.writelines(
            call(2 + i, 3, selector) for i, selector in enumerate(["start", "fetchDataNow", "stop"])
        )
        messages, stream = [], MessageReader(reader)
        while (message := await stream.read()).kind != Kind.BARRIER:
            messages.append(message)
        return messages[1:]

    _, messages = run(tmp_path, "", story)
    assert {(message.channel, message.conversation) for message in messages} == {(-3, 0)}
    ours = plistlib.loads([message for message in messages if message.kind == Kind.OBJECT][place].payload)
    real = plistlib.loads((captures / "go-ios" / name).read_bytes()[skip:])
    for index, value in enumerate(ours["$objects"]):
        if isinstance(value, float) or (isinstance(value, int) and value > 2**32):
            assert type(real["$objects"][index]) is type(value)
            real["$objects"][index] = value
    assert ours == real


def test_the_handshake_publishes_the_hardware(tmp_path):
    async def story(client):
        return (await client.connect()).supported_identifiers

    _, published = run(tmp_path, "timebase = [1, 1]\ndevice = {page_size = 4096, cpu_count = 2}", story)
    keys = ["user-page-size", "logical-cpus", "mtb.numer", "mtb.denom"]
    assert [published[f"com.apple.instruments.target.{key}"] for key in keys] == [4096, 2, 1, 1]
    assert SERVICES + "sysmontap" in published


def test_unknown_channels_selectors_and_arguments_are_refused_and_the_rest_goes_on(tmp_path):
    async def story(client):
        connection = await client.connect()
        await refusal(DTXNsError, client.open("teleporter", connection))
        info = await client.open("deviceinfo", connection)
        await refusal(UnrecognizedSelectorError, info.call("shoeSize"))
        await refusal(UnrecognizedSelectorError, info.call("systemInformation"))
        await refusal(DTXNsError, info.call("isRunningPid:", "launchd"))
        await refusal(DTXNsError, info.call("isRunningPid:"))
        return await info.call("isRunningPid:", 1)

    assert run(tmp_path, fault("unknown-selector"), story)[1] is True


@pytest.mark.parametrize(
    "junk", [b"GET / HTTP/1.1\r\n" * 4, struct.pack("<IIHHI16x", 0x1F3D5B79, 32, 0, 1, 2**31)]
)
def test_a_stream_that_is_not_dtx_is_closed(tmp_path, junk):
    async def story(client):
        reader, writer = await client.stream()
        writer.write(junk)
        await reader.read()

    client, _ = run(tmp_path, "", story)
    assert client.truth("instruments-closed")[0]["reason"] != "closed"


def test_a_tap_may_never_confirm_its_end(tmp_path):
    async def story(client):
        silent, other = await client.tap("sysmontap", {}), await client.tap("activitytracetap", {})
        await silent.call("stop")
        await other.stop_tap()
        await silent.call("start")
        return await silent.pushes.get(), await silent.until(lambda push: push["k"] == 0)

    _, (_, after) = run(tmp_path, fault("tap-no-end", variant="sysmontap"), story)
    assert {"k": 5} not in after


def test_graphics_samples_ask_for_a_reply_and_do_not_wait_for_it(tmp_path):
    async def story(client):
        reader, writer = await client.stream()
        writer.write(call(1, 0, "_requestChannelWithCode:identifier:", 1, SERVICES + "graphics.opengl"))
        writer.write(call(2, 1, "startSamplingAtTimeInterval:", 0))
        stream = MessageReader(reader)
        return [(await stream.read()).expects_reply for _ in range(3)]

    assert run(tmp_path, "speed = 50", story)[1] == [False, True, True]
