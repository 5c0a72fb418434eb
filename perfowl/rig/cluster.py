"""A Dask cluster as a site for jobs. Each job is one task, tied to the one worker that offers its phone."""

import contextlib
import logging
import math
import secrets
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import distributed
import msgspec
import trio
from msgspec.structs import replace

from perfowl.protocol import events
from perfowl.protocol.errors import innermost
from perfowl.rig.jobs import NOT_STARTED, Job, Outcome, Phone, failed
from perfowl.rig.station import Parcel, phone_of, resource_of, run_job, unreachable, withdraw_job
from perfowl.store.files import publish
from perfowl.supervisor.crew import Emit

T = TypeVar("T")

_LOOK_S = 0.5
_CONNECT_S = 20
# However short the rig's `wait`, Dask needs a moment to start a task.
_SHORTEST_QUEUE_S = 30

_decode_event = msgspec.json.Decoder(events.Event).decode


class _Offer(NamedTuple):
    """`name` is new at each start of a worker, and `address` need not be."""

    phone: Phone
    name: str
    address: str


async def _in_thread(call: Callable[[], T]) -> T:
    """Dask's calls block for as long as a peer is silent."""
    return await trio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=trio.CapacityLimiter(math.inf))


class Cluster:
    def __init__(self, client: Any, run: Path) -> None:
        self._client = client
        self._run = run
        self._token = trio.lowlevel.current_trio_token()
        self._id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
        self.topic = f"perfowl-{self._id}"
        self._offers: dict[str, _Offer] = {}
        self._workers: set[str] = set()
        self._gone: set[str] = set()
        self._emits: dict[str, Emit] = {}
        self._stop_cause: str | None = None
        self._stopped = trio.Event()

    async def phones(self) -> list[Phone]:
        return [offer.phone for offer in self._offers.values()]

    def stop(self, cause: str) -> None:
        self._stop_cause = self._stop_cause or cause
        self._stopped.set()

    async def watch(self, task_status: trio.TaskStatus[None]) -> None:
        await self._look()
        task_status.started()
        while True:
            await trio.sleep(_LOOK_S)
            await self._look()

    def on_logged(self, logged: tuple[float, Any]) -> None:
        """Called in Dask's thread."""
        folder, event = logged[1]
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._emits.get(folder, lambda _: None), _decode_event(event))

    async def record(self, job: Job, emit: Emit) -> Outcome:
        with trio.move_on_after(job.wait_s):
            while job.phone.udid not in self._offers and not self._stop_cause:  # noqa: ASYNC110
                await trio.sleep(_LOOK_S)
        if self._stop_cause:
            return NOT_STARTED
        if (offer := self._offers.get(job.phone.udid)) is None:
            return failed("no-device", f"No worker offered the phone within {job.wait_s:g} s.")
        sent = replace(job, folder=f"{self._id}-{job.folder}")
        self._emits[sent.folder] = emit
        future = self._client.submit(
            run_job,
            offer.name,
            self.topic,
            msgspec.json.encode(sent),
            key=f"perfowl-{sent.folder}",
            workers=[offer.address],
            allow_other_workers=False,
            resources={resource_of(offer.phone): 1},
            retries=0,
        )
        try:
            ending = await self._await_ending(future, sent, offer)
        finally:
            # Or the scheduler would keep the task of a lost worker, to run it again.
            future.release()
        if not isinstance(ending, Outcome):
            ending = await _in_thread(partial(self._unpack, ending, job))
        # The next repeat waits for a worker that can take it, whatever the scheduler still lists.
        if any(cause.reason in ("worker-lost", "worker-stopped") for cause in ending.causes):
            self._gone.add(offer.name)
            self._offers = {udid: o for udid, o in self._offers.items() if o.name != offer.name}
        return replace(ending, host=offer.name)

    async def _await_ending(self, future: Any, job: Job, offer: _Offer) -> Parcel | Outcome:
        lost = failed(
            "worker-lost",
            f"Contact with the worker {offer.name} was lost, and the job is not run again. What it recorded is in "
            f"{job.folder} on that host: sealed, or recovered when the worker next starts.",
        )
        endings: list[Parcel | Outcome] = []

        def end(ending: Parcel | Outcome) -> None:
            endings.append(ending)
            first.cancel_scope.cancel()

        async def fetch() -> None:
            try:
                end(await _in_thread(future.result))
            except (distributed.KilledWorker, distributed.CancelledError, OSError):
                end(lost)

        async def notice_loss() -> None:
            while offer.name in self._workers:  # noqa: ASYNC110
                await trio.sleep(_LOOK_S)
            end(lost)

        async def withdraw() -> None:
            with trio.move_on_after(max(job.wait_s, _SHORTEST_QUEUE_S)):
                await self._stopped.wait()
            if not self._stop_cause and not await self._withdraw(job, offer, None):
                return end(failed("phone-busy", f"Another rig's job has the phone on {offer.name}."))
            await self._stopped.wait()
            return None if await self._withdraw(job, offer, self._stop_cause) else end(NOT_STARTED)

        async with trio.open_nursery() as first:
            for way in (fetch, notice_loss, withdraw):
                first.start_soon(way)
        return endings[0]

    async def _withdraw(self, job: Job, offer: _Offer, cause: str | None) -> bool:
        """Tries until the worker answers, or is known to be lost."""
        call = partial(
            self._client.run, withdraw_job, job.folder, cause, workers=[offer.address], on_error="ignore"
        )
        while True:
            with contextlib.suppress(OSError, RuntimeError, KeyError):
                return bool((await _in_thread(call))[offer.address])
            await trio.sleep(_LOOK_S)

    def _unpack(self, parcel: Parcel, job: Job) -> Outcome:
        outcome, sessions = msgspec.json.decode(parcel[0], type=Outcome), []
        for saved in outcome.sessions:
            if saved.report:
                path = Path(job.folder).with_name(Path(saved.report).name)
                (self._run / path.parent).mkdir(exist_ok=True)
                publish(self._run, str(path), parcel[1][saved.report])
                saved = replace(saved, report=str(path))
            sessions.append(saved)
        return replace(outcome, sessions=sessions)

    async def _look(self) -> None:
        client, workers = self._client, {}
        if client.status == "running":
            try:
                workers = (await _in_thread(lambda: client.sync(client.scheduler.identity, n_workers=-1)))[
                    "workers"
                ]
            except (OSError, RuntimeError, AttributeError):
                return
        self._workers = {worker["name"] for worker in workers.values()}
        self._offers = {
            phone.udid: _Offer(phone, worker["name"], address)
            for address, worker in workers.items()
            for resource, amount in worker["resources"].items()
            if amount and worker["name"] not in self._gone and (phone := phone_of(resource))
        }


@contextlib.asynccontextmanager
async def open_cluster(address: str, run: Path) -> AsyncIterator[Cluster]:
    """Dask reads its TLS settings from its own configuration."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = await _in_thread(
            partial(distributed.Client, address, timeout=_CONNECT_S, set_as_default=False)
        )
    except (OSError, RuntimeError, ValueError, TypeError) as error:
        raise unreachable(address, error) from error
    try:
        cluster = Cluster(client, run)
        await _in_thread(partial(client.subscribe_topic, cluster.topic, cluster.on_logged))
        async with trio.open_nursery() as nursery:
            await nursery.start(cluster.watch)
            yield cluster
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise innermost(group) from None
    finally:
        with contextlib.suppress(OSError):
            await _in_thread(partial(client.close, timeout=5))
