"""The stack machine that the ActivityTrace words drive, run without stepping through them.

Every instruction moves the top of the stack by a known amount, so one running sum gives the depth after each.
An instruction that leaves an item writes the slot at that depth, and the item in a slot at any moment is the
last one written there before it. Sorting the instructions by slot therefore answers "what was in this cell of
that row?" with a binary search, and nothing that is not asked about is ever built.

An item is named by the index of the instruction that made it. Slots count from 1. What stays on the stack
between runs is carried as the few instructions that made it.
"""

from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from perfowl.actors.activity_trace import words as w
from perfowl.actors.activity_trace.words import Indices, StreamError, Words

# The phone starts afresh once the depth passes 5,000.
MAX_DEPTH = 30_000
MAX_NESTING = 64
MAX_HELD_BYTES = 16 << 20
MAX_HELD_ITEMS = 1 << 18
MAX_COLUMNS = 255
# Resets and table definitions each end a run. A preamble has five of them in about 300 words.
MIN_WORDS_PER_RUN = 32
SPARE_RUNS = 256
# A definition counts as one more run for this many columns, and for this many words carried past it.
_COLUMNS_PER_RUN = 16
_HELD_WORDS_PER_RUN = 4096
# A text is sent once and copied for a word or two, so only its start is read. No name that we seek is near this.
NAME_WORDS = 128

_SLOT_BITS = MAX_DEPTH.bit_length()
_IMPOSSIBLE = MAX_DEPTH + 1
_BYTE = np.arange(256)


class Table(msgspec.Struct, frozen=True):
    name: str
    columns: tuple[str, ...]


class Program(msgspec.Struct, frozen=True):
    """Instructions in order, one entry of each array for each.

    `operations` has PUSH plus the padding byte for a push. `slots` is 0 where nothing is written. An
    instruction's words run from just after the last word of the one before, so entry 0 is a placeholder.
    """

    words: Words
    lasts: Indices
    operations: Words
    slots: NDArray[np.int16]

    def numbers(self, items: Indices) -> NDArray[np.uint64]:
        """The first eight bytes of each item as a little-endian number; meaningful for pushes only."""
        before = self.lasts.take(items - 1)
        padding = self.operations.take(items) & w.ARGUMENT
        return w.read_numbers(self.words, before + 1, self.lasts.take(items) - before, padding)

    def are_pushes(self, items: Indices) -> NDArray[np.bool_]:
        return self.operations.take(items) >= w.PUSH

    def are_numbers(self, items: Indices) -> NDArray[np.bool_]:
        short = self.lasts.take(items) - self.lasts.take(items - 1) <= w.NUMBER_WORDS
        return short & self.are_pushes(items)

    def text(self, item: int, most_words: int = NAME_WORDS) -> str | None:
        """The text in the first words of a push; None for any other item."""
        operation = self.operations.item(item)
        if operation < w.PUSH:
            return None
        first, last = self.lasts[item - 1 : item + 1].tolist()
        return w.read_text(self.words[first + 1 : min(last, first + most_words) + 1], operation - w.PUSH)

    def operands(self, instructions: Indices) -> Indices:
        """The number pushed just before each instruction: a slot, a depth or a count of items."""
        pushes = instructions - 1
        numbers = self.numbers(pushes)
        if not self.are_numbers(pushes).all() or numbers.max() > MAX_DEPTH:
            raise StreamError("An operation in the signpost stream lacks the stack position that it needs.")
        return numbers.view(np.intp)


_EMPTY = Program(
    np.zeros(0, np.uint16), np.array([-1], np.intp), np.array([w.NULL], np.uint16), np.zeros(1, np.int16)
)


