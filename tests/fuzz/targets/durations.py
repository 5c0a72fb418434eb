"""Lengths of time as people type them."""

from perfowl.protocol.durations import LONGEST_NS, parse_duration_ns
from perfowl.protocol.errors import InputError
from tests.fuzz.mutation import damage_bytes

REFUSALS = (InputError,)
_SEEDS = ("90s", "1.5h", "1h30m", "2 min", "1:30:00.5", ".5", "365 days 23 hours")
_PARTS = (*"019.:-+e_ \tsmhd\u0663\u00b2\u0130\u00a0\ufeff", "ms", "inf", "nan", "1s", "9" * 15)


def generate(rng):
    if rng.random() < 0.5:
        return damage_bytes(rng, rng.choice(_SEEDS).encode())
    parts = rng.choices(_PARTS, k=rng.randint(1, 5))
    # Linux takes 128 KiB in one argument.
    return "".join(part * (8000 if rng.random() < 0.01 else 1) for part in parts).encode()


def check(data):
    try:
        # As Python decodes a command's arguments.
        assert 0 <= parse_duration_ns(data.decode(errors="surrogateescape")) <= LONGEST_NS
    except InputError as error:
        assert len(error.sentence.encode()) < 2000
        raise
