"""NSKeyedArchiver, both ways, on top of plistlib."""

import plistlib
import struct
from dataclasses import dataclass
from functools import lru_cache
from plistlib import UID
from types import MappingProxyType
from typing import Any

_COCOA_EPOCH_UNIX = 978_307_200
_DEEPEST = 64


@dataclass(frozen=True, eq=False)
class Instance:
    """An object of some other class. `classes` is its own and then those that it inherits."""

    classes: tuple[str, ...]
    references: dict[str, object]
    numbers: dict[str, float]


@dataclass(frozen=True, eq=False)
class Fixed:
    """A part that recurs unchanged, which `archive_like_before` knows by identity and does not look into."""

    value: object


def date(unix: float) -> Instance:
    return Instance(("NSDate",), {}, {"NS.time": unix - _COCOA_EPOCH_UNIX})


def error(domain: str, code: int, description: str) -> Instance:
    references = {"NSDomain": domain, "NSUserInfo": {"NSLocalizedDescription": description}}
    return Instance(("NSError",), dict(references), {"NSCode": code})


def archive(root: object) -> bytes:
    """A dict is mutable, as nearly all that a phone sends are; a mapping proxy is not. None is NSNull."""
    objects: list[object] = ["$null"]
    shared: dict[object, UID] = {}

    def append(value: object) -> UID:
        objects.append(value)
        return UID(len(objects) - 1)

    def add(value: object) -> UID:
        if isinstance(value, Fixed):
            return add(value.value)
        if isinstance(value, int | float | bytes):
            return append(value)
        if value is None or isinstance(value, str):
            if value not in shared:
                shared[value] = add(Instance(("NSNull",), {}, {})) if value is None else append(value)
            return shared[value]
        entry: dict[str, object] = {}
        uid = append(entry)
        classes: tuple[str, ...]
        if isinstance(value, dict | MappingProxyType):
            classes = ("NSMutableDictionary", "NSDictionary")[not isinstance(value, dict) :]
            entry["NS.keys"] = [add(key) for key in value]
            entry["NS.objects"] = [add(item) for item in value.values()]
        elif isinstance(value, list):
            classes = ("NSMutableArray", "NSArray")
            entry["NS.objects"] = [add(item) for item in value]
        elif isinstance(value, Instance):
            classes = value.classes
            entry |= {name: add(item) for name, item in value.references.items()} | value.numbers
        else:
            raise TypeError(f"a {type(value).__name__} cannot be archived")
        if classes not in shared:
            shared[classes] = append({"$classname": classes[0], "$classes": [*classes, "NSObject"]})
        entry["$class"] = shared[classes]
        return uid

    top = {"root": add(root)}
    whole = {"$version": 100_000, "$archiver": "NSKeyedArchiver", "$top": top, "$objects": objects}
    return plistlib.dumps(whole, fmt=plistlib.FMT_BINARY, sort_keys=False)


def archive_like_before(root: object) -> bytes:
    """As `archive`, and far cheaper for samples that differ from an earlier one only in their numbers."""
    numbers: list[float] = []

    def shape_of(value: object) -> object:
        if isinstance(value, list):
            return (list, *map(shape_of, value))
        if isinstance(value, dict):
            # The key's type is part of the shape, since 1 and 1.0 are equal.
            return (dict, *((key, type(key), shape_of(item)) for key, item in value.items()))
        if isinstance(value, int | float) and not isinstance(value, bool):
            numbers.append(value)
            return float
        return value

    template, offsets = _stencil(shape_of(root))
    filled = bytearray(template)
    for offset, number in zip(offsets, numbers, strict=True):
        # In a binary plist, 0x13 starts an 8-byte integer and 0x23 an 8-byte float.
        layout, marker = (">Bq", 0x13) if isinstance(number, int) else (">Bd", 0x23)
        struct.pack_into(layout, filled, offset, marker, number)
    return bytes(filled)


@lru_cache(maxsize=16)
def _stencil(shape: object) -> tuple[bytes, list[int]]:
    """Archive the shape with a telltale integer in each number's place, and find where those landed."""
    telltales: list[int] = []

    def build(part: object) -> object:
        if part is float:
            telltales.append(0x5EED_FEED_0000_0000 + len(telltales))
            return telltales[-1]
        if not isinstance(part, tuple):
            return part
        if part[0] is list:
            return [build(item) for item in part[1:]]
        return {key: build(item) for key, _, item in part[1:]}

    template, offsets = archive(build(shape)), [0]
    for telltale in telltales:
        offsets.append(template.index(struct.pack(">Bq", 0x13, telltale), offsets[-1]))
    return template, offsets[1:]


def unarchive(data: bytes) -> Any:
    """Sets come back as lists, and objects of other classes as an `Instance`. Raises ValueError."""
    decoded: dict[int, object] = {0: None}

    def get(reference: object, depth: int) -> object:
        if not isinstance(reference, UID):
            return reference
        if depth > _DEEPEST:
            raise ValueError(f"the archive is nested deeper than {_DEEPEST}")
        if reference.data not in decoded:
            decoded[reference.data] = build(objects[reference.data], depth + 1)
        return decoded[reference.data]

    def build(entry: Any, depth: int) -> object:
        if not isinstance(entry, dict):
            return entry
        name = objects[entry["$class"].data]["$classname"]
        if "NS.objects" in entry:
            items = [get(item, depth) for item in entry["NS.objects"]]
            if "NS.keys" in entry:
                return dict(zip([get(key, depth) for key in entry["NS.keys"]], items, strict=True))
            return items
        fields = {key: get(item, depth) for key, item in entry.items() if key != "$class"}
        if name == "NSNull":
            return None
        return fields.get("NS.string", fields.get("NS.data", Instance((name,), fields, {})))

    try:
        whole = plistlib.loads(data, fmt=plistlib.FMT_BINARY)
        objects = whole["$objects"]
        return get(whole["$top"]["root"], 0)
    except (LookupError, TypeError, AttributeError, RecursionError) as problem:
        raise ValueError(f"not a keyed archive ({problem!r})") from None
