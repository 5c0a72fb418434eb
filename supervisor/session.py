"""One session, from its folder to its manifest. Any failure of the writer or the report actor poisons it."""

import contextlib
import math
import time
import uuid
from datetime import UTC, datetime

import msgspec
import trio

from perfowl.protocol import control, events
from perfowl.protocol.channel import dial_one_way
from perfowl.protocol.control import AppRunning, Done
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError, PoisonedError, innermost
from perfowl.protocol.plan import LaunchMode
from perfowl.protocol.records import (
    ClockMapping,
    Failure,
    IncidentKind,
    Limitation,
    PreparationState,
    Record,
    RecordingBegan,
    SessionStarted,
    StopAccepted,
    Tick,
)
from perfowl.protocol.report import Completeness, Snapshot
from perfowl.protocol.sources import Actor, Source
from perfowl.store.folder import claim_folder, hold_folder
from perfowl.store.manifest import (
    Manifest,
    SessionState,
    StopTimes,
    first_manifest,
    publish_manifest,
    saved_manifest,
)
from perfowl.store.reader import DamagedError, read_seal
from perfowl.supervisor import disk
from perfowl.supervisor.child import Child
from perfowl.supervisor.options import OnExit, SessionOptions
from perfowl.supervisor.pacing import Backoff
from perfowl.supervisor.preparation import Preparation
from perfowl.supervisor.sources import DRAIN_S, Sources
from perfowl.supervisor.states import SESSION_MOVES, AppReadiness, Machine

