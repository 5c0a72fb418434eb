"""A saved session's numbers against the phone's truth log."""

import itertools
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from perfowl.chaos.campaign.reading import Files, Frame, Json
from perfowl.chaos.phone.display import MAIN_DISPLAY
from perfowl.protocol.metric import Rule
from perfowl.protocol.registry import METRICS
from perfowl.protocol.sources import Source

_FRAME_TIME = "ios.frame.time"
_COCOA_EPOCH_UNIX_S = 978_307_200
_SYSMON_ROWS = {Source.SYSMON_PROCESS: "app", Source.SYSMON_SYSTEM: "system"}


class _TrueFrame(NamedTuple):
    """`sleeps` counts the phone's sleeps before it."""

    present: int
    previous: int
    sleeps: int


class _TrueSample(NamedTuple):
    """`stamp` is its time as sent. Two samples of different `lineage` have a gap between them."""

    stamp: float
    ticks: int
    values: Json
    lineage: object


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
    chains = [_chain(stream) for stream in _frame_streams(truth, "frames")]
    times, covered = [frame.time_ticks for frame in files.frames], set[Frame]()
    for window in row["coverage"]:
        start, end = (bisect_left(times, _ticks(files, window[edge])) for edge in ("startS", "endS"))
        frames = files.frames[start:end]
        covered.update(frames)
        if not frames:
            continue
        where = f"the window from {window['startS']:.3f} s to {window['endS']:.3f} s"
        if frames[0].interval_ticks is not None:
            yield f"the first interval of {where} reaches back across a gap"
        # Intervals alone are compared, since a reboot starts the phone's clocks again.
        run = _spelled(
            frame.interval_ticks if frame.interval_ticks == frame.time_ticks - before.time_ticks else "wrong"
            for before, frame in itertools.pairwise(frames)
        )
        if not any(run in chain for chain in chains):
            yield f"the frames of {where} are no unbroken run of what the phone sent"
    if any(frame.interval_ticks is not None for frame in set(files.frames) - covered):
        yield "a frame interval lies in no window"


def _chain(sent: list[_TrueFrame]) -> str:
    return _spelled(
        true.present - true.previous
        if (true.previous, true.sleeps) == (before.present, before.sleeps)
        else "gap"
        for before, true in itertools.pairwise(sent)
    )


def _spelled(intervals: Iterable[object]) -> str:
    """As text, so that a run is found among hours of frames by one search."""
    return " " + "".join(f"{interval} " for interval in intervals)


def samples_are_true(files: Files, truth: list[Json]) -> Iterator[str]:
    """A value is the phone's. A rate is the rise since the sample before, on one connection, of one process."""
    for source in (*_SYSMON_ROWS, Source.PROCESS_NETWORK):
        sent = list(_true_samples(truth, source))
        for reading, sample in _readings_and_samples(files, source):
            stamp = reading["ticks"] or reading["fields"].get("time") or 0
            now = next((true for true in sent if abs(true.stamp - stamp) < 1e-4), None)
            earlier = [
                true for true in sent if now and true.lineage == now.lineage and true.ticks < now.ticks
            ]
            for metric in METRICS:
                value = sample["values"].get(metric.id)
                if value is None or metric.rule not in (Rule.AS_SENT, Rule.RATE):
                    continue
                field, where = metric.fields[0], f"{metric.id} at {sample['timeS']:.3f} s is {value}"
                if now is None or (metric.rule is Rule.RATE and not earlier):
                    yield f"{where}, which crosses a gap or was never sent"
                    continue
                true = now.values[field]
                if metric.rule is Rule.RATE:
                    true = (true - earlier[-1].values[field]) / _seconds(files, now.ticks - earlier[-1].ticks)
                if true is None or not math.isclose(value, true, rel_tol=1e-4):
                    yield f"{where}, and the truth is {true}"


def _true_samples(truth: list[Json], source: Source) -> Iterator[_TrueSample]:
    sleeps = [event["ticks"] for event in _sleeps(truth)]
    for event in truth:
        if event["kind"] == "network" and source is Source.PROCESS_NETWORK:
            stamp, ticks = event["unix_time"] - _COCOA_EPOCH_UNIX_S, event["sample_ticks"]
            values, process = event["sent"], event["pid"]
        elif event["kind"] == "sysmon" and (values := event.get(_SYSMON_ROWS.get(source, ""))):
            if source is Source.SYSMON_PROCESS and not event["app_row_sent"]:
                continue
            stamp, ticks, process = event["ticks"], event["ticks"], values.get("uniqueID")
        else:
            continue
        yield _TrueSample(stamp, ticks, values, (event["connection"], process, bisect_left(sleeps, ticks)))


