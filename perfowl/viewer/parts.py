"""A stretch of derived records as columns, packed for `static/parts.js`. No value is rounded.

A part is deflated. It holds the length of a JSON head, that head, and the columns that the head points at.
A column of 64-bit numbers is stored as byte planes, lowest first, since like bytes then lie together;
planes that are all zero are left out.
"""

import math
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from perfowl.protocol import derived
from perfowl.protocol.frames import FRAME_QUALITIES, JUDGED_FRAME
from perfowl.protocol.records import Stored
from perfowl.protocol.report import MetricValue, Quality
from perfowl.viewer.overview import scene_row

_VALID = FRAME_QUALITIES.index(Quality.VALID)


def screen_key(stored: Stored) -> str:
    return f"{stored.pack}:{stored.offset}:{stored.size}:{stored.sha256}"


class _Samples:
    def __init__(self) -> None:
        self.times_s: list[float] = []
        self.values: list[MetricValue] = []
        # Where a reason for null, or a value that is text, begins or ends.
        self.words: list[tuple[float, str | None]] = []

    def add(self, time_s: float, value: MetricValue, reason: str | None) -> None:
        word = value if isinstance(value, str) else reason
        if not self.words or self.words[-1][1] != word:
            self.words.append((time_s, word))
        self.times_s.append(time_s)
        self.values.append(None if isinstance(value, str) else value)

    def lanes(self) -> NDArray[np.float64]:
        """One row, or one for each core. Null is NaN."""
        width = max((len(value) for value in self.values if isinstance(value, list)), default=0)
        if not width:
            return np.array([self.values], np.float64)
        rows = [value if isinstance(value, list) else [] for value in self.values]
        return np.array([row + [math.nan] * (width - len(row)) for row in rows], np.float64).T


class Part:
    def __init__(self, records: Iterable[derived.Derived]) -> None:
        self.screens: list[derived.ScreenshotShown] = []
        self._samples: dict[str, _Samples] = defaultdict(_Samples)
        self._lists: dict[str, list[object]] = defaultdict(list)
        packed = bytearray()
        for record in records:
            if isinstance(record, derived.FrameSeries):
                packed += record.packed
            else:
                self._add(record)
        self.frames = np.frombuffer(packed, JUDGED_FRAME)

    def _add(self, record: derived.Derived) -> None:
        match record:
            case derived.Samples():
                for metric_id, value in record.values.items():
                    self._samples[metric_id].add(record.time_s, value, record.reasons.get(metric_id))
            case derived.WindowClosed(window=window):
                self._lists["windows"].append((record.metric_ids, window.start_s, window.end_s))
            case derived.ScreenshotShown():
                self.screens.append(record)
            case derived.IncidentClosed():
                self._lists["incidents"].append(record.incident)
            case derived.NoteShown():
                self._lists["notes"].append(record)
            case derived.ConditionClosed():
                self._lists["conditions"].append(record.span)
            case derived.SceneClosed():
                self._lists["scenes"].append(scene_row(record.scene))
            case derived.PoolUpdated():
                self._lists["pools"].append(scene_row(record.scene))

    def pack(self, *, with_screens: bool, **more_head: object) -> bytes:
        columns = _Columns()
        head = {
            **self._lists,
            **more_head,
            "frames": self._frame_columns(columns),
            "metrics": {
                metric_id: {
                    "times": columns.add(np.array(samples.times_s, np.float64)),
                    "lanes": [columns.add(lane) for lane in samples.lanes()],
                    "words": samples.words,
                }
                for metric_id, samples in self._samples.items()
            },
        }
        if with_screens:
            head["screens"] = [(s.time_s, s.stored and screen_key(s.stored), s.reason) for s in self.screens]
        text = msgspec.json.encode(head)
        return zlib.compress(struct.pack("<I", len(text)) + text + columns.content, 4)

    def _frame_columns(self, columns: "_Columns") -> dict[str, object]:
        """A frame's interval is nearly always its step from the frame before, so only the rest is kept."""
        frames = self.frames
        first_ticks = int(frames["time_ticks"][0]) if len(frames) else 0
        steps = np.diff(frames["time_ticks"], prepend=first_ticks)
        rest = np.where(frames["quality"] == _VALID, frames["interval_ticks"] - steps, 0)
        flags = frames["quality"] | frames["jank"] << 4 | frames["late"].astype(np.uint8) << 6
        return {
            "firstTicks": first_ticks,
            "steps": columns.add(_zigzag(steps)),
            "rest": columns.add(_zigzag(rest)),
            "flags": columns.add(flags.astype(np.int64)),
        }


def _zigzag(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    return (numbers << 1) ^ (numbers >> 63)


class _Columns:
    """Equal columns, such as the times of one source's metrics, are stored once."""

    def __init__(self) -> None:
        self.content = bytearray()
        self._offsets: dict[bytes, int] = {}

    def add(self, column: NDArray[Any]) -> tuple[int, int, list[int]]:
        """Returns its offset, its length, and the numbers of the planes that are stored."""
        little = np.ascontiguousarray(column, column.dtype.newbyteorder("<"))
        planes = little.view(np.uint8).reshape(-1, 8).T
        kept = np.flatnonzero(planes.any(axis=1))
        content = planes[kept].tobytes()
        if content not in self._offsets:
            self._offsets[content] = len(self.content)
            self.content += content
        return self._offsets[content], len(column), kept.tolist()