class Run:
    """A stretch of the stream under one set of tables, with every item that was on the stack during it."""

    def __init__(
        self, program: Program, row_ends: Indices, depths: Indices, tables: dict[int, Table]
    ) -> None:
        self.program = program
        self.tables = tables
        self.row_ends = row_ends
        self.row_tables = program.operations.take(row_ends) & w.ARGUMENT
        self._row_depths = depths
        # A key is a slot above an index. Those of 32 bits sort faster, and nearly always suffice.
        self._index_bits = len(program.slots).bit_length()
        key_type: type[np.integer] = np.uint32 if _SLOT_BITS + self._index_bits <= 32 else np.int64
        self._keys: NDArray[np.integer] = program.slots.astype(key_type)
        self._keys <<= self._index_bits
        self._keys |= np.arange(len(program.slots), dtype=key_type)
        self._keys.sort()

    def cells(self, rows: Indices, columns: list[int]) -> Indices:
        """The items in some rows (positions in `row_ends`), as one line of the result for each column."""
        slots = self._row_depths.take(rows) + (np.array(columns)[:, np.newaxis] + 1)
        return self.originals(self.written(slots, self.row_ends.take(rows)).ravel()).reshape(len(columns), -1)

    def sizes(self, items: Indices) -> Indices:
        """The number of members of each item; 0 unless it is a struct."""
        operations = self.program.operations.take(items)
        sizes = np.where(operations & w.CODE == w.STRUCT, operations & w.ARGUMENT, 0).astype(np.intp)
        long = (sizes == w.LONG).nonzero()[0]
        if len(long):
            sizes[long] = self.program.operands(items[long])
        return sizes

    def member(self, structs: Indices, position: Indices | int) -> Indices:
        """One member of each struct, which must have it. The member may be a copy."""
        return self.written(self.program.slots.take(structs) + position, structs)

    def members(self, structs: Indices, sizes: Indices) -> Indices:
        """All members of all the structs, end to end. They may be copies."""
        return self.member(structs.repeat(sizes), _ramps(sizes))

    def written(self, slots: NDArray[np.signedinteger], before: Indices | int) -> Indices:
        """The item that was in each slot just before an instruction."""
        wanted = (slots.astype(np.intp) << self._index_bits | before).astype(self._keys.dtype)
        found = self._keys.take(self._keys.searchsorted(wanted) - 1).astype(np.intp)
        found &= (1 << self._index_bits) - 1
        return found

    def originals(self, items: Indices) -> Indices:
        """Replace, in place, each copy with the item that it copies."""
        for _ in range(MAX_NESTING + 1):
            copies = (self.program.operations.take(items) & w.CODE == w.COPY).nonzero()[0]
            if not len(copies):
                return items
            items[copies] = self._copied(items.take(copies))
        raise _too_deep()

    def survivors(self, untouched: int, depth: int) -> Program:
        """The instructions that make the final stack, whose `untouched` bottom items predate this run."""
        program = self.program
        items = self.written(np.arange(untouched, depth + 1), len(program.slots))
        # Those items were sifted before, and all that was carried up to the last of them belongs to them.
        sifted = items.item(0) + 1 if untouched else 1
        kept = np.zeros(len(program.slots), np.bool_)
        kept[:sifted] = True
        items = items[1:]
        for _ in range(MAX_NESTING + 1):
            kept[items] = True
            operations = program.operations.take(items)
            items = items[(operations < w.PUSH) & (operations != w.NULL)]
            if not len(items):
                return _select(program, sifted, kept[sifted:].nonzero()[0] + sifted)
            operations = program.operations.take(items)
            kept[items[operations & w.ARGUMENT == w.LONG] - 1] = True
            copies = operations & w.CODE == w.COPY
            structs = items[~copies]
            parts = np.concatenate((self._copied(items[copies]), self.members(structs, self.sizes(structs))))
            items = np.unique(parts[~kept.take(parts)])
        raise _too_deep()

    def _copied(self, copies: Indices) -> Indices:
        own = self.program.slots.take(copies)
        distances = self.program.operations.take(copies) & w.ARGUMENT
        slots = own - distances - 1
        long = (distances == w.LONG).nonzero()[0]
        if len(long):
            slots[long] = self.program.operands(copies.take(long))
            if ((slots < 1) | (slots >= own)).any():
                raise StreamError("The signpost stream copies an item that is not on the stack.")
        return self.written(slots, copies)


