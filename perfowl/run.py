"""One run of the command line: a session, and after a poisoned one its recovery and the sessions that follow."""

import itertools
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio
from msgspec.structs import replace

from perfowl.protocol import commands, events
from perfowl.protocol.errors import InputError, PerfowlError, PoisonedError, innermost, stopped_early
from perfowl.protocol.plan import LaunchMode
from perfowl.protocol.report import Completeness
from perfowl.supervisor.controller import Controller, Setting, open_controller
from perfowl.supervisor.crew import Emit
from perfowl.supervisor.pacing import Backoff

MOST_POISONINGS = 3
# Starting a session takes about this long, so a shorter rest of the run is not worth one.
_SHORTEST_PART_S = 2


async def _recover_in_a_thread(original: Path, target: Path) -> None:
    from perfowl.recovery import recover

    await trio.to_thread.run_sync(recover, original, target)


class Run:
    def __init__(
        self,
        setting: Setting,
        select: commands.SelectDevice,
        prepare: commands.Prepare,
        start: commands.Start,
        emit: Emit,
        recover: Callable[[Path, Path], Awaitable[None]] = _recover_in_a_thread,
    ) -> None:
        self._setting = setting
        self._rebuild = recover
        self._select, self._prepare, self._start = select, prepare, start
        self._emit = emit
        self._controller: Controller | None = None
        self._stopped = self._launched = False
        self._ends_at: float | None = None
        self._pause = trio.CancelScope()
        self._failed: events.Error | None = None
        # Every folder that holds a saved part of the run.
        self._saved: dict[int, str] = {}

    def stop(self, cause: str) -> None:
        self._stopped = True
        self._pause.cancel()
        # A stop that is settled at once found no session, so give up the preparing instead.
        if self._controller and self._controller.submit(commands.Stop(cause=cause)).settled.is_set():
            self._controller.abandon()

    async def run(self) -> tuple[Path, Completeness]:
        """Returns only if the whole run is one saved session."""
        try:
            async with open_controller(self._setting, self._on_event) as controller:
                self._controller = controller
                try:
                    return await self._record(controller, self._select, self._prepare, self._start)
                except PoisonedError as poison:
                    if (first := self._failed) is None:
                        raise
                    async with trio.open_nursery() as recoveries:
                        await self._go_on(controller, recoveries, first)
                    raise PoisonedError("poisoned", self._account(first)) from poison
                finally:
                    self._controller = None
        except BaseExceptionGroup as group:
            raise innermost(group) from None

    def _on_event(self, event: events.Event) -> None:
        match event:
            case events.LaunchRequested():
                self._launched = True
            case events.Recording(planned_s=float() as planned_s) if self._ends_at is None:
                self._ends_at = trio.current_time() + planned_s
            case events.Stopping():
                self._stopped = True
            case events.Error():
                self._failed = event
        self._emit(event)

    async def _record(
        self,
        controller: Controller,
        select: commands.SelectDevice,
        prepare: commands.Prepare,
        start: commands.Start,
    ) -> tuple[Path, Completeness]:
        for command in (select, prepare, start):
            if self._stopped:
                raise stopped_early()
            if command is start and self._ends_at is not None:
                command = replace(start, duration_s=max(self._ends_at - trio.current_time(), 1))
            await controller.ask(command)
        saved = await controller.session_outcome()
        assert saved.folder and saved.data_completeness
        return Path(saved.folder), saved.data_completeness

    async def _go_on(self, controller: Controller, recoveries: trio.Nursery, first: events.Error) -> None:
        """Each failed session that has a folder is a part. Trouble with the phone is waited out, as ever."""
        assert first.folder
        part, poisonings, previous_id = 0, 1, first.session_id
        self._ends_at = self._ends_at or trio.current_time() + (self._start.duration_s or 0)
        backoff = Backoff(first_s=0.5, longest_s=30)
        while True:
            if failed := self._failed:
                part, previous_id, self._failed = part + 1, failed.session_id, None
                recoveries.start_soon(self._recover, part, failed)
            left_s = self._ends_at - trio.current_time()
            if self._stopped or left_s < _SHORTEST_PART_S or poisonings == MOST_POISONINGS:
                return
            prepare, folder = self._prepare, unused_sibling(Path(first.folder), f"part{part + 1}")
            if self._launched:
                prepare = replace(prepare, launch=LaunchMode.ATTACH, compare_frames_s=None)
            start = replace(self._start, out=str(folder), previous_session_id=previous_id)
            try:
                await self._record(controller, replace(self._select, wait_s=left_s), prepare, start)
            except PoisonedError:
                poisonings += 1
            except PerfowlError as error:
                self._emit(events.Diagnostic(error.code, f"The next part could not start. {error.sentence}"))
                if isinstance(error, InputError) or error.code == "disk-full":
                    return
                with trio.CancelScope(deadline=self._ends_at) as self._pause:
                    if not self._stopped:
                        await backoff.wait()
            else:
                self._saved[part + 1] = str(folder)
                return

    async def _recover(self, part: int, failed: events.Error) -> None:
        assert failed.folder and failed.session_id
        target = unused_sibling(Path(failed.folder), "recovered")
        try:
            await self._rebuild(Path(failed.folder), target)
        except (PerfowlError, OSError) as error:
            self._emit(
                events.Diagnostic("not-recovered", f"{failed.folder} could not be rebuilt yet: {error}")
            )
        else:
            self._saved[part] = str(target)
            self._emit(events.SessionRecovered(failed.session_id, failed.folder, str(target)))

    def _account(self, first: events.Error) -> str:
        parts = [self._saved[part] for part in sorted(self._saved)]
        rest = f"what was recorded is in {', '.join(parts)}" if parts else "try `perfowl recover` on it"
        return f"The session in {first.folder} is not saved ({first.message.rstrip('.')}); {rest}."


def unused_sibling(folder: Path, ending: str = "", extension: str = "") -> Path:
    """The folder's name, then the ending, then a number if that is taken."""
    stem = f"{folder.name}-{ending}" if ending else folder.name
    names = (f"{stem}-{number}" if number > 1 else stem for number in itertools.count(1))
    return next(path for name in names if not (path := folder.with_name(name + extension)).exists())
