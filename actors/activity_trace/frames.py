"""The signpost stream to frames. No other row's values are decoded, so no other app's text can leave here."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from perfowl.actors.activity_trace.shapes import LIFETIME, UPDATE, Frame, FrameBuilder, Number, SchemaError
from perfowl.actors.activity_trace.stack import Run, StackMachine, Table
from perfowl.actors.activity_trace.words import Indices, StreamError
from perfowl.protocol.frames import FRAME

__all__ = ["Decoded", "FrameDecoder", "StreamError"]

SUBSYSTEM = "com.apple.coreanimation"
# The render server files a late frame under the second category instead of the first.
CATEGORY = "IOMFBServer"
LATE_CATEGORY = "IOMFBServer.Stalls"

# os_log keeps 48 arguments, and each may have a literal before it.
MAX_MESSAGE_ITEMS = 128
# 14 KiB. Arguments that are named only after that are missed, which is a schema error.
_FORMAT_WORDS = 8192

_SIGNPOST_TABLE = "os-signpost"
_TIMED_TABLES = (_SIGNPOST_TABLE, "os-log")
_TEXT_COLUMNS = ("name", "subsystem", "category", "format-string", "event-type")
_COLUMNS = (*_TEXT_COLUMNS, "time", "identifier", "message")


def _head(text: str) -> int:
    """The first seven bytes of a text as a number, by which many texts are compared at once."""
    return int.from_bytes(text.encode()[:7], "little")


def _heads(run: Run, items: Indices) -> NDArray[np.uint64]:
    # The eighth byte would be padding, which can be anything, after the NUL of "uint64".
    return run.program.numbers(items) & np.uint64((1 << 56) - 1)


_LIFETIME_HEAD, _UPDATE_HEAD = _head(LIFETIME), _head(UPDATE)
_LITERAL_HEAD = _head("narrative-text")
_INTEGER_HEAD, _HEX_HEAD = _head("uint64"), _head("uint64-hex-lowercase")


class Decoded(msgspec.Struct, frozen=True):
    """What one piece of the stream held.

    `frames` has the dtype FRAME and is in stream order, with every display and any duplicates.
    `latest_ticks` is the time of the last log or signpost row of any process. Once `schema_error` is set it
    stays set, and no frame follows.
    """

    frames: NDArray[np.void]
    latest_ticks: int | None
    schema_error: str | None


class FrameDecoder:
    """Decodes one ActivityTrace stream from its beginning."""

    def __init__(self) -> None:
        self._machine = StackMachine()
        self._builder = FrameBuilder()
        self._schema_error: str | None = None
        self._stream_error: str | None = None

    def feed(self, data: bytes) -> Decoded:
        """Take the next data, cut anywhere. After a StreamError, every later call raises it again."""
        if self._stream_error is not None:
            raise StreamError(self._stream_error)
        frames: list[Frame] = []
        latest_ticks = None
        try:
            for run in self._machine.feed(data):
                if (ticks := _last_row_ticks(run)) is not None:
                    latest_ticks = ticks
                if self._schema_error is None:
                    try:
                        self._add_frames(run, frames)
                    except SchemaError as error:
                        self._schema_error = str(error)
        except StreamError as error:
            self._stream_error = str(error)
            raise
        return Decoded(np.array(frames, FRAME), latest_ticks, self._schema_error)

    def _add_frames(self, run: Run, frames: list[Frame]) -> None:
        number = next((n for n, table in run.tables.items() if table.name == _SIGNPOST_TABLE), None)
        if number is None:
            if len(run.row_ends):
                raise SchemaError(f"The stream has no {_SIGNPOST_TABLE} table.")
            return
        columns = _column_positions(run.tables[number])
        rows = _named_like_frames(run, (run.row_tables == number).nonzero()[0], columns[0])
        if not len(rows):
            return
        cells = run.cells(rows, columns)
        # The phone sends a text once and copies it after that, so these rows share a few sets of labels.
        label_items = list(zip(*cells[: len(_TEXT_COLUMNS)].tolist(), strict=True))
        labels = {items: _frame_labels(run, items) for items in set(label_items)}
        kept = [row for row, items in enumerate(label_items) if labels[items]]
        if not kept:
            return
        cells = cells[len(_TEXT_COLUMNS) :, kept]
        numbers = _integers(run, cells[:2].ravel(), True)
        for row, ticks, swap_id, arguments in zip(
            kept, numbers, numbers[len(kept) :], _arguments(run, cells[2]), strict=False
        ):
            label = labels[label_items[row]]
            if label and (frame := self._builder.add(*label, ticks, swap_id, arguments)):
                frames.append(frame)


def _column_positions(table: Table) -> list[int]:
    for column in _COLUMNS:
        if column not in table.columns:
            raise SchemaError(f"The {_SIGNPOST_TABLE} table lacks the column {column}.")
    return [table.columns.index(column) for column in _COLUMNS]


def _named_like_frames(run: Run, rows: Indices, name_column: int) -> Indices:
    if not len(rows):
        return rows
    heads = _heads(run, run.cells(rows, [name_column])[0])
    named: Indices = rows[(heads == _LIFETIME_HEAD) | (heads == _UPDATE_HEAD)]
    return named


def _frame_labels(run: Run, items: tuple[int, ...]) -> tuple[str, str, str | None, bool] | None:
    """The name, format string, event type and lateness of a frame signpost; None for any other signpost."""
    name, subsystem, category = map(run.program.text, items[:3])
    if name not in (LIFETIME, UPDATE) or subsystem != SUBSYSTEM or category not in (CATEGORY, LATE_CATEGORY):
        return None
    format_string = run.program.text(items[3], _FORMAT_WORDS) or ""
    return name, format_string, run.program.text(items[4]), category == LATE_CATEGORY


def _arguments(run: Run, messages: Indices) -> list[list[Number]]:
    """The arguments of each message, without the literals between them. An item is a [type, value] struct."""
    sizes = run.sizes(messages)
    if sizes.max() > MAX_MESSAGE_ITEMS:
        raise StreamError(f"The message of a frame signpost has more than {MAX_MESSAGE_ITEMS} items.")
    items = run.originals(run.members(messages, sizes))
    if (run.sizes(items) != 2).any():
        raise StreamError("An item in the message of a frame signpost is not a type with a value.")
    types = _heads(run, run.originals(run.member(items, 0)))
    positions = (types != _LITERAL_HEAD).nonzero()[0]
    types = types.take(positions)
    values = run.originals(run.member(items.take(positions), 1))
    numbers = _integers(run, values, (types == _INTEGER_HEAD) | (types == _HEX_HEAD))
    ends = positions.searchsorted(sizes.cumsum()).tolist()
    return [numbers[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _integers(run: Run, items: Indices, typed_as_integer: NDArray[np.bool_] | bool) -> list[Number]:
    numbers: list[Number] = run.program.numbers(items).tolist()
    for position in (~(run.program.are_numbers(items) & typed_as_integer)).nonzero()[0].tolist():
        numbers[position] = None
    return numbers


def _last_row_ticks(run: Run) -> int | None:
    row, column = -1, 0
    for number, table in run.tables.items():
        if table.name in _TIMED_TABLES and "time" in table.columns:
            rows = (run.row_tables == number).nonzero()[0]
            if len(rows) and rows[-1] > row:
                row, column = rows.item(-1), table.columns.index("time")
    if row < 0:
        return None
    (ticks,) = _integers(run, run.cells(np.array([row]), [column])[0], True)
    return ticks if ticks is not None and ticks < 1 << 63 else None
