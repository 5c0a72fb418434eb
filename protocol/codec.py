"""Typed values to CBOR and back."""

import io
from typing import Any, Generic, NoReturn, TypeVar, cast

import cbor2
import msgspec

T = TypeVar("T")

# Our deepest message nests 6 levels.
DEPTH_LIMIT = 32
# One byte can stand for an empty list, which takes 64 in memory. Bulk data travels as a few byte strings.
ITEM_LIMIT = 1 << 20
INTEGER_LIMIT_BYTES = 16

_BYTES, _TEXT = 2, 3
_ARGUMENT_BYTES = {24: 1, 25: 2, 26: 4, 27: 8}


class CodecError(Exception):
    """The bytes are not a value of the expected type."""


class _Tags(dict[int, Any]):
    """cbor2 looks here before it builds a tag's value: a regex, a fraction, or one list many times over."""

    def __missing__(self, tag: int) -> NoReturn:
        raise CodecError(f"CBOR tag {tag} is not part of any message")


def _long_integer(raw: object) -> int:
    """`encode` writes an integer past 64 bits, such as the product of two of the phone's, under a tag."""
    if not isinstance(raw, bytes) or len(raw) > INTEGER_LIMIT_BYTES:
        raise CodecError(f"an integer is malformed or over {INTEGER_LIMIT_BYTES} bytes")
    return int.from_bytes(raw)


_TAGS = _Tags({2: lambda raw, _: _long_integer(raw), 3: lambda raw, _: -1 - _long_integer(raw)})


def encode(value: object) -> bytes:
    return cbor2.dumps(msgspec.to_builtins(value, builtin_types=(bytes,), str_keys=True))


def _check_item_count(data: bytes) -> None:
    """Step over the items' heads, building nothing. Whatever is malformed is left to the decoder."""
    at = 0
    for _ in range(ITEM_LIMIT + 1):
        if at >= len(data):
            return
        kind, argument = divmod(data[at], 32)
        size = _ARGUMENT_BYTES.get(argument, 0)
        at += 1 + size
        if kind in (_BYTES, _TEXT):
            at += argument if argument < 24 else int.from_bytes(data[at - size : at])
    raise CodecError(f"the message has more than {ITEM_LIMIT} items")


class Decoder(Generic[T]):
    """Decodes one type, or one union of messages."""

    def __init__(self, expected: Any) -> None:
        # msgspec caches its analysis of a struct but not of a bare union, so the union goes in a field.
        self._holder = msgspec.defstruct("Holder", [("value", expected)], array_like=True)

    def __call__(self, data: bytes) -> T:
        if len(data) > ITEM_LIMIT:
            _check_item_count(data)
        stream = io.BytesIO(data)
        try:
            plain = cbor2.CBORDecoder(
                stream,
                semantic_decoders=_TAGS,
                max_depth=DEPTH_LIMIT,
                allow_duplicate_keys=False,
                strict_hashable_types=True,
            ).decode()
            holder: Any = msgspec.convert((plain,), self._holder, builtin_types=(bytes,), str_keys=True)
        except (cbor2.CBORDecodeError, msgspec.ValidationError) as error:
            raise CodecError(f"{error}: {error.__cause__}" if error.__cause__ else str(error)) from error
        if stream.tell() != len(data):
            raise CodecError(f"{len(data) - stream.tell()} bytes follow the message")
        return cast(T, holder.value)
