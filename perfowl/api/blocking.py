"""The API for ordinary code. It runs the trio form in a thread, so it works under any event loop or none."""

import contextlib
import functools
import os
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, Unpack

from anyio.from_thread import BlockingPortal, start_blocking_portal

from perfowl.api.phone import (
    AsyncPhone,
    AsyncRecording,
    OpenScene,
    RecordOptions,
    attaching_failure_to,
    connect_async,
    noting_errors,
)
from perfowl.protocol.device import Device
from perfowl.protocol.events import Event
from perfowl.protocol.report import Snapshot

if TYPE_CHECKING:
    from perfowl.api.session import Session

P = ParamSpec("P")
T = TypeVar("T")
Inner = TypeVar("Inner")


class _Blocking(Generic[Inner]):
    def __init__(self, portal: BlockingPortal, inner: Inner) -> None:
        self._portal = portal
        self._inner = inner


def _blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: _Blocking[Any], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        future = self._portal.start_task_soon(functools.partial(method, self._inner, *arguments, **keywords))
        try:
            return future.result()
        finally:
            # After a Ctrl-C it is still running.
            future.cancel()

    return call


class Recording(_Blocking[AsyncRecording]):
    """A running session. Once it has stopped, `session` opens what was saved."""

    begin_scene = _blocking(AsyncRecording.begin_scene)
    end_scene = _blocking(AsyncRecording.end_scene)
    note = _blocking(AsyncRecording.note)
    next_snapshot = _blocking(AsyncRecording.next_snapshot)
    wait = _blocking(AsyncRecording.wait)
    stop = _blocking(AsyncRecording.stop)

    @property
    def folder(self) -> Path:
        return self._inner.folder

    @property
    def session_id(self) -> str:
        return self._inner.session_id

    @property
    def snapshot(self) -> Snapshot | None:
        return self._inner.snapshot

    @property
    def session(self) -> "Session":
        return self._inner.session

    @contextlib.contextmanager
    def scene(self, name: str, *, condition: str | None = None) -> Iterator[OpenScene]:
        """The report has a full summary of the block. A condition holds for as long."""
        scene = self.begin_scene(name, condition=condition)
        try:
            with noting_errors(scene):
                yield scene
        finally:
            self.end_scene(scene)


class Phone(_Blocking[AsyncPhone]):
    """A connected phone. It records one session at a time, and any number one after another."""

    apps = _blocking(AsyncPhone.apps)
    conditions = _blocking(AsyncPhone.conditions)
    prepare = _blocking(AsyncPhone.prepare)
    _start = _blocking(AsyncPhone.start)

    @property
    def device(self) -> Device:
        return self._inner.device

    def start(self, bundle_id: str | None = None, **options: Unpack[RecordOptions]) -> Recording:
        """Returns once it is recording. Without an app or a plan option, it records what was prepared."""
        return Recording(self._portal, self._start(bundle_id, **options))

    @contextlib.contextmanager
    def record(self, bundle_id: str | None = None, **options: Unpack[RecordOptions]) -> Iterator[Recording]:
        """However the block ends, the session is stopped and saved."""
        recording = self.start(bundle_id, **options)
        try:
            yield recording
        except BaseException as error:
            with attaching_failure_to(error):
                recording.stop()
            raise
        recording.stop()


@contextlib.contextmanager
def connect(
    udid: str | None = None,
    *,
    tunneld: str | None = None,
    virtual: str | os.PathLike[str] | None = None,
    app_running: bool = False,
    on_event: Callable[[Event], None] | None = None,
) -> Iterator[Phone]:
    """Connects to a phone: the only one, if none is named, or a virtual one that plays a scenario.

    With `app_running`, the virtual phone's app is running from the start, for `launch="attach"`.
    `on_event` is called in the API's own thread, and must not call the API.
    """
    with start_blocking_portal("trio") as portal:
        connecting = connect_async(
            udid, tunneld=tunneld, virtual=virtual, app_running=app_running, on_event=on_event
        )
        connection = portal.wrap_async_context_manager(connecting)
        phone = connection.__enter__()
        try:
            yield Phone(portal, phone)
        finally:
            # The caller's exception stays in the caller's thread.
            connection.__exit__(None, None, None)
