import gc
import math
import random
import tracemalloc
from functools import cache

import msgspec
import numpy as np
import pytest
from msgspec.structs import asdict, replace

from perfowl.analysis.session import Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.protocol import records
from perfowl.protocol.codec import encode
from perfowl.protocol.frames import FRAME
from perfowl.protocol.plan import make_plan
from perfowl.protocol.sources import Actor, Source
from tests.analysis import kernel_records
from tests.analysis.eventful import Eventful
from tests.analysis.sessions import DIED, PID, Log, analyse

INTEGERS = [0, 1, -1, 2**31, 10**15, 2**60, 2**62, 2**63 - 1, -(2**63), 2**64 - 1, 2**64, -(2**70), 10**400]
FLOATS = [0.0, -1.5, 5e-324, 1e18, 1e308, math.inf, -math.inf, math.nan]


def spoil(value, rng):
    """Another value of the same type, or of one that its field also allows."""
    match value:
        case bool() | str():
            return rng.choice(list(Source)) if isinstance(value, Source) else value
        case int():
            return rng.choice([*INTEGERS, value + rng.randrange(-(10**12), 10**12)])
        case float():
            return rng.choice(FLOATS)
        case (int(), int()):
            return rng.choice(INTEGERS), rng.choice(INTEGERS)
        case tuple():
            return ("ios.no.such.metric",)
        case dict() if value:
            return value | {rng.choice(list(value)): rng.choice([*INTEGERS, *FLOATS, None, [], [math.nan]])}
        case bytes() if value and not len(value) % FRAME.itemsize and rng.random() < 0.8:
            frames = np.frombuffer(value, FRAME).copy()
            frames[rng.choice(FRAME.names[1:4])][rng.randrange(len(frames))] = rng.choice(INTEGERS[:9])
            return frames.tobytes()
        case bytes():
            return rng.choice((value[:-1], b"", rng.randbytes(len(value))))
        case records.SessionStarted():
            return replace(value, clock=spoil(value.clock, rng), planned_ns=rng.choice(INTEGERS))
        case msgspec.Struct():
            name, field = rng.choice(list(asdict(value).items()))
            return replace(value, **{name: spoil(field, rng)})
    return value


def numbers(value):
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers(item)
    elif isinstance(value, float):
        yield value


@cache
def sound_entries(seed):
    log = Eventful(seed, make_plan(compare_frames_ns=10**9), events=4).log
    launch = b"".join(kernel_records.launch(at=log.started.clock.ticks).values())
    for record in (
        records.AppLaunched(PID, True, log.host(0), log.host(1)),
        records.KernelRecords(launch),
        records.HighWater(1, 1),
        records.Frames(b"", log.continuous, 1),
        records.Screenshot(host_ns=log.host(1), incident=1, stored=records.Stored("p", "n", 0, 1, "")),
        records.Limitation(Source.ENERGY, records.PreparationState.UNSUPPORTED, DIED),
    ):
        log.put(Actor.CORE_PROFILE, 1, record)
    return log.entries()


@pytest.mark.parametrize("seed", range(80))
def test_no_value_that_a_record_allows_raises_or_makes_a_number_that_json_lacks(seed):
    rng, (first, *rest) = random.Random(seed), sound_entries(seed % 8)
    if seed % 4 == 0:
        first = replace(first, record=spoil(first.record, rng))
    if seed % 5 == 0:
        first = replace(first, record=replace(first.record, plan=make_plan(["ios.battery.*"], startup=False)))
    share, entries = rng.choice((0.02, 0.2, 0.9)), [first]
    for entry in rest:
        if rng.random() < share:
            odd = rng.choice(rest).record if rng.random() < 0.2 else spoil(entry.record, rng)
            received_ns = spoil(entry.received_ns, rng) if rng.random() < 0.2 else entry.received_ns
            entry = replace(entry, record=odd, received_ns=received_ns)
        entries.append(entry)
    result = analyse(entries, look=lambda entry: entry.sequence % 20 == 0)
    assert all(map(math.isfinite, numbers(msgspec.to_builtins(tuple(result)))))
    assert encode(result.derived) and msgspec.json.encode(result.report)


@pytest.mark.parametrize("timebase", [(0, 0), (-125, 3), (10**30, 1), (1, 10**30)])
def test_an_impossible_timebase_dates_nothing(timebase):
    log = Log().begin()
    log.steady(0, 3)
    log.watch(1, 3)
    first, *rest = log.finish(3).entries()
    started = replace(log.started, clock=replace(log.started.clock, timebase=timebase))
    result = analyse([replace(first, record=started), *rest])
    assert result.value("fps.avg") is None
    assert "no-clock" in result.problems()


@pytest.mark.parametrize("shift_s", [-(10**6), 10**6])
def test_one_misdated_reading_costs_only_itself(shift_s):
    log = Log().begin()
    for second in range(5):
        time = log.at(second + 0.5)
        ticks = log.absolute + time + (second == 2) * log.at(shift_s)
        log.put(
            Actor.DVT, time, records.Reading(Source.SYSMON_PROCESS, log.host(time), {"cpuUsage": 1}, ticks, 1)
        )
        log.watch(second + 1, second + 1)
    result = analyse(log.finish(5).entries())
    assert result.series("ios.process.cpu.usage") == [1, 1, None, 1, 1]
    assert result.windows("ios.process.cpu.usage") == [(0.5, 1.5), (3.5, 4.5)]


@pytest.mark.parametrize("silent", [None, Actor.DVT, Actor.ACTIVITY_TRACE])
def test_memory_does_not_grow_with_the_session_even_when_a_source_falls_silent(silent):
    log = Log(make_plan(["ios.foreground.fps", "ios.battery.frame_energy"], startup=False)).begin()
    for second in range(2, 2400, 2):
        log.read(
            Source.BATTERY, log.at(second), {"InstantAmperage": -9, "Voltage": 4000, "ExternalConnected": 0}
        )
        log.tick(log.at(second))
        # With the app behind there is no series to keep, so every bounded table is soon full.
        if silent is not Actor.DVT:
            log.poll(log.at(second), foreground=False)
        if silent is not Actor.ACTIVITY_TRACE and second % 8 == 0:
            log.frame(log.at(second))
    entries = log.entries(batch=1)
    with Scratch() as scratch:
        analysis, sizes = Analysis(log.started, scratch, lambda _: None), []
        tracemalloc.start()
        try:
            for part in (entries[: len(entries) // 2], entries[len(entries) // 2 :]):
                for entry in part:
                    analysis.consume(entry)
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
        finally:
            tracemalloc.stop()
    # The clock's table of mappings swings by this much.
    assert sizes[1] - sizes[0] < 100_000
