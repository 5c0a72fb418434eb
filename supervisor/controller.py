"""The control protocol for one phone. Every front end submits its commands here.

Work that talks to the phone is done one command at a time, in the order given. Whatever can be refused
without the phone is refused as it is submitted, and a stop never waits its turn.
"""

import contextlib
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

import trio

from perfowl.protocol import commands, control
from perfowl.protocol.device import parse_tunneld
from perfowl.protocol.errors import InputError, PerfowlError, innermost, stopped_early
from perfowl.protocol.events import EVENT_SCHEMA_VERSION, Answer, Error
from perfowl.protocol.plan import CapturePlan, LaunchMode
from perfowl.protocol.sources import Actor
from perfowl.protocol.values import Value
from perfowl.store.folder import check_folder, default_folder
from perfowl.store.manifest import SessionState
from perfowl.supervisor.crew import Crew, Emit, open_crew
from perfowl.supervisor.disk import DiskGuard
from perfowl.supervisor.lines import serve_socket
from perfowl.supervisor.order import Generations, Order, Reply
from perfowl.supervisor.preparation import Preparation
from perfowl.supervisor.session import Session
from perfowl.supervisor.spawner import FORKS, Template, open_spawner

MOST_WAITING = 1000

_SUPERSEDED = PerfowlError("superseded", "A later choice of phone or app replaced this one.")
_STOPPED = stopped_early()


class Setting(Value, frozen=True):
    """Where the phones are. `environment` is added to the actors', and the rest fills in what commands omit."""

    environment: Mapping[str, str] = {}
    bundle_id: str | None = None
    tunneld: str | None = None
    fork: bool = FORKS
    # What the phones of a rig share.
    template: Template | None = None
    disk: DiskGuard | None = None


