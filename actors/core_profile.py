"""The kernel trace of a launch. It starts once for each traced launch, and ends shortly after the first frame."""

import math
import uuid
from collections.abc import Callable
from typing import Any

import anyio

from perfowl.actors.device_errors import as_failure
from perfowl.actors.instruments import SERVICES, Instruments, integer, tap_error
from perfowl.actors.post import Post
from perfowl.actors.source import Feed, SourceActor, Stream
from perfowl.analysis.kernel import FRAME_FILTER, LAUNCH_FILTER, KernelError, KernelStream
from perfowl.analysis.launch import LaunchDecoder
from perfowl.protocol.control import Bind, Command, Outcome, Prepare, TraceLaunch
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import Failure, KernelRecords, Limitation, TraceBegan
from perfowl.protocol.sources import Source

# iOS kills an app that has not launched in about 20 s.
LAUNCH_TIMEOUT_S = 25
_CHANNEL = SERVICES + "coreprofilesessiontap"
_RECORDING = 7
_RECORD_BYTES = 1 << 20


def _config(plan: CapturePlan) -> dict[str, object]:
    wanted = set() if plan.untraced_reason() else set(LAUNCH_FILTER)
    if plan.compare_frames_ns:
        wanted |= FRAME_FILTER
    # These actions trace the filter alone. Sampling stacks as well floods the buffer and loses events.
    trigger = {"tk": 3, "uuid": str(uuid.uuid4()).upper(), "kdf2": wanted, "ta": [[0], [2]]}
    return {"tc": [trigger], "rp": 100, "bm": 0, "ur": 100}


class _Trace:
    def __init__(self, plan: CapturePlan, number: int = 1) -> None:
        self._plan = plan
        self.number = number
        self._kernel = KernelStream()
        self._launch = LaunchDecoder()
        self._bound, self._launched = anyio.Event(), anyio.Event()
        # Set once it is recording, or has ended without.
        self.begun = anyio.Event()
        self.ended = anyio.Event()
        self.failure: Failure | None = None

    def bind(self, pid: int | None) -> None:
        if pid is not None:
            self._launch.bind(pid)
        if pid is None or self._launch.complete or self._plan.untraced_reason():
            self._launched.set()
        self._bound.set()

    async def run(self, instruments: Instruments, feed: Feed, on_begun: Callable[[], None]) -> None:
        self._feed, self._on_begun, enough = feed, on_begun, anyio.Event()

        async def end_after_the_launch() -> None:
            await self._bound.wait()
            compared_at = anyio.current_time() + self._plan.compare_frames_ns / SECOND_NS
            with anyio.move_on_after(LAUNCH_TIMEOUT_S):
                await self._launched.wait()
            await anyio.sleep_until(compared_at)
            enough.set()

        async def end_at_the_stop() -> None:
            await feed.stopping.wait()
            enough.set()

        tap = await instruments.open(_CHANNEL)
        try:
            await tap.start(_config(self._plan))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(end_after_the_launch)
                tasks.start_soon(end_at_the_stop)
                await tap.read(self._on_data, self._on_control, enough, silence_s=LAUNCH_TIMEOUT_S)
                tasks.cancel_scope.cancel()
        finally:
            tap.ignore_pushes()

    def _on_control(self, message: dict[str, Any]) -> None:
        # Only one session at a time can trace the kernel. A busy phone says so just before `_RECORDING`.
        if integer(message.get("status")) and not self.begun.is_set():
            raise tap_error("kernel trace", message)
        if message.get("k") == _RECORDING:
            self._begin()

    def _on_data(self, data: bytes) -> None:
        try:
            records = self._kernel.feed(data)
        except KernelError as error:
            raise PerfowlError("bad-stream", f"The kernel trace could not be read: {error}") from error
        if self._kernel.tick_rate is not None:
            self._begin()
        for start in range(0, len(records), _RECORD_BYTES):
            self._feed.offer(Source.STARTUP, KernelRecords(records[start : start + _RECORD_BYTES]))
        if records and not self._launched.is_set():
            self._launch.feed(records)
            if self._launch.complete:
                self._launched.set()

    def _begin(self) -> None:
        if not self.begun.is_set():
            self.begun.set()
            self._on_begun()


class CoreProfile(SourceActor):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        self._ask_for, self._asked_for = anyio.create_memory_object_stream[_Trace](math.inf)

    async def prepare(self, command: Prepare) -> tuple[list[Stream], list[Limitation]]:
        self._connection = await self.instruments(command.link_path)
        await self._connection.open(_CHANNEL)
        self._plan, self._trace = command.plan, _Trace(command.plan)
        return [Stream((Source.STARTUP,), self._run, vital=True)], []

    async def handle(self, command: Command) -> Outcome | None:
        match command:
            case TraceLaunch(number):
                trace = self._trace = _Trace(self._plan, number)
                self._ask_for.send_nowait(trace)
                await trace.begun.wait()
            case Bind(pid):
                trace = self._trace
                trace.bind(pid)
                await trace.ended.wait()
            case _:
                return await super().handle(command)
        if trace.failure:
            raise PerfowlError(trace.failure.reason, trace.failure.sentence)
        return None

    async def _run(self, feed: Feed) -> None:
        if self.start and self.start.launch_series:
            await self._run_series(feed)
            return
        try:
            await self._trace.run(self._connection, feed, feed.started)
        finally:
            self._trace.ended.set()

    async def _run_series(self, feed: Feed) -> None:
        """A trace that fails costs only its own launch."""

        async def close_at_the_stop() -> None:
            await feed.stopping.wait()
            self._ask_for.close()

        feed.started()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(close_at_the_stop)
            async for trace in self._asked_for:
                feed.put(TraceBegan(trace.number))
                try:
                    await trace.run(self._connection, feed, lambda: None)
                except Exception as error:
                    trace.failure = as_failure(error)
                await self._connection.close_channel(await self._connection.open(_CHANNEL))
                trace.begun.set()
                trace.ended.set()


def create(post: Post) -> CoreProfile:
    return CoreProfile(post)
