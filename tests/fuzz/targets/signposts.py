"""The ActivityTrace word stream."""

import functools
import struct

from perfowl.actors.activity_trace.frames import FrameDecoder, StreamError
from tests.actors.activity_trace.reference import SHAPES, TABLES, Copy, Encoder, steady_frames
from tests.fuzz.mutation import EDGES, damage_bytes, pieces

REFUSALS = (StreamError,)
_CODES = (0x01, 0x02, 0x05, 0x64, 0x65, 0x66, 0x68, 0x69, 0x6A, 0x6B, 0x80, 0xC0)


@functools.cache
def _seed(shape, share_texts):
    encoder = Encoder(reset_depth=60, share_texts=share_texts)
    for number, frame in enumerate(steady_frames(3)):
        encoder.foreign(number, frame[0])
        encoder.frame(shape, frame)
        encoder.check_depth()
    return encoder.take()


def redefinitions(count, *, columns=1, name_bytes=8, held_values=0):
    """A table defined over and over from one list of columns, above a stack that holds long values."""
    encoder = Encoder()
    long_value = b"\x55\x95" * 500_000 + b"\x55\xd5"
    head = encoder.take() + long_value * held_values
    encoder.depth += held_values
    names = [encoder.share(f"{number}".ljust(name_bytes, "x")) for number in range(min(columns, 40))]
    listed = encoder.share(tuple(names[number % len(names)] for number in range(columns)))
    head += encoder.take()
    for item in (None, None, "t" * 50, listed):
        encoder.push(item)
    encoder.operate(0x01, 9, -4)
    return head + encoder.take() * count


def relabelled_rows(count, text_words):
    """Frame rows that each send their name anew, and copy one of many long texts as their subsystem."""
    encoder = Encoder()
    head, texts = encoder.take(), []
    for number in range(40):
        head += b"\x55\x95" * text_words + bytes((number, 0xD5))
        encoder.depth += 1
        texts.append(Copy(encoder.depth))
    for text in texts:
        encoder.row("os-signpost", {"name": "FrameUpdate", "subsystem": text, "category": text})
    return head + encoder.take() * (count // len(texts))


def _odd_frames(rng):
    columns = [column for column in TABLES["os-signpost"] if rng.random() < 0.99]
    encoder = Encoder(TABLES | {"os-signpost": rng.sample(columns, len(columns))})
    encoder.set_padding(rng.choice((0, 0, 0xFF, 0x41)))
    values = [*EDGES, None, "text", [], [1, [2]]]
    names = ("begin_time", "end_time", "prev_frame", "display_id", "base_mct", "args1", "FramePrevious")
    for frame in steady_frames(3):
        rows = [(rng.choice(("Begin", "End", "Event", None)), rng.choice(values), rng.random() < 0.8)] * 2
        encoder.frame(
            rng.choice(SHAPES),
            frame,
            changed={rng.choice(names): (rng.choice(("uint64", "string", None)), rng.choice(values))},
            rows=rows if rng.random() < 0.3 else None,
            identifier=rng.choice(values),
        )
    return encoder.take()


def generate(rng):
    data, kind = _seed(rng.choice(SHAPES), rng.random() < 0.8), rng.random()
    if kind < 0.002:
        columns, name_bytes = rng.choice((1, 255)), rng.choice((8, 4000))
        return redefinitions(3000, columns=columns, name_bytes=name_bytes, held_values=rng.choice((0, 12)))
    if kind < 0.003:
        return relabelled_rows(8000, rng.choice((8, 150_000)))
    if kind < 0.2:
        return _odd_frames(rng)
    if kind < 0.6:
        return damage_bytes(rng, data, unit=2)
    words = list(struct.unpack(f"<{len(data) // 2}H", data))
    at = rng.choice([at for at, word in enumerate(words) if word < 0x8000])
    code = rng.choice((words[at] >> 8, rng.choice(_CODES)))
    word = code << 8 | rng.choice((0, 1, 2, 254, 255, rng.randrange(32)))
    words[at : at + rng.randrange(2)] = [word] * rng.choice((1, 1, 1, 2, 70, 40_000))
    return struct.pack(f"<{len(words)}H", *words)


def check(data):
    decoder = FrameDecoder()
    for piece in pieces(data):
        decoded = decoder.feed(piece)
        assert decoded.latest_ticks is None or 0 <= decoded.latest_ticks < 2**63
        assert (decoded.frames["present_ticks"] >= 0).all()
