"""Choosing a device connects it, and choosing an app prepares every source. Neither samples or launches."""

import difflib

import trio

from perfowl.protocol.control import (
    AppFound,
    CheckLink,
    Connect,
    Connected,
    Done,
    FindApp,
    OfferConditions,
    Offered,
    Prepare,
    Prepared,
)
from perfowl.protocol.device import App, Condition, Device
from perfowl.protocol.errors import InputError, PerfowlError, connection_lost, innermost
from perfowl.protocol.events import AppReady, Diagnostic
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import Limitation, PreparationState
from perfowl.protocol.sources import Actor, Source
from perfowl.protocol.values import Failure
from perfowl.supervisor.child import Child
from perfowl.supervisor.crew import Crew
from perfowl.supervisor.pacing import Backoff, ConnectionBudget
from perfowl.supervisor.states import APP_MOVES, DEVICE_MOVES, AppReadiness, DeviceState, Machine

_LOOK_FOR_PHONE_S = 0.5
_READY = (AppReadiness.READY, AppReadiness.READY_WITH_LIMITATIONS)


def _concerns(actor: Actor, app: App, plan: CapturePlan) -> object:
    """All that an actor's preparation depends on. While this stays the same, it is not prepared again."""
    metrics = [plan.metrics(source) for source in Source if source.actor is actor]
    return {
        Actor.LINK: (app, metrics),
        Actor.DVT: (app, metrics),
        Actor.CORE_PROFILE: (plan.untraced_reason(), plan.compare_frames_ns),
        Actor.SCREENSHOTS: (plan.untraced_reason(), plan.screenshots),
    }.get(actor)


