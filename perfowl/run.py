"""One run of the recorder: a session, and after a poisoned one its recovery and the sessions that follow."""

import itertools
from collections.abc import Mapping
from pathlib import Path

import msgspec
import trio

from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError, PoisonedError, innermost
from perfowl.protocol.events import Diagnostic, Error, SessionRecovered
from perfowl.protocol.plan import CapturePlan, LaunchMode
from perfowl.protocol.report import Completeness
from perfowl.protocol.values import Value
from perfowl.supervisor.crew import Emit, open_crew
from perfowl.supervisor.options import SessionOptions
from perfowl.supervisor.preparation import Preparation
from perfowl.supervisor.session import Session
from perfowl.supervisor.spawner import FORKS, Spawner, open_spawner

MOST_POISONINGS = 3
# Starting a session takes about this long, so a shorter rest of the run is not worth one.
_SHORTEST_PART_S = 2


class Request(Value, frozen=True):
    """`environment` is added to that of the actors."""

    bundle_id: str
    plan: CapturePlan
    options: SessionOptions
    udid: str | None = None
    tunneld: tuple[str, int] | None = None
    environment: Mapping[str, str] = {}
    fork: bool = FORKS


class Run:
    def __init__(self, request: Request, emit: Emit) -> None:
        self._request = request
        self._emit = emit
        self._session: Session | None = None
        self._preparing = trio.CancelScope()
        self._stopped = False
        self._ends_at: float | None = None
        self._udid = request.udid
        # Every folder that holds a saved part of the run, in order.
        self._saved: dict[int, Path] = {}

    def stop(self, cause: str) -> None:
        self._stopped = True
        self._preparing.cancel()
        if self._session:
            self._session.stop(cause)

    async def run(self) -> Completeness:
        """Returns only if the whole run is one saved session."""
        try:
            async with open_spawner(self._request.environment, fork=self._request.fork) as spawner:
                try:
                    return await self._record(spawner, self._request)
                except PoisonedError as poison:
                    async with trio.open_nursery() as recoveries:
                        await self._go_on(spawner, recoveries, poison)
                    raise PoisonedError("poisoned", self._account(poison)) from None
        except BaseExceptionGroup as group:
            raise innermost(group) from None

    async def _record(self, spawner: Spawner, request: Request) -> Completeness:
        self._session = None
        async with open_crew(spawner, self._emit) as crew:
            preparation = Preparation(crew, self._udid, request.tunneld)
            with trio.CancelScope() as self._preparing:
                if not self._stopped:
                    await self._prepare(preparation, request)
            if self._stopped:
                raise PerfowlError("stopped", "Stopped before recording began, so nothing was recorded.")
            self._udid, options = preparation.device.udid, request.options
            if self._ends_at is not None:
                left_ns = max(round((self._ends_at - trio.current_time()) * SECOND_NS), SECOND_NS)
                options = msgspec.structs.replace(options, planned_ns=left_ns)
            self._session = Session(preparation, options)
            return await self._session.run()

    async def _prepare(self, preparation: Preparation, request: Request) -> None:
        """A first session reports a phone that it cannot use. A later one waits for it, as a recording does."""
        if self._ends_at is None:
            await preparation.connect()
        else:
            with trio.move_on_at(self._ends_at) as waiting:
                await preparation.reconnect()
            if waiting.cancelled_caught:
                raise PerfowlError("no-device", "The phone did not come back in time.")
        await preparation.prepare(request.bundle_id, request.plan, app_must_run=self._ends_at is None)

    async def _go_on(self, spawner: Spawner, recoveries: trio.Nursery, poison: PoisonedError) -> None:
        request, first = self._request, self._request.options
        failed, folder = self._session, first.folder
        if failed and failed.began_at is not None and first.planned_ns:
            self._ends_at = failed.began_at + first.planned_ns / SECOND_NS
        attach = msgspec.structs.replace(request.plan, launch_mode=LaunchMode.ATTACH, compare_frames_ns=0)
        for part in range(1, MOST_POISONINGS + 1):
            assert failed is not None
            self._emit(
                Error(poison.code, f"The session in {folder} is not saved. {poison.sentence}", continues=True)
            )
            recoveries.start_soon(self._recover, part, failed.id, folder)
            left_s = 0 if self._ends_at is None else self._ends_at - trio.current_time()
            if self._stopped or failed.was_stopped or left_s < _SHORTEST_PART_S or part == MOST_POISONINGS:
                return
            folder = _unused_sibling(first.folder, f"part{part + 1}")
            options = msgspec.structs.replace(first, folder=folder, previous_session_id=failed.id)
            try:
                await self._record(spawner, msgspec.structs.replace(request, plan=attach, options=options))
            except PoisonedError as again:
                failed, poison = self._session, again
            except PerfowlError as error:
                self._emit(Diagnostic(error.code, f"The rest of the run was not recorded. {error.sentence}"))
                return
            else:
                self._saved[part + 1] = folder
                return

    async def _recover(self, part: int, session_id: str, folder: Path) -> None:
        from perfowl.recovery import recover

        target = _unused_sibling(folder, "recovered")
        try:
            await trio.to_thread.run_sync(recover, folder, target)
        except (PerfowlError, OSError) as error:
            self._emit(Diagnostic("not-recovered", f"{folder} could not be rebuilt yet: {error}"))
        else:
            self._saved[part] = target
            self._emit(SessionRecovered(session_id, str(folder), str(target)))

    def _account(self, poison: PoisonedError) -> str:
        folder, parts = self._request.options.folder, [str(self._saved[part]) for part in sorted(self._saved)]
        rest = f"what was recorded is in {', '.join(parts)}" if parts else "try `perfowl recover` on it"
        return f"The session in {folder} is not saved ({poison.sentence.rstrip('.')}); {rest}."


def _unused_sibling(folder: Path, suffix: str) -> Path:
    names = (f"{folder.name}-{suffix}{f'-{number}' if number > 1 else ''}" for number in itertools.count(1))
    return next(path for name in names if not (path := folder.with_name(name)).exists())
