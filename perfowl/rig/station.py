"""A host's side of a cluster: a Dask worker that offers its phones as resources and records the jobs it is sent."""

import asyncio
import logging
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import distributed
import msgspec
import trio
from anyio.from_thread import BlockingPortal, start_blocking_portal
from msgspec.structs import replace

from perfowl.protocol import events
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.status import Status
from perfowl.protocol.values import Failure
from perfowl.rig.file import MOST_PHONES
from perfowl.rig.host import Host
from perfowl.rig.jobs import NOT_STARTED, Job, Phone, failed
from perfowl.rig.news import DeviceEvent, DeviceFound, News, WorkerReady

# The outcome as JSON, and each HTML report by the path that the outcome gives it.
Parcel = tuple[bytes, dict[str, bytes]]

_LOOK_S = 1.0
_HAND_OVER_S = 15
_LEAVING = (distributed.Status.closing, distributed.Status.closed, distributed.Status.failed)


def resource_of(phone: Phone) -> str:
    return f"phone:{phone.udid}:{phone.model or ''}:{phone.ios or ''}"


def phone_of(resource: str) -> Phone | None:
    match resource.split(":"):
        case ["phone", udid, model, ios]:
            return Phone(udid, model or None, ios or None)
    return None


def scheduler_address(typed: str, role: str) -> str:
    """A port alone is on loopback. Dask's TLS settings for that role are tried here, where a fault is plain."""
    found = re.fullmatch(r"(?:(tcp|tls)://)?(?:([\w.-]+|\[[0-9a-fA-F:]+\]):)?([0-9]{1,5})", typed, re.ASCII)
    if not found or not 0 < int(found[3]) < 65536:
        raise InputError(
            "bad-address", f"{typed!r} is not a scheduler's address; write it like tls://lab:8786."
        )
    remedy = (
        f"set `ca-file`, `{role}.cert` and `{role}.key` under `distributed.comm.tls` in Dask's configuration"
    )
    try:
        security: Any = distributed.Security()  # type: ignore[no-untyped-call]
        context = security.get_connection_args(role)["ssl_context"]
    except (OSError, ValueError) as error:
        raise InputError("bad-tls", f"Dask's TLS files cannot be used ({error}); {remedy}.") from error
    scheme = found[1] or ("tls" if security.require_encryption else "tcp")
    if scheme == "tls" and context is None:
        raise InputError("bad-tls", f"Dask has no certificate for TLS; {remedy}.")
    if scheme == "tcp" and security.require_encryption:
        raise InputError(
            "bad-tls", "Dask's configuration requires encryption; write the address with tls://."
        )
    return f"{scheme}://{found[2] or '127.0.0.1'}:{found[3]}"


def unreachable(address: str, error: BaseException) -> PerfowlError:
    return PerfowlError(
        "no-scheduler",
        f"No scheduler can be reached at {address} ({str(error.__cause__ or error).rpartition('>: ')[2].rstrip('.')}); "
        "start `dask scheduler`, and check the address and the TLS settings.",
    )


def run_job(worker_name: str, topic: str, job: bytes) -> Parcel:
    """The Dask task."""
    station: Station = distributed.get_worker().extensions["perfowl"]
    return trio.from_thread.run(
        station.record, worker_name, topic, msgspec.json.decode(job, type=Job), trio_token=station.token
    )


async def withdraw_job(folder: str, cause: str | None, dask_worker: Any) -> bool:
    """Run on a worker. Returns whether the job had begun; if not, it never will. With a cause, it is stopped."""
    station: Station = dask_worker.extensions["perfowl"]
    withdraw = partial(station.withdraw, folder, cause)
    return await asyncio.to_thread(lambda: trio.from_thread.run_sync(withdraw, trio_token=station.token))


