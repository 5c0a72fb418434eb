"""Choosing a device connects it, and choosing an app prepares every source. Neither samples or launches."""

import trio

from perfowl.protocol.control import (
    AppFound,
    AppRunning,
    Connect,
    Connected,
    FindApp,
    FindProcess,
    Prepare,
    Prepared,
)
from perfowl.protocol.device import App, Device
from perfowl.protocol.errors import PerfowlError, connection_lost, innermost
from perfowl.protocol.events import AppReady, Diagnostic
from perfowl.protocol.plan import CapturePlan, LaunchMode
from perfowl.protocol.records import Failure, Limitation, PreparationState
from perfowl.protocol.sources import Actor, Source
from perfowl.supervisor.child import Child
from perfowl.supervisor.crew import Crew
from perfowl.supervisor.pacing import Backoff, ConnectionBudget
from perfowl.supervisor.states import APP_MOVES, DEVICE_MOVES, AppReadiness, DeviceState, Machine

_LOOK_FOR_PHONE_S = 0.5


class Preparation:
    device: Device
    app: App
    plan: CapturePlan

    def __init__(self, crew: Crew, udid: str | None, tunneld: tuple[str, int] | None) -> None:
        self.crew = crew
        self._udid = udid
        self._tunneld = tunneld
        self.device_state = Machine(DEVICE_MOVES)
        self.app_state = Machine(APP_MOVES)
        self.budget = ConnectionBudget()
        self.limitations: list[Limitation] = []

    @property
    def actors(self) -> list[Actor]:
        """Those that the plan needs to record something."""
        needed = {source.actor for source in self.plan.sources()}
        return [actor for actor in Actor if actor in needed]

    async def connect(self) -> None:
        """Again after a disconnection, it reaches the same phone under a new generation."""
        crew = self.crew
        if self.device_state.state is DeviceState.READY:
            self.device_state.move(DeviceState.DISCONNECTED)
        self.device_state.move(DeviceState.CONNECTING)
        try:
            link = crew.children.get(Actor.LINK) or await crew.hire(Actor.LINK)
            connected = await link.ask(
                Connect(self._udid, self._tunneld, crew.address(link, "dtx")), Connected
            )
        except BaseException as error:
            self.device_state.move(DeviceState.FAILED)
            # A link that found no phone has opened nothing, so it can look again.
            if not isinstance(error, PerfowlError) or error.code != "no-device":
                await crew.let_go(Actor.LINK)
            raise
        self.device, self._udid = connected.device, connected.device.udid
        crew.device_generation += 1
        crew.app_generation += 1
        self.device_state.move(DeviceState.READY)

    async def reconnect(self) -> None:
        """Tries until it succeeds, and says once what each obstacle is."""
        backoff, told = Backoff(first_s=_LOOK_FOR_PHONE_S, longest_s=30), set[str]()
        while True:
            try:
                return await self.connect()
            except PerfowlError as error:
                code = error.code
                if code not in told:
                    told.add(code)
                    self.crew.emit(Diagnostic(code, f"{error.sentence} Waiting."))
            # Looking for an absent phone costs it nothing.
            if code == "no-device":
                await trio.sleep(_LOOK_FOR_PHONE_S)
            else:
                await backoff.wait()

    async def prepare(self, bundle_id: str, plan: CapturePlan, *, app_must_run: bool = True) -> None:
        """`app_must_run` matters only to a plan that attaches."""
        crew = self.crew
        self.app_state.move(AppReadiness.BINDING)
        crew.app_generation += 1
        crew.plan_hash, self.plan, self.limitations = plan.hash(), plan, []
        try:
            self.app = (await crew.children[Actor.LINK].ask(FindApp(bundle_id), AppFound)).app
            self.app_state.move(AppReadiness.PREPARING)
            async with trio.open_nursery() as nursery:
                for actor in self.actors:
                    nursery.start_soon(self._prepare_or_do_without, actor)
            if plan.launch_mode is LaunchMode.ATTACH and app_must_run:
                await self._require_running_app()
        except BaseException as error:
            self.app_state.move(AppReadiness.NONE)
            raise innermost(error) from None
        self.limitations.sort(key=lambda limitation: limitation.source)
        self.app_state.move(AppReadiness.READY_WITH_LIMITATIONS if self.limitations else AppReadiness.READY)
        crew.emit(
            AppReady(
                device=self.device,
                app=self.app,
                state=self.app_state.state,
                device_generation=crew.device_generation,
                app_generation=crew.app_generation,
                capture_plan_hash=plan.hash(),
                limitations=list(self.limitations),
            )
        )

    async def prepare_actor(self, actor: Actor) -> tuple[Child, list[Limitation]]:
        crew = self.crew
        if (link := crew.children.get(Actor.LINK)) is None:
            raise connection_lost()
        child = link if actor is Actor.LINK else await crew.hire(actor)
        prepared = await child.ask(Prepare(self.plan, self.app, crew.address(link, "dtx")), Prepared)
        return child, prepared.limitations

    async def _require_running_app(self) -> None:
        if (await self.crew.children[Actor.DVT].ask(FindProcess(), AppRunning)).pid is None:
            raise PerfowlError(
                "app-not-running",
                f"{self.app.bundle_id} is not running; open it first, or leave out --launch attach.",
            )

    async def _prepare_or_do_without(self, actor: Actor) -> None:
        try:
            _, limitations = await self.prepare_actor(actor)
        except PerfowlError as error:
            # Without dvt there is no launch, no clock and no way to tell whose frames are whose.
            if actor in (Actor.DVT, Actor.LINK):
                raise
            await self.crew.let_go(actor)
            failure = Failure(error.code, error.sentence)
            sources = [source for source in Source if source.actor is actor]
            limitations = [Limitation(source, PreparationState.FAILED, failure) for source in sources]
        self.limitations += limitations
