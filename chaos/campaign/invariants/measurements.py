"""A saved session's numbers against the phone's truth log."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from perfowl.chaos.campaign.reading import Files, Frame, Json
from perfowl.chaos.phone.display import MAIN_DISPLAY
from perfowl.protocol.metric import Rule
from perfowl.protocol.registry import METRICS
from perfowl.protocol.sources import Source

_FRAME_TIME = "ios.frame.time"
_COCOA_EPOCH_UNIX_S = 978_307_200
_SYSMON_ROWS = {Source.SYSMON_PROCESS: "app", Source.SYSMON_SYSTEM: "system"}
_POLLED = {"graphics": Source.GRAPHICS, "energy": Source.ENERGY, "battery": Source.BATTERY}


class _TrueFrame(NamedTuple):
    present: int
    previous: int


def counted_once(files: Files) -> Iterator[str]:
    if [entry["sequence"] for entry in files.raw] != list(range(1, len(files.raw) + 1)):
        yield "the raw log's sequence skips or repeats"
    streams = defaultdict(list)
    for entry in files.raw:
        streams[entry["actor"], entry["epoch"]].append(entry["sourceSequence"])
    for (actor, epoch), numbers in streams.items():
        if actor != "writer" and numbers != list(range(1, len(numbers) + 1)):
            yield f"the records of {actor} in epoch {epoch} skip or repeat"
    if any(a.time_ticks >= b.time_ticks for a, b in itertools.pairwise(files.frames)):
        yield "a frame is there twice, or out of order"
    for source in _SYSMON_ROWS:
        times = [(s["timeS"], metric) for s in files.samples(source) for metric in s["values"]]
        if len(set(times)) != len(times):
            yield f"{source} has two values for one time"

    counts = Counter({_FRAME_TIME: sum(frame.interval_ticks is not None for frame in files.frames)})
    for record in files.derived:
        counts.update(metric for metric, value in record.get("values", {}).items() if value is not None)
    for row in files.report["coverage"]:
        if row["sampleCount"] != counts[row["metricID"]]:
            yield f"{row['metricID']} claims {row['sampleCount']} samples and has {counts[row['metricID']]}"


def intervals_are_true(files: Files, truth: list[Json]) -> Iterator[str]:
    """Each window holds an unbroken chain of the frames that one connection carried."""
    row = next(row for row in files.report["coverage"] if row["metricID"] == _FRAME_TIME)
    streams, covered = list(_frame_streams(truth, "frames").values()), set[Frame]()
    for window in row["coverage"]:
        start, end = _ticks(files, window["startS"]), _ticks(files, window["endS"])
        frames = [frame for frame in files.frames if start <= frame.time_ticks < end]
        covered.update(frames)
        if not frames:
            continue
        where = f"the window from {window['startS']:.3f} s to {window['endS']:.3f} s"
        if frames[0].interval_ticks is not None:
            yield f"the first interval of {where} reaches back across a gap"
        if not any(_is_chain(frames, stream[at:]) for stream in streams for at in range(len(stream))):
            yield f"the frames of {where} are no unbroken run of what the phone sent"
    if any(frame.interval_ticks is not None for frame in set(files.frames) - covered):
        yield "a frame interval lies in no window"


def _is_chain(frames: list[Frame], sent: list[_TrueFrame]) -> bool:
    """Up to one offset, since a reboot starts the phone's clocks again."""
    offset = sent[0].present - frames[0].time_ticks
    return len(sent) >= len(frames) and all(
        true.present == frame.time_ticks + offset
        and true.previous == before.present
        and frame.interval_ticks == true.present - true.previous
        for frame, (before, true) in zip(frames[1:], itertools.pairwise(sent), strict=False)
    )


def samples_are_true(files: Files, truth: list[Json]) -> Iterator[str]:
    """A value is the phone's. A rate is the rise since the sample before, on one connection, of one process."""
    for source, key in _SYSMON_ROWS.items():
        sent = [e for e in truth if e["kind"] == "sysmon" and e[key] and (key != "app" or e["app_row_sent"])]
        for reading, sample in _readings_and_samples(files, source):
            now, before = _with_previous(sent, "ticks", reading["ticks"])
            for metric in METRICS:
                value, field = sample["values"].get(metric.id), next(iter(metric.fields), "")
                if value is None or metric.rule not in (Rule.AS_SENT, Rule.RATE):
                    continue
                true = now and now[key][field]
                if now and metric.rule is Rule.RATE:
                    true = None
                    if (
                        before
                        and _unbroken(before, now)
                        and before[key].get("uniqueID") == now[key].get("uniqueID")
                    ):
                        true = (now[key][field] - before[key][field]) / _seconds(
                            files, now["ticks"] - before["ticks"]
                        )
                yield from _compare(metric.id, sample, true)

    polls = [event for event in truth if event["kind"] == "network"]
    for reading, sample in _readings_and_samples(files, Source.PROCESS_NETWORK):
        unix_s = _COCOA_EPOCH_UNIX_S + (reading["fields"].get("time") or 0)
        now, _ = _with_previous(polls, "unix_time", unix_s)
        now, before = _with_previous(
            [e for e in polls if now and e["pid"] == now["pid"]], "unix_time", unix_s
        )
        for metric in METRICS:
            if sample["values"].get(metric.id) is not None:
                true, field = None, metric.fields[0]
                if now and before and before["connection"] == now["connection"]:
                    true = (now["sent"][field] - before["sent"][field]) / (
                        now["unix_time"] - before["unix_time"]
                    )
                yield from _compare(metric.id, sample, true)


