"""The session as a Perfetto trace, with timestamps in nanoseconds since the session began.

Perfetto holds a counter's value until its next one, and has no null. So each window of a metric is a counter
track of its own, and what is missing lies on a track beside them.
"""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import BinaryIO

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackDescriptor, TrackEvent

from perfowl.api.session import Session
from perfowl.exports.rows import Kind, Row, descriptions, identity, measurements
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.registry import BY_ID
from perfowl.store.reader import Progress

Arguments = Mapping[str, str | float | None]

_SEQUENCE_ID = 1
_TRACK_NAMES = {
    Kind.INCIDENT: "Incidents",
    Kind.NOTE: "Notes",
    Kind.CONDITION: "Conditions",
    Kind.LAUNCH_PHASE: "Launch",
    Kind.SCENE: "Scenes",
}


class _Packets:
    """Traces that are written one after another are one trace."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._uuids = count(1)
        # Filling in the same message again is several times faster than building one for each value.
        self._counted = Trace()
        self._packet = self._counted.packet.add(trusted_packet_sequence_id=_SEQUENCE_ID)
        self._event = self._packet.track_event
        self._event.type = TrackEvent.TYPE_COUNTER

    def track(self, name: str, parent: int | None = None, counter_unit: str | None = None) -> int:
        trace, uuid = Trace(), next(self._uuids)
        track = trace.packet.add(trusted_packet_sequence_id=_SEQUENCE_ID).track_descriptor
        track.uuid, track.name = uuid, name
        if parent is None:
            track.child_ordering = TrackDescriptor.LEXICOGRAPHIC
        else:
            track.parent_uuid = parent
        if counter_unit is not None:
            track.counter.unit_name, track.counter.y_axis_share_key = counter_unit, name
        self._file.write(trace.SerializeToString())
        return uuid

    def value(self, track: int, time_s: float, value: float) -> None:
        self._packet.timestamp = _timestamp(time_s)
        self._event.track_uuid = track
        self._event.double_counter_value = value
        self._file.write(self._counted.SerializeToString())

    def slice(self, track: int, name: str, time_s: float, end_s: float | None, arguments: Arguments) -> None:
        """Without an end, it is an instant."""
        trace = Trace()
        event = trace.packet.add(
            timestamp=_timestamp(time_s), trusted_packet_sequence_id=_SEQUENCE_ID
        ).track_event
        event.type = TrackEvent.TYPE_INSTANT if end_s is None else TrackEvent.TYPE_SLICE_BEGIN
        event.track_uuid, event.name = track, name
        for key, value in arguments.items():
            if isinstance(value, str):
                event.debug_annotations.add(name=key, string_value=value)
            elif value is not None:
                event.debug_annotations.add(name=key, double_value=value)
        if end_s is not None:
            end = trace.packet.add(timestamp=_timestamp(end_s), trusted_packet_sequence_id=_SEQUENCE_ID)
            end.track_event.type, end.track_event.track_uuid = TrackEvent.TYPE_SLICE_END, track
        self._file.write(trace.SerializeToString())


def _timestamp(time_s: float) -> int:
    """It is unsigned, and a phone can date something just before the session."""
    return round(time_s * SECOND_NS) if time_s > 0 else 0


class _Tracks:
    def __init__(self, packets: _Packets) -> None:
        self._packets = packets
        self._named: dict[tuple[str, int | None], int] = {}
        self._counters: dict[str, dict[int | None, int]] = {}

    def named(self, name: str, parent: int | None = None) -> int:
        if (name, parent) not in self._named:
            self._named[name, parent] = self._packets.track(name, parent)
        return self._named[name, parent]

    def beside(self, metric_id: str, what: str) -> int:
        return self.named(f"{metric_id} {what}".rstrip(), self._group(metric_id))

    def counter(self, metric_id: str, core: int | None, unit: str | None) -> int:
        try:
            return self._counters[metric_id][core]
        except KeyError:
            name = metric_id if core is None else f"{metric_id} {core}"
            track = self._packets.track(name, self._group(metric_id), unit or "")
            return self._counters.setdefault(metric_id, {}).setdefault(core, track)

    def end_window(self, metric_id: str) -> None:
        self._counters.pop(metric_id, None)

    def _group(self, metric_id: str) -> int:
        return self.named(BY_ID[metric_id].source if metric_id in BY_ID else "other")


def write(session: Session, out: Path, progress: Progress) -> None:
    with out.open("xb") as file:
        packets = _Packets(file)
        tracks = _Tracks(packets)
        _describe(session, packets, tracks)
        for batch in measurements(session, progress):
            for row in batch:
                _measure(row, packets, tracks)


def _describe(session: Session, packets: _Packets, tracks: _Tracks) -> None:
    report = session.report
    group = tracks.named(f"Session ({report.origin}, {report.data_completeness})")
    arguments = {
        **identity(report),
        **{f"label.{name}": text for name, text in report.labels.items()},
        **{f"problem.{each.source or 'session'}.{each.reason}": each.sentence for each in report.problems},
    }
    packets.slice(tracks.named("App", group), report.app.bundle_id, 0.0, report.timeline.cutoff_s, arguments)
    for row in descriptions(session):
        if (name := _TRACK_NAMES.get(row.kind)) and row.time_s is not None:
            # Slices on one track must nest, and scenes need not. Perfetto draws tracks of one name together.
            track = packets.track(name, group) if row.kind is Kind.SCENE else tracks.named(name, group)
            told = {"number": row.number, "text": row.text, "details": row.details, "reason": row.reason}
            packets.slice(track, row.name or row.text or "", row.time_s, row.end_s, told)


def _measure(row: Row, packets: _Packets, tracks: _Tracks) -> None:
    name, time_s = row.name or "", row.time_s or 0.0
    if row.value is not None:
        packets.value(tracks.counter(name, row.number, row.unit), time_s, row.value)
        if row.jank:
            packets.slice(tracks.beside(name, "janks"), row.jank, time_s - row.value / 1000, time_s, {})
    elif row.text is not None:
        packets.slice(tracks.beside(name, ""), row.text, time_s, None, {})
    else:
        packets.slice(tracks.beside(name, "missing"), row.reason or "", time_s, row.end_s, {})
        if row.kind is Kind.GAP:
            tracks.end_window(name)
    if row.late:
        packets.slice(tracks.beside(name, "stalls"), "late", time_s, None, {})
