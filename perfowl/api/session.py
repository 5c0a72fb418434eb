"""A saved session. Only its report is read at first; the rest is streamed from the logs when asked for."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from perfowl.analysis.definitions import FRAME_TIME
from perfowl.protocol import derived
from perfowl.protocol.barriers import FileState
from perfowl.protocol.errors import InputError
from perfowl.protocol.frames import FRAME_QUALITIES, JUDGED_FRAME
from perfowl.protocol.plan import UnknownMetricsError
from perfowl.protocol.records import Stored
from perfowl.protocol.registry import BY_ID
from perfowl.protocol.report import (
    LISTED,
    ConditionSpan,
    Incident,
    Note,
    PooledScene,
    Quality,
    Report,
    Scene,
    Statistic,
    Window,
    all_statistics,
)
from perfowl.protocol.sources import Source
from perfowl.protocol.values import Message
from perfowl.store import layout
from perfowl.store.reader import SavedSession, read_attachment
from perfowl.store.results import read_derived

D = TypeVar("D", bound=derived.Derived)
Timed = TypeVar("Timed", derived.Samples, derived.FrameSeries)

_VALID = FRAME_QUALITIES.index(Quality.VALID)
_REASONS = np.array([None if q is Quality.VALID else q.value for q in FRAME_QUALITIES], np.object_)
_FRAMES_BYTES = 1 << 20


class Series(NamedTuple):
    """`time_s` is seconds since the session began. A missing value is NaN, and `reason` says why.

    `value` has a column for each core of `ios.device.cpu.core`, and holds text for `ios.app.state`.
    """

    time_s: NDArray[np.float64]
    value: NDArray[Any]
    reason: NDArray[np.object_]
    unit: str


class Session:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._saved = SavedSession(self.folder)
        # The first and last time of a source's samples, or with None of the frames, in a segment that was read.
        self._spans_s: dict[tuple[Source | None, str], tuple[float, float]] = {}

    @cached_property
    def report(self) -> Report:
        return self._saved.report()

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        """The summary, and each metric's figures as `<metric id>.count`, `.mean`, `.min`, `.max` and `.total`."""
        return all_statistics(self.report)

    def scenes(self, mentioning: str = "") -> Iterator[Scene]:
        """Every scene, or those with that text in their names. `number` gives the order in which they began."""
        if self.report.scene_count <= LISTED:
            return (scene for scene in self.report.scenes if mentioning in scene.name)
        records = read_derived(self._saved, derived.SceneClosed, mentioning=mentioning)
        return (record.scene for record in records if mentioning in record.scene.name)

    def scene(self, name: str) -> Scene | PooledScene:
        """The one scene of that name, or its repeats pooled."""
        found: Scene | PooledScene | None = None
        for pooled in self.pooled_scenes(mentioning=name):
            found = pooled if pooled.name == name else found
        found = found or next((scene for scene in self.scenes(mentioning=name) if scene.name == name), None)
        if found is None:
            raise InputError("unknown-scene", f"The session in {self.folder} has no scene {name!r}.")
        return found

    def pooled_scenes(self, mentioning: str = "") -> Iterator[PooledScene]:
        """For each name that was repeated. A later one replaces an earlier of the same name."""
        if len(self.report.pooled_scenes) < LISTED:
            return (scene for scene in self.report.pooled_scenes if mentioning in scene.name)
        records = read_derived(self._saved, derived.PoolUpdated, mentioning=mentioning)
        return (record.scene for record in records if mentioning in record.scene.name)

    def incidents(self) -> Iterator[Incident]:
        if self.report.incident_count <= LISTED:
            return iter(self.report.incidents)
        return (record.incident for record in self.records(derived.IncidentClosed))

    def notes(self) -> Iterator[Note]:
        if self.report.note_count <= LISTED:
            return iter(self.report.notes)
        return (Note(record.time_s, record.text) for record in self.records(derived.NoteShown))

    def conditions(self) -> Iterator[ConditionSpan]:
        if self.report.condition_count <= LISTED:
            return iter(self.report.conditions)
        return (record.span for record in self.records(derived.ConditionClosed))

    def windows(self, metric_id: str) -> Iterator[Window]:
        """The stretches over which a metric was measured. Nothing is known of the time between them."""
        for row in self.report.coverage:
            if row.metric_id == metric_id and row.window_count <= LISTED:
                return iter(row.coverage)
        return (
            record.window for record in self.records(derived.WindowClosed) if metric_id in record.metric_ids
        )

    def screenshots(self) -> Iterator[derived.ScreenshotShown]:
        return self.records(derived.ScreenshotShown)

    def attachment(self, stored: Stored) -> bytes:
        """The bytes of a screenshot or a crash report."""
        return read_attachment(self.folder, stored)

    def records(self, kind: type[D]) -> Iterator[D]:
        return read_derived(self._saved, kind)

    def all_records(self) -> Iterator[Message]:
        """Every derived record but the scenes, in the order in which they were committed."""
        return read_derived(self._saved, Message)

    def sealed_files(self) -> list[FileState]:
        """With the seal and the manifest, these are all that `verify` reads."""
        return self._saved.sealed_files()

    def check(self, file: FileState) -> None:
        """Raises `PerfowlError` unless the file is as it was sealed."""
        self._saved.check(file)

    def frames(self, start_s: float = -np.inf, end_s: float = np.inf) -> NDArray[np.void]:
        """Every frame of the main display, as `protocol.frames.JUDGED_FRAME`."""
        packed = bytearray()
        for frames in self._frames_between(start_s, end_s):
            packed += frames.tobytes()
        return np.frombuffer(packed, JUDGED_FRAME)

    @cached_property
    def tick_s(self) -> float:
        numerator, denominator = self.report.timeline.timebase
        return numerator / denominator / 1e9

    def series(self, metric_id: str, start_s: float = -np.inf, end_s: float = np.inf) -> Series:
        """Every sample of one metric, or those between two times."""
        if (metric := BY_ID.get(metric_id)) is None:
            raise UnknownMetricsError([metric_id])
        if metric_id not in self.report.capture_plan.metric_ids:
            raise InputError("not-requested", f"The session in {self.folder} did not record {metric_id}.")
        if metric_id == FRAME_TIME:
            return self._frame_series(start_s, end_s)
        rows = [
            (record.time_s, record.values[metric_id], record.reasons.get(metric_id))
            for record in self._around(derived.Samples, metric.source, start_s, end_s)
            if metric_id in record.values and start_s <= record.time_s < end_s
        ]
        times, values, reasons = (
            (list(column) for column in zip(*rows, strict=True)) if rows else ([], [], [])
        )
        if width := max((len(value) for value in values if isinstance(value, list)), default=0):
            values = [[*(value or ()), *[None] * width][:width] for value in values]
        value = np.array(values, np.float64 if metric.numeric else np.object_)
        return Series(np.array(times, np.float64), value, np.array(reasons, np.object_), metric.unit)

    def frame_times(self, frames: NDArray[np.void]) -> Series:
        """The series `ios.frame.time` of these frames."""
        numerator, denominator = self.report.timeline.timebase
        milliseconds = frames["interval_ticks"] * float(numerator) / (denominator * 1e6)
        value = np.where(frames["quality"] == _VALID, milliseconds, np.nan)
        return Series(
            frames["time_ticks"] * self.tick_s, value, _REASONS[frames["quality"]], BY_ID[FRAME_TIME].unit
        )

    def _frame_series(self, start_s: float, end_s: float) -> Series:
        """Built in pieces, so that it takes little more memory than its result."""
        times, values, qualities = bytearray(), bytearray(), bytearray()
        for frames in self._frames_between(start_s, end_s):
            piece = self.frame_times(frames)
            times += piece.time_s.tobytes()
            values += piece.value.tobytes()
            qualities += frames["quality"].tobytes()
        reasons = _REASONS[np.frombuffer(qualities, np.uint8)]
        return Series(np.frombuffer(times), np.frombuffer(values), reasons, BY_ID[FRAME_TIME].unit)

    def _frames_between(self, start_s: float, end_s: float) -> Iterator[NDArray[np.void]]:
        def within(packed: bytearray) -> NDArray[np.void]:
            frames = np.frombuffer(packed, JUDGED_FRAME)
            times_s = frames["time_ticks"] * self.tick_s
            return frames.compress((times_s >= start_s) & (times_s < end_s))

        packed = bytearray()
        for record in self._around(derived.FrameSeries, None, start_s, end_s):
            if record.time_s >= end_s:
                break
            packed += record.packed
            if len(packed) >= _FRAMES_BYTES:
                yield within(packed)
                packed = bytearray()
        yield within(packed)

    def _around(
        self, kind: type[Timed], source: Source | None, start_s: float, end_s: float
    ) -> Iterator[Timed]:
        """Leaves out the segments that an earlier call found to hold nothing of that time."""
        for segment in self._saved.segments(layout.DERIVED):
            first_s, last_s = self._spans_s.get((source, segment.path), (-np.inf, np.inf))
            if last_s < start_s or first_s >= end_s:
                continue
            first_s, last_s = np.inf, -np.inf
            for record in read_derived(self._saved, kind, source=source, segment=segment):
                first_s, last_s = min(first_s, record.time_s), max(last_s, self._last_s(record))
                yield record
            self._spans_s[source, segment.path] = first_s, last_s

    def _last_s(self, record: derived.Samples | derived.FrameSeries) -> float:
        if isinstance(record, derived.Samples):
            return record.time_s
        return int(np.frombuffer(record.packed, JUDGED_FRAME)["time_ticks"].max(initial=0)) * self.tick_s


def open(folder: str | os.PathLike[str]) -> Session:  # noqa: A001
    """Raises `PerfowlError` unless the folder holds a saved session."""
    return Session(folder)