class StackMachine:
    """Takes the stream's data, cut anywhere, and gives runs whose rows can be looked into."""

    def __init__(self) -> None:
        self._cutter = w.WordCutter()
        self._tables: dict[int, Table] = {}
        self._held = _EMPTY
        self._depth = 0
        self._padding = 0
        self._spare_runs = float(SPARE_RUNS)
        # For each operation: the change in depth, and the least depth after it (0 if it writes nothing).
        self._effects = np.zeros((w.PUSH + 256, 2), np.int16)
        self._effects[:, 1] = _IMPOSSIBLE
        for code, change, least in (
            (w.PUSH, 1, 1),
            (w.NULL, 1, 1),
            (w.STRUCT, 1 - _BYTE, 1),
            (w.COPY, 1, _BYTE + 2),
            (w.DROP, -_BYTE, 0),
            (w.CHECK_DEPTH, -1, 0),
            (w.MARK_TIME, 0, 0),
            (w.SET_PADDING, 0, 0),
            (w.RESET, 0, 0),
            (w.DEFINE_TABLE, -4, 0),
        ):
            self._effects[code : code + 256, 0] = change
            self._effects[code : code + 256, 1] = least
        self._effects[[w.COPY | w.LONG, w.STRUCT | w.LONG]] = (0, 1)

    def feed(self, data: bytes) -> Iterator[Run]:
        """Yield the runs in this data. A run that ends with a table's definition already has that table."""
        for words, lasts in self._cutter.feed(data):
            operations = np.minimum(words.take(lasts), w.PUSH)
            codes = operations & w.CODE
            stops = ((codes == w.RESET) | (codes == w.DEFINE_TABLE)).nonzero()[0] + 1
            self._spare_runs = min(self._spare_runs, SPARE_RUNS) + len(words) / MIN_WORDS_PER_RUN
            self._spend_runs(len(stops))
            start = first_word = 0
            for stop in [*stops.tolist(), len(lasts)]:
                if stop > start:
                    end_word = lasts.item(stop - 1) + 1
                    part = slice(start, stop)
                    yield self._run(words[first_word:end_word], lasts[part], first_word, operations[part])
                    start, first_word = stop, end_word

    def _spend_runs(self, count: int) -> None:
        self._spare_runs -= count
        if self._spare_runs < 0:
            raise StreamError("The signpost stream holds little but resets and table definitions.")

    def _run(self, words: Words, lasts: Indices, first_word: int, operations: Words) -> Run:
        held = self._held
        carried = len(held.slots)
        codes = operations & w.CODE
        program = Program(
            np.concatenate((held.words, words)),
            np.concatenate((held.lasts, lasts + (len(held.words) - first_word))),
            np.concatenate((held.operations, self._with_padding(operations, codes))),
            np.concatenate((held.slots, np.empty(len(lasts), np.int16))),
        )
        depths = self._follow_depth(program, carried, codes)
        rows = (codes == w.END_ROW).nonzero()[0]
        run = Run(program, rows + carried, depths.take(rows), self._tables)
        self._depth = depths.item(-1)
        if codes[-1] == w.RESET:
            self._held, self._depth, self._padding = _EMPTY, 0, 0
            return run
        if codes[-1] == w.DEFINE_TABLE:
            run.tables = self._define_table(run, operations.item(-1) - w.DEFINE_TABLE)
        untouched = (depths - (program.slots[carried:] > 0)).min()
        self._held = run.survivors(int(untouched), self._depth)
        return run

    def _with_padding(self, operations: Words, codes: Words) -> Words:
        changes = codes == w.SET_PADDING
        if not self._padding and not changes.any():
            return operations
        paddings = np.append(np.uint16(self._padding), operations[changes] & w.ARGUMENT)
        self._padding = paddings.item(-1)
        return np.where(codes == w.PUSH, w.PUSH | paddings.take(changes.cumsum()), operations)

    def _follow_depth(self, program: Program, carried: int, codes: Words) -> Indices:
        """Check the new instructions against the stack, fill in their slots, and give each one's depth."""
        operations = program.operations[carried:]
        effects = self._effects.take(operations, axis=0)
        changes, least = effects[:, 0].astype(np.intp), effects[:, 1].copy()
        long = (operations == w.STRUCT | w.LONG).nonzero()[0]
        if len(long):
            changes[long] = -program.operands(long + carried)
        changes[0] += self._depth
        depths = changes.cumsum(out=changes)
        if depths.max() > MAX_DEPTH:
            raise StreamError(f"The signpost stream's stack grows beyond {MAX_DEPTH} items.")
        wrong = depths < least
        if wrong.any():
            raise _bad_operation(operations.item(wrong.argmax()), least.item(wrong.argmax()))
        checks = (codes == w.CHECK_DEPTH).nonzero()[0]
        if len(checks) and (program.operands(checks + carried) != depths.take(checks)).any():
            raise StreamError("The signpost stream's stack is not as deep as the phone says it is.")
        np.multiply(depths.astype(np.int16), least > 0, out=program.slots[carried:])
        return depths

    def _define_table(self, run: Run, number: int) -> dict[int, Table]:
        items = run.originals(run.written(np.array([3, 4]) + self._depth, len(run.program.slots)))
        name, size = run.program.text(items.item(0)), run.sizes(items[1:])
        if name is None or not 0 < size.item() <= MAX_COLUMNS:
            raise StreamError(f"A table in the signpost stream needs a name and 1 to {MAX_COLUMNS} columns.")
        self._spend_runs(size.item() // _COLUMNS_PER_RUN + len(self._held.words) // _HELD_WORDS_PER_RUN)
        columns = run.originals(run.members(items[1:], size)).tolist()
        self._effects[w.END_ROW | number] = (-len(columns), 0)
        table = Table(name, tuple(run.program.text(column) or "" for column in columns))
        self._tables = {**self._tables, number: table}
        return self._tables


def _ramps(sizes: Indices) -> Indices:
    """0 to size - 1 for each size, end to end."""
    ends = sizes.cumsum()
    ramps: Indices = np.arange(ends[-1] if len(ends) else 0) - (ends - sizes).repeat(sizes)
    return ramps


def _select(program: Program, first_count: int, later: Indices) -> Program:
    """The first instructions of a program and some later ones."""

    last_word = program.lasts.item(first_count - 1)
    before = program.lasts.take(later - 1)
    counts = program.lasts.take(later) - before
    lasts = np.concatenate((program.lasts[:first_count], counts.cumsum() + last_word))
    if len(lasts) > MAX_HELD_ITEMS or 2 * lasts[-1] >= MAX_HELD_BYTES:
        raise StreamError(
            f"The signpost stream's stack holds over {MAX_HELD_ITEMS} values or {MAX_HELD_BYTES} bytes."
        )
    words = program.words.take((before + 1).repeat(counts) + _ramps(counts))
    return Program(
        np.concatenate((program.words[: last_word + 1], words)),
        lasts,
        np.concatenate((program.operations[:first_count], program.operations.take(later))),
        np.concatenate((program.slots[:first_count], program.slots.take(later))),
    )


def _too_deep() -> StreamError:
    return StreamError(f"The signpost stream nests structs and copies more than {MAX_NESTING} deep.")


def _bad_operation(operation: int, least_depth: int) -> StreamError:
    if least_depth != _IMPOSSIBLE:
        return StreamError(
            f"Operation {operation:#06x} in the signpost stream needs more than the stack holds."
        )
    if operation & w.CODE == w.END_ROW:
        return StreamError(f"The signpost stream has a row of undefined table {operation & w.ARGUMENT}.")
    return StreamError(f"The signpost stream has the unknown operation {operation:#06x}.")
