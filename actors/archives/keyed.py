"""The object graph of an NSKeyedArchive, decoded on demand. An object is named by its UID."""

from plistlib import UID

import numpy as np

from perfowl.actors.archives.binary_plist import APPLE_EPOCH_UNIX_SECONDS, ArchiveError, BinaryPlist, Indices

MAX_DEPTH = 32

_NIL = 0
_WRAPPED_VALUES = ("NS.string", "NS.data", "NS.bytes", "NS.uuidbytes")


class KeyedArchive:
    def __init__(self, data: bytes) -> None:
        self._plist = plist = BinaryPlist(data)
        header = plist.dictionary(plist.top) or {}
        top = plist.dictionary(header["$top"]) if "$top" in header else None
        if not top or "root" not in top or "$objects" not in header:
            raise ArchiveError("The property list is not a keyed archive with a root object.")
        self.root = plist.uid(top["root"])
        self._objects = plist.array_extent(header["$objects"])
        self._plain_values: dict[int, object] = {_NIL: None}

    def value(self, uid: int, depth: int = 0) -> object:
        """An object and all that it holds, as Python values.

        Nil and NSNull are None, a set is a list, a date is Unix seconds, and an object of any other class is
        a dictionary of its fields.
        """
        if uid in self._plain_values:
            return self._plain_values[uid]
        ref = self._plist.entry(self._objects, uid)
        fields = self._plist.dictionary(ref)
        if fields is None:
            plain = self._plain_values[uid] = self._plist.scalar(ref)
            return plain
        if depth >= MAX_DEPTH:
            raise ArchiveError(f"The archive's objects contain themselves or nest over {MAX_DEPTH} deep.")
        if "NS.keys" in fields:
            return {key: self.value(member, depth + 1) for key, member in self._pairs(fields, depth).items()}
        if "NS.objects" in fields:
            return [self.value(member, depth + 1) for member in self._uids(fields["NS.objects"])]
        values = {key: self._field(field, depth) for key, field in fields.items() if key != "$class"}
        if isinstance(seconds := values.get("NS.time"), int | float):
            return seconds + APPLE_EPOCH_UNIX_SECONDS
        # NSNull is the class that has no fields.
        return next((values[key] for key in _WRAPPED_VALUES if key in values), values or None)

    def is_null(self, uid: int) -> bool:
        if uid == _NIL:
            return True
        fields = self._plist.dictionary(self._plist.entry(self._objects, uid))
        return fields is not None and list(fields) == ["$class"]

    def members(self, uid: int) -> list[int]:
        """The members of an array or a set."""
        return self._uids(self._sequence(uid))

    def member_array(self, uid: int) -> Indices:
        """As `members`, for a long array."""
        return self._plist.uids(self._sequence(uid))

    def mapping(self, uid: int) -> dict[object, int]:
        """A dictionary with its keys decoded and its values not."""
        return self._pairs(self._fields(uid, "NS.keys", "a dictionary"), 0)

    def under_number(self, uid: int, key: int) -> int | None:
        """The value that a dictionary has for a numeric key. No other key or value is decoded."""
        fields = self._fields(uid, "NS.keys", "a dictionary")
        found = self._find(self._plist.uids(fields["NS.keys"]), key)
        if not len(found):
            return None
        values = self._plist.array_extent(_values_of(fields))
        return self._plist.uid(self._plist.entry(values, found.item(-1)))

    def holds_number(self, uid: int, number: int) -> bool:
        """Whether a number is a member of an array or a set, or a key of a dictionary."""
        fields = self._fields(uid, "NS.objects", "a collection")
        return len(self._find(self._plist.uids(fields.get("NS.keys", fields["NS.objects"])), number)) > 0

    def objects_equal_to(self, number: int) -> Indices:
        return self._find(np.arange(self._objects[1]), number)

    def _find(self, uids: Indices, number: int) -> Indices:
        return self._plist.find_number(self._plist.entries(self._objects, uids), number)

    def _fields(self, uid: int, needed: str, kind: str) -> dict[object, int]:
        fields = self._plist.dictionary(self._plist.entry(self._objects, uid))
        if fields is None or needed not in fields:
            raise ArchiveError(f"The archive has something else where {kind} belongs.")
        return fields

    def _sequence(self, uid: int) -> int:
        fields = self._fields(uid, "NS.objects", "an array")
        if "NS.keys" in fields:
            raise ArchiveError("The archive has a dictionary where an array belongs.")
        return fields["NS.objects"]

    def _pairs(self, fields: dict[object, int], depth: int) -> dict[object, int]:
        keys = [self.value(key, depth + 1) for key in self._uids(fields["NS.keys"])]
        values = self._uids(_values_of(fields))
        try:
            return dict(zip(keys, values, strict=True))
        except (TypeError, ValueError):
            raise ArchiveError("A dictionary in the archive lacks one plain key for each value.") from None

    def _uids(self, array: int) -> list[int]:
        return list(map(self._plist.uid, self._plist.array(array)))

    def _field(self, ref: int, depth: int) -> object:
        value = self._plist.scalar(ref)
        return self.value(value.data, depth + 1) if isinstance(value, UID) else value


def _values_of(fields: dict[object, int]) -> int:
    if "NS.objects" not in fields:
        raise ArchiveError("A dictionary in the archive has keys but no values.")
    return fields["NS.objects"]
