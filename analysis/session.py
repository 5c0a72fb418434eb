"""The analysis of a session: a function of its raw log. Recording, `verify` and recovery all run this."""

from collections import Counter
from collections.abc import Callable

from msgspec import UNSET
from msgspec.structs import asdict

from perfowl.analysis.annotations import Annotations
from perfowl.analysis.books import Books
from perfowl.analysis.context import Context
from perfowl.analysis.definitions import GRAPHICS_FPS
from perfowl.analysis.display.committed import Display
from perfowl.analysis.display.intake import Intake
from perfowl.analysis.display.live import LiveDisplay
from perfowl.analysis.frame_energy import FRAME_ENERGY, FrameEnergy
from perfowl.analysis.incidents import Incidents
from perfowl.analysis.launch_phases import TABLE_HASH
from perfowl.analysis.ledger import Emit
from perfowl.analysis.live import LiveReadings, latest
from perfowl.analysis.readings import Arrival, Provenance
from perfowl.analysis.screening import has_finite_numbers, is_plausible, source_of, start_clock
from perfowl.analysis.screens import Screens
from perfowl.analysis.self_check import SelfCheck
from perfowl.analysis.startup import Startup
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.analysis.streams import Streams
from perfowl.protocol import records
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.events import IncidentSeen
from perfowl.protocol.records import Entry, Failure
from perfowl.protocol.registry import BY_ID, contracts_hash
from perfowl.protocol.report import (
    SCHEMA_VERSION,
    Completeness,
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
_PROMPT = {*_DATED_BY_PHONE, Source.GRAPHICS, Source.ENERGY, Source.PROCESS_NETWORK, Source.LIFECYCLE} - {
    Source.STARTUP
}
_IMPLAUSIBLE = Failure("implausible-record", "A record held numbers that cannot be true, and was left out.")
_NO_CLOCK = Failure("no-clock", "The phone's clock or timebase cannot be true, so nothing is dated by it.")
[_GRAPHICS_FPS_FIELD] = BY_ID[GRAPHICS_FPS].fields
# With 32 scenes open, a snapshot must still stay small.
_SHOWN_NAME = 200
_NO_SAMPLES = latest(None, "no-samples")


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
        self._sources = plan.sources()
        self._clock = clock = start_clock(started.clock)
        self._context = context = Context(clock)
        self._books = books = Books(plan, clock, context, scratch, emit)
        self._annotations = Annotations(clock, context, emit)
        self._display = Display(plan, clock, context, books)
        self._frame_energy = FrameEnergy(clock, self._display, books)
        self._startup = Startup(started, clock, books)
        self._incidents = Incidents(clock, context, emit, announce or (lambda _: None))
        self._screens = Screens(clock, context, self._incidents, emit)
        self._streams = Streams(plan, clock, context, books, self._frame_energy, self._incidents)
        self._self_check = SelfCheck(plan, clock, books, self._display, self._streams)
        self._live_readings = LiveReadings(plan, clock, context)
        self._live = LiveDisplay(clock, context) if announce and Source.DISPLAY in self._sources else None
        self._signposts = Intake(clock, context, self._display.runs, self._live, self._self_check.add_frames)
        self._interruptions: Counter[Source] = Counter()
        self._queue_peaks: dict[Actor, QueuePeak] = {}
        self._watched = False
        self._began_ns: int | None = None
        self._attached: int | None = None
        self._stop_cause: str | None = None
        self._now_ns = started.clock.host_ns
        self.watermark = 0
        if not clock.usable:
            books.ledger.problem(None, _NO_CLOCK)

    @property
    def horizon(self) -> int:
        return self._context.horizon

    def consume(self, entry: Entry) -> None:
        if entry.sequence != self.watermark + 1:
            raise PerfowlError("sequence-gap", f"Record {entry.sequence} came after record {self.watermark}.")
        self._now_ns = entry.received_ns
        source = source_of(entry.record)
        # Counted whether it was planned or not, since the count is there to show a trace that was not.
        self._startup.trace_starts += type(entry.record) is records.SourceStarted and source is Source.STARTUP
        if source is None or source in self._sources:
            if is_plausible(entry, self._clock):
                self._take(entry)
            else:
                self._lose(source, _IMPLAUSIBLE)
        self.watermark = entry.sequence

    def _take(self, entry: Entry) -> None:
        ledger, provenance = self._books.ledger, Provenance(entry.epoch, entry.source_sequence)
        match record := entry.record:
            case records.Reading() if record.source in self._streams.readings:
                arrival = Arrival(record, provenance, self._interruptions[record.source])
                self._streams.add(arrival)
                self._live_readings.add(arrival, entry.received_ns)
                if record.source is Source.GRAPHICS and record.fields.get(_GRAPHICS_FPS_FIELD):
                    self._display.runs.witness(self._clock.from_host(record.host_ns))
            case records.Frames():
                self._signposts.add(entry, record)
            case records.Tick():
                self._context.tick(record.host_ns)
                self._advance()
            case records.ClockMapping():
                if not self._clock.add(record):
                    self._context.lose_sight()
            case records.AppPoll():
                self._watched = True
                self._streams.add_states(self._context.poll(record), provenance)
                self._signposts.release()
            case records.Screenshot():
                self._screens.add(record)
            case records.AppNotice():
                self._context.notice(record)
            case records.KernelRecords():
                self._startup.add(provenance, record)
            case records.TraceClock():
                self._signposts.start(record, entry.epoch)
            case records.AppLaunched():
                self._startup.launched(record)
            case records.AppFollowed():
                self._incidents.followed(record.process, record.pid)
            case records.AppExit():
                self._incidents.exited(record)
            case records.CrashReport():
                self._incidents.reported(record)
            case records.Loss():
                amount = "Data" if record.count is None else f"{record.count} messages"
                self._lose(record.source, Failure(record.reason, f"{amount} went missing from this source."))
            case records.SourceStarted():
                ledger.started(record.source)
            case records.SourceEnded():
                self._end_source(record.source, record.failure)
            case records.Limitation():
                ledger.limitation(record)
            case records.ActorEnded():
                for source in ledger.unended():
                    if source.actor is record.actor:
                        self._end_source(source, record.failure or _TAIL_INCOMPLETE)
            case records.HighWater():
                # A restarted actor measures its peaks afresh.
                peak = self._queue_peaks.get(entry.actor, QueuePeak(entry.actor, 0, 0.0))
                self._queue_peaks[entry.actor] = QueuePeak(
                    entry.actor,
                    max(peak.queue_bytes, record.queue_bytes),
                    max(peak.lag_ms, record.lag_ns / 1e6),
                )
            case records.SceneBegan() | records.SceneEnded():
                self._books.scenes.mark(record)
            case records.Noted() | records.ConditionChanged():
                self._annotations.add(record)
            case records.TraceBegan() | records.LaunchAttempt():
                self._startup.step_series(record)
            case records.RecordingBegan():
                self._began_ns = record.host_ns
            case records.StopAccepted():
                self._stop(record.host_ns, record.cause)
            case records.Recovered():
                ledger.problem(None, _RECOVERED)
                self._stop(record.host_ns, "interrupted")

    def _stop(self, host_ns: int, cause: str) -> None:
        self._context.stop(host_ns)
        self._stop_cause = self._stop_cause or cause

    def _lose(self, source: Source | None, failure: Failure) -> None:
        if source is Source.DISPLAY:
            # Frames are dated, so this loss counts only if it lies before the cutoff.
            self._signposts.interrupt(failure)
            return
        self._books.ledger.problem(source, failure)
        if source is Source.STARTUP:
            self._startup.note_loss()
        elif source:
            self._interruptions[source] += 1

    def _end_source(self, source: Source, failure: Failure | None) -> None:
        self._books.ledger.ended(source, failure)
        self._interruptions[source] += 1
        if source is Source.DISPLAY and failure:
            self._signposts.interrupt(None)
        elif source is Source.DISPLAY:
            self._signposts.confirm_end(self._now_ns)
        elif source is Source.LIFECYCLE and failure:
            self._context.lose_sight()
            self._annotations.add(records.ConditionChanged(self._now_ns, None))

    def _advance(self, *, final: bool = False) -> None:
        """Commit all that the horizon has passed. Doing so once a tick keeps the batches large."""
        self._context.advance(final=final)
        if self._attached is None and self._began_ns is not None and self._context.can_date(self._began_ns):
            self._attached = self._clock.from_host(self._began_ns)
        self._signposts.release()
        self._books.scenes.place_marks()
        self._streams.advance()
        self._display.advance()
        self._frame_energy.advance(final=final)
        self._incidents.advance()
        self._screens.advance()
        self._annotations.advance()
        if self._books.scenes.active and not final:
            self._books.scenes.close(self._passed(), self._incidents.kinds_between)

    def _passed(self) -> int:
        """The time that every running source with a sample each second has been committed up to."""
        committed = self._books.committed | {Source.DISPLAY: self._display.settled}
        running = _PROMPT & {*self._books.ledger.unended(), *self._streams.waiting()}
        return min([self._context.horizon, *(committed.get(source, 0) for source in running)])

    def statistics(self) -> dict[str, Statistic]:
        """The report's summary, over what has been committed so far."""
        return self._books.summary.statistics(self._books.evidence, self._incidents.kinds(), self._watched)

    def snapshot(self, revision: int) -> Snapshot:
        shown, energy = self._live_readings.show(self._now_ns), self._frame_energy.latest
        shown[FRAME_ENERGY] = (
            latest(energy.values[FRAME_ENERGY], energy.reasons.get(FRAME_ENERGY)) if energy else _NO_SAMPLES
        )
        shown |= self._startup.show()
        if self._live:
            shown |= self._live.show(self._now_ns, self._display.runs)
        ledger, metrics = self._books.ledger, {}
        for metric_id in self._plan.metric_ids:
            reason = ledger.source_reason(ledger.tracks[metric_id])
            metrics[metric_id] = latest(None, reason) if reason else shown.get(metric_id, _NO_SAMPLES)
        return Snapshot(
            session_id=self._started.session_id,
            revision=revision,
            watermark=self.watermark,
            time_s=self._clock.seconds(self._clock.from_host(self._now_ns)),
            metrics=metrics,
            jank_count=self._live.jank_count if self._live else 0,
            screenshot_count=self._screens.arrived,
            scenes=[name[:_SHOWN_NAME] for name in self._books.scenes.open_names.values()],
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
        scenes, annotations = self._books.scenes, self._annotations
        scenes.close(end, self._incidents.kinds_between)
        self._books.close()
        figures = self._books.summary.figures(self._books.evidence, self._incidents.kinds(), self._watched)
        problems, launch = ledger.problems(), self._startup.report()
        planned_ns = started.planned_ns if has_finite_numbers(started) else None
        partial = any(problem.loses_data for problem in problems)
        return Report(
            **asdict(figures),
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
                if source in self._sources
            },
            timeline=Timeline(
                timebase=started.clock.timebase,
                origin_ticks=started.clock.ticks,
                origin_continuous_ticks=clock.origin_continuous_ticks,
                attached_s=None if self._attached is None else clock.seconds(self._attached),
                planned_s=None if planned_ns is None else planned_ns / SECOND_NS,
                cutoff_s=clock.seconds(end),
                stop_cause=self._stop_cause,
                speed=UNSET if clock.speed == 1 else clock.speed,
            ),
            headline=ledger.headline(),
            capability_revision=self._streams.capability_revision,
            launch=launch,
            series=self._startup.series_report(figures.summary),
            lifetime_count=self._books.summary.growths.lifetimes,
            lifetimes=self._books.lifetimes,
            incident_count=self._incidents.kinds().total(),
            incidents=self._incidents.listed(),
            scene_count=scenes.count,
            scenes=sorted(scenes.listed, key=lambda scene: scene.number),
            pooled_scenes=list(scenes.pooled.values()),
            note_count=annotations.note_count,
            notes=annotations.notes,
            condition_count=annotations.condition_count,
            conditions=annotations.conditions,
            screenshots=self._screens.report(),
            self_check=self._self_check.checks(launch, self._startup.kernel_frame_times(), end),
            queue_peaks=[self._queue_peaks[actor] for actor in Actor if actor in self._queue_peaks],
            coverage=ledger.rows(),
        )
