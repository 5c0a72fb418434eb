"""Which source a record speaks for, and whether its numbers can be true.

The record types allow more than a phone can send. What passes here is safe to compute with.
"""

from msgspec.structs import astuple

from perfowl.analysis.clock import Clock, is_timebase
from perfowl.analysis.kernel import RECORD
from perfowl.protocol import records
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.frames import FRAME
from perfowl.protocol.sources import Source

_NUMBERS = (int, float)
_BEYOND_ANY_FIELD = 1 << 64
# All processes read one host clock, so a record is stamped after the session began and before it arrived.
_HOST_TOLERANCE_NS = 60 * SECOND_NS
_SOURCES: dict[type, Source] = {
    records.Frames: Source.DISPLAY,
    records.TraceClock: Source.DISPLAY,
    records.KernelRecords: Source.STARTUP,
    records.TraceBegan: Source.STARTUP,
    records.Screenshot: Source.SCREENSHOTS,
    records.CrashReport: Source.CRASH_REPORTS,
    records.ClockMapping: Source.LIFECYCLE,
    records.AppLaunched: Source.LIFECYCLE,
    records.AppFollowed: Source.LIFECYCLE,
    records.AppNotice: Source.LIFECYCLE,
    records.AppPoll: Source.LIFECYCLE,
    records.AppExit: Source.LIFECYCLE,
}


def source_of(record: records.Record) -> Source | None:
    """None for what concerns the whole session."""
    return _SOURCES.get(type(record)) or getattr(record, "source", None)


def start_clock(first: records.ClockMapping) -> Clock:
    return Clock(first, usable=has_finite_numbers(first) and is_timebase(first.timebase))


def has_finite_numbers(record: records.Record) -> bool:
    """A reading's fields are not looked at: each metric has bounds of its own."""
    return all(abs(value) < _BEYOND_ANY_FIELD for value in astuple(record) if type(value) in _NUMBERS)


def is_plausible(entry: records.Entry, clock: Clock) -> bool:
    record = entry.record
    host_ns = getattr(record, "host_ns", None)
    if not has_finite_numbers(record) or not (
        host_ns is None
        or clock.origin_host_ns - _HOST_TOLERANCE_NS <= host_ns <= entry.received_ns + _HOST_TOLERANCE_NS
    ):
        return False
    match record:
        case records.Frames():
            return not len(record.packed) % FRAME.itemsize
        case records.ClockMapping() | records.TraceClock():
            return clock.has_timebase(record.timebase)
        case records.KernelRecords():
            return clock.usable and not len(record.packed) % RECORD.itemsize
    return True
