"""A rig from its first phone to its summary, and a cluster's worker from its start to its stop."""

import contextlib
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path

import trio

from perfowl.commands.running import stop_on_signals
from perfowl.protocol.errors import innermost
from perfowl.protocol.status import worst
from perfowl.rig.file import RigFile
from perfowl.rig.host import Host, Interrupted, VirtualPhones, open_host
from perfowl.rig.jobs import Site
from perfowl.rig.news import News, Summary
from perfowl.rig.night import Night
from perfowl.rig.summary import write_summary

Tell = Callable[[News], None]


def open_own_site(
    rig: RigFile, home: Path, run: Path, virtual: VirtualPhones
) -> contextlib.AbstractAsyncContextManager[Site]:
    return open_host(run, home, virtual, attached=any(not entry.virtual for entry in rig.entries))


async def run_rig(
    rig: RigFile,
    budget: bytes | None,
    owners: Mapping[str, int],
    opening: contextlib.AbstractAsyncContextManager[Site],
    run: Path,
    tell: Tell,
) -> Summary:
    started_at, began = datetime.now(UTC).isoformat(timespec="seconds"), time.monotonic()
    stop_causes: list[str] = []
    interrupted: list[Interrupted] = []

    def stop(cause: str) -> None:
        stop_causes.append(cause)
        night.stop(cause)

    def on_interrupted(old: Interrupted) -> None:
        interrupted.append(old)
        tell(old)

    try:
        async with opening as site, trio.open_nursery() as nursery:
            night = Night(rig, budget, owners, site, tell)
            stop_on_signals(stop)
            if isinstance(site, Host):
                nursery.start_soon(site.recover_interrupted, on_interrupted)
            results = await night.run()
    except BaseExceptionGroup as group:
        raise innermost(group) from None
    summary = Summary(
        status=worst(result.outcome.status for result in results),
        folder=str(run),
        started_at=started_at,
        seconds=round(time.monotonic() - began, 3),
        stop_cause=next(iter(stop_causes), None),
        results=sorted(results, key=lambda result: (result.device_name, result.repeat or 0)),
        interrupted=interrupted,
    )
    write_summary(summary)
    return summary


async def run_worker(
    name: str, scheduler: str, listen: tuple[str, int], run: Path, virtual: VirtualPhones, tell: Tell
) -> None:
    from perfowl.rig.station import Station

    try:
        async with (
            open_host(run, Path.cwd(), virtual, attached=not virtual) as host,
            trio.open_nursery() as nursery,
        ):
            station = Station(name, host, run, tell)
            stop_on_signals(station.stop)
            nursery.start_soon(host.recover_interrupted, tell)
            await station.serve(scheduler, listen)
    except BaseExceptionGroup as group:
        raise innermost(group) from None