class Controller:
    def __init__(self, crew: Crew, nursery: trio.Nursery, setting: Setting) -> None:
        self._crew = crew
        self._nursery = nursery
        self._setting = setting
        self._preparation = Preparation(crew)
        self.socket_path = f"{crew.spawner.folder}/control"
        self._waiting: deque[Order] = deque()
        self._working: Order | None = None
        self._work = trio.CancelScope()
        self._selected = False
        self._choice: tuple[str, CapturePlan] | None = None
        # From the moment that a start is accepted until its session has ended.
        self._active = False
        self._session: Session | None = None
        self._outcome: Answer | PerfowlError | None = None
        self._ended = trio.Event()
        self._stops: list[Order] = []

    def submit(
        self, command: commands.UserCommand, on_reply: Callable[[Reply], None] = lambda _: None
    ) -> Order:
        order = Order(command, self._generations, on_reply)
        try:
            self._admit(order)
        except PerfowlError as error:
            order.settle(error)
        return order

    async def ask(self, command: commands.UserCommand) -> Answer:
        return await self.submit(command).result()

    async def session_outcome(self) -> Answer:
        """Waits for the session that was last started to end."""
        await self._ended.wait()
        assert self._outcome is not None
        if isinstance(self._outcome, PerfowlError):
            raise self._outcome
        return self._outcome

    async def wind_up(self, cause: str) -> None:
        """Saves the session, if there is one, and gives up on all else."""
        if self._active:
            await self.submit(commands.Stop(cause=cause)).settled.wait()
        self.abandon()

    def abandon(self) -> None:
        """Gives up on every command that is waiting or being worked on."""
        self._work.cancel()
        for order in [*filter(None, [self._working]), *self._waiting]:
            order.settle(_STOPPED)
        self._waiting.clear()

    def _generations(self) -> Generations:
        return self._crew.device_generation, self._crew.app_generation, self._crew.plan_hash

    def _admit(self, order: Order) -> None:
        command = order.command
        self._check_fresh(command)
        if len(self._waiting) >= MOST_WAITING and not isinstance(command, commands.Stop):
            raise PerfowlError("too-fast", f"{MOST_WAITING} commands are waiting; wait for their replies.")
        match command:
            case commands.Greet(schema_version=version):
                if version != EVENT_SCHEMA_VERSION:
                    raise InputError(
                        "wrong-version",
                        f"This recorder speaks schema version {EVENT_SCHEMA_VERSION}, not {version}.",
                    )
                return order.settle(Answer())
            case commands.Stop():
                return self._stop(order, command.cause)
            case commands.SelectDevice() | commands.Prepare() | commands.Start() if self._active:
                raise PerfowlError("session-active", "A session is recording; stop it first.")
            case commands.SelectDevice():
                self._supersede(commands.SelectDevice, commands.Prepare)
            case commands.Prepare():
                self._choice_of(command)
                self._supersede(commands.Prepare)
            case commands.Start():
                if command.out:
                    check_folder(Path(command.out))
                self._active, self._session, self._outcome, self._ended = True, None, None, trio.Event()
            case commands.BeginScene() | commands.EndScene() | commands.Mark() | commands.Note():
                if not self._active:
                    raise _no_session()
                # The usual mark takes its time from this very moment.
                if not self._working and (script := self._recording().script).is_instant(command):
                    script.check(command)
                    return order.settle(Answer(scene=script.do_now(command)))
        self._waiting.append(order)
        if self._working is None:
            self._working = self._waiting.popleft()
            self._nursery.start_soon(self._work_through)
        return None

    def _check_fresh(self, command: commands.UserCommand) -> None:
        named = (command.device_generation, command.app_generation, command.capture_plan_hash)
        for what, theirs, ours in zip(("device", "app", "plan"), named, self._generations(), strict=True):
            if theirs not in (None, ours):
                raise PerfowlError(
                    "stale", f"The {what} has changed since this command was made; send it again."
                )

    def _supersede(self, *kinds: type) -> None:
        """One that is being worked on finishes first, so that it cannot disturb its successor."""
        for order in [*filter(None, [self._working]), *self._waiting]:
            if isinstance(order.command, kinds):
                order.settle(_SUPERSEDED)
        self._waiting = deque(order for order in self._waiting if not order.settled.is_set())

    def _stop(self, order: Order, cause: str) -> None:
        if not self._active:
            return order.settle(self._outcome or _no_session())
        self._stops.append(order)
        if self._session:
            return self._session.stop(cause)
        self.abandon()
        return self._end_session(_STOPPED)

    async def _work_through(self) -> None:
        while order := self._working:
            with trio.CancelScope() as self._work:
                try:
                    if not order.settled.is_set():
                        order.settle(await self._do(order))
                except PerfowlError as error:
                    order.settle(error)
                    if isinstance(order.command, commands.Start) and self._session is None and self._active:
                        self._end_session(error)
            self._working = self._waiting.popleft() if self._waiting else None

    async def _do(self, order: Order) -> Answer:
        preparation = self._preparation
        match command := order.command:
            case commands.ListDevices():
                async with open_crew(self._crew.spawner, lambda _: None) as scouts:
                    link = await scouts.hire(Actor.LINK)
                    return Answer(devices=(await link.ask(control.Survey(), control.Surveyed)).devices)
            case commands.SelectDevice():
                await self._select(command)
                return Answer(device=preparation.device)
            case commands.ListApps():
                await self._connect()
                return Answer(
                    apps=(await preparation.link.ask(control.ListInstalled(), control.Installed)).apps
                )
            case commands.Prepare():
                self._choice = None
                choice = self._choice_of(command)
                if not preparation.is_ready_for(*choice):
                    await self._prepare(*choice)
                if not order.settled.is_set():
                    self._choice = choice
                    self._crew.emit(preparation.ready_event())
                return Answer(device=preparation.device)
            case commands.ListConditions():
                await self._connect()
                if Actor.DVT not in self._crew.children and self._session is None:
                    await self._crew.hire(Actor.DVT)
                return Answer(conditions=await preparation.conditions())
            case commands.Start():
                return await self._start(command)
            case commands.Activate():
                session, app = self._recording(), preparation.app
                if command.bundle_id:
                    app = (
                        await preparation.link.ask(control.FindApp(command.bundle_id), control.AppFound)
                    ).app
                await session.activate(app.bundle_id)
                return Answer()
            case commands.BeginScene() | commands.EndScene() | commands.Mark() | commands.Note():
                script = self._recording().script
                script.check(command)
                return Answer(
                    scene=script.do_now(command) if script.is_instant(command) else await script.do(command)
                )
        raise AssertionError(command)

    async def _select(self, command: commands.SelectDevice) -> None:
        tunneld = command.tunneld or self._setting.tunneld
        self._selected = True
        await self._preparation.select(
            command.udid, parse_tunneld(tunneld) if tunneld else None, command.wait_s
        )

    async def _connect(self) -> None:
        if not self._selected:
            await self._select(commands.SelectDevice())
        elif self._session is None:
            await self._preparation.ensure_connected()

    async def _prepare(self, bundle_id: str, plan: CapturePlan) -> None:
        if not self._selected:
            await self._select(commands.SelectDevice())
        await self._preparation.prepare(bundle_id, plan)

    async def _prepare_again(self) -> None:
        """The phone may have been released or replugged, or the app reinstalled, since it was chosen."""
        if self._choice is None:
            raise PerfowlError("not-prepared", "No app is prepared; choose one first.")
        before = self._generations()
        await self._prepare(*self._choice)
        if self._generations() != before:
            self._crew.emit(self._preparation.ready_event())

    async def _start(self, command: commands.Start) -> Answer:
        await self._prepare_again()
        self._check_fresh(command)
        plan = self._preparation.plan
        if command.launches and (plan.untraced_reason() or plan.launch_mode is not LaunchMode.COLD):
            raise InputError(
                "bad-command", "A launch series needs a plan with cold launches and the startup metrics."
            )
        folder = Path(os.path.realpath(command.out or default_folder(self._preparation.app.bundle_id)))
        guard = self._setting.disk or DiskGuard()
        session = self._session = Session(self._preparation, command, folder, self.socket_path, guard)
        begun = trio.Event()
        self._nursery.start_soon(self._run, session, begun)
        await begun.wait()
        if not session.recording.is_set():
            return await self.session_outcome()
        return Answer(session_id=session.id, folder=str(folder))

    async def _run(self, session: Session, begun: trio.Event) -> None:
        async def relay() -> None:
            await session.recording.wait()
            begun.set()

        outcome: Answer | PerfowlError
        async with trio.open_nursery() as nursery:
            nursery.start_soon(relay)
            try:
                completeness = await session.run()
                outcome = Answer(
                    session_id=session.id, folder=str(session.folder), data_completeness=completeness
                )
            except PerfowlError as error:
                outcome = error
                if session.accepted:
                    self._crew.emit(Error(error.code, error.sentence, session.id, str(session.folder)))
            nursery.cancel_scope.cancel()
        self._end_session(outcome)
        begun.set()

    def _end_session(self, outcome: Answer | PerfowlError) -> None:
        self._active, self._session, self._outcome = False, None, outcome
        self._ended.set()
        for order in self._stops:
            order.settle(outcome)
        self._stops.clear()

    def _recording(self) -> Session:
        if self._session is None or self._session.state.state is not SessionState.RECORDING:
            raise _no_session()
        return self._session

    def _choice_of(self, command: commands.Prepare) -> tuple[str, CapturePlan]:
        if bundle_id := command.bundle_id or self._setting.bundle_id:
            return bundle_id, command.plan()
        raise InputError("no-app", "Name the app's bundle id; `perfowl apps` lists them.")


def _no_session() -> PerfowlError:
    return PerfowlError("no-session", "No session is recording; start one first.")


@contextlib.asynccontextmanager
async def open_controller(setting: Setting, emit: Emit) -> AsyncIterator[Controller]:
    """Leaving it normally saves a session that is still recording."""
    try:
        async with (
            open_spawner(setting.environment, fork=setting.fork, template=setting.template) as spawner,
            open_crew(spawner, emit) as crew,
            trio.open_nursery() as nursery,
        ):
            controller = Controller(crew, nursery, setting)
            await nursery.start(serve_socket, controller.socket_path, controller.submit)
            yield controller
            await controller.wind_up("closed")
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise innermost(group) from None
