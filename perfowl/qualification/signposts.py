"""What a raw log says of the signpost stream: its chain of frames, and its size as sent and as kept."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable

import numpy as np

from perfowl.analysis.clock import Clock, is_timebase
from perfowl.analysis.display.chain import Chain, Link
from perfowl.analysis.statistics.percentiles import nearest_rank
from perfowl.protocol import records
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.frames import FRAME
from perfowl.protocol.sources import Source
from perfowl.protocol.values import Value
from perfowl.store.salvage import decode_entry

# The phone tells of a loss in a message of its own, before or after the data with the hole in it.
_NOTICE_NS = SECOND_NS
_MISMATCHES = [Link.BROKEN, Link.HOLE, Link.REVERSED]


class Signposts(Value, frozen=True):
    """Frames are the main display's. A rate is the P95 over the seconds of phone time that had a record."""

    frames: int
    mismatches_in_gaps: int
    mismatches_elsewhere: int
    kept_bytes_per_s: int | None
    wire_bytes_per_s: int | None


def read_signposts(raw_log: Iterable[bytes]) -> Signposts:
    kept, wire = Counter[int](), Counter[int]()
    losses_ns: list[int] = []
    # Each message with mismatches: when the frames before it came, when it came, and how many it has.
    suspects: list[tuple[int, int, int]] = []
    count = frames_came_ns = 0
    for message in raw_log:
        entry = decode_entry(message)
        match record := entry.record:
            case records.SessionStarted():
                clock = Clock(record.clock, usable=is_timebase(record.clock.timebase))
                chain = Chain(clock)
            case records.TraceClock():
                chain.restart()
            case records.Loss(source=Source.DISPLAY):
                losses_ns.append(entry.received_ns)
            case records.Frames():
                frames = np.frombuffer(record.packed, FRAME)
                ticks = int(frames["present_ticks"][-1]) if len(frames) else record.latest_continuous_ticks
                if ticks is not None:
                    second = ticks // clock.ticks(1)
                    kept[second] += len(message)
                    wire[second] += record.wire_bytes
                if len(frames := chain.of_main_display(frames)):
                    links = chain.link(frames, 0)["link"]
                    count += len(links)
                    if mismatches := int(np.isin(links, _MISMATCHES).sum()):
                        suspects.append((frames_came_ns or entry.received_ns, entry.received_ns, mismatches))
                    frames_came_ns = entry.received_ns
    in_gaps = sum(
        mismatches
        for since_ns, until_ns, mismatches in suspects
        if bisect_left(losses_ns, since_ns - _NOTICE_NS) < bisect_left(losses_ns, until_ns + _NOTICE_NS)
    )
    elsewhere = sum(mismatches for *_, mismatches in suspects) - in_gaps
    return Signposts(count, in_gaps, elsewhere, _p95(kept), _p95(wire))


def _p95(by_second: Counter[int]) -> int | None:
    rising = sorted(by_second.values())
    return nearest_rank(rising.__getitem__, len(rising), 95) if rising else None
