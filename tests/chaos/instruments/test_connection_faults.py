import asyncio
import struct

import lz4.block
import pytest

from perfowl.chaos.instruments.framing import Kind, Message, compressed, cut_short, encode
from tests.chaos.instruments.client import fault, run
from tests.chaos.instruments.test_sysmontap import CONFIG


async def answers(client, connection=None):
    info = await client.open("deviceinfo", connection)
    return (await info.call("machTimeInfo"))[1:3] == [125, 3]


@pytest.mark.parametrize(
    "toml",
    [
        fault("connection-reset", at=0, channel="sysmontap"),
        fault("connection-reset", at=0, channel="sysmontap", variant="mid-fragment"),
        fault("compressed-message", at=0, channel="sysmontap"),
    ],
)
def test_one_connection_is_lost_and_the_others_go_on(tmp_path, toml):
    async def story(client):
        spared, struck = await client.connect(), await client.connect()
        await client.tap("sysmontap", CONFIG, struck)
        client.start_app()
        await struck.wait_disconnected()
        return await answers(client, spared)

    client, answered = run(tmp_path, "speed = 50" + toml, story)
    assert answered
    assert [(line["connection"], line["channel"]) for line in client.truth("fault-struck")] == [
        (2, "sysmontap")
    ]


@pytest.mark.parametrize(("size", "missing"), [(0, 8), (84, 50), (65_504 * 2 + 984, 500)])
def test_a_message_is_cut_inside_its_last_fragment(size, missing):
    whole = encode(Message(Kind.DATA, 1, 0, -1, bytes(size)))
    assert cut_short(whole) == whole[:-missing]


@pytest.mark.parametrize("size", [1, 14, 15, 270, 70_000])
def test_a_compressed_payload_is_lz4(size):
    plain = (b"owl" * size)[:size]
    packed, offset, unpacked = compressed(Message(Kind.DATA, 1, 0, -1, plain)).payload, 4, b""
    while packed[offset : offset + 4] == b"bv41":
        plain_size, packed_size = struct.unpack_from("<II", packed, offset + 4)
        offset += 12 + packed_size
        unpacked += lz4.block.decompress(packed[offset - packed_size : offset], plain_size)
    assert (packed[:4], unpacked, packed[offset:]) == (struct.pack("<I", size), plain, b"bv4$")


def test_too_many_columns_kill_every_connection(tmp_path):
    async def story(client):
        other = await client.connect()
        await client.tap("sysmontap", CONFIG | {"procAttrs": ["pid", "name"]})
        assert await answers(client, other)
        await asyncio.gather(client.tap("sysmontap", CONFIG), return_exceptions=True)
        await other.wait_disconnected()
        return await answers(client)

    client, answered = run(tmp_path, fault("instruments-killed", variant="columns", count=2), story)
    assert answered
    assert [line["reason"] for line in client.truth("instruments-closed")] == ["killed"] * 3 + ["closed"]


def test_an_ignored_call_is_overtaken_by_the_next(tmp_path):
    async def story(client):
        info = await client.open("deviceinfo")
        calls = [asyncio.create_task(info.call("machTimeInfo")) for _ in range(2)]
        await calls[1]
        return calls[0].cancel()

    client, was_waiting = run(tmp_path, fault("no-reply", selector="machTimeInfo", count=1), story)
    assert was_waiting and len(client.truth("fault-struck")) == 1


@pytest.mark.parametrize(
    ("keys", "least_s"),
    [
        ({"variant": "lag", "kb_per_s": 64}, 3.9),
        ({"variant": "stall", "kb_per_s": 10_000, "delay": 0, "duration": 5}, 5),
        # At this rate alone, it would outlast the test's deadline.
        ({"variant": "burst", "kb_per_s": 0.1, "delay": 3}, 3),
    ],
)
def test_a_slow_link_delays_data_and_loses_none(tmp_path, keys, least_s):
    async def story(client):
        camera = await client.open("screenshot")
        client.start_app()
        png = await camera.call("takeScreenshot")
        return png, client.phone.clock.reading()

    toml = "speed = 30\nscreenshots = {size_mb = 0.25, width = 64, height = 64, delay = 0}"
    client, (png, arrived) = run(tmp_path, toml + fault("slow-link", at=0, **keys), story)
    assert len(png) == client.truth("screenshot")[0]["size_bytes"]
    assert arrived - client.truth("fault")[0]["world_ticks"] >= least_s * 24e6
