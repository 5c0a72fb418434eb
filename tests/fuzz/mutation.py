"""Seeded damage to bytes, and to trees of plain values."""

import math
import random
import zlib

EDGES = [0, 1, 2, *(2**bits + step for bits in (7, 8, 15, 16, 31, 32, 40, 63) for step in (-1, 0)), 2**64 - 1]
INTEGERS = [*EDGES, -1, -2, -(2**63), 2**64, 10**400]
REALS = [0.0, -0.0, -1.5, 5e-324, 1e308, -1e308, math.inf, -math.inf, math.nan]
TEXTS = ["", " ", "\0", "\n", "é𝄞", "..", "../x", "/", "raw", "x" * 5000, "x/" * 3000, "9" * 5000]
ANYTHING = [None, True, [], {}, [[]], {"": None}, *INTEGERS, *REALS, *TEXTS]


def damage_bytes(rng, data, *, order="little", unit=1):
    """A few edits, most of them at multiples of `unit` so that what follows stays in step."""
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 3, 8))):
        step = unit if rng.random() < 0.95 else 1
        at, other = (rng.randrange(len(data) // step + 1) * step for _ in range(2))
        size = rng.choice((1, 1, 2, 4, 8, 64)) * step
        match rng.randrange(10):
            case 0 | 1 | 2 if data:
                data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
            case 3 | 4:
                width = rng.choice((1, 2, 4, 8))
                data[at : at + width] = (rng.choice(EDGES) % 256**width).to_bytes(width, order)
            case 5:
                data[at : at + size] = rng.choice((rng.randbytes(size), bytes(size)))
            case 6:
                data[at : at + size] = data[other : other + size]
            case 7:
                del data[at : at + size]
            case 8:
                data[at:at] = data[other : other + size] * rng.choice((1, 2, 300))
            case _:
                del data[at:]
    return bytes(data)


def damage_tree(rng, root, extras=(), *, keep_types=False):
    """Change a value somewhere in nested lists and dictionaries. The original is left as it was."""
    if isinstance(root, dict | list) and root and (keep_types or rng.random() < 0.93):
        copy = root.copy()
        key = rng.choice(list(copy)) if isinstance(copy, dict) else rng.randrange(len(copy))
        if not keep_types and rng.random() < 0.07:
            del copy[key]
        else:
            copy[key] = damage_tree(rng, copy[key], extras, keep_types=keep_types)
        return copy
    if keep_types or rng.random() < 0.5:
        match root:
            case bool():
                return not root
            case int():
                return rng.choice((rng.choice(INTEGERS), root + rng.choice((-1, 1)) * rng.choice(EDGES)))
            case float():
                return rng.choice(REALS)
            case str():
                return rng.choice(TEXTS)
            case bytes():
                return damage_bytes(rng, root)
    return rng.choice(extras if extras and rng.random() < 0.5 else ANYTHING)


def pieces(data):
    """The data, cut at places that depend on it alone."""
    rng = random.Random(zlib.crc32(data))
    cuts = sorted(rng.randrange(len(data) + 1) for _ in range(rng.choice((0, 1, 5))))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]
