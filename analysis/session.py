"""The analysis of a session: a function of its raw log. Recording, `verify` and recovery all run this."""

from collections.abc import Callable

from perfowl.analysis.books import Books
from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context, Span, Waiting
from perfowl.analysis.definitions import FOOTPRINT, GRAPHICS_FPS
from perfowl.analysis.display.committed import Display
from perfowl.analysis.display.live import LiveDisplay
from perfowl.analysis.frame_energy import FRAME_ENERGY, FrameEnergy
from perfowl.analysis.incidents import Incidents
from perfowl.analysis.launch_phases import TABLE_HASH
from perfowl.analysis.ledger import Emit
from perfowl.analysis.readings import Provenance, Readings, Sample
from perfowl.analysis.screens import Screens
from perfowl.analysis.self_check import SelfCheck
from perfowl.analysis.startup import Startup
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.analysis.summary import APP_STATE
from perfowl.protocol import records
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.events import IncidentSeen
from perfowl.protocol.records import EXTERNAL_SUPPLY, AppState, Entry, Failure
from perfowl.protocol.registry import METRICS, contracts_hash
from perfowl.protocol.report import (
    SCHEMA_VERSION,
    Completeness,
    Latest,
    Quality,
    QueuePeak,
    Report,
    Snapshot,
    Statistic,
    Timeline,
)
from perfowl.protocol.sources import Actor, Source

# Raise `analysis` with any change that makes the same raw log give another report or derived log.
ALGORITHM_VERSIONS = {"analysis": "1", "launchTable": TABLE_HASH, "registry": contracts_hash()}

_TAIL_INCOMPLETE = Failure(
    "tail-incomplete", "The source never confirmed its end, so its last data may be lost."
)
_RECOVERED = Failure("recovered", "The session was interrupted, and rebuilt from its raw log.")
_DATED_BY_PHONE = (Source.DISPLAY, Source.SYSMON_PROCESS, Source.SYSMON_SYSTEM, Source.STARTUP)
_READING_SOURCES = [s for s in Source if any(metric.fields for metric in METRICS if metric.source is s)]
_NO_SAMPLES = Latest(None, Quality.MISSING, "no-samples")


