"""A `perfowl agent` process and the line to it. If this process dies, the agent saves its session and exits."""

import contextlib
import itertools
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from typing import IO

import msgspec
import trio

from perfowl.protocol import commands, events
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.lines import read_lines

# Longer than a drain and a seal may take.
_EXIT_S = 30
# A phone's app list is the longest line.
_LONGEST_EVENT_BYTES = 64 << 20

_decoder: msgspec.json.Decoder[events.Event] = msgspec.json.Decoder(events.Event)


class Agent:
    def __init__(self, process: trio.Process, complaints: IO[bytes]) -> None:
        self._process = process
        self._complaints = complaints
        self._request_ids = itertools.count(1)
        self._sending = trio.StrictFIFOLock()
        self._awaited: dict[object, trio.MemorySendChannel[events.Done | events.ControlRejected]] = {}
        self._last_words: events.ControlRejected | events.Error | None = None
        self._gone = False
        self.listeners: list[Callable[[events.Event | None], None]] = []

    async def ask(self, command: commands.UserCommand) -> events.Answer:
        """Raises a rejection as `PerfowlError`, and never waits on an agent that has gone."""
        request_id = next(self._request_ids)
        line = msgspec.json.encode(commands.checked(msgspec.structs.replace(command, request_id=request_id)))
        self._awaited[request_id], replies = trio.open_memory_channel[events.Done | events.ControlRejected](1)
        assert self._process.stdin is not None
        try:
            if not self._gone:
                with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                    async with self._sending:
                        # Half a line would spoil the next one.
                        with trio.CancelScope(shield=True):
                            await self._process.stdin.send_all(line + b"\n")
                with contextlib.suppress(trio.EndOfChannel):
                    return events.answer_of(await replies.receive())
        finally:
            del self._awaited[request_id]
        raise self._departure()

    async def listen(self) -> None:
        assert self._process.stdout is not None
        try:
            async for line in read_lines(self._process.stdout, _LONGEST_EVENT_BYTES):
                try:
                    event = _decoder.decode(line)
                except msgspec.DecodeError:
                    # A killed agent can leave half a line.
                    return
                if (
                    isinstance(event, events.Done | events.ControlRejected)
                    and event.request_id in self._awaited
                ):
                    self._awaited[event.request_id].send_nowait(event)
                self._last_words = event if isinstance(event, events.ControlRejected | events.Error) else None
                for listener in self.listeners:
                    listener(event)
        finally:
            self._gone = True
            for replies in self._awaited.values():
                replies.close()
            for listener in self.listeners:
                listener(None)

    def _departure(self) -> PerfowlError:
        match self._last_words:
            case events.ControlRejected(request_id=None) as rejected:
                events.answer_of(rejected)
            case events.Error(reason, message):
                return PerfowlError(reason, message)
        self._complaints.seek(0)
        said = self._complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
        return PerfowlError(
            "recorder-died", f"The recorder's process has ended{f': {said}' if said else '.'}"
        )


@contextlib.asynccontextmanager
async def open_agent(virtual: str | None, *, app_running: bool) -> AsyncIterator[Agent]:
    """It has its own process session, so that Ctrl-C reaches only the caller, who then stops it in order."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "perfowl",
        "agent",
        *([] if virtual is None else [f"--virtual={virtual}"]),
        *(["--app-running"] if app_running else []),
    ]
    with tempfile.TemporaryFile() as complaints:
        process = await trio.lowlevel.open_process(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=complaints, start_new_session=True
        )
        assert process.stdin is not None and process.stdout is not None
        agent, failure = Agent(process, complaints), None
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_listen_to_the_end, agent)
                try:
                    yield agent
                finally:
                    with trio.move_on_after(_EXIT_S, shield=True):
                        await process.stdin.aclose()
                        await process.wait()
                    process.kill()
        except BaseExceptionGroup as group:
            failure = group if len(group.exceptions) > 1 else group.exceptions[0]
        finally:
            with trio.CancelScope(shield=True):
                await process.wait()
                await process.stdout.aclose()
        # The caller's own exception comes back as it was raised, and not wrapped in a group.
        if failure is not None:
            raise failure


async def _listen_to_the_end(agent: Agent) -> None:
    """A cancelled caller still needs the reply to its stop."""
    with trio.CancelScope(shield=True):
        await agent.listen()
