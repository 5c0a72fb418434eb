"""One controller for each phone that a client has chosen, and what a reloaded page must know of it."""

from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from perfowl.protocol import commands, events
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.report import Snapshot
from perfowl.protocol.values import Value
from perfowl.store.folder import default_folder
from perfowl.supervisor.controller import Controller, Setting, open_controller
from perfowl.supervisor.lines import submit_json
from perfowl.supervisor.order import Order, Reply, rejection
from perfowl.workbench.library import new_folder

KEPT_EVENTS = 2000
MOST_PHONES = 64
_KEPT_UNSETTLED = 20

_PROGRESS = (events.StartAccepted, events.Recording, events.Stopping, events.SessionSaved, events.Error)
_CLOSING = PerfowlError("closing", "The workbench is closing; start it again.")


class Numbered(Value, frozen=True):
    number: int
    phone: str | None
    event: events.Event


class EventLog:
    """All clients read this one bounded log at their own pace, so none is ever waited for."""

    def __init__(self) -> None:
        self.last = 0
        self._kept: deque[Numbered] = deque(maxlen=KEPT_EVENTS)
        self._snapshots: dict[str | None, Numbered] = {}
        self._dropped_up_to = 0
        self._grew = trio.Event()

    def add(self, phone: str | None, event: events.Event) -> None:
        self.last += 1
        numbered = Numbered(self.last, phone, event)
        if isinstance(event, Snapshot):
            self._snapshots[phone] = numbered
        else:
            if len(self._kept) == KEPT_EVENTS:
                self._dropped_up_to = self._kept[0].number
            self._kept.append(numbered)
        self._grew.set()
        self._grew = trio.Event()

    async def after(self, number: int, wait_s: float) -> dict[str, object]:
        """Of each phone's snapshots, only the newest is kept."""
        if number == self.last:
            with trio.move_on_after(wait_s):
                await self._grew.wait()
        found = [each for each in (*self._kept, *self._snapshots.values()) if each.number > number]
        found.sort(key=lambda each: each.number)
        return {"events": found, "last": self.last, "missed": number < self._dropped_up_to}


class PhoneState(Value, frozen=True):
    """`progress` is the newest event that moved the last session on. `session` is that session's name.

    The derived log has an incident or a scene only once it is settled, so the newest are kept here:
    `scene_changes` has the scenes that were open from each time on.
    """

    prepare: commands.Prepare | None = None
    plan: CapturePlan | None = None
    ready: events.AppReady | None = None
    progress: events.Event | None = None
    session: str | None = None
    diagnostic: events.Diagnostic | None = None
    incidents: tuple[events.IncidentSeen, ...] = ()
    scene_changes: tuple[tuple[float, list[str]], ...] = ()


