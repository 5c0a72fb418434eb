"""Reads a TOML file that a person wrote into typed tables. Every refusal names its cause and a remedy."""

import difflib
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from perfowl.protocol.durations import parse_duration_ns
from perfowl.protocol.errors import InputError

T = TypeVar("T")


class Duration(int):
    """Nanoseconds, written in the file as seconds or like `1m30s`."""


class Table(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename=lambda name: name.removesuffix("_ns")
):
    """A TOML table. A duration's key is its field's name without `_ns`."""


def read_toml(
    path: Path,
    root: type[T],
    refuse: Callable[[str, str], InputError],
    *,
    unreadable: str = "name a TOML file",
    limit_bytes: int = 1 << 20,
) -> T:
    """`refuse` makes the error from a cause and a remedy. `unreadable` is the remedy where nothing was read."""
    try:
        content = read_bounded(path, limit_bytes)
    except ValueError as error:
        raise refuse(str(error), unreadable) from None
    try:
        return msgspec.convert(tomllib.loads(content.decode("utf-8-sig")), root, dec_hook=_duration)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise refuse(f"line {line} is not UTF-8 text", "save the file as UTF-8") from None
    except msgspec.ValidationError as error:
        raise refuse(*explain(str(error), root)) from None
    except RecursionError:
        raise refuse("its values are nested too deeply", "remove the nested brackets") from None
    except ValueError as error:
        raise refuse(
            f"it is not valid TOML: {error}{_quote(str(error), content)}", "correct that line"
        ) from None


def _quote(complaint: str, content: bytes) -> str:
    """The line that tomllib names, with what cannot be seen, such as a no-break space, spelt out."""
    if not (place := re.search(r"at line (\d+), column \d+\)\Z", complaint)):
        return ""
    line = content.decode("utf-8-sig").split("\n")[int(place[1]) - 1]
    return f" in {line.rstrip(chr(13))[:80]!r}"


def read_bounded(path: Path, limit_bytes: int) -> bytes:
    """Raises `ValueError` with the cause."""
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1)
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror})") from None
    if len(content) > limit_bytes:
        raise ValueError(f"it is larger than the limit of {limit_bytes >> 20} MiB")
    return content


def _duration(_: type, value: Any) -> Duration:
    try:
        return Duration(parse_duration_ns(f"{value:.9f}" if isinstance(value, float) else str(value)))
    except InputError as error:
        raise ValueError(error.sentence.rstrip(".").replace("; ", ": ")) from None


def explain(complaint: str, root: type) -> tuple[str, str]:
    """Turn one of msgspec's complaints into a cause that names the key, and a remedy."""
    cause, _, place = complaint.partition(" - at `$.")
    key = place.rstrip("`")
    remedy = "correct or remove that key"
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        cause, remedy = f"there is no key {unknown[1][:80]!r}", _choose(unknown[1], key, root)
    elif unknown := re.fullmatch(r"Invalid enum value (.*)", cause, re.DOTALL):
        cause, remedy = f"{unknown[1][:80]} is not a choice", _choose(unknown[1], key, root)
    elif cause.startswith(("Expected `str`, got", "Expected `str | null`, got")):
        remedy = "write it as text in quotes"
    elif re.match(r"Expected `(int|float|bool)\b.*got `str`", cause):
        remedy = "write it without quotes"
    elif cause == "Expected `array`, got `object`" and issubclass(root, Table):
        remedy = f"write it as a list; each table of a list is headed [[{key}]]"
    elif missing := re.fullmatch(r"Object missing required field (.*)", cause):
        cause, remedy = f"the key {missing[1]} is missing", "add that key"
    elif "matching regex" in cause:
        cause = "the text is empty or has a character that is not allowed there"
    if cause.startswith("Expected"):
        cause = re.sub(r"`([a-z |]+)`", _kinds_of_value, cause.replace(" | null", ""))
    cause = re.sub(r"\A(Expected|Invalid|Object)", lambda word: word[0].lower(), cause)
    return (f"at `{key}`, {cause}" if key else cause), remedy


def _kinds_of_value(names: re.Match[str]) -> str:
    words = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false"}
    words |= {"array": "a list", "object": "a table"}
    return " or ".join(words.get(name, name) for name in names[1].split(" | "))


def _choose(typed: str, key: str, root: type) -> str:
    """Offer the keys of the table at `key`, or the values that `key` can take."""
    expected = inspect.type_info(root)
    for step in re.findall(r"\w+", key):
        if isinstance(expected, inspect.StructType):
            expected = next((field.type for field in expected.fields if field.encode_name == step), expected)
        elif isinstance(expected, inspect.CollectionType):
            expected = expected.item_type
        if isinstance(expected, inspect.UnionType):
            expected = next(member for member in expected.types if not isinstance(member, inspect.NoneType))
    match expected:
        case inspect.StructType():
            choices = [field.encode_name for field in expected.fields]
        case inspect.LiteralType():
            choices = [str(value) for value in expected.values]
        case inspect.EnumType():
            choices = [str(member.value) for member in expected.cls]
        case _:
            return "correct or remove that key"
    close = difflib.get_close_matches(typed[:80].lower(), choices, n=1)
    return f"write `{close[0]}` if that was meant" if close else f"use one of {', '.join(choices)}"
