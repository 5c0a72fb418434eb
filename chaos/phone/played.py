"""Reads a truth log back: the frames that were drawn in a span, whether or not anything was watching."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class DrawnFrame(NamedTuple):
    world_ticks: int
    display: int
    boot: int
    ticks: int
    continuous: int


def frames_drawn(
    truth: Iterable[Mapping[str, Any]], from_world_ticks: int, to_world_ticks: int
) -> list[DrawnFrame]:
    """In order, with both ends of the span included. The span must not end after the log was read."""
    plans = [line for line in truth if line["kind"] == "display-plan"]
    ends: dict[int, int] = {}
    frames = []
    for plan in reversed(plans):
        display, start = plan["display"], plan["world_ticks"]
        last = min(to_world_ticks, ends.get(display, to_world_ticks)) - start
        ends[display] = start
        if (first := plan["next_in_ticks"]) is None:
            continue
        offsets: Iterable[int]
        if plan["script_ticks"] is None:
            skipped = max(0, (from_world_ticks - start - first) // plan["interval_ticks"])
            offsets = range(first, last + 1, plan["interval_ticks"])[skipped:]
        else:
            offsets = itertools.accumulate(plan["script_ticks"], initial=first)
        frames += [
            DrawnFrame(
                start + offset, display, plan["boot"], plan["ticks"] + offset, plan["continuous"] + offset
            )
            for offset in offsets
            if from_world_ticks - start <= offset <= last
        ]
    return sorted(frames)
