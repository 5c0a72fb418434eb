"""The activity trace's encoding: 16-bit words that drive a stack in the reader."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

_DEFINE_TABLE, _END_ROW, _CONTINUOUS_TIME = 0x01, 0x02, 0x05
_RESET, _COPY, _NULL, _STRUCT, _DROP = 0x64, 0x65, 0x68, 0x69, 0x6A
_FAR = 255
_LOG_TABLE, _SIGNPOST_TABLE = 0, 2
_OPENING_TEXTS = (
    *("TODO", "Default", "Debug", "Info", "Error", "Fault"),
    *("Begin", "Event", "End", "Thread", "Process", "System"),
)
_PLACEHOLDER = re.compile(r"%(?:\{[^}]*\})?[#.*]*(?:hh|ll)?([a-zA-Z])")
_TIME_PLACEHOLDER = re.compile(r"signpost\.description:(begin|end|event)_time")
_TYPES = {"s": "string", "f": "fixed-decimal", "P": "data"}
# The gaps in a template, before those for the arguments.
_TIME, _THREAD, _IDENTIFIER, _FIRST_ARGUMENT = range(4)

Argument = int | float | str | bytes


def operation(code: int, operand: int = 0) -> bytes:
    return bytes((operand, code))


def push(content: bytes) -> bytes:
    """Fourteen bits a word, high bits first. Trailing zero bytes are left out."""
    content = content.rstrip(b"\0")
    bits, number = 8 * len(content), int.from_bytes(content, "big")
    count = 1 if bits < 16 or (bits == 16 and not number & 3) else -(-bits // 14)
    number = (number << 14 * count) >> bits
    words = [0x8000 | (number >> shift) & 0x3FFF for shift in range(14 * count - 14, -1, -14)]
    words[-1] |= 0x4000
    return struct.pack(f"<{count}H", *words)


@lru_cache(maxsize=512, typed=True)
def push_value(value: Argument) -> bytes:
    if isinstance(value, int):
        return push(value.to_bytes(8, "little"))
    if isinstance(value, float):
        return push(struct.pack("<d", value))
    if isinstance(value, str):
        return push(value.encode())
    chunks = [push(value[start : start + 8]) for start in range(0, len(value), 8)]
    return b"".join((push_value(len(value)), *chunks, operation(_STRUCT, 1 + len(chunks))))


@lru_cache
def preamble(with_process_path: bool) -> bytes:
    def columns(type_column: str) -> str:
        paths = "sender-image-path process-image-path" if with_process_path else "sender-image-path"
        return f"time process thread {type_column} format-string backtrace subsystem category {paths} message"

    argument = "time process thread format-string subsystem category name value"
    tables = {
        "os-log": columns("message-type"),
        "os-log-arg": argument,
        "os-signpost": f"{columns('event-type')} scope identifier name",
        "os-signpost-arg": f"{argument} identifier signpost-name",
    }
    words = [operation(_RESET, 1)]
    for number, (table, names) in enumerate(tables.items()):
        words += [operation(_NULL), operation(_NULL), push_value(table), *map(push_value, names.split())]
        words += [operation(_STRUCT, len(names.split())), operation(_DEFINE_TABLE, number)]
    return b"".join([*words, *map(push_value, _OPENING_TEXTS)])


class Placeholder(NamedTuple):
    literal_before: str
    name: str
    type: str


@dataclass(frozen=True, eq=False)
class Site:
    """A line of code that logs. Without a name it is a log and not a signpost."""

    pid: int
    process_path: str
    sender_path: str
    subsystem: str
    category: str
    name: str | None
    format: str
    hides_times: bool = False
    """From iOS 18.4, an argument that gives a begin or end time is left out, with the text before it."""

    @cached_property
    def message(self) -> tuple[list[Placeholder], str]:
        """The arguments that are sent, and the text after the last."""
        placeholders, end = [], 0
        for index, match in enumerate(_PLACEHOLDER.finditer(self.format)):
            name = re.search(r"name=(\w+)", match[0])
            # The phone picks the hex type for an x anywhere in the placeholder, even in its name.
            integer = "uint64-hex-lowercase" if "x" in match[0].lower() else "uint64"
            if not (self.hides_times and _TIME_PLACEHOLDER.search(match[0])):
                literal = self.format[end : match.start()]
                type_name = _TYPES.get(match[1], integer)
                placeholders.append(Placeholder(literal, name[1] if name else f"arg{index}", type_name))
            end = match.end()
        return placeholders, self.format[end:]


class _Template(NamedTuple):
    parts: list[bytes]
    gaps: list[int]
    only_at_depth: int | None


class SignpostWriter:
    """Texts, processes and threads stay on the reader's stack and are copied from there."""

    def __init__(self, *, with_process_path: bool, reset_depth: int) -> None:
        self._with_process_path, self._reset_depth = with_process_path, reset_depth
        self._words: list[bytes] = []
        self.resets = -1
        self._reset()

    def take(self) -> bytes:
        words, self._words = self._words, []
        return b"".join(words)

    def write(
        self, site: Site, event: str, ticks: int, thread: int, identifier: int, arguments: Sequence[Argument]
    ) -> None:
        """`event` is Begin, Event or End for a signpost, and the level for a log."""
        if len(self._kept) > self._reset_depth:
            self._reset()
        thread_key = site.pid, thread
        if thread_key not in self._kept:
            if site.pid not in self._kept:
                self._keep(site.pid, push_value(site.pid), self._copy_kept("TODO", 1), operation(_STRUCT, 2))
            self._keep(thread_key, push_value(thread), self._copy_kept(site.pid, 1), operation(_STRUCT, 2))
        template = self._templates.get((site, event))
        if template is None or template.only_at_depth not in (None, len(self._kept)):
            template = self._templates[site, event] = self._compile(site, event)
        fillings = [push_value(ticks), _copy_far(self._kept[thread_key]), push_value(identifier)]
        fillings += map(push_value, arguments)
        template.parts[1::2] = [fillings[gap] for gap in template.gaps]
        self._words.append(b"".join(template.parts))

    def _reset(self) -> None:
        self.resets += 1
        self._words.append(preamble(self._with_process_path))
        self._kept: dict[object, int] = {text: place for place, text in enumerate(_OPENING_TEXTS)}
        self._templates: dict[tuple[Site, str], _Template] = {}

    def _keep(self, key: object, *words: bytes) -> None:
        self._words += words
        self._kept[key] = len(self._kept)

    def _copy_kept(self, key: object, pushed: int) -> bytes:
        return _copy(self._kept[key], len(self._kept) + pushed)

    def _compile(self, site: Site, event: str) -> _Template:
        """A record's words with gaps for what varies. Near copies count from the top, and so go stale."""
        placeholders, last_literal = site.message
        paths = [site.sender_path, site.process_path][: 1 + self._with_process_path]
        texts = [event, site.format, site.subsystem, site.category, *paths, site.name, last_literal]
        texts += ["narrative-text", "Process", *(text for p in placeholders for text in p)]
        for text in filter(None, texts):
            if text not in self._kept:
                self._keep(text, push_value(text))

        base = len(self._kept)
        record = _Record(self._kept)
        for number, placeholder in enumerate(placeholders):
            record.copy(placeholder.type)
            record.gap(_FIRST_ARGUMENT + number)
            record.wrap(2)
        arguments_top = record.depth

        record.begin_row(site.pid)
        record.copy(event, site.format, None, site.subsystem, site.category, *paths)
        message_start = record.depth
        for number, literal in enumerate([*(p.literal_before for p in placeholders), last_literal]):
            if literal:
                record.copy("narrative-text", literal)
                record.wrap(2)
            if number < len(placeholders):
                record.copy_place(base + number)
        record.wrap(record.depth - message_start)
        if site.name:
            record.copy("Process")
            record.gap(_IDENTIFIER)
            record.copy(site.name)
        table = _SIGNPOST_TABLE if site.name else _LOG_TABLE
        record.emit(operation(_END_ROW, table), arguments_top)

        for number, placeholder in enumerate(placeholders):
            record.begin_row(site.pid)
            record.copy(site.format, site.subsystem, site.category, placeholder.name)
            record.copy_place(base + number)
            record.wrap(1)
            if site.name:
                record.gap(_IDENTIFIER)
                record.copy(site.name)
            record.emit(operation(_END_ROW, table + 1), arguments_top)
        record.emit(operation(_DROP, len(placeholders)), base)
        all_far = base - 1 - max(self._kept[key] for key in (site.pid, *filter(None, texts))) >= _FAR
        return _Template(record.parts, record.gaps, None if all_far else base)


