"""Runs the channels of one Instruments connection. One that fails is reopened, and the others go on."""

import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from perfowl.actors.device_errors import RefusedError
from perfowl.actors.dvt import gauges, graphics, sysmontap
from perfowl.actors.dvt.conditions import Conditions, offered_conditions
from perfowl.actors.dvt.lifecycle import Lifecycle
from perfowl.actors.dvt.spare import Spare
from perfowl.actors.instruments import SERVICES, Service, Tap
from perfowl.actors.post import Post
from perfowl.actors.source import Feed, SourceActor, Stream
from perfowl.protocol.control import (
    ActivateApp,
    AppRunning,
    AttachApp,
    Command,
    FindProcess,
    Handover,
    KillApp,
    LaunchApp,
    OfferConditions,
    Offered,
    Outcome,
    Prepare,
    ReadClock,
    SetCondition,
)
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import PAGE_SIZE, Failure, Field, Limitation, PreparationState
from perfowl.protocol.registry import APP_STATE
from perfowl.protocol.sources import Source

_SYSMON_OFFERS = {
    Source.SYSMON_PROCESS: "sysmonProcessAttributes",
    Source.SYSMON_SYSTEM: "sysmonSystemAttributes",
}


class Dvt(SourceActor):
    async def prepare(self, command: Prepare) -> tuple[list[Stream], list[Limitation]]:
        plan, self._link_path = command.plan, command.link_path
        self._connection = instruments = await self.instruments(command.link_path)
        self._conditions = Conditions(instruments, self.outbox)
        device_info, control, notifications = [
            await instruments.open(SERVICES + name)
            for name in ("deviceinfo", "processcontrol", "mobilenotifications")
        ]
        self._lifecycle = lifecycle = Lifecycle(
            command.app,
            instruments,
            (device_info, control, notifications),
            self.outbox,
            lambda process: self.post.tell_soon(Handover(process=process)),
            needs_foreground=Source.DISPLAY in plan.sources() or APP_STATE in plan.metric_ids,
        )
        await lifecycle.clock.read()

        self._streams = [Stream((Source.LIFECYCLE,), self._run_lifecycle, vital=True)]
        self._limitations: list[Limitation] = []
        await self._add_sysmontap(plan, device_info)
        for source, identifier, run in (
            (
                Source.GRAPHICS,
                SERVICES + graphics.CHANNEL,
                partial(graphics.run, plan.fields(Source.GRAPHICS)),
            ),
            (Source.ENERGY, gauges.ENERGY, partial(gauges.run_energy, plan.fields(Source.ENERGY), lifecycle)),
            (
                Source.PROCESS_NETWORK,
                gauges.NETWORK,
                partial(gauges.run_network, plan.fields(Source.PROCESS_NETWORK), lifecycle),
            ),
        ):
            if plan.metrics(source):
                await self._add_channel((source,), identifier, run)
        return self._streams, self._limitations

    async def handle(self, command: Command) -> Outcome | None:
        match command:
            case ReadClock():
                # Time zero rests on this reading, so take the quickest of a few.
                readings = [await self._lifecycle.clock.read() for _ in range(3)]
                return min(readings, key=lambda mapping: mapping.round_trip_ns)
            case FindProcess():
                return AppRunning(await self._lifecycle.running_pid(), fresh=False)
            case LaunchApp():
                return await self._lifecycle.launch(command)
            case ActivateApp():
                await self._lifecycle.activate(command.bundle_id)
                return None
            case KillApp():
                await self._lifecycle.kill()
                return None
            case OfferConditions():
                return Offered(await offered_conditions(await self.instruments(command.link_path)))
            case SetCondition():
                await self._conditions.set(command.condition)
                return None
            case AttachApp():
                return await self._lifecycle.attach(self.handover.process)
        return await super().handle(command)

    async def _run_lifecycle(self, feed: Feed) -> None:
        await self._conditions.set(self.handover.condition)
        await self._lifecycle.run(feed)
        await self._conditions.set(None)

    async def _add_sysmontap(self, plan: CapturePlan, device_info: Service) -> None:
        sources = tuple(source for source in _SYSMON_OFFERS if plan.metrics(source))
        if not sources:
            return
        try:
            replies = {
                source: await device_info.call(selector) for source, selector in _SYSMON_OFFERS.items()
            }
        except RefusedError as error:
            self._refuse(sources, error)
            return
        offered = {
            s: list(map(str, names)) if isinstance(names, list | set) else [] for s, names in replies.items()
        }
        constants: dict[str, Field] = {
            PAGE_SIZE: self._connection.capability("com.apple.instruments.target.user-page-size"),
            "CPUCount": self._connection.capability("com.apple.instruments.target.logical-cpus"),
        }
        tap = sysmontap.Sysmontap(plan, offered, self._lifecycle, constants)
        self._limitations += tap.limitations
        # Once its sampling has stopped, it does not start again on that connection.
        await self._add_channel(sources, SERVICES + sysmontap.CHANNEL, tap.run, Spare(self._link_path))

    async def _add_channel(
        self,
        sources: tuple[Source, ...],
        identifier: str,
        run: Callable[[Tap, Feed], Awaitable[None]],
        spare: Spare | None = None,
    ) -> None:
        instruments, used = self._connection, list[Tap]()
        try:
            await instruments.open(identifier)
        except RefusedError as error:
            self._refuse(sources, error)
            return

        async def run_on_fresh_channel(feed: Feed) -> None:
            nonlocal instruments
            if used:
                # It may be on a spare connection that has died.
                with contextlib.suppress(PerfowlError):
                    await instruments.close_channel(used[0])
                if spare:
                    instruments = await spare.renewed() or instruments
            used[:] = [channel := await instruments.open(identifier)]
            try:
                await run(channel, feed)
            finally:
                channel.ignore_pushes()

        self._streams.append(Stream(sources, run_on_fresh_channel))

    def _refuse(self, sources: tuple[Source, ...], error: RefusedError) -> None:
        failure = Failure("not-offered", error.sentence)
        self._limitations += [Limitation(source, PreparationState.UNSUPPORTED, failure) for source in sources]


def create(post: Post) -> Dvt:
    return Dvt(post)
