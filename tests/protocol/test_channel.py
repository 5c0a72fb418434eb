"""The channel over real nng sockets."""

import asyncio
import shutil
import socket

import pynng
import pytest
import trio

from perfowl.protocol.channel import (
    BATCH_BYTES,
    BATCH_MESSAGES,
    CREDIT_BYTES,
    MESSAGE_LIMIT_BYTES,
    Channel,
    ChannelEnded,
    ChannelError,
    batch_of,
    dial_one_way,
)
from perfowl.protocol.channel import PROTOCOL_VERSION as VERSION
from perfowl.protocol.codec import Decoder, encode
from perfowl.protocol.scratch import make_socket_folder
from perfowl.protocol.sources import Actor


@pytest.fixture
def path():
    folder = make_socket_folder("perfowl-test-")
    yield str(folder / "channel")
    shutil.rmtree(folder)


def listen(path, epoch=1):
    return Channel(path, listen=True, actor=Actor.DVT, epoch=epoch, decode=Decoder(int | bytes))


async def greet(*ends):
    async with trio.open_nursery() as nursery:
        for end in ends:
            nursery.start_soon(end.greet)


async def everything(receiver):
    received = []
    try:
        while True:
            received.append(await receiver.receive())
    except ChannelEnded:
        return received


async def test_an_acknowledged_end_means_that_every_message_was_taken_in_order(path):
    """The sender runs on asyncio, as a source does, and closes the moment that its end is acknowledged."""
    messages = [*range(3000), *(bytes([n]) * (3 << 20) for n in range(5))]

    async def send():
        with dial_one_way(path, Actor.DVT, 1) as sender:
            await sender.greet()
            for message in messages:
                await sender.send(message)
            await sender.end()

    with listen(path) as receiver:
        async with trio.open_nursery() as tasks:
            tasks.start_soon(trio.to_thread.run_sync, lambda: asyncio.run(send()))
            await receiver.greet()
            assert await everything(receiver) == messages
        assert receiver.received == len(messages)


async def test_a_sender_waits_for_credit_in_bytes_except_for_a_record_that_needs_none(path):
    chunk = encode(bytes(CREDIT_BYTES // 4))
    with listen(path) as receiver, dial_one_way(path, Actor.DVT, 1) as sender:
        await greet(receiver, sender)
        for _ in range(4):
            await sender.send_batch([chunk])
        with trio.move_on_after(0.2) as starved:
            await sender.send(1)
        await sender.send_batch([encode(2)], needs_credit=False)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(sender.send, 3)
            received = [await receiver.receive() for _ in range(6)]
    assert (starved.cancelled_caught, received[4:]) == (True, [2, 3])


async def test_cancelled_receives_lose_nothing(path):
    with listen(path) as receiver, dial_one_way(path, Actor.DVT, 1) as sender:
        await greet(receiver, sender)
        received = []
        for number in range(200):
            await sender.send(number)
            with trio.move_on_after(number % 3 / 10_000):
                received.append(await receiver.receive())
            while len(received) < number - 5:
                received.append(await receiver.receive())
        async with trio.open_nursery() as nursery:
            nursery.start_soon(sender.end)
            received += await everything(receiver)
    assert received == list(range(200))


async def test_a_peer_of_another_epoch_is_refused_at_hello(path):
    with listen(path, epoch=2) as receiver, pynng.Pair1(dial=f"ipc://{path}") as stranger:
        stranger.send(encode(["hello", VERSION, "dvt", 1]))
        with pytest.raises(ChannelError, match="epoch 2"):
            await receiver.greet()


async def test_both_ends_of_different_protocol_versions_are_told_so(path):
    with listen(path) as receiver, pynng.Pair1(dial=f"ipc://{path}", recv_timeout=30_000) as stranger:
        stranger.send(encode(["hello", 99, "dvt", 1]))
        with pytest.raises(ChannelError, match=f"versions {VERSION} and 99"):
            await receiver.greet()
        assert stranger.recv() == encode(["hello", VERSION, "dvt", 1])


@pytest.mark.parametrize(
    "frames",
    [
        [["data", 1, 1, [encode(1)]], ["data", 1, 3, [encode(3)]]],
        [["data", 1, 1, [encode(1)]], ["data", 1, 1, [encode(1)]]],
        [["data", 1, 1, [encode(1)]], ["data", 2, 2, [encode(2)]]],
        [["data", 1, 1, [encode(1)]], ["end", 2]],
        [["data", 1, 1, [encode(1)]], ["hello", VERSION, "dvt", 1]],
    ],
    ids=["a gap", "a repeat", "another epoch", "an end after a gap", "a reconnection"],
)
async def test_nothing_that_nng_hides_goes_unnoticed(path, frames):
    with listen(path) as receiver, pynng.Pair1(dial=f"ipc://{path}", send_buffer_size=8) as stranger:
        for frame in [["hello", VERSION, "dvt", 1], *frames]:
            stranger.send(encode(frame))
        await receiver.greet()
        assert await receiver.receive() == 1
        with pytest.raises(ChannelError):
            await receiver.receive()


async def test_a_message_over_the_limit_is_refused_before_nng_can_drop_it(path):
    with listen(path) as receiver, dial_one_way(path, Actor.DVT, 1) as sender:
        await greet(receiver, sender)
        with pytest.raises(ChannelError, match="limit"):
            await sender.send_batch([bytes(MESSAGE_LIMIT_BYTES + 1)])
        await sender.send(7)
        assert await receiver.receive() == 7


async def test_each_message_of_a_batch_has_its_own_number(path):
    with listen(path) as receiver, dial_one_way(path, Actor.DVT, 1) as sender:
        await greet(receiver, sender)
        await sender.send_batch([encode(number) for number in (10, 20, 30)])
        await sender.send(40)
        taken = [(await receiver.receive(), receiver.received, receiver.has_more) for _ in range(4)]
    assert taken == [(10, 1, True), (20, 2, True), (30, 3, False), (40, 4, False)]


@pytest.mark.parametrize(
    ("sizes", "taken"),
    [
        ([], 0),
        ([BATCH_BYTES + 1, 1], 1),
        ([1, BATCH_BYTES - 1, 1], 2),
        ([1] * (BATCH_MESSAGES + 1), BATCH_MESSAGES),
    ],
)
def test_a_batch_is_bounded_and_takes_any_one_message(sizes, taken):
    bodies = [bytes(size) for size in sizes]
    assert batch_of(bodies) == bodies[:taken]


async def test_a_listener_that_never_answers_holds_up_only_the_greeting(path):
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(path)
        mute.listen()
        with dial_one_way(path, Actor.DVT, 1) as sender, trio.move_on_after(0.1) as waiting:
            await sender.greet()
    assert waiting.cancelled_caught
