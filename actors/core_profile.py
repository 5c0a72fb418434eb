"""The kernel trace of a launch. It starts once, and ends shortly after the app's first frame."""

import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from perfowl.actors.instruments import SERVICES, Instruments, Tap, integer, tap_error
from perfowl.actors.post import Post
from perfowl.actors.source import Feed, SourceActor, Stream
from perfowl.analysis.kernel import FRAME_FILTER, LAUNCH_FILTER, KernelError, KernelStream
from perfowl.analysis.launch import LaunchDecoder
from perfowl.protocol.control import Bind, Command, Outcome, Prepare
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import KernelRecords, Limitation
from perfowl.protocol.sources import Source

# iOS kills an app that has not launched in about 20 s.
LAUNCH_TIMEOUT_S = 25
_RECORDING = 7
_RECORD_BYTES = 1 << 20


def _config(plan: CapturePlan) -> dict[str, object]:
    wanted = set() if plan.untraced_reason() else set(LAUNCH_FILTER)
    if plan.compare_frames_ns:
        wanted |= FRAME_FILTER
    # These actions trace the filter alone. Sampling stacks as well floods the buffer and loses events.
    trigger = {"tk": 3, "uuid": str(uuid.uuid4()).upper(), "kdf2": wanted, "ta": [[0], [2]]}
    return {"tc": [trigger], "rp": 100, "bm": 0, "ur": 100}


class CoreProfile(SourceActor):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        self._kernel = KernelStream()
        self._launch = LaunchDecoder()
        self._bound = anyio.Event()
        self._launched = anyio.Event()
        self._recording = False

    async def prepare(self, command: Prepare) -> tuple[list[Stream], list[Limitation]]:
        instruments = await Instruments.through(command.link_path)
        self._tap: Tap = await instruments.open(SERVICES + "coreprofilesessiontap")
        self._plan = command.plan
        return [Stream((Source.STARTUP,), self._run, vital=True)], []

    async def handle(self, command: Command) -> Outcome | None:
        if not isinstance(command, Bind):
            return await super().handle(command)
        if command.pid is not None:
            self._launch.bind(command.pid)
        if command.pid is None or self._launch.complete or self._plan.untraced_reason():
            self._launched.set()
        self._bound.set()
        return None

    async def _run(self, feed: Feed) -> None:
        self._feed = feed
        await self._tap.start(_config(self._plan))
        enough = anyio.Event()
        async with anyio.create_task_group() as tasks:
            for wait in (feed.stopping.wait, self._trace_long_enough):
                tasks.start_soon(self._then_set, wait, enough)
            await self._tap.read(self._on_data, self._on_control, enough, silence_s=LAUNCH_TIMEOUT_S)
            tasks.cancel_scope.cancel()

    @staticmethod
    async def _then_set(wait: Callable[[], Awaitable[None]], event: anyio.Event) -> None:
        await wait()
        event.set()

    async def _trace_long_enough(self) -> None:
        await self._bound.wait()
        compared_at = anyio.current_time() + self._plan.compare_frames_ns / SECOND_NS
        with anyio.move_on_after(LAUNCH_TIMEOUT_S):
            await self._launched.wait()
        await anyio.sleep_until(compared_at)

    def _on_control(self, message: dict[str, Any]) -> None:
        # Only one session at a time can trace the kernel. A busy phone says so just before `_RECORDING`.
        if integer(message.get("status")) and not self._recording:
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
        if not self._recording:
            self._recording = True
            self._feed.started()


def create(post: Post) -> CoreProfile:
    return CoreProfile(post)
