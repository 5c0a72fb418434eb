"""One session, from its folder to its manifest. Any failure of the writer or the report actor poisons it."""

import contextlib
import math
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec
import trio

from perfowl.protocol import commands, control, events
from perfowl.protocol.channel import dial_one_way
from perfowl.protocol.control import Done
from perfowl.protocol.device import Condition
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError, PoisonedError, innermost, stopped_early
from perfowl.protocol.plan import LaunchMode
from perfowl.protocol.records import (
    ClockMapping,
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
from perfowl.protocol.values import Failure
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
from perfowl.supervisor.launching import Launcher
from perfowl.supervisor.pacing import next_beat
from perfowl.supervisor.preparation import Preparation
from perfowl.supervisor.script import Script
from perfowl.supervisor.sources import DRAIN_S, Sources
from perfowl.supervisor.states import SESSION_MOVES, Machine

T = TypeVar("T")

TICK_S = 1.0
STALL_S = 120
SEAL_S = 10
# Time for the screenshots after a death, and for its report.
_AFTER_EXIT_S = 3


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


async def _off_loop(write: Callable[..., T], *arguments: object) -> T:
    """A sync may take seconds, and other phones share this loop."""
    with trio.CancelScope(shield=True):
        return await trio.to_thread.run_sync(write, *arguments)
    raise AssertionError("A shielded scope that nobody holds cannot be cancelled.")


class Session:
    script: Script

    def __init__(
        self,
        preparation: Preparation,
        start: commands.Start,
        folder: Path,
        control_socket: str,
        guard: disk.DiskGuard,
    ) -> None:
        self._preparation = preparation
        self._crew = preparation.crew
        self._emit = preparation.crew.emit
        self._start = start
        self._planned_ns = None if start.duration_s is None else round(start.duration_s * SECOND_NS)
        self._control_socket = control_socket
        self._guard = guard
        self.folder = folder
        self.id = str(uuid.uuid4())
        self.state = Machine(SESSION_MOVES)
        self.state.move(SessionState.STARTING)
        self.recording = trio.Event()
        self._manifest: Manifest | None = None
        self._cleanup = contextlib.ExitStack()
        self._records, self._unsent = trio.open_memory_channel[Record](math.inf)
        self._stopped = trio.Event()
        self._gathering = trio.CancelScope()
        self._steps_without_progress = 0
        self._investigated = 0

    @property
    def accepted(self) -> bool:
        """It has a folder."""
        return self._manifest is not None

    def stop(self, cause: str) -> None:
        """Freezes the cutoff at once. Only the first call counts."""
        if not self.state.can(SessionState.STOPPING):
            return
        self._cutoff_ns, self._stop_requested_at = time.monotonic_ns(), _now()
        self._drain_deadline = trio.current_time() + DRAIN_S
        self._crew.stopping = True
        self.state.move(SessionState.STOPPING)
        self._records.send_nowait(StopAccepted(self._cutoff_ns, cause))
        self._emit(events.Stopping(cause))
        self._acknowledged_ms = self._since_stop_ms()
        self._stopped.set()
        self._gathering.cancel()

    async def activate(self, bundle_id: str) -> None:
        await self._launcher.activate(bundle_id)

    async def run(self) -> Completeness:
        """Returns once the session is saved. Either way the phone has been released, if it was touched."""
        self._crew.on_news = self._on_news
        try:
            async with trio.open_nursery() as nursery:
                await self._open(nursery)
                sealed = await self._record_and_seal(nursery)
                nursery.cancel_scope.cancel()
            await self._preparation.release()
            return await self._save(sealed)
        except BaseException as error:
            await self._crew.let_go(Actor.WRITER, Actor.REPORT)
            if self._manifest:
                await self._preparation.release()
            raise await self._fail(innermost(error)) from None
        finally:
            self._cleanup.close()
            self._crew.stopping = False

    async def _gather(self) -> tuple[SessionStarted, Child, Condition | None]:
        """All that a session needs before it has a folder."""
        preparation, crew, folder, start = self._preparation, self._crew, self.folder, self._start
        dvt = crew.children[Actor.DVT]
        # A session that goes on from another waits for the app, as that one would have.
        waits = start.wait_for_app or start.previous_session_id
        must_run = preparation.plan.launch_mode is LaunchMode.ATTACH and not waits
        if must_run and (await dvt.ask(control.FindProcess(), control.AppRunning)).pid is None:
            raise PerfowlError(
                "app-not-running",
                f"{preparation.app.bundle_id} is not running; open it first, or launch it cold.",
            )
        condition = await preparation.find_condition(start.condition) if start.condition else None
        if warning := self._guard.estimate(folder, preparation.plan, self._planned_ns):
            self._emit(warning)
        self._writer, report = await crew.hire(Actor.WRITER), await crew.hire(Actor.REPORT)
        started = SessionStarted(
            session_id=self.id,
            started_at=_now(),
            plan=preparation.plan,
            device=preparation.device,
            app=preparation.app,
            labels=start.labels,
            planned_ns=self._planned_ns,
            previous_session_id=start.previous_session_id,
            clock=await dvt.ask(control.ReadClock(), ClockMapping),
            launches=start.launches,
        )
        return started, report, condition

    async def _open(self, nursery: trio.Nursery) -> None:
        preparation, crew, folder, start = self._preparation, self._crew, self.folder, self._start
        with self._gathering:
            started, report, condition = await self._gather()
        if self._gathering.cancelled_caught:
            raise stopped_early()
        plan_file = await _off_loop(claim_folder, folder, preparation.plan)
        self._cleanup.enter_context(hold_folder(folder))
        self._manifest = first_manifest(started, self._control_socket)
        await _off_loop(publish_manifest, folder, self._manifest)
        record = self._records.send_nowait
        self._sources = Sources(preparation, self._writer, folder, record, launch_series=bool(start.launches))
        self._launcher = Launcher(self._sources, self._emit, record)
        self.script = Script(preparation, self._sources, record, condition)
        for child in (self._writer, report):
            nursery.start_soon(self._poison_on_death, child)
        nursery.start_soon(self._poison_on_stall)
        opening = control.OpenSession(str(folder), crew.address(report, "in"), started, plan_file)
        await report.ask(opening, Done)
        await self._writer.ask(opening, Done)
        self._emit(events.StartAccepted(self.id, str(folder)))

    async def _record_and_seal(self, nursery: trio.Nursery) -> control.Sealed:
        address = self._crew.address(self._writer, "in")
        await self._writer.ask(control.Admit(Actor.SUPERVISOR, 1, address), Done)
        nursery.start_soon(self._send_records, address)
        async with trio.open_nursery() as recording:
            recording.start_soon(self._tick)
            recording.start_soon(self._record, recording)
            await self._stopped.wait()
            recording.cancel_scope.cancel()
        await self._sources.drain(self._cutoff_ns, self._drain_deadline)
        self._sources_released_ms = self._since_stop_ms()
        self.state.move(SessionState.SEALING)
        self._records.close()
        return await self._writer.ask(control.SealSession(), control.Sealed)

    async def _record(self, recording: trio.Nursery) -> None:
        sources, launcher, start = self._sources, self._launcher, self._start
        actors, mode = self._preparation.actors, self._preparation.plan.launch_mode
        await sources.start(Actor.DVT)
        # The app's state must be known before its first frames come.
        if mode is LaunchMode.ATTACH or start.launches:
            await launcher.attach()
        async with trio.open_nursery() as starting:
            for actor in actors:
                if actor is not Actor.DVT:
                    starting.start_soon(sources.start, actor)
        if not start.launches:
            await launcher.launch(mode)
        if self._stopped.is_set():
            return None

        self.state.move(SessionState.RECORDING)
        self._records.send_nowait(RecordingBegan(time.monotonic_ns()))
        self._emit(events.Recording(self.id, start.duration_s))
        self.recording.set()
        for actor in actors:
            if actor is not Actor.LINK:
                recording.start_soon(sources.keep, actor)
        with trio.move_on_after(start.duration_s or math.inf):
            if start.launches:
                await launcher.run_series(start.launches)
                return self.stop("series-done")
            if start.on_exit is commands.OnExit.RELAUNCH:
                await launcher.relaunch_after_each_death()
            if start.on_exit is commands.OnExit.STOP:
                await launcher.app_died.wait()
                await trio.sleep(_AFTER_EXIT_S)
                return self.stop("app-exit")
            await trio.sleep_forever()
        return self.stop("duration")

    async def _tick(self) -> None:
        screenshots_run = Actor.SCREENSHOTS in self._preparation.actors
        while not self._stopped.is_set():
            self._records.send_nowait(Tick(time.monotonic_ns()))
            space = self._guard.space(self.folder)
            if space is not disk.Space.ENOUGH and screenshots_run and self.recording.is_set():
                screenshots_run = False
                failure = Failure("disk-low", "Screenshots ended early, since the disk is nearly full.")
                self._sources.stop_early(Actor.SCREENSHOTS, time.monotonic_ns())
                self._records.send_nowait(Limitation(Source.SCREENSHOTS, PreparationState.FAILED, failure))
                self._emit(events.Diagnostic(failure.reason, failure.sentence))
            if space is disk.Space.CRITICAL:
                self.stop("disk-full")
            await trio.sleep_until(next_beat(TICK_S))

    async def _send_records(self, address: str) -> None:
        try:
            channel = dial_one_way(address, Actor.SUPERVISOR, epoch=1)
        except PerfowlError as error:
            raise PoisonedError(error.code, error.sentence) from error
        with channel:
            await channel.greet()
            async for record in self._unsent:
                await channel.send(record)
            await channel.end()
            await trio.sleep_forever()

    def _on_news(self, news: control.News) -> None:
        match news:
            case control.Checkpointed():
                self._steps_without_progress = 0
            case control.Handover(process, known_reports):
                known = self._sources.handover
                self._sources.handover = msgspec.structs.replace(
                    known,
                    process=process or known.process,
                    known_reports=known.known_reports if known_reports is None else known_reports,
                )
                if process and not process.pid:
                    self._launcher.app_died.set()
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
        # Counted in steps, so that a pause of this process is not taken for one of the writer.
        while not self._stopped.is_set():
            with trio.move_on_at(next_beat(control.PROGRESS_EVERY_S)):
                await self._stopped.wait()
            self._steps_without_progress += 1
            # One step may pass before the writer tells of a checkpoint, and the first is short.
            if (self._steps_without_progress - 2) * control.PROGRESS_EVERY_S >= STALL_S:
                raise PoisonedError("stalled", f"Nothing could be written for {STALL_S} s.")
        for _ in range(round((DRAIN_S + SEAL_S) / TICK_S)):
            await trio.sleep(TICK_S)
        raise PoisonedError("stalled", f"The seal was not written within {SEAL_S} s.")

    async def _save(self, sealed: control.Sealed) -> Completeness:
        assert self._manifest is not None
        seal_durable_ms = self._since_stop_ms()
        seal = read_seal(self.folder, sealed.seal_hash)
        if (seal.session_id, seal.final_sequence) != (self.id, sealed.final_sequence):
            raise PoisonedError("seal-refused", "The seal in the folder is not the one that the writer made.")
        self._emit(events.ReportSealed(self.id, seal.final_sequence, sealed.seal_hash))
        times = StopTimes(
            self._stop_requested_at, self._acknowledged_ms, self._sources_released_ms, seal_durable_ms
        )
        saved = saved_manifest(self._manifest, seal, sealed.seal_hash, times)
        await _off_loop(publish_manifest, self.folder, saved)
        self.state.move(SessionState.SAVED)
        self._emit(events.SessionSaved(self.id, str(self.folder), seal.data_completeness))
        return seal.data_completeness

    async def _fail(self, error: BaseException) -> BaseException:
        self.state.move(SessionState.FAILED)
        if isinstance(error, DamagedError):
            error = PoisonedError(error.code, error.sentence)
        if isinstance(error, OSError):
            error = PoisonedError(
                "system-error", f"The session's files could not be written: {error.strerror}."
            )
        if self._manifest and isinstance(error, PerfowlError):
            failure = Failure(error.code, error.sentence)
            failed = msgspec.structs.replace(
                self._manifest, state=SessionState.FAILED, failure=failure, control_socket=None
            )
            # The disk may be what failed. A manifest left at `recording` does not say saved either.
            with contextlib.suppress(OSError):
                await _off_loop(publish_manifest, self.folder, failed)
        return error

    def _since_stop_ms(self) -> float:
        return (time.monotonic_ns() - self._cutoff_ns) / 1e6
