"""Typed values to CBOR and back."""

from typing import Any, Generic, TypeVar, cast

import cbor2
import msgspec

T = TypeVar("T")

# Our deepest message nests 6 levels.
DEPTH_LIMIT = 32


class CodecError(Exception):
    """The bytes are not a value of the expected type."""


def encode(value: object) -> bytes:
    return cbor2.dumps(msgspec.to_builtins(value, builtin_types=(bytes,)))


class Decoder(Generic[T]):
    """Decodes one type, or one union of messages."""

    def __init__(self, expected: Any) -> None:
        # msgspec caches its analysis of a struct but not of a bare union, so the union goes in a field.
        self._holder = msgspec.defstruct("Holder", [("value", expected)], array_like=True)

    def __call__(self, data: bytes) -> T:
        try:
            plain = cbor2.loads(data, allow_duplicate_keys=False, max_depth=DEPTH_LIMIT)
            holder: Any = msgspec.convert((plain,), self._holder, builtin_types=(bytes,))
        except (cbor2.CBORDecodeError, msgspec.ValidationError) as error:
            raise CodecError(str(error)) from error
        return cast(T, holder.value)
