"""CBOR messages of the record and control unions. The first byte of an input picks the union."""

import cbor2
from msgspec import inspect

from perfowl.protocol.barriers import Barrier, BarrierPassed, ReportFinished
from perfowl.protocol.codec import CodecError, Decoder, encode
from perfowl.protocol.control import News, Reply, Request
from perfowl.protocol.records import Entry, Record
from tests.fuzz.mutation import damage_bytes, damage_tree

REFUSALS = (CodecError,)
_UNIONS = (Record, Entry | Barrier, Request, Reply | News, BarrierPassed | ReportFinished)
SHAPES = inspect.multi_type_info(_UNIONS)
_DECODERS = [Decoder(union) for union in _UNIONS]
_TAGS = (0, 1, 2, 3, 4, 5, 25, 28, 29, 30, 35, 36, 37, 52, 54, 100, 256, 258, 260, 261, 1004, 43000, 55799)
_TAGGED = (0, 2**63, "(a*)*b" * 300, b"\xff" * 3000, [2**62, 3], [1, 0], [], {})
_EXTRAS = (b"", cbor2.undefined, {(1,): 2}, {1: 2}, *(cbor2.CBORTag(t, v) for t in _TAGS for v in _TAGGED))


def example(rng, shape):
    """A plain value that is valid for a type."""
    match shape:
        case inspect.UnionType():
            return example(rng, rng.choice(shape.types))
        case inspect.StructType():
            tag = {shape.tag_field: shape.tag} if shape.tag else {}
            return tag | {field.encode_name: example(rng, field.type) for field in shape.fields}
        case inspect.ListType() | inspect.VarTupleType():
            return [example(rng, shape.item_type) for _ in range(rng.randrange(3))]
        case inspect.TupleType():
            return [example(rng, item) for item in shape.item_types]
        case inspect.DictType():
            return {example(rng, shape.key_type): example(rng, shape.value_type)}
        case inspect.EnumType():
            return rng.choice(list(shape.cls)).value
        case inspect.LiteralType():
            return rng.choice(shape.values)
    plain = {inspect.IntType: 3, inspect.FloatType: 0.5, inspect.StrType: "a", inspect.BoolType: True}
    return (plain | {inspect.BytesType: bytes(64)}).get(type(shape))


def damaged(rng, plain):
    kind = rng.random()
    if kind < 0.001:
        count = 12 << 20
        return b"\x9a" + count.to_bytes(4) + rng.choice((b"\x80", b"\xa0", b"\x00")) * count
    if kind < 0.003:
        # Each list names the one before it a great many times.
        text = cbor2.CBORTag(28, [0.5] * 20_000)
        fields = {"a": text} | {str(number): cbor2.CBORTag(29, 0) for number in range(20_000)}
        return cbor2.dumps({"kind": "reading", "source": "display", "hostNs": 1, "fields": fields})
    if kind < 0.5:
        return damage_bytes(rng, cbor2.dumps(plain), order="big")
    return cbor2.dumps(damage_tree(rng, plain, _EXTRAS))


def generate(rng):
    union = rng.randrange(len(_UNIONS))
    return bytes([union]) + damaged(rng, example(rng, SHAPES[union]))


def check(data):
    decode = _DECODERS[data[0]]
    # The writer encodes again what it has decoded, and the report actor must be able to read that.
    again = encode(decode(data[1:]))
    try:
        assert encode(decode(again)) == again
    except CodecError as error:
        raise AssertionError(f"A message was taken once and then refused: {error}") from error
