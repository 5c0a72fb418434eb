"""One job on this host: a run of its phone, with the workload beside it, and then the assessment."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import trio
from msgspec.structs import replace

from perfowl.commands.status import status_of
from perfowl.protocol import commands, events
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.status import Status, worst
from perfowl.protocol.values import Failure
from perfowl.rig.errands import Assess, Errands
from perfowl.rig.jobs import Job, Outcome
from perfowl.rig.workload import run_workload
from perfowl.run import Run
from perfowl.supervisor.controller import Setting
from perfowl.supervisor.crew import Emit


def _needs_tunneld(ios: str | None) -> bool:
    return (ios or "").split(".")[:2] in (["17"], *(["17", minor] for minor in "0123"))


def _part_number(folder: str) -> int:
    """A part may be recovered only after the next has been saved."""
    found = re.search(r"-part([0-9]+)", Path(folder).name)
    return int(found[1]) if found else 1


class Recording:
    _nursery: trio.Nursery

    def __init__(
        self,
        job: Job,
        setting: Setting,
        run_folder: Path,
        workload_folder: Path,
        errands: Errands,
        emit: Emit,
    ) -> None:
        self._job = job
        self._setting = setting
        self._run_folder = run_folder
        self._workload_folder = workload_folder
        self._errands = errands
        self._emit = emit
        tunneld = job.tunneld if _needs_tunneld(job.phone.ios) and not setting.tunneld else None
        select = commands.SelectDevice(udid=job.phone.udid, tunneld=tunneld, wait_s=job.wait_s)
        start = replace(job.start, out=str(run_folder / job.folder))
        self._run = Run(setting, select, job.prepare, start, self._on_event, errands.recover)
        self.stop: Callable[[str], None] = self._run.stop
        self._folder = self._app = ""
        self._session_over = trio.Event()
        self._saved: list[str] = []
        self._obstacle: Failure | None = None
        self._statuses: list[Status] = []
        self._causes: list[Failure] = []

    async def record(self) -> None:
        async with trio.open_nursery() as self._nursery:
            try:
                await self._run.run()
            except PerfowlError as error:
                self._blame(status_of(error), Failure(error.code, error.sentence))
                if self._obstacle and not self._folder and self._obstacle.reason != error.code:
                    self._causes.append(self._obstacle)
            finally:
                self._session_over.set()

    async def assess(self) -> Outcome:
        sessions, checks = [], []
        for folder in sorted(self._saved, key=_part_number):
            report = f"{Path(folder).relative_to(self._run_folder)}.html"
            try:
                part = await self._errands.assess(
                    Assess(folder, str(self._run_folder), report, self._job.budget)
                )
            except PerfowlError as error:
                self._blame(Status.FAILED, Failure(error.code, error.sentence))
            else:
                self._blame(part.status, *part.causes)
                sessions += part.sessions
                checks += part.checks
        causes = list(dict.fromkeys(self._causes))
        return Outcome(status=worst(self._statuses), causes=causes, sessions=sessions, checks=checks)

    def _blame(self, status: Status, *causes: Failure) -> None:
        self._statuses.append(status)
        self._causes += causes

    def _is_cut_short(self, cause: str) -> bool:
        return self._job.start.duration_s is not None and cause not in ("duration", "app-exit")

    def _on_event(self, event: events.Event) -> None:
        match event:
            case events.AppReady():
                self._app, self._obstacle = event.app.bundle_id, None
            case events.Diagnostic() if not self._folder:
                self._obstacle = Failure(event.reason, event.message.removesuffix(" Waiting."))
            case events.StartAccepted():
                self._folder, self._session_over = event.folder, trio.Event()
            case events.Recording() if self._job.workload:
                self._nursery.start_soon(self._drive, self._job.workload, self._folder, self._session_over)
            case events.Stopping() | events.Error():
                self._session_over.set()
                if isinstance(event, events.Stopping) and event.cause == "disk-full":
                    self._blame(
                        Status.PARTIAL, Failure("disk-full", "It stopped early, since the disk is full.")
                    )
                elif isinstance(event, events.Stopping) and self._is_cut_short(event.cause):
                    self._causes.append(
                        Failure("stopped-early", "It was stopped before its duration was over.")
                    )
            case events.SessionSaved():
                self._saved.append(event.folder)
            case events.SessionRecovered():
                self._saved.append(event.recovered_folder)
        self._emit(event)

    async def _drive(self, command: tuple[str, ...], folder: str, over: trio.Event) -> None:
        """Each part of a poisoned run starts the workload anew, since it has a folder of its own."""
        log = Path(f"{folder}-workload.log")
        if failure := await run_workload(
            command, self._workload_folder, self._environment(folder), log, over
        ):
            self._blame(Status.FAILED, failure)
            self._emit(events.Diagnostic(failure.reason, failure.sentence))
        if not over.is_set() and self._job.start.duration_s is None:
            self.stop("workload-ended")

    def _environment(self, folder: str) -> Mapping[str, str]:
        job, usbmux = self._job, self._setting.environment.get("USBMUXD_SOCKET_ADDRESS")
        return {
            "PERFOWL_SESSION": folder,
            "PERFOWL_DEVICE": job.name,
            "PERFOWL_UDID": job.phone.udid,
            "PERFOWL_MODEL": job.phone.model or "",
            "PERFOWL_IOS": job.phone.ios or "",
            "PERFOWL_APP": self._app,
            "PERFOWL_REPEAT": str(job.repeat),
            **({"USBMUXD_SOCKET_ADDRESS": usbmux} if usbmux else {}),
        }