class Phone:
    """Without a udid, it only lists phones."""

    def __init__(self, udid: str | None, root: Path, tell: Callable[[events.Event], None]) -> None:
        self._udid, self._root, self._tell = udid, root, tell
        self.state = PhoneState()
        self.opened = trio.Event()
        self.controller: Controller | None = None
        self.failure = _CLOSING

    def on_event(self, event: events.Event) -> None:
        match event:
            case events.AppReady():
                self.state = replace(self.state, ready=event)
            case events.StartAccepted():
                name = str(Path(event.folder).relative_to(self._root))
                self.state = replace(
                    self.state, session=name, diagnostic=None, incidents=(), scene_changes=()
                )
            case events.IncidentSeen():
                others = [each for each in self.state.incidents if each.number != event.number]
                self.state = replace(self.state, incidents=(*others, event)[-_KEPT_UNSETTLED:])
            case Snapshot():
                changes = self.state.scene_changes
                if event.scenes != (changes[-1][1] if changes else []):
                    changes = (*changes, (event.time_s, event.scenes))[-_KEPT_UNSETTLED:]
                    self.state = replace(self.state, scene_changes=changes)
            case events.Diagnostic():
                self.state = replace(self.state, diagnostic=event)
        if isinstance(event, _PROGRESS):
            self.state = replace(self.state, progress=event)
        self._tell(event)

    def submit(self, command: commands.UserCommand, on_reply: Callable[[Reply], None]) -> Order:
        def note_reply(reply: Reply) -> None:
            if isinstance(command, commands.Prepare):
                self._note_prepared(command, reply)
            self._tell(reply)
            on_reply(reply)

        try:
            if self.controller is None:
                raise self.failure
            return self.controller.submit(self._confined(command), note_reply)
        except PerfowlError as error:
            order = Order(command, lambda: (0, 0, None), on_reply)
            order.settle(error)
            return order

    def _note_prepared(self, command: commands.Prepare, reply: Reply) -> None:
        if isinstance(reply, events.Done):
            self.state = replace(self.state, prepare=command, plan=command.plan())
        elif reply.reason not in ("session-active", "superseded", "stale"):
            self.state = replace(self.state, prepare=None, plan=None, ready=None)

    def _confined(self, command: commands.UserCommand) -> commands.UserCommand:
        if self._udid is None and not isinstance(command, commands.Greet | commands.ListDevices):
            raise InputError("no-device", "Send this command to a phone, at /api/phones/UDID/commands.")
        match command:
            case commands.SelectDevice(udid=udid):
                if udid not in (None, self._udid):
                    raise InputError("wrong-device", "Send it to the address of the phone that it names.")
                return replace(command, udid=self._udid)
            case commands.Start(out=out):
                usual = default_folder(self.state.ready.app.bundle_id if self.state.ready else "app").name
                return replace(command, out=str(new_folder(self._root, out or usual)))
        return command


class Phones:
    def __init__(
        self, nursery: trio.Nursery, setting: Setting, root: Path, emit: Callable[[events.Event], None]
    ) -> None:
        self._nursery, self._setting, self._root, self._emit = nursery, setting, root, emit
        self._phones: dict[str | None, Phone] = {}
        self._closing = trio.Event()
        self._cause = "closed"
        self.log = EventLog()
        self.log.add(None, events.Hello())

    def states(self) -> dict[str, PhoneState]:
        return {udid: phone.state for udid, phone in self._phones.items() if udid}

    async def command(self, udid: str | None, line: bytes) -> Reply:
        if udid not in self._phones:
            if self._closing.is_set():
                return rejection(_CLOSING)
            if len(self._phones) > MOST_PHONES:
                return rejection(
                    PerfowlError("too-many", f"One workbench takes {MOST_PHONES} phones at most.")
                )
            self._phones[udid] = Phone(udid, self._root, partial(self._tell, udid))
            self._nursery.start_soon(self._keep, udid, self._phones[udid])
        phone, replies = self._phones[udid], list[Reply]()
        await phone.opened.wait()
        if order := submit_json(line, phone.submit, replies.append):
            await order.settled.wait()
        return replies[0]

    def close(self, cause: str) -> None:
        """Every running session is saved, and then the nursery's tasks end."""
        if not self._closing.is_set():
            self._cause = cause
            self._closing.set()

    def _tell(self, udid: str | None, event: events.Event) -> None:
        self.log.add(udid, event)
        self._emit(event)

    async def _keep(self, udid: str | None, phone: Phone) -> None:
        try:
            async with open_controller(self._setting, phone.on_event) as controller:
                if udid:
                    # Orders are worked through in turn, so this holds for whatever the client sends next.
                    controller.submit(commands.SelectDevice(udid=udid))
                phone.controller = controller
                phone.opened.set()
                await self._closing.wait()
                phone.controller = None
                await controller.wind_up(self._cause)
        except Exception as error:
            # One phone's failure must not end another's recording.
            phone.failure = PerfowlError("controller-failed", f"The phone's controller failed: {error!r}.")
            phone.on_event(events.Error(phone.failure.code, phone.failure.sentence))
        finally:
            phone.controller = None
            phone.opened.set()
            del self._phones[udid]
