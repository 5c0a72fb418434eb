"""The CoreProfile stream, through to launch phases and frame times."""

from perfowl.analysis.kernel import KernelError, KernelStream
from perfowl.analysis.kernel_frames import SWAP_ID, frame_ticks
from perfowl.analysis.launch import LaunchDecoder
from tests.analysis.kernel_records import LOST, STACKSHOT, header, launch, record
from tests.fuzz.mutation import EDGES, damage_bytes, pieces

REFUSALS = (KernelError,)
_PID = 500
_RECORDS = [*launch(_PID).values(), record(400, SWAP_ID), *launch(_PID, 9100, 1000, 77).values()]


def generate(rng):
    records = list(_RECORDS)
    for _ in range(rng.choice((0, 1, 3, 20))):
        at, field = rng.randrange(len(records)), 8 * rng.randrange(6)
        value = rng.choice((rng.choice(EDGES), _PID, 9000, 9001)).to_bytes(8, "little")
        edited = records[at][:field] + value + records[at][field + 8 :]
        records[at : at + 1] = rng.choice(
            ([edited], [edited], [], [record(1, LOST)], rng.sample(_RECORDS, 3) * rng.choice((1, 1, 300)))
        )
    head, body = header(), b"".join(records)
    if rng.random() < 0.2:
        head = damage_bytes(rng, head[:32]) + head[32:]
    if rng.random() < 0.4:
        body = damage_bytes(rng, body, unit=64)
    return head + body


def check(data):
    stream, decoder = KernelStream(), LaunchDecoder()
    decoder.bind(_PID)
    for piece in [STACKSHOT] * (data[-64:-63] < b"\x40") + pieces(data):
        records = stream.feed(piece)
        decoder.feed(records)
        assert (frame_ticks(records) >= 0).all()
        for result in decoder.phases().values():
            assert (result.ticks is None) == (result.reason is not None)
            assert result.ticks is None or 0 <= result.ticks <= result.end_ticks - result.start_ticks
    decoder.audit()
