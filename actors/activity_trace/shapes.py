"""The three shapes in which iOS reports a frame, each read by the argument names in its format string.

Up to iOS 18.3 a frame is one FrameLifetime row. From 18.4 its begin and end times leave the arguments and
become the times of a Begin row and an End row. From iOS 26 it is one bit-packed FrameUpdate row.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter

LIFETIME = "FrameLifetime"
UPDATE = "FrameUpdate"

# Begin rows that wait for their End. The phone sends the two together, so only orphans are ever pushed out.
MAX_UNPAIRED = 256

# The fields of `perfowl.protocol.frames.FRAME`, in order.
Frame = tuple[int, int, int, int, int, int, bool]
# An argument or a cell; None where it is not an integer.
Number = int | None

_INT64_END = 1 << 63
_LOW_32 = 0xFFFFFFFF
_PLACEHOLDER = re.compile(r"%%|%(?:\{([^{}]*)\})?[-+ #'*.\d]*(?:hh|ll|[hlqjztL])?[a-zA-Z@]")
_TIME_ARGUMENTS = ("begin_time", "end_time", "event_time")

_PAIRED_FIELDS = ("prev_frame", "refresh_interval", "display_id")
_LIFETIME_FIELDS = ("begin_time", "end_time", *_PAIRED_FIELDS)
_UPDATE_FIELDS = ("base_mct", "FramePrevious", "FrameLifetimeInterval", "args1", "args2")


class SchemaError(Exception):
    """A frame signpost is not in a shape that we know. The sentence quotes nothing from the stream."""


class FrameBuilder:
    """Makes frames of frame signposts, taken in stream order."""

    def __init__(self) -> None:
        self._begins: dict[tuple[int, bool, tuple[int, ...] | None], int] = {}

    def add(
        self,
        name: str,
        format_string: str,
        event_type: str | None,
        late: bool,
        row_ticks: Number,
        swap_id: Number,
        arguments: Sequence[Number],
    ) -> Frame | None:
        """The frame that this row completes, if any."""
        if swap_id is None:
            raise SchemaError(f"The identifier of a {name} signpost is not an integer.")
        if name == UPDATE:
            return _unpack_update(_pick(UPDATE, format_string, _UPDATE_FIELDS, arguments), swap_id, late)
        if event_type not in ("Begin", "End") or (arguments and _has_times(format_string, len(arguments))):
            fields = _pick(LIFETIME, format_string, _LIFETIME_FIELDS, arguments)
            return _checked_lifetime(fields, swap_id, late)
        if row_ticks is None:
            raise SchemaError(f"The time of a {LIFETIME} signpost is not an integer.")
        # It is not known that both rows of a pair repeat the arguments, so either may go without.
        shared = _pick(LIFETIME, format_string, _PAIRED_FIELDS, arguments) if arguments else None
        if event_type == "End":
            return self._end(row_ticks, swap_id, late, shared)
        self._begins[swap_id, late, shared] = row_ticks
        if len(self._begins) > MAX_UNPAIRED:
            del self._begins[next(iter(self._begins))]
        return None

    def _end(self, end_ticks: int, swap_id: int, late: bool, shared: tuple[int, ...] | None) -> Frame | None:
        key = (swap_id, late, shared)
        if key not in self._begins:
            # Displays count their swaps separately, so rows whose arguments differ are never partners.
            partners = [k for k in self._begins if k[:2] == key[:2] and (shared is None or k[2] is None)]
            if not partners:
                return None
            key = partners[-1]
        begin_ticks = self._begins.pop(key)
        shared = shared or key[2]
        if shared is None:
            raise SchemaError(f"A {LIFETIME} signpost lacks the field {_PAIRED_FIELDS[0]}.")
        return _checked_lifetime((begin_ticks, end_ticks, *shared), swap_id, late)


def _checked_lifetime(fields: tuple[int, ...], swap_id: int, late: bool) -> Frame:
    begin, end, previous, refresh, display = fields
    if (begin | end | previous | refresh) >= _INT64_END or display > _LOW_32:
        raise _out_of_range(LIFETIME, _LIFETIME_FIELDS, fields)
    return begin, end, previous, refresh, swap_id, display, late


def _unpack_update(fields: tuple[int, ...], swap_id: int, late: bool) -> Frame:
    base, previous, lifetime, args1, args2 = fields
    # An interval packs two offsets from base_mct: its beginning above, its end below.
    begin, end = base + (lifetime >> 32), base + (lifetime & _LOW_32)
    if (begin | end | previous) >= _INT64_END:
        raise _out_of_range(UPDATE, _UPDATE_FIELDS, (base, previous, max(begin, end)))
    return begin, end, previous, args2 & _LOW_32, swap_id, args1 >> 48 & 0xFF, late


def _out_of_range(name: str, fields: tuple[str, ...], values: tuple[int, ...]) -> SchemaError:
    field = next((f for f, value in zip(fields, values, strict=False) if value >= _INT64_END), fields[-1])
    return SchemaError(f"The field {field} of a {name} signpost is out of range.")


def _pick(
    name: str, format_string: str, fields: tuple[str, ...], arguments: Sequence[Number]
) -> tuple[int, ...]:
    values: tuple[int, ...] = _picker(name, format_string, fields, len(arguments))(arguments)
    if None in values:
        field = fields[values.index(None)]
        raise SchemaError(f"The field {field} of a {name} signpost is not an integer.")
    return values


@lru_cache(maxsize=32)
def _picker(
    name: str, format_string: str, fields: tuple[str, ...], count: int
) -> "itemgetter[tuple[int, ...]]":
    names = _argument_names(format_string)
    if count != len(names):
        names = [argument for argument in names if argument not in _TIME_ARGUMENTS]
    for field in fields:
        if field not in names:
            raise SchemaError(f"A {name} signpost lacks the field {field}.")
    if count != len(names):
        raise SchemaError(
            f"A {name} signpost has {count} arguments where its format names {len(names)}, "
            f"so its fields {', '.join(fields)} cannot be told apart."
        )
    return itemgetter(*map(names.index, fields))


@lru_cache(maxsize=32)
def _has_times(format_string: str, count: int) -> bool:
    names = _argument_names(format_string)
    return count == len(names) and "end_time" in names


def _argument_names(format_string: str) -> list[str]:
    """Each argument's `name=` token or, failing that, its role, as in `signpost.description:end_time`."""
    names = []
    for placeholder in _PLACEHOLDER.finditer(format_string):
        if placeholder[0] != "%%":
            tokens = [token.strip() for token in (placeholder[1] or "").split(",")]
            named = [token.removeprefix("name=") for token in tokens if token.startswith("name=")]
            roles = [token.partition(":")[2] for token in tokens if token.startswith("signpost.")]
            names.append([*named, *roles, ""][0])
    return names
