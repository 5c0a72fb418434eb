"""A session as rows of one long table: first what describes it, then every sample, frame and gap."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import repeat

import msgspec
import numpy as np

from perfowl.analysis.definitions import FRAME_TIME
from perfowl.api.session import Session
from perfowl.exports.gaps import Gap, Gaps
from perfowl.protocol.derived import FrameSeries, Samples, WindowClosed
from perfowl.protocol.frames import JUDGED_FRAME
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import LaunchPhase, Report, Statistic
from perfowl.protocol.values import camel_case
from perfowl.store.reader import Progress

_BATCH_ROWS = 4096
_UNITS = {metric.id: metric.unit for metric in METRICS}
_JANKS = np.array([None, "tiny", "jank", "big"], np.object_)


class Kind(StrEnum):
    SESSION = "session"
    LABEL = "label"
    PROBLEM = "problem"
    INCIDENT = "incident"
    NOTE = "note"
    CONDITION = "condition"
    LAUNCH = "launch"
    LAUNCH_PHASE = "launch-phase"
    SCENE = "scene"
    STATISTIC = "statistic"
    SAMPLE = "sample"
    FRAME = "frame"
    GAP = "gap"


class Row(msgspec.Struct, rename=camel_case, omit_defaults=True, gc=False):
    """`number` is that of the scene, launch, incident or the CPU core. JSON always has the fields with no default."""

    kind: Kind
    time_s: float | None
    name: str | None
    value: float | None
    unit: str | None = None
    reason: str | None = None
    jank: str | None = None
    late: bool | None = None
    end_s: float | None = None
    number: int | None = None
    text: str | None = None
    details: str | None = None


COLUMNS = Row.__struct_fields__


def identity(report: Report) -> dict[str, str | None]:
    """What a reader must know before trusting any number."""
    device, app = report.device, report.app
    return {
        "origin": report.origin.value,
        "dataCompleteness": report.data_completeness.value,
        "sessionID": report.session_id,
        "startedAt": report.started_at,
        "app.bundleID": app.bundle_id,
        "app.name": app.name,
        "app.version": app.version,
        "app.build": app.build,
        "device.udid": device.udid,
        "device.name": device.name,
        "device.model": device.model,
        "device.ios": device.ios,
        # Its quotes also show the file's quoting, in the first lines, to a reader that guesses a CSV dialect.
        "algorithmVersions": _json(report.algorithm_versions),
    }


def descriptions(session: Session) -> Iterator[Row]:
    """All the text that a user or a phone wrote is in these rows."""
    report = session.report
    for name, text in identity(report).items():
        yield Row(Kind.SESSION, 0.0, name, None, end_s=report.timeline.cutoff_s, text=text)
    for name, text in report.labels.items():
        yield Row(Kind.LABEL, None, name, None, text=text)
    for problem in report.problems:
        yield Row(
            Kind.PROBLEM, None, problem.source, problem.count, "count", problem.reason, text=problem.sentence
        )
    for name, statistic in session.statistics.items():
        yield _statistic(name, statistic)
    yield from _phases(report.launch.phases, None)
    for launch in report.series.launches if report.series else ():
        total, failure = launch.total, launch.failure
        start_s, end_s = total.spans_s[0] if total.spans_s else (None, None)
        yield Row(
            Kind.LAUNCH,
            start_s,
            "warmup" if launch.warmup else "measured",
            total.duration_ms,
            "ms",
            failure.reason if failure else total.reason,
            end_s=end_s,
            number=launch.number,
            text=failure.sentence if failure else None,
        )
        yield from _phases(launch.phases, launch.number)
    for each in session.incidents():
        details = {
            field: getattr(each, field) for field in ("pid", "exit_code", "signal", "last_footprint_bytes")
        }
        told = _json({camel_case(field): value for field, value in details.items()})
        yield Row(
            Kind.INCIDENT, each.time_s, each.kind, None, number=each.number, text=each.reason, details=told
        )
    for note in session.notes():
        yield Row(Kind.NOTE, note.time_s, None, None, text=note.text)
    for span in session.conditions():
        yield Row(Kind.CONDITION, span.start_s, span.condition, None, end_s=span.end_s)
    for scene in session.scenes():
        start_s, end_s, number = scene.start_s, scene.end_s, scene.number
        yield Row(Kind.SCENE, start_s, scene.name, None, end_s=end_s, number=number, text=scene.outcome)
        for name, statistic in scene.summary.items():
            yield msgspec.structs.replace(
                _statistic(name, statistic), time_s=start_s, end_s=end_s, number=number
            )


def measurements(session: Session, progress: Progress) -> Iterator[list[Row]]:
    """In batches. The rows of one metric are in order of time; those of different metrics, nearly so."""
    gaps, batch, length_s = Gaps(session), list[Row](), session.report.timeline.cutoff_s or 0.0
    for record in session.all_records():
        if isinstance(record, Samples):
            batch += map(_gap, gaps.before(record))
            batch += _samples(record)
        elif isinstance(record, FrameSeries):
            batch += _frames(session, record)
        elif isinstance(record, WindowClosed):
            batch += map(_gap, gaps.after(record))
        else:
            continue
        if len(batch) >= _BATCH_ROWS:
            yield batch
            batch = []
            progress(round(record.time_s), round(length_s))
    yield [*batch, *map(_gap, gaps.at_the_end())]
    progress(round(length_s), round(length_s))


def _phases(phases: list[LaunchPhase], number: int | None) -> Iterator[Row]:
    for phase in phases:
        for start_s, end_s in phase.spans_s:
            yield Row(
                Kind.LAUNCH_PHASE, start_s, phase.name, None, reason=phase.reason, end_s=end_s, number=number
            )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _statistic(name: str, statistic: Statistic) -> Row:
    return Row(Kind.STATISTIC, None, name, statistic.value, statistic.unit, statistic.reason)


def _gap(gap: Gap) -> Row:
    return Row(
        Kind.GAP, gap.start_s, gap.metric_id, None, _UNITS.get(gap.metric_id), gap.reason, end_s=gap.end_s
    )


def _samples(record: Samples) -> Iterator[Row]:
    kind, time_s, reasons = Kind.SAMPLE, record.time_s, record.reasons
    for name, value in record.values.items():
        unit = _UNITS.get(name)
        if isinstance(value, list):
            for core, load in enumerate(value):
                yield Row(kind, time_s, name, load, unit, number=core)
        elif isinstance(value, str):
            yield Row(kind, time_s, name, None, unit, text=value)
        else:
            yield Row(kind, time_s, name, value, unit, reasons.get(name))


def _frames(session: Session, record: FrameSeries) -> Iterator[Row]:
    frames = np.frombuffer(record.packed, JUDGED_FRAME)
    series = session.frame_times(frames)
    values = series.value.astype(np.object_)
    values[np.isnan(series.value)] = None
    return map(
        Row,
        repeat(Kind.FRAME),
        series.time_s.tolist(),
        repeat(FRAME_TIME),
        values.tolist(),
        repeat(series.unit),
        series.reason.tolist(),
        _JANKS[frames["jank"]].tolist(),
        frames["late"].tolist(),
    )
