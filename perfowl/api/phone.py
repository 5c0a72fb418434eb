"""The API on trio. The blocking API runs this in a thread."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import trio
from msgspec.structs import replace

from perfowl.api.agent import Agent, open_agent
from perfowl.protocol import commands, events
from perfowl.protocol.device import App, Condition, Device
from perfowl.protocol.durations import parse_seconds
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.report import Snapshot

if TYPE_CHECKING:
    from perfowl.api.session import Session

Duration = str | float | timedelta


class PlanOptions(TypedDict, total=False):
    """What to record. The defaults are everything, with a cold launch."""

    metrics: Iterable[str]
    launch: Literal["cold", "normal", "attach"]
    startup: bool
    screenshots: Literal["preview", "full", "off"]
    compare_frames: Duration


class RecordOptions(PlanOptions, total=False):
    out: str | os.PathLike[str]
    duration: Duration
    labels: Mapping[str, str]
    on_exit: Literal["wait", "relaunch", "stop"]
    condition: str


@dataclass
class OpenScene:
    """Set `outcome` inside the scene to have it in the report. An exception sets it to "error"."""

    number: int
    outcome: str | None = None


def _preparing(base: commands.Prepare, options: Mapping[str, Any]) -> commands.Prepare:
    given = {name: options[name] for name in ("launch", "startup", "screenshots") if name in options}
    if "metrics" in options:
        patterns = options["metrics"] or ()
        given["metrics"] = (patterns,) if isinstance(patterns, str) else tuple(patterns)
    if "compare_frames" in options:
        given["compare_frames_s"] = parse_seconds(options["compare_frames"])
    return replace(base, **given)


def _refuse_unknown(options: Mapping[str, object], known: type) -> None:
    if unknown := sorted(options.keys() - known.__annotations__.keys()):
        raise InputError(
            "bad-command", f"There is no option {unknown[0]!r}; there are {', '.join(known.__annotations__)}."
        )


class AsyncRecording:
    """A running session. Once it has stopped, `session` opens what was saved."""

    def __init__(self, agent: Agent, session_id: str, folder: Path) -> None:
        self._agent = agent
        self.session_id = session_id
        self.folder = folder
        self.snapshot: Snapshot | None = None
        self._news = trio.Event()
        self._over = False
        self._saved = False

    @cached_property
    def session(self) -> "Session":
        from perfowl.api.session import Session

        return Session(self.folder)

    async def begin_scene(self, name: str, *, condition: str | None = None) -> OpenScene:
        self._refuse_if_over()
        number = (await self._agent.ask(commands.BeginScene(name=name, condition=condition))).scene
        assert number is not None
        return OpenScene(number)

    async def end_scene(self, scene: OpenScene) -> None:
        """A scene that the stop has already ended is left as it is."""
        if self._over:
            return
        try:
            with trio.CancelScope(shield=True):
                await self._agent.ask(commands.EndScene(scene=scene.number, outcome=scene.outcome))
        except PerfowlError as error:
            # If the session has failed, `stop` says so.
            if isinstance(error, InputError):
                raise

    @contextlib.asynccontextmanager
    async def scene(self, name: str, *, condition: str | None = None) -> AsyncIterator[OpenScene]:
        """The report has a full summary of the block. A condition holds for as long."""
        scene = await self.begin_scene(name, condition=condition)
        try:
            with noting_errors(scene):
                yield scene
        finally:
            await self.end_scene(scene)

    async def note(self, text: str) -> None:
        self._refuse_if_over()
        await self._agent.ask(commands.Note(text=text))

    def _refuse_if_over(self) -> None:
        """The agent would give the mark to whichever session it has now."""
        if self._over:
            raise PerfowlError("no-session", "This recording has ended.")

    async def next_snapshot(self) -> Snapshot | None:
        """Waits for newer values than `snapshot` has now. None once the session has ended."""
        seen = self.snapshot
        while self.snapshot is seen and not self._over:
            await self._news.wait()
        return None if self._over else self.snapshot

    async def wait(self) -> None:
        """Until the session ends by itself, as at the end of its duration."""
        while not self._over:
            await self._news.wait()

    async def stop(self) -> None:
        """Returns once the session is saved, and raises if it is not. Calling it again is harmless."""
        if not self._saved:
            with trio.CancelScope(shield=True):
                await self._agent.ask(commands.Stop())
            self._saved = True

    def hear(self, event: events.Event | None) -> None:
        if self._over:
            return
        if isinstance(event, Snapshot):
            self.snapshot = event
        self._saved = isinstance(event, events.SessionSaved)
        self._over = self._saved or event is None or isinstance(event, events.Error)
        self._news.set()
        self._news = trio.Event()


class AsyncPhone:
    """A connected phone. It records one session at a time, and any number one after another."""

    def __init__(self, agent: Agent, device: Device) -> None:
        self._agent = agent
        self.device = device
        self._prepared = commands.Prepare()
        self._recording: AsyncRecording | None = None
        agent.listeners.append(self._hear)

    async def apps(self) -> list[App]:
        return (await self._agent.ask(commands.ListApps())).apps or []

    async def conditions(self) -> list[Condition]:
        return (await self._agent.ask(commands.ListConditions())).conditions or []

    async def prepare(self, bundle_id: str | None = None, **options: Unpack[PlanOptions]) -> None:
        """Optional. It opens the connections now, so that a later `record()` with no app starts at once."""
        _refuse_unknown(options, PlanOptions)
        command = _preparing(commands.Prepare(bundle_id=bundle_id), options)
        await self._agent.ask(command)
        self._prepared = command

    async def start(self, bundle_id: str | None = None, **options: Unpack[RecordOptions]) -> AsyncRecording:
        """Returns once it is recording. Unless it names another app, its options add to the prepared ones."""
        _refuse_unknown(options, RecordOptions)
        start = commands.Start(
            out=os.path.realpath(out) if (out := options.get("out")) else None,
            duration_s=parse_seconds(options.get("duration")),
            labels=dict(options.get("labels") or {}),
            on_exit=options.get("on_exit", "wait"),  # type: ignore[arg-type]
            condition=options.get("condition"),
        )
        prepare = self._prepared
        if bundle_id not in (None, prepare.bundle_id):
            prepare = commands.Prepare(bundle_id=bundle_id)
        await self._agent.ask(_preparing(prepare, options))
        await self._agent.ask(start)
        assert self._recording is not None
        return self._recording

    @contextlib.asynccontextmanager
    async def record(
        self, bundle_id: str | None = None, **options: Unpack[RecordOptions]
    ) -> AsyncIterator[AsyncRecording]:
        """However the block ends, the session is stopped and saved."""
        recording = await self.start(bundle_id, **options)
        try:
            yield recording
        except BaseException as error:
            with attaching_failure_to(error):
                await recording.stop()
            raise
        await recording.stop()

    def _hear(self, event: events.Event | None) -> None:
        if isinstance(event, events.StartAccepted):
            self._recording = AsyncRecording(self._agent, event.session_id, Path(event.folder))
        elif self._recording:
            self._recording.hear(event)


@contextlib.contextmanager
def noting_errors(scene: OpenScene) -> Iterator[None]:
    try:
        yield
    except BaseException:
        scene.outcome = scene.outcome or "error"
        raise


@contextlib.contextmanager
def attaching_failure_to(error: BaseException) -> Iterator[None]:
    """The caller's own exception matters more than ours."""
    try:
        yield
    except PerfowlError as failure:
        error.add_note(f"The recording was not saved: {failure.sentence}")


@contextlib.asynccontextmanager
async def connect_async(
    udid: str | None = None,
    *,
    tunneld: str | None = None,
    virtual: str | os.PathLike[str] | None = None,
    app_running: bool = False,
    on_event: Callable[[events.Event], None] | None = None,
) -> AsyncIterator[AsyncPhone]:
    """Connects to a phone: the only one, if none is named, or a virtual one that plays a scenario."""
    async with open_agent(None if virtual is None else os.fspath(virtual), app_running=app_running) as agent:
        if on_event:
            agent.listeners.append(lambda event: on_event(event) if event else None)
        await agent.ask(commands.Greet(schema_version=events.EVENT_SCHEMA_VERSION))
        device = (await agent.ask(commands.SelectDevice(udid=udid, tunneld=tunneld))).device
        assert device is not None
        yield AsyncPhone(agent, device)
