"""Whether each source gave a sample in a short session, and what to do if it did not."""

from collections import Counter
from collections.abc import Iterator

from perfowl.checkup.findings import Finding, Health
from perfowl.protocol import records
from perfowl.protocol.frames import FRAME
from perfowl.protocol.registry import BY_ID
from perfowl.protocol.report import Report, Snapshot
from perfowl.protocol.sources import Source
from perfowl.store import layout
from perfowl.store.reader import SavedSession
from perfowl.store.salvage import decode_entry

KPERF_BUSY = "kperf-busy"

_OF_THE_APP = frozenset((Source.SYSMON_PROCESS, Source.PROCESS_NETWORK, Source.ENERGY))
_POLLED = frozenset((Source.SYSMON_SYSTEM, Source.GRAPHICS, Source.BATTERY))
_UNITS = {Source.DISPLAY: "frame", Source.SCREENSHOTS: "screenshot", Source.STARTUP: "kernel message"}
_REMEDIES = {
    KPERF_BUSY: "close Instruments and any other tracer, or record with --no-startup",
    records.UNSUPPORTED_SCHEMA: "upgrade Perfowl, or report it with the bundle of `perfowl qualify`",
}
_REMEDY = "restart the phone, and if that does not help, report it with the bundle of `perfowl qualify`"


def cause_of(reason: str, sentence: str) -> str:
    """The phone has one status for every failure of a tap, and only its text says that kperf is taken."""
    return KPERF_BUSY if "could not lock kperf" in sentence else reason


def each_has_spoken(snapshot: Snapshot, *, app_running: bool) -> bool:
    """Every source that samples by itself has given a value, or a reason that it will not."""
    heard = {
        BY_ID[metric_id].source
        for metric_id, latest in snapshot.metrics.items()
        # An app that sends nothing may never move its network counters.
        if latest.value is not None or latest.reason == "counter-frozen"
    }
    heard |= {problem.source for problem in snapshot.problems if problem.source}
    if snapshot.screenshot_count:
        heard.add(Source.SCREENSHOTS)
    return heard >= {Source.SCREENSHOTS, *_POLLED, *(_OF_THE_APP if app_running else ())}


def source_findings(session: SavedSession) -> list[Finding]:
    """One for each source of the session's plan."""
    samples, started, app_running = Counter[Source](), set[Source](), False
    for entry in map(decode_entry, session.messages(layout.RAW)):
        match record := entry.record:
            case records.SourceStarted():
                started.add(record.source)
            case records.AppFollowed():
                app_running = True
            case records.Reading() if any(value is not None for value in record.fields.values()):
                samples[record.source] += 1
            case records.Frames():
                samples[Source.DISPLAY] += len(record.packed) // FRAME.itemsize
            case records.KernelRecords():
                samples[Source.STARTUP] += 1
            case records.Screenshot(missing=None):
                samples[Source.SCREENSHOTS] += 1
    report = session.report()
    return [
        next(_findings(report, source, samples[source], started=source in started, app_running=app_running))
        for source in Source
        if source in report.capture_plan.sources()
    ]


def _findings(
    report: Report, source: Source, count: int, *, started: bool, app_running: bool
) -> Iterator[Finding]:
    """The gravest first."""
    problems = [problem for problem in report.problems if problem.source is source]
    for problem in sorted(problems, key=lambda problem: not problem.loses_data):
        cause, said = cause_of(problem.reason, problem.sentence), problem.sentence.rstrip(".")
        if not problem.loses_data:
            yield Finding(
                source, Health.WARNING, f"{said}; do without those metrics, which stay null.", cause
            )
        remedy = "" if ";" in said else f"; {_REMEDIES.get(cause, _REMEDY)}"
        yield Finding(source, Health.FAILED, f"{said}{remedy}.", cause)
    if count:
        yield Finding(source, Health.OK, f"{count:,} {_UNITS.get(source, 'reading')}{'s' * (count > 1)}.")
    if started and source is Source.DISPLAY:
        sentence = "The stream opened and held no frame, as on a still screen; scroll while this runs."
        yield Finding(source, Health.WARNING, sentence, "no-frames")
    if started and source is Source.STARTUP:
        yield Finding(source, Health.OK, "The kernel trace starts.")
    if started and source in _OF_THE_APP and not app_running:
        sentence = (
            "The channel opened, but the app is not running; open it, or name one that is, for a sample."
        )
        yield Finding(source, Health.WARNING, sentence, "app-not-running")
    reasons = (row.reason for row in report.coverage if source in row.source_ids and row.reason)
    reason = next(reasons, "no-samples")
    yield Finding(source, Health.FAILED, f"It gave no usable sample ({reason}); {_REMEDY}.", reason)