def _readings_and_samples(files: Files, source: Source) -> Iterator[tuple[Json, Json]]:
    """Each reading before the cutoff gives one sample."""
    readings = [entry["record"] for entry in files.entries("reading", source=source)]
    return zip(readings, files.samples(source), strict=False)


def nothing_is_missing(files: Files, truth: list[Json]) -> Iterator[str]:
    """For a session that says complete: from attaching to the cutoff, it has all that the phone sent."""
    timeline = files.report["timeline"]
    if timeline["attachedS"] is None:
        return
    taps = [event for event in truth if event["kind"] == "tap-start" and event["channel"] != "core-profile"]
    if timeline["originContinuousTicks"] is None:
        yield "there is no signpost stream"
        return
    origin = _world(taps[-1], timeline["originContinuousTicks"])
    window = range(origin + _ticks(files, timeline["attachedS"]), origin + _ticks(files, timeline["cutoffS"]))
    within = [event for event in truth if event["world_ticks"] in window]

    recorded = {origin + frame.time_ticks for frame in files.frames}
    for kind in ("frames", "frames-lost", "frames-unreadable"):
        played = {frame.present for stream in _frame_streams(truth, kind) for frame in stream}
        if missing := {present for present in played if present in window} - recorded:
            yield f"{len(missing)} of the phone's {kind} are missing"
    for source, key in _SYSMON_ROWS.items():
        measured = {reading["ticks"] for reading, _ in _readings_and_samples(files, source)}
        if missing := {e["ticks"] for e in within if e["kind"] == "sysmon" and e[key]} - measured:
            yield f"{len(missing)} samples of {source} are missing"

    sent = Counter(event["kind"] for event in within)
    held = {
        "graphics": len(files.entries("reading", source=Source.GRAPHICS)),
        # A reply about a process that has just died is rightly dropped.
        "energy": len(files.entries("reading", source=Source.ENERGY)) + sent["exit"],
        "screenshot": len(files.entries("screenshot", incident=None)),
    }
    for kind, count in held.items():
        if count < sent[kind]:
            yield f"the phone sent {sent[kind]} {kind} samples, and the session holds {count}"
    # Until the gauge refreshes, each poll repeats the last.
    batteries = [entry["record"]["fields"] for entry in files.entries("reading", source=Source.BATTERY)]
    if {e["update_time"] for e in within if e["kind"] == "battery"} - {
        b.get("UpdateTime") for b in batteries
    }:
        yield "a battery reading is missing"
    closed = {event["connection"] for event in within if event["kind"] == "instruments-closed"}
    if any(tap["connection"] in closed for tap in taps):
        yield "a tap's connection closed before the cutoff"


def _frame_streams(truth: list[Json], kind: str) -> list[list[_TrueFrame]]:
    """One for each connection."""
    sleeps = [event["world_ticks"] for event in _sleeps(truth)]
    streams = defaultdict[int, list[_TrueFrame]](list)
    for event in truth:
        for display, present, previous, *_ in event["frames"] if event["kind"] == kind else ():
            if display == MAIN_DISPLAY:
                times = _world(event, present), _world(event, previous)
                streams[event["connection"]].append(_TrueFrame(*times, bisect_left(sleeps, times[0])))
    return list(streams.values())


def _sleeps(truth: list[Json]) -> list[Json]:
    return [event for event in truth if event["kind"] == "fault" and event["fault"] == "sleep"]


def _world(event: Json, continuous_ticks: int) -> int:
    """A time of the event's boot, on the truth log's one axis that never goes back."""
    return int(continuous_ticks + event["world_ticks"] - event["continuous"])


def _ticks(files: Files, seconds: float) -> int:
    return round(seconds / _seconds(files, 1))


def _seconds(files: Files, ticks: int) -> float:
    numerator, denominator = files.report["timeline"]["timebase"]
    return float(ticks * numerator / denominator / 1e9)