class _Record:
    """Builds a template, and follows the stack's depth as it goes."""

    def __init__(self, kept: dict[object, int]) -> None:
        self._kept = kept
        self.depth = len(kept)
        self.parts = [b""]
        self.gaps: list[int] = []

    def gap(self, gap: int) -> None:
        self.parts += b"", b""
        self.gaps.append(gap)
        self.depth += 1

    def copy(self, *keys: object) -> None:
        for key in keys:
            if key is None:
                self.emit(operation(_NULL), self.depth + 1)
            else:
                self.copy_place(self._kept[key])

    def copy_place(self, place: int) -> None:
        self.emit(_copy(place, self.depth), self.depth + 1)

    def wrap(self, count: int) -> None:
        self.emit(operation(_STRUCT, count), self.depth - count + 1)

    def emit(self, words: bytes, depth_after: int) -> None:
        self.parts[-1] += words
        self.depth = depth_after

    def begin_row(self, pid: int) -> None:
        self.gap(_TIME)
        self.emit(operation(_CONTINUOUS_TIME), self.depth)
        self.copy(pid)
        self.gap(_THREAD)


def _copy(place: int, depth: int) -> bytes:
    distance = depth - 1 - place
    return operation(_COPY, distance) if distance < _FAR else _copy_far(place)


def _copy_far(place: int) -> bytes:
    return push_value(place + 1) + operation(_COPY, _FAR)