class Preparation:
    device: Device
    app: App
    plan: CapturePlan

    def __init__(self, crew: Crew) -> None:
        self.crew = crew
        self._udid: str | None = None
        self._tunneld: tuple[str, int] | None = None
        self._bound_app: App | None = None
        self._prepared: dict[Actor, tuple[Child, object]] = {}
        self._limitations: dict[Actor, list[Limitation]] = {}
        self.device_state = Machine(DEVICE_MOVES)
        self.app_state = Machine(APP_MOVES)
        self.budget = ConnectionBudget()

    @property
    def actors(self) -> list[Actor]:
        """Those that the plan needs to record something."""
        needed = {source.actor for source in self.plan.sources()}
        return [actor for actor in Actor if actor in needed]

    @property
    def limitations(self) -> list[Limitation]:
        return [limitation for actor in self.actors for limitation in self._limitations.get(actor, ())]

    @property
    def link(self) -> Child:
        if (link := self.crew.children.get(Actor.LINK)) is None:
            raise connection_lost()
        return link

    def is_ready_for(self, bundle_id: str, plan: CapturePlan) -> bool:
        return (
            self.app_state.state in _READY
            and (self.app.bundle_id, self.plan) == (bundle_id, plan)
            and all(map(self._is_prepared, self.actors))
        )

    def ready_event(self) -> AppReady:
        return AppReady(
            device=self.device,
            app=self.app,
            state=self.app_state.state,
            device_generation=self.crew.device_generation,
            app_generation=self.crew.app_generation,
            capture_plan_hash=self.plan.hash(),
            limitations=self.limitations,
        )

    async def select(self, udid: str | None, tunneld: tuple[str, int] | None, wait_s: float | None) -> None:
        if udid not in (None, self._udid) or tunneld != self._tunneld:
            await self.release()
            self._udid, self._tunneld = udid, tunneld
        if wait_s is None:
            await self.ensure_connected()
        elif not await self._is_connected():
            with trio.move_on_after(wait_s) as waiting:
                await self.reconnect()
            if waiting.cancelled_caught:
                raise PerfowlError("no-device", f"No usable phone appeared within {wait_s:g} s.")

    async def ensure_connected(self) -> None:
        if not await self._is_connected():
            await self.connect()

    async def release(self) -> None:
        """Let go of the phone, for another session or another recorder to use."""
        await self.crew.let_go(*self.crew.children)
        self.crew.lock.release()
        if self.device_state.can(DeviceState.DISCONNECTED):
            self.device_state.move(DeviceState.DISCONNECTED)
        if self.app_state.can(AppReadiness.NONE):
            self.app_state.move(AppReadiness.NONE)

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

    async def prepare(self, bundle_id: str, plan: CapturePlan) -> None:
        """Only what the change concerns is prepared again, on the connections that it already has."""
        crew = self.crew
        await self.ensure_connected()
        await self._lock_phone(bundle_id)
        self.app_state.move(AppReadiness.BINDING)
        try:
            self.app = (await self.link.ask(FindApp(bundle_id), AppFound)).app
            crew.app_generation += self.app != self._bound_app
            self._bound_app, self.plan, crew.plan_hash = self.app, plan, plan.hash()
            self.app_state.move(AppReadiness.PREPARING)
            await crew.let_go(*(actor for actor in crew.children if actor not in (Actor.LINK, *self.actors)))
            async with trio.open_nursery() as nursery:
                for actor in self.actors:
                    if not self._is_prepared(actor):
                        nursery.start_soon(self._prepare_or_do_without, actor)
        except BaseException as error:
            self.app_state.move(AppReadiness.NONE)
            crew.lock.release()
            raise innermost(error) from None
        self.app_state.move(AppReadiness.READY_WITH_LIMITATIONS if self.limitations else AppReadiness.READY)

    async def conditions(self) -> list[Condition]:
        dvt = self.crew.children.get(Actor.DVT)
        if dvt is None or dvt.finished.is_set():
            raise connection_lost()
        return (await dvt.ask(OfferConditions(self.crew.address(self.link, "dtx")), Offered)).conditions

    async def find_condition(self, name: str) -> Condition:
        offered = {condition.id.lower(): condition for condition in await self.conditions()}
        if name.lower() in offered:
            return offered[name.lower()]
        close = difflib.get_close_matches(name.lower(), offered, n=1, cutoff=0.4)
        hint = f"try {offered[close[0]].id}, or " if close else ""
        raise InputError(
            "unknown-condition", f"The phone has no condition {name!r}; {hint}run `perfowl conditions`."
        )

    async def prepare_actor(self, actor: Actor) -> tuple[Child, list[Limitation]]:
        link, child = self.link, self.crew.children.get(actor)
        if child is None or (child.finished.is_set() and child is not link):
            child = await self.crew.hire(actor)
        self._prepared.pop(actor, None)
        prepared = await child.ask(Prepare(self.plan, self.app, self.crew.address(link, "dtx")), Prepared)
        self._prepared[actor] = child, _concerns(actor, self.app, self.plan)
        return child, prepared.limitations

    async def _lock_phone(self, bundle_id: str) -> None:
        try:
            await self.crew.lock.take(self.device.udid, bundle_id)
        except OSError as error:
            self.crew.emit(
                Diagnostic("no-lock", f"Nothing keeps another recorder off this phone: {error.strerror}.")
            )

    def _is_prepared(self, actor: Actor) -> bool:
        child = self.crew.children.get(actor)
        wanted = child, _concerns(actor, self.app, self.plan)
        return child is not None and not child.finished.is_set() and self._prepared.get(actor) == wanted

    async def _is_connected(self) -> bool:
        if self.device_state.state is not DeviceState.READY:
            return False
        try:
            await self.link.ask(CheckLink(), Done)
        except PerfowlError:
            await self.release()
            return False
        return True

    async def _prepare_or_do_without(self, actor: Actor) -> None:
        try:
            _, self._limitations[actor] = await self.prepare_actor(actor)
        except PerfowlError as error:
            if actor is not Actor.LINK:
                await self.crew.let_go(actor)
            # Without dvt there is no launch, no clock and no way to tell whose frames are whose.
            if actor in (Actor.DVT, Actor.LINK):
                raise
            failure = Failure(error.code, error.sentence)
            sources = [source for source in Source if source.actor is actor]
            self._limitations[actor] = [Limitation(s, PreparationState.FAILED, failure) for s in sources]