TICK_S = 1.0
STALL_TICKS = 120
SEAL_S = 10
# Time for the screenshots after a death, and for its report.
_AFTER_EXIT_S = 3


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Session:
    def __init__(self, preparation: Preparation, options: SessionOptions) -> None:
        self._preparation = preparation
        self._crew = preparation.crew
        self._emit = preparation.crew.emit
        self._options = options
        self.id = str(uuid.uuid4())
        self.state = Machine(SESSION_MOVES)
        self.began_at: float | None = None
        self._manifest: Manifest | None = None
        self._cleanup = contextlib.ExitStack()
        self._records, self._unsent = trio.open_memory_channel[Record](math.inf)
        self._stopped = trio.Event()
        self._app_died = trio.Event()
        self._ticks_since_checkpoint = 0
        self._investigated = 0

    @property
    def was_stopped(self) -> bool:
        return self._stopped.is_set()

    def stop(self, cause: str) -> None:
        """Freezes the cutoff at once. Only the first call counts."""
        if self._stopped.is_set() or not self.state.can(SessionState.STOPPING):
            return
        self._cutoff_ns, self._stop_requested_at = time.monotonic_ns(), _now()
        self._drain_deadline = trio.current_time() + DRAIN_S
        self._crew.stopping = True
        self.state.move(SessionState.STOPPING)
        self._records.send_nowait(StopAccepted(self._cutoff_ns, cause))
        self._emit(events.Stopping(cause))
        self._acknowledged_ms = self._since_stop_ms()
        self._stopped.set()

    async def run(self) -> Completeness:
        """Returns once the session is saved."""
        self.state.move(SessionState.STARTING)
        self._crew.on_news, self._crew.stopping = self._on_news, False
        try:
            async with trio.open_nursery() as nursery:
                await self._open(nursery)
                sealed = await self._record_and_seal(nursery)
                nursery.cancel_scope.cancel()
            await self._crew.let_go(Actor.WRITER, Actor.REPORT)
            return self._save(sealed)
        except BaseException as error:
            await self._crew.let_go(Actor.WRITER, *self._crew.children)
            raise self._fail(innermost(error)) from None
        finally:
            self._cleanup.close()
            self._preparation.app_state.move(AppReadiness.NONE)

    async def _open(self, nursery: trio.Nursery) -> None:
        preparation, crew, folder = self._preparation, self._crew, self._options.folder
        if warning := disk.estimate(folder, preparation.plan, self._options.planned_ns):
            self._emit(warning)
        self._writer, report = await crew.hire(Actor.WRITER), await crew.hire(Actor.REPORT)
        started = SessionStarted(
            session_id=self.id,
            started_at=_now(),
            plan=preparation.plan,
            device=preparation.device,
            app=preparation.app,
            labels=dict(self._options.labels),
            planned_ns=self._options.planned_ns,
            previous_session_id=self._options.previous_session_id,
            clock=await crew.children[Actor.DVT].ask(control.ReadClock(), ClockMapping),
        )
        plan_file = claim_folder(folder, preparation.plan)
        self._cleanup.enter_context(hold_folder(folder))
        self._manifest = first_manifest(started)
        publish_manifest(folder, self._manifest)
        for child in (self._writer, report):
            nursery.start_soon(self._poison_on_death, child)
        nursery.start_soon(self._poison_on_stall)
        opening = control.OpenSession(str(folder), crew.address(report, "in"), started, plan_file)
        await report.ask(opening, Done)
        await self._writer.ask(opening, Done)
        self._sources = Sources(preparation, self._writer, folder, self._records.send_nowait)
        self._emit(events.StartAccepted(self.id, str(folder)))

    async def _record_and_seal(self, nursery: trio.Nursery) -> control.Sealed:
        address = self._crew.address(self._writer, "in")
        await self._writer.ask(control.Admit(Actor.SUPERVISOR, 1, address), Done)
        nursery.start_soon(self._send_records, address)
        async with trio.open_nursery() as recording:
            recording.start_soon(self._tick)
            recording.start_soon(self._begin, recording)
            await self._stopped.wait()
            recording.cancel_scope.cancel()
        await self._sources.drain(self._cutoff_ns, self._drain_deadline)
        self._sources_released_ms = self._since_stop_ms()
        self.state.move(SessionState.SEALING)
        self._records.close()
        return await self._writer.ask(control.SealSession(), control.Sealed)

    async def _begin(self, recording: trio.Nursery) -> None:
        sources, mode = self._sources, self._preparation.plan.launch_mode
        dvt = self._crew.children[Actor.DVT]
        await sources.start(Actor.DVT)
        if mode is LaunchMode.ATTACH:
            await self._attach(dvt, None)
        async with trio.open_nursery() as starting:
            for actor in self._preparation.actors:
                if actor is not Actor.DVT:
                    starting.start_soon(sources.start, actor)
        traced_pid = None
        if mode is not LaunchMode.ATTACH:
            self._emit(events.LaunchRequested(mode))
            launched = await dvt.ask(control.LaunchApp(kill_existing=mode is LaunchMode.COLD), AppRunning)
            assert launched.pid is not None
            self._emit(events.LaunchAcknowledged(launched.pid))
            # The app is launched, so from here a failure is only a gap.
            with contextlib.suppress(PerfowlError):
                await self._attach(dvt, launched.pid)
            traced_pid = launched.pid if launched.fresh else None
        if tracer := sources.running(Actor.CORE_PROFILE):
            tracer.tell(control.Bind(traced_pid))

        if self.was_stopped:
            return
        self.state.move(SessionState.RECORDING)
        self.began_at, planned_ns = trio.current_time(), self._options.planned_ns
        self._records.send_nowait(RecordingBegan(time.monotonic_ns()))
        self._emit(events.Recording(self.id, None if planned_ns is None else planned_ns / SECOND_NS))
        for actor in self._preparation.actors:
            if actor is not Actor.LINK:
                recording.start_soon(sources.keep, actor)
        recording.start_soon(self._follow_exits)
        if planned_ns is not None:
            await trio.sleep_until(self.began_at + planned_ns / SECOND_NS)
            self.stop("duration")

    async def _attach(self, dvt: Child, launched_pid: int | None) -> None:
        # An app that died as it launched is still recorded: that is a result.
        try:
            if pid := (await dvt.ask(control.AttachApp(), AppRunning)).pid or launched_pid:
                self._emit(events.Attached(pid))
        except PerfowlError as error:
            dvt.kill(Failure(error.code, error.sentence))
            raise

    async def _follow_exits(self) -> None:
        backoff = Backoff(first_s=1, longest_s=60)
        while self._options.on_exit is not OnExit.WAIT:
            await self._app_died.wait()
            if self._options.on_exit is OnExit.STOP:
                await trio.sleep(_AFTER_EXIT_S)
                self.stop("app-exit")
                return
            await backoff.wait()
            if dvt := self._sources.running(Actor.DVT):
                died, self._app_died = self._app_died, trio.Event()
                try:
                    await dvt.ask(control.LaunchApp(kill_existing=True, unless_running=True), AppRunning)
                except PerfowlError as error:
                    self._emit(events.Diagnostic(error.code, error.sentence))
                    self._app_died = died

    async def _tick(self) -> None:
        warned = False
        while not self._stopped.is_set():
            self._records.send_nowait(Tick(time.monotonic_ns()))
            space = disk.space(self._options.folder)
            if (
                space is not disk.Space.ENOUGH
                and not warned
                and Actor.SCREENSHOTS in self._preparation.actors
            ):
                warned = True
                failure = Failure("disk-low", "Screenshots ended early, since the disk is nearly full.")
                self._sources.stop_early(Actor.SCREENSHOTS, time.monotonic_ns())
                self._records.send_nowait(Limitation(Source.SCREENSHOTS, PreparationState.FAILED, failure))
                self._emit(events.Diagnostic(failure.reason, failure.sentence))
            if space is disk.Space.CRITICAL:
                self.stop("disk-full")
            await trio.sleep(TICK_S)

    async def _send_records(self, address: str) -> None:
        with dial_one_way(address, Actor.SUPERVISOR, epoch=1) as channel:
            await channel.greet()
            async for record in self._unsent:
                await channel.send(record)
            await channel.end()
            await trio.sleep_forever()

    def _on_news(self, news: control.News) -> None:
        match news:
            case control.Checkpointed():
                self._ticks_since_checkpoint = 0
            case control.Handover(process, known_reports):
                known = self._sources.handover
                known_reports = known.known_reports if known_reports is None else known_reports
                self._sources.handover = control.Handover(process or known.process, known_reports)
                if process and not process.pid:
                    self._app_died.set()
            case events.IncidentSeen():
                self._emit(news)
                if news.number > self._investigated and news.incident_kind is not IncidentKind.KILLED:
                    self._investigated = news.number
                    for actor in (Actor.SCREENSHOTS, Actor.LINK):
                        if child := self._sources.running(actor):
                            child.tell(control.Investigate(news.number))
            case Snapshot() | events.Diagnostic():
                self._emit(news)

    async def _poison_on_death(self, child: Child) -> None:
        await child.dead.wait()
        raise PoisonedError(child.death.reason, child.death.sentence)

    async def _poison_on_stall(self) -> None:
        # Counted in ticks, so that a pause of this process is not taken for one of the writer.
        while not self._stopped.is_set():
            with trio.move_on_after(TICK_S):
                await self._stopped.wait()
            self._ticks_since_checkpoint += 1
            if self._ticks_since_checkpoint > STALL_TICKS:
                raise PoisonedError("stalled", f"Nothing could be written for {STALL_TICKS} s.")
        await trio.sleep_until(self._drain_deadline + SEAL_S)
        raise PoisonedError("stalled", f"The seal was not written within {SEAL_S} s.")

    def _save(self, sealed: control.Sealed) -> Completeness:
        assert self._manifest is not None
        folder, seal_durable_ms = self._options.folder, self._since_stop_ms()
        seal = read_seal(folder, sealed.seal_hash)
        if (seal.session_id, seal.final_sequence) != (self.id, sealed.final_sequence):
            raise PoisonedError("seal-refused", "The seal in the folder is not the one that the writer made.")
        self._emit(events.ReportSealed(self.id, seal.final_sequence, sealed.seal_hash))
        times = StopTimes(
            self._stop_requested_at, self._acknowledged_ms, self._sources_released_ms, seal_durable_ms
        )
        publish_manifest(folder, saved_manifest(self._manifest, seal, sealed.seal_hash, times))
        self.state.move(SessionState.SAVED)
        self._emit(events.SessionSaved(self.id, str(folder), seal.data_completeness))
        return seal.data_completeness

    def _fail(self, error: BaseException) -> BaseException:
        self.state.move(SessionState.FAILED)
        if isinstance(error, DamagedError):
            error = PoisonedError(error.code, error.sentence)
        if isinstance(error, OSError):
            error = PoisonedError(
                "system-error", f"The session's files could not be written: {error.strerror}."
            )
        if self._manifest and isinstance(error, PerfowlError):
            failure = Failure(error.code, error.sentence)
            # The disk may be what failed. A manifest left at `recording` does not say saved either.
            with contextlib.suppress(OSError):
                failed = msgspec.structs.replace(self._manifest, state=SessionState.FAILED, failure=failure)
                publish_manifest(self._options.folder, failed)
        return error

    def _since_stop_ms(self) -> float:
        return (time.monotonic_ns() - self._cutoff_ns) / 1e6
