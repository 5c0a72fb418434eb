import random
import struct
from itertools import pairwise

import numpy as np
import pytest

from perfowl.actors.activity_trace import stack
from perfowl.actors.activity_trace.stack import StackMachine
from perfowl.actors.activity_trace.words import NULL, StreamError
from tests.actors.activity_trace.reference import TABLES, Copy, Encoder, decode_rows


def build(run, item):
    items = np.array([item])
    if run.program.are_pushes(items)[0]:
        return run.program.numbers(items).item()
    if run.program.operations[item] == NULL:
        return None
    return [build(run, member) for member in run.originals(run.members(items, run.sizes(items)))]


def rows_of(pieces):
    machine, rows = StackMachine(), []
    for piece in pieces:
        for run in machine.feed(piece):
            for row, table in enumerate(run.row_tables.tolist()):
                cells = run.cells(np.array([row]), list(range(len(run.tables[table].columns))))
                rows.append((table, [build(run, cell) for cell in cells.ravel()]))
    return rows


def random_program(rng):
    encoder = Encoder({"one": ["a"], "three": ["a", "b", "c"]})
    for _ in range(250):
        count, choice = rng.randint(0, min(3, encoder.depth)), rng.random()
        if choice < 0.35 or encoder.depth < 3:
            encoder.push(rng.choice([None, "some longer text", rng.getrandbits(rng.randint(1, 64))]))
        elif choice < 0.5:
            encoder.push(Copy(rng.randint(1, encoder.depth)))
        elif choice < 0.55:
            encoder.push(rng.randint(1, encoder.depth))
            encoder.operate(0x65, 255)
        elif choice < 0.65:
            encoder.operate(0x69, count, 1 - count)
        elif choice < 0.7:
            encoder.push(count)
            encoder.operate(0x69, 255, -count)
        elif choice < 0.75:
            encoder.operate(0x6A, count, -count)
        elif choice < 0.78:
            encoder.set_padding(rng.choice([0, 0xFF, 0x11]))
        elif choice < 0.82:
            encoder.check_depth()
        elif choice < 0.83:
            encoder.reset()
        else:
            encoder.operate(0x02, *rng.choice([(0, -1), (1, -3)]))
    return encoder.take()


@pytest.mark.parametrize("seed", range(25))
def test_rows_equal_those_of_a_plain_machine_however_the_data_is_cut(seed):
    rng = random.Random(seed)
    data = random_program(rng)
    cuts = sorted(rng.sample(range(len(data)), rng.choice([0, 5, 120])))
    expected = decode_rows(data)
    assert expected
    assert rows_of(data[a:b] for a, b in pairwise([0, *cuts, len(data)])) == expected


def test_the_real_preamble_defines_the_four_tables(captures):
    data = (captures / "go-ios/unknown-d-h-h-message.bin").read_bytes()[48:]
    older = {name: [c for c in columns if c != "process-image-path"] for name, columns in TABLES.items()}
    *_, last = StackMachine().feed(data)
    assert {table.name: list(table.columns) for table in last.tables.values()} == older
    assert Encoder(older).take() == data


def words(*values):
    return struct.pack(f"<{len(values)}H", *values)


ONE, NINE = 0xC040, 0xC240


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (words(0x7000), "unknown operation 0x7000"),
        (words(0x0209), "undefined table 9"),
        (words(ONE, 0x6902), "needs more"),
        (words(ONE, 0x6501), "needs more"),
        (words(0x6A01, ONE, ONE), "needs more"),
        (words(ONE, 0x0100), "needs more"),
        (words(NINE, 0x69FF), "needs more"),
        (words(ONE, NINE, 0x65FF), "not on the stack"),
        (words(0x6800, 0x69FF), "stack position"),
        (words(0xBFFF, 0xBFFF, 0xFFFF, 0x69FF), "stack position"),
        (words(NINE, 0x6B00), "not as deep"),
        (words(ONE, ONE, ONE, ONE, 0x0100), "needs a name"),
        (words(0x6800) * (stack.MAX_DEPTH + 1), "grows beyond"),
        (words(ONE) + words(0x6901) * 100, "nests"),
        (words(0x6401) * 100_000, "little but resets"),
        ((words(0x6800) * 200 + words(0x69C8)) * 1400, "holds over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_stream_is_refused_with_its_cause(data, cause):
    with pytest.raises(StreamError, match=cause):
        list(StackMachine().feed(data))


def test_a_value_that_doubles_forty_times_takes_no_room():
    machine = StackMachine()
    list(machine.feed(words(ONE) + words(0x6500, 0x6902) * 40))
    (run,) = machine.feed(words(0x0500))
    assert len(run.program.slots) < 100


def test_rows_are_right_on_a_stack_that_holds_very_many_values():
    encoder = Encoder({"one": ["a"]})
    for number in range(700):
        encoder.push([number, *[None] * 199])
    encoder.row("one", {"a": Copy(encoder.depth - 99)})
    assert rows_of([encoder.take()]) == [(0, [[600, *[None] * 199]])]


def test_the_bytes_held_on_the_stack_are_bounded():
    value, machine = words(0x8001) * 500_000 + words(ONE), StackMachine()
    with pytest.raises(StreamError, match=str(stack.MAX_HELD_BYTES)):
        [list(machine.feed(value)) for _ in range(17)]


def test_what_is_carried_does_not_grow_with_the_stream():
    encoder, machine, sizes = Encoder(), StackMachine(), []
    for _ in range(4):
        for number in range(120):
            encoder.foreign(number, number)
        *_, run = machine.feed(encoder.take())
        sizes.append(len(run.program.words))
    assert sizes[1] == sizes[3]
