"""This host as a site for jobs. Its phones share one template and one disk guard, and nothing else."""

import contextlib
import math
import resource
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

import trio
from msgspec.structs import replace

from perfowl.protocol.errors import PerfowlError, innermost
from perfowl.protocol.sources import Actor
from perfowl.protocol.values import Failure, Message
from perfowl.rig.errands import Assess, Errands
from perfowl.rig.jobs import NOT_STARTED, Job, Outcome, Phone, Saved, failed
from perfowl.rig.recording import Recording
from perfowl.rig.runs import interrupted_sessions
from perfowl.rig.scout import Scout, open_scout
from perfowl.run import unused_sibling
from perfowl.supervisor.controller import Setting
from perfowl.supervisor.crew import Emit, open_crew
from perfowl.supervisor.disk import DiskGuard
from perfowl.supervisor.spawner import Template, open_spawner, open_template

# The most that macOS always grants.
_DESCRIPTORS = 10_240

# Phones that each have a usbmux address of their own.
VirtualPhones = Mapping[Phone, Setting]


class Interrupted(Message, frozen=True, tag="interrupted_session"):
    """What became of a session that an earlier run left unsaved."""

    folder: str
    recovered: Saved | None
    failure: Failure | None


def unexpected(error: BaseException) -> Outcome:
    error = innermost(error)
    return failed("internal-error", f"An unexpected {type(error).__name__} was raised: {error}")


class Host:
    def __init__(
        self,
        run: Path,
        workload_folder: Path,
        virtual: VirtualPhones,
        template: Template,
        scout: Scout | None,
    ) -> None:
        self._run = run
        self._workload_folder = workload_folder
        self._virtual = virtual
        self._template = template
        self._scout = scout
        self._errands = Errands()
        self._guard = DiskGuard()
        self._guard.phones = self._guard.sessions_left = 0
        self._last_start = -math.inf
        self._stoppers: dict[str, Callable[[str], None]] = {}
        self._stopped = self._warm = False
        self._recovering = trio.CancelScope()

    async def phones(self) -> list[Phone]:
        if not self._warm:
            await self._warm_up()
        try:
            return [*self._virtual, *(await self._scout.look() if self._scout else ())]
        except PerfowlError:
            if self._virtual:
                return list(self._virtual)
            raise

    def stop(self, cause: str) -> None:
        """Every session takes its cutoff and its drain deadline from this one turn of the loop."""
        self._stopped = True
        self._recovering.cancel()
        for folder in list(self._stoppers):
            self.stop_job(folder, cause)

    def stop_job(self, folder: str, cause: str) -> None:
        if stopper := self._stoppers.get(folder):
            stopper(cause)

    async def record(self, job: Job, emit: Emit) -> Outcome:
        """Whatever goes wrong is this job's outcome, and no other's."""
        sessions_left = job.repeats - job.repeat + 1
        self._guard.phones += 1
        self._guard.sessions_left += sessions_left
        try:
            outcome = await self._record(job, emit)
        except Exception as error:
            outcome = unexpected(error)
        finally:
            self._guard.phones -= 1
            self._guard.sessions_left -= sessions_left
            self._stoppers.pop(job.folder, None)
        return replace(outcome, host=socket.gethostname())

    async def _warm_up(self) -> None:
        """Starts that all waited for the template to load would not be staggered."""
        async with (
            open_spawner({}, template=self._template) as spawner,
            open_crew(spawner, lambda _: None) as crew,
        ):
            await crew.hire(Actor.LINK)
        self._warm = True

    async def _record(self, job: Job, emit: Emit) -> Outcome:
        with trio.CancelScope() as turn:
            self._stoppers[job.folder] = lambda _: turn.cancel()
            if not self._stopped:
                self._last_start = max(self._last_start + job.stagger_s, trio.current_time())
                await trio.sleep_until(self._last_start)
        if self._stopped or turn.cancel_called:
            return NOT_STARTED
        setting = replace(self._virtual.get(job.phone, Setting()), template=self._template, disk=self._guard)
        recording = Recording(job, setting, self._run, self._workload_folder, self._errands, emit)
        self._stoppers[job.folder] = recording.stop
        await recording.record()
        return await recording.assess()

    async def recover_interrupted(self, tell: Callable[[Interrupted], None]) -> None:
        """Beside the recordings. A stop leaves the rest for the next run."""
        with self._recovering:
            for folder in await trio.to_thread.run_sync(interrupted_sessions, self._run.parent):
                target = unused_sibling(folder, "recovered")
                report = f"earlier-runs/{target.relative_to(self._run.parent)}.html"
                try:
                    await self._errands.recover(folder, target)
                    outcome = await self._errands.assess(Assess(str(target), str(self._run), report, None))
                except (PerfowlError, OSError) as error:
                    tell(Interrupted(str(folder), None, Failure("not-recovered", str(error))))
                else:
                    tell(Interrupted(str(folder), outcome.sessions[0], None))


def _allow_descriptors() -> None:
    """Each phone takes dozens, and a process starts with leave for 1,024, or for 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextlib.asynccontextmanager
async def open_host(
    run: Path, workload_folder: Path, virtual: VirtualPhones, *, attached: bool
) -> AsyncIterator[Host]:
    """Without `attached`, the host's own usbmuxd is never asked."""
    _allow_descriptors()
    async with open_template({}) as template, contextlib.AsyncExitStack() as cleanup:
        scout = await cleanup.enter_async_context(open_scout(template)) if attached else None
        yield Host(run, workload_folder, virtual, template, scout)