class Analysis:
    """Give it every entry in order, then `finish`. With `announce`, it also keeps what snapshots need."""

    def __init__(
        self,
        started: records.SessionStarted,
        scratch: Scratch,
        emit: Emit,
        announce: Callable[[IncidentSeen], None] | None = None,
    ) -> None:
        self._started = started
        self._plan = plan = started.plan
        self._clock = clock = Clock(started.clock)
        self._context = context = Context(clock)
        self._books = books = Books(plan, clock, scratch, emit)
        self._display = Display(plan, clock, context, books)
        self._frame_energy = FrameEnergy(clock, self._display, books)
        self._startup = Startup(plan, clock, books)
        self._incidents = Incidents(clock, context, emit, announce or (lambda _: None))
        self._screens = Screens(clock, context, self._incidents, emit)
        self._self_check = SelfCheck(plan, clock, books, self._display)
        self._live = LiveDisplay(clock, context) if announce else None
        self._readings = {
            s: Readings(s, plan.metrics(s), clock) for s in _READING_SOURCES if s in plan.sources()
        }
        self._waiting: dict[Source, Waiting[Sample]] = {s: Waiting(clock, context) for s in self._readings}
        self._states: Waiting[Sample] = Waiting(clock, context)
        self._latest: dict[Source, Sample] = {}
        self._queue_peaks: dict[Actor, QueuePeak] = {}
        self._supply: records.Field = None
        self._capability_revision = 0
        self._watched = False
        self._began_ns: int | None = None
        self._attached: int | None = None
        self._stop_cause: str | None = None
        self._now_ns = started.clock.host_ns
        self.watermark = 0

    @property
    def horizon(self) -> int:
        return self._context.horizon

    def consume(self, entry: Entry) -> None:
        if entry.sequence != self.watermark + 1:
            raise PerfowlError("sequence-gap", f"Record {entry.sequence} came after record {self.watermark}.")
        self._now_ns = entry.received_ns
        self._take(entry)
        self.watermark = entry.sequence

    def _take(self, entry: Entry) -> None:
        ledger = self._books.ledger
        match record := entry.record:
            case records.Reading():
                self._take_reading(entry, record)
            case records.Frames():
                rows = self._display.runs.add(entry, record)
                self._self_check.add_frames(rows)
                if self._live:
                    self._live.add(rows, entry.received_ns)
            case records.Tick():
                self._context.tick(record.host_ns)
                self._advance()
            case records.ClockMapping():
                self._clock.add(record)
            case records.AppPoll():
                self._watched = True
                for span in self._context.poll(record, entry.received_ns):
                    self._take_state(entry, span)
            case records.Screenshot():
                self._screens.add(record)
            case records.AppNotice():
                self._context.notice(record)
            case records.KernelRecords():
                self._startup.add(entry, record)
            case records.TraceClock():
                self._display.runs.start(self._clock.add_trace_clock(record), entry.epoch)
            case records.AppLaunched():
                self._startup.launched(record)
            case records.AppFollowed():
                self._incidents.followed(record.process, record.pid)
            case records.AppExit():
                self._incidents.exited(record)
            case records.CrashReport():
                self._incidents.reported(record)
            case records.Loss():
                self._take_loss(record)
            case records.SourceStarted():
                ledger.started(record.source)
                self._startup.trace_starts += record.source is Source.STARTUP
            case records.SourceEnded():
                self._end_source(record.source, record.failure)
            case records.Limitation():
                ledger.limitation(record)
            case records.ActorEnded():
                for source in ledger.unended():
                    if source.actor is record.actor:
                        self._end_source(source, record.failure or _TAIL_INCOMPLETE)
            case records.HighWater():
                self._queue_peaks[entry.actor] = QueuePeak(
                    entry.actor, record.queue_bytes, record.lag_ns / 1e6
                )
            case records.RecordingBegan():
                self._began_ns = record.host_ns
            case records.StopAccepted():
                self._context.stop(record.host_ns)
                self._stop_cause = record.cause
            case records.Recovered():
                ledger.problem(None, _RECOVERED)
                if self._stop_cause is None:
                    self._context.stop(record.host_ns)
                    self._stop_cause = "interrupted"

    def _take_reading(self, entry: Entry, reading: records.Reading) -> None:
        source, time = reading.source, None
        if reading.ticks is not None:
            time = self._clock.from_ticks(reading.ticks)
            if time > self._clock.latest_plausible(entry.received_ns):
                time, reading = None, records.Reading(source, reading.host_ns, {}, missing="implausible")
        sample = self._readings[source].take(entry, reading)
        self._waiting[source].add(sample, reading.host_ns, time)
        # The rows of one sysmontap sample each hold some of its values.
        if (before := self._latest.get(source)) and len(sample.values) < len(before.values):
            sample = sample._replace(
                values=before.values | sample.values, reasons=before.reasons | sample.reasons
            )
        self._latest[source] = sample
        if reading.process and isinstance(footprint := sample.values.get(FOOTPRINT), int | float):
            self._incidents.footprint(reading.process, int(footprint))
        if (supply := reading.fields.get(EXTERNAL_SUPPLY)) is not None:
            self._capability_revision += self._supply not in (None, supply)
            self._supply = supply

    def _take_state(self, entry: Entry, span: Span) -> None:
        if APP_STATE in self._plan.metric_ids:
            known = span.state is not AppState.UNKNOWN
            values = {APP_STATE: span.state.value if known else None}
            provenance = Provenance(entry.epoch, entry.source_sequence)
            sample = Sample(dict(values), {} if known else {APP_STATE: "state-unknown"}, provenance)
            self._states.add(sample, entry.received_ns, span.start)

    def _take_loss(self, loss: records.Loss) -> None:
        amount = "Data" if loss.count is None else f"{loss.count} messages"
        failure = Failure(loss.reason, f"{amount} went missing from this source.")
        if loss.source is Source.DISPLAY:
            self._interrupt_display(failure)
            return
        self._books.ledger.problem(loss.source, failure)
        if loss.source is Source.STARTUP:
            self._startup.note_loss()
        elif loss.source in self._readings:
            self._readings[loss.source].interrupt()

    def _end_source(self, source: Source, failure: Failure | None) -> None:
        self._books.ledger.ended(source, failure)
        if source is Source.DISPLAY:
            if failure:
                self._interrupt_display(None)
            else:
                self._display.runs.confirm_end()
        elif source is Source.LIFECYCLE and failure:
            self._context.lose_sight()
        if source in self._readings:
            self._readings[source].interrupt()

    def _interrupt_display(self, loss: Failure | None) -> None:
        self._display.runs.interrupt(loss)
        if self._live:
            self._live.clear()

    def _advance(self, *, final: bool = False) -> None:
        """Commit all that the horizon has passed. Doing so once a tick keeps the batches large."""
        self._context.advance(final=final)
        if (
            self._attached is None
            and self._began_ns
            and (final or self._began_ns <= self._clock.mapped_host_ns)
        ):
            self._attached = self._clock.from_host(self._began_ns)
        for source, waiting in self._waiting.items():
            for time, sample in waiting.release():
                self._books.commit(source, time, self._frame_energy.divert(time, sample))
                fps = sample.values.get(GRAPHICS_FPS)
                if (
                    isinstance(fps, int | float)
                    and self._context.span_at(time)[0].state is AppState.FOREGROUND
                ):
                    self._self_check.foreground_graphics_fps.add(fps)
        for time, sample in self._states.release():
            self._books.commit(Source.LIFECYCLE, time, sample)
        self._display.advance()
        self._frame_energy.advance(final=final)
        self._screens.advance()
        self._incidents.advance()

    def summary(self) -> dict[str, Statistic]:
        return self._books.summary.statistics(self._books.evidence, self._incidents.kinds(), self._watched)

    def snapshot(self, revision: int) -> Snapshot:
        shown = {
            metric_id: _latest(value, sample.reasons.get(metric_id))
            for sample in self._latest.values()
            for metric_id, value in sample.values.items()
        }
        state = self._context.latest.state
        shown[APP_STATE] = _latest(None if state is AppState.UNKNOWN else state.value, "state-unknown")
        shown[FRAME_ENERGY] = self._frame_energy.latest or _NO_SAMPLES
        shown |= self._startup.show()
        if self._live:
            shown |= self._live.show(self._now_ns)
        ledger, metrics = self._books.ledger, {}
        for metric_id in self._plan.metric_ids:
            reason = ledger.source_reason(ledger.tracks[metric_id])
            metrics[metric_id] = _latest(None, reason) if reason else shown.get(metric_id, _NO_SAMPLES)
        return Snapshot(
            session_id=self._started.session_id,
            revision=revision,
            watermark=self.watermark,
            time_s=self._clock.seconds(self._clock.from_host(self._now_ns)),
            metrics=metrics,
            jank_count=self._live.jank_count if self._live else 0,
            screenshot_count=self._screens.arrived,
            problems=ledger.problems(),
        )

    def finish(self) -> Report:
        ledger, clock, started = self._books.ledger, self._clock, self._started
        for source in ledger.unended():
            self._end_source(source, _TAIL_INCOMPLETE)
        self._advance(final=True)
        end = self._context.horizon
        self._display.finish()
        self._startup.finish(end)
        self._incidents.finish()
        self._books.close_windows()
        problems, launch = ledger.problems(), self._startup.report()
        partial = any(problem.loses_data for problem in problems)
        return Report(
            schema_version=SCHEMA_VERSION,
            session_id=started.session_id,
            origin=started.device.origin,
            data_completeness=Completeness.PARTIAL if partial else Completeness.COMPLETE,
            problems=problems,
            previous_session_id=started.previous_session_id,
            started_at=started.started_at,
            device=started.device,
            app=started.app,
            labels=started.labels,
            capture_plan_hash=started.plan.hash(),
            capture_plan=started.plan,
            algorithm_versions=ALGORITHM_VERSIONS,
            final_sequence=self.watermark,
            stop_cutoff_mode={
                source: "source-time" if source in _DATED_BY_PHONE else "host-time"
                for source in Source
                if source in self._plan.sources()
            },
            timeline=Timeline(
                timebase=started.clock.timebase,
                origin_ticks=clock.origin_ticks,
                origin_continuous_ticks=None if clock.continuous_offset is None else -clock.continuous_offset,
                attached_s=None if self._attached is None else clock.seconds(self._attached),
                planned_s=None if started.planned_ns is None else started.planned_ns / SECOND_NS,
                cutoff_s=clock.seconds(end),
                stop_cause=self._stop_cause,
            ),
            headline=ledger.headline(),
            capability_revision=self._capability_revision,
            network_scope=self._books.summary.network_scope,
            summary=self.summary(),
            launch=launch,
            incident_count=self._incidents.kinds().total(),
            incidents=self._incidents.listed(),
            scene_count=0,
            scenes=[],
            screenshots=self._screens.report(),
            self_check=self._self_check.checks(
                self._readings.values(), launch, self._startup.kernel_frame_times(), end
            ),
            queue_peaks=[self._queue_peaks[actor] for actor in Actor if actor in self._queue_peaks],
            coverage=ledger.rows(),
        )


def _latest(value: records.Field | str, reason: str | None) -> Latest:
    return Latest(None, Quality.MISSING, reason) if value is None else Latest(value, Quality.VALID)
