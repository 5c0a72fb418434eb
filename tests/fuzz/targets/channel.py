"""Frames that arrive on a channel's socket. An input is the list of them, in CBOR."""

import itertools
from contextlib import suppress

import cbor2
import pynng
import trio

from perfowl.protocol.channel import PROTOCOL_VERSION, Channel, ChannelEnded, ChannelError
from perfowl.protocol.codec import Decoder
from perfowl.protocol.records import Record
from perfowl.protocol.sources import Actor
from tests.fuzz.targets.messages import SHAPES, damaged, example

REFUSALS = (ChannelError,)
_decode = Decoder(Record)
_numbers = itertools.count()


def generate(rng):
    records = [example(rng, SHAPES[0]) for _ in range(3)]
    bodies = [damaged(rng, record) if rng.random() < 0.1 else cbor2.dumps(record) for record in records]
    frames = [
        ["hello", PROTOCOL_VERSION, Actor.DVT.value, 1],
        *(["data", 1, number, [body]] for number, body in enumerate(bodies, 1)),
        ["credit", 0],
        ["end", len(bodies)],
    ]
    if rng.random() < 0.2:
        frames.insert(rng.randrange(len(frames)), rng.choice([*frames, ["ended"]]))
    return cbor2.dumps(
        [damaged(rng, frame) if rng.random() < 0.15 else cbor2.dumps(frame) for frame in frames]
    )


async def _receive(frames):
    path = f"{next(_numbers)}.socket"
    with (
        Channel(path, listen=True, actor=Actor.DVT, epoch=1, decode=_decode) as channel,
        pynng.Pair1(send_buffer_size=16, recv_buffer_size=16) as peer,
    ):
        peer.dial(f"ipc://{path}", block=True)
        # If the damage took the end away, the empty frame ends the wait.
        for frame in (*frames, b""):
            peer.send(frame)
        await channel.greet()
        while True:
            await channel.receive()


def check(data):
    with suppress(ChannelEnded):
        trio.run(_receive, cbor2.loads(data))