def _readings_and_samples(files: Files, source: Source) -> Iterator[tuple[Json, Json]]:
    """Each reading before the cutoff gives one sample."""
    readings = [entry["record"] for entry in files.entries("reading", source=source)]
    return zip(readings, files.samples(source), strict=False)


def _with_previous(events: list[Json], key: str, time: float | None) -> tuple[Json | None, Json | None]:
    for before, event in itertools.pairwise([None, *events]):
        if event and time is not None and abs(event[key] - time) < 1e-4:
            return event, before
    return None, None


def _unbroken(before: Json, now: Json) -> bool:
    """The phone's two clocks move apart when it sleeps."""
    awake = before["continuous"] - before["ticks"] == now["continuous"] - now["ticks"]
    return bool(awake and before["connection"] == now["connection"])


def _compare(metric_id: str, sample: Json, true: object) -> Iterator[str]:
    value, where = sample["values"][metric_id], f"{metric_id} at {sample['timeS']:.3f} s"
    if not isinstance(true, int | float):
        yield f"{where} is {value}, which crosses a gap or was never sent"
    elif not math.isclose(value, true, rel_tol=1e-4):
        yield f"{where} is {value}, and the truth is {true}"


def nothing_is_missing(files: Files, truth: list[Json]) -> Iterator[str]:
    """For a session that says complete: from attaching to the cutoff, it has all that the phone sent."""
    timeline = files.report["timeline"]
    origin = timeline["originContinuousTicks"]
    if timeline["attachedS"] is None:
        return
    if origin is None:
        yield "there is no signpost stream"
        return
    window = range(origin + _ticks(files, timeline["attachedS"]), origin + _ticks(files, timeline["cutoffS"]))
    recorded = {origin + frame.time_ticks for frame in files.frames}
    for kind in ("frames", "frames-lost", "frames-unreadable"):
        played = {frame.present for stream in _frame_streams(truth, kind).values() for frame in stream}
        if missing := {present for present in played if present in window} - recorded:
            yield f"{len(missing)} of the phone's {kind} are missing"

    within = [event for event in truth if event["continuous"] in window]
    for source, key in _SYSMON_ROWS.items():
        measured = {reading["ticks"] for reading, _ in _readings_and_samples(files, source)}
        if missing := {e["ticks"] for e in within if e["kind"] == "sysmon" and e[key]} - measured:
            yield f"{len(missing)} samples of {source} are missing"
    sent = Counter(event["kind"] for event in within)
    held = {kind: len(files.entries("reading", source=source)) for kind, source in _POLLED.items()}
    held["screenshot"] = len(files.entries("screenshot", incident=None))
    # A reply about a process that has just died is rightly dropped.
    held["energy"] += sent["exit"]
    for kind, count in held.items():
        if count < sent[kind]:
            yield f"the phone sent {sent[kind]} {kind} samples, and the session holds {count}"
    taps = {e["connection"] for e in truth if e["kind"] == "tap-start" and e["channel"] != "core-profile"}
    if any(e["kind"] == "instruments-closed" and e["connection"] in taps for e in within):
        yield "a tap's connection closed before the cutoff"


def _frame_streams(truth: list[Json], kind: str) -> dict[int, list[_TrueFrame]]:
    streams: dict[int, list[_TrueFrame]] = defaultdict(list)
    for event in truth:
        if event["kind"] == kind:
            rows = (row for row in event["frames"] if row[0] == MAIN_DISPLAY)
            streams[event["connection"]] += [
                _TrueFrame(present, previous) for _, present, previous, *_ in rows
            ]
    return streams


def _ticks(files: Files, seconds: float) -> int:
    return round(seconds / _seconds(files, 1))


def _seconds(files: Files, ticks: int) -> float:
    numerator, denominator = files.report["timeline"]["timebase"]
    return float(ticks * numerator / denominator / 1e9)
