"""The base of every typed struct that crosses a process or reaches a file."""

import re

import msgspec


def camel_case(field: str) -> str:
    first, *rest = field.split("_")
    return first + "".join({"id": "ID", "ids": "IDs"}.get(word, word.title()) for word in rest)


def _snake_case(class_name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", class_name).lower()


class Value(msgspec.Struct, frozen=True, rename=camel_case):
    """A frozen struct whose keys are camelCase on the wire and on disk."""


class Message(Value, frozen=True, tag_field="kind", tag=_snake_case):
    """A value that travels among others, told apart by its `kind`."""


class Failure(Value, frozen=True):
    reason: str
    sentence: str