class Station:
    """Dask has an asyncio loop in a thread. The phones stay with trio, as they are on one host."""

    _worker: Any

    def __init__(self, name: str, host: Host, run: Path, tell: Callable[[News], None]) -> None:
        self.token = trio.lowlevel.current_trio_token()
        self._name = name
        self._host = host
        self._run = run
        self._tell = tell
        self._begun: dict[str, bool] = {}
        self._running = 0
        self._stop_cause: str | None = None
        self._serving = trio.CancelScope()

    def stop(self, cause: str) -> None:
        self._stop_cause = self._stop_cause or cause
        self._serving.cancel()
        self._host.stop(cause)

    def withdraw(self, folder: str, cause: str | None) -> bool:
        if cause:
            self._host.stop_job(folder, cause)
        return self._begun.setdefault(folder, False)

    async def record(self, worker_name: str, topic: str, job: Job) -> Parcel:
        # Dask runs a lost task again, on any worker that comes back at the same address.
        if worker_name != self._name or self._begun.get(job.folder):
            outcome = failed("worker-lost", "The worker that had this job was lost, and no job is run twice.")
        elif job.folder in self._begun:
            outcome = NOT_STARTED
        else:
            self._begun[job.folder] = True
            self._running += 1
            try:
                outcome = await self._host.record(job, self._relay(topic, job))
            finally:
                self._running -= 1
            if self._stop_cause:
                cause = Failure(
                    "worker-stopped", f"The worker {self._name} was stopped ({self._stop_cause})."
                )
                outcome = replace(outcome, status=Status.FAILED, causes=[cause, *outcome.causes])
        reports = [saved.report for saved in outcome.sessions if saved.report]
        return msgspec.json.encode(outcome), {
            path: await trio.Path(self._run, path).read_bytes() for path in reports
        }

    async def serve(self, scheduler: str, listen: tuple[str, int]) -> None:
        """Returns after a stop. Whatever ends it, each recording is first drained and sealed."""
        logging.getLogger("distributed").setLevel(logging.ERROR)
        with start_blocking_portal("asyncio") as portal:
            joining = portal.start_task_soon(self._join, scheduler, listen)
            with self._serving:
                while not joining.done():  # noqa: ASYNC110
                    await trio.sleep(0.05)
                joining.result()
                self._tell(WorkerReady(self._name, self._worker.address, str(self._run)))
                await self._offer_phones(portal)
                self.stop("scheduler-lost")
            if not joining.cancel() and not joining.exception():
                await self._leave(portal)
        if self._stop_cause == "scheduler-lost":
            raise PerfowlError(
                "no-scheduler", f"The scheduler at {scheduler} was lost; every session has been ended."
            )

    async def _join(self, scheduler: str, listen: tuple[str, int]) -> None:
        try:
            self._worker = distributed.Worker(
                scheduler,
                name=self._name,
                host=listen[0],
                port=listen[1],
                dashboard_address="127.0.0.1:0",
                # A job's thread only waits, and a paused worker would start no job.
                nthreads=MOST_PHONES,
                memory_limit=0,
                death_timeout=60,
            )
            self._worker.extensions["perfowl"] = self
            await self._worker
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            raise unreachable(scheduler, error) from error

    async def _offer_phones(self, portal: BlockingPortal) -> None:
        """Until the scheduler is lost. Dask cannot take a resource back, so an absent phone's is 0."""
        offered: dict[str, int] = {}
        while self._worker.status not in _LEAVING:
            try:
                phones = await self._host.phones()
            except PerfowlError:
                phones = []
            now = dict.fromkeys(offered, 0) | {resource_of(phone): 1 for phone in phones}
            if now != offered:
                try:
                    offer = partial(self._worker.set_resources, **now)
                    await trio.to_thread.run_sync(portal.call, offer, abandon_on_cancel=True)
                except OSError:
                    now = offered
                for phone in phones:
                    if now.get(resource_of(phone)) and not offered.get(resource_of(phone)):
                        self._tell(DeviceFound(phone.udid, phone.udid, phone.model, phone.ios, 0))
                offered = now
            await trio.sleep(_LOOK_S)

    async def _leave(self, portal: BlockingPortal) -> None:
        while self._running:  # noqa: ASYNC110
            await trio.sleep(0.1)
        # A result stays on the worker until the rig has fetched it.
        with trio.move_on_after(_HAND_OVER_S):
            while self._worker.state.tasks and self._worker.status not in _LEAVING:  # noqa: ASYNC110
                await trio.sleep(0.1)
        await trio.to_thread.run_sync(portal.call, partial(self._worker.close, executor_wait=False))

    def _relay(self, topic: str, job: Job) -> Callable[[events.Event], None]:
        """Every snapshot goes on: one comes only when something changed, so the next may be long in coming."""

        def emit(event: events.Event) -> None:
            self._tell(DeviceEvent(job.name, job.phone.udid, job.repeat, event))
            self._worker.log_event(topic, [job.folder, msgspec.json.encode(event)])

        return emit
