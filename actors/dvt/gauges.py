"""Xcode's Energy and NetworkStatistics gauges, which are polled for one pid with the same three calls."""

import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from pymobiledevice3.dtx.ns_types import NSDate

from perfowl.actors.dvt.lifecycle import Lifecycle
from perfowl.actors.instruments import Service, integer, number
from perfowl.actors.source import Feed
from perfowl.protocol.control import AppProcess
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.records import (
    GAUGE_DELTA,
    GAUGE_TIME,
    Failure,
    Field,
    Limitation,
    PreparationState,
    Reading,
)
from perfowl.protocol.sources import Source

ENERGY = "com.apple.xcode.debug-gauge-data-providers.Energy"
NETWORK = "com.apple.xcode.debug-gauge-data-providers.NetworkStatistics"

# Some releases answer for ever with nothing. This many empty answers from the start settle it.
_ENERGY_PROBES = 5
_NO_ENERGY = Failure("no-data", "The phone's energy gauge gives no data for the app.")


class _Answer(NamedTuple):
    host_ns: int
    process: AppProcess | None
    sample: dict[str, Any] | None

    def reading(self, source: Source, fields: dict[str, Field]) -> Reading:
        if self.process is None:
            return Reading(source, self.host_ns, {}, missing="app-not-running")
        return Reading(
            source, self.host_ns, fields, None, self.process.number, None if self.sample else "no-data"
        )


async def _answers(service: Service, lifecycle: Lifecycle, feed: Feed) -> AsyncIterator[_Answer]:
    service.ignore_pushes()
    feed.started()
    sampling: AppProcess | None = None
    wait_s = 0.0
    while await feed.rest(wait_s):
        host_ns, process = time.monotonic_ns(), lifecycle.process
        if process != sampling:
            if sampling:
                await service.call("stopSamplingForPIDs:", {sampling.pid})
            if process:
                # A client that died may have left it on.
                if service.channel.identifier == ENERGY:
                    await service.notify("stopSamplingForPIDs:", {process.pid})
                await service.call("startSamplingForPIDs:", {process.pid})
            sampling = process
        if process:
            reply = await service.call("sampleAttributes:forPIDs:", {}, {process.pid})
            # The key can be a float, and the reply can be nil or about another pid.
            samples = reply.items() if isinstance(reply, dict) else ()
            own = [
                sample for pid, sample in samples if integer(pid) == process.pid and isinstance(sample, dict)
            ]
            if lifecycle.process == process:
                yield _Answer(host_ns, process, own[0] if own else None)
        elif lifecycle.ever_followed:
            yield _Answer(host_ns, None, None)
        wait_s = 1 - (time.monotonic_ns() - host_ns) / SECOND_NS if lifecycle.ever_followed else 0.1
    # The gauges are shared by every client of the phone, so leave nothing running.
    if sampling:
        await service.notify("stopSamplingForPIDs:", {sampling.pid})


async def run_energy(fields: list[str], lifecycle: Lifecycle, service: Service, feed: Feed) -> None:
    """The first reply for a process lacks most of the costs, and so its total is not one."""
    probes_left: int | None = _ENERGY_PROBES
    primed: AppProcess | None = None
    async for answer in _answers(service, lifecycle, feed):
        if answer.sample and primed != answer.process:
            primed, probes_left = answer.process, None
            feed.read(
                Reading(Source.ENERGY, answer.host_ns, {}, None, primed.number if primed else None, "warmup")
            )
            continue
        feed.read(
            answer.reading(Source.ENERGY, {name: number((answer.sample or {}).get(name)) for name in fields})
        )
        if probes_left and answer.process and not (probes_left := probes_left - 1):
            feed.put(Limitation(Source.ENERGY, PreparationState.UNSUPPORTED, _NO_ENERGY))
            return


async def run_network(fields: list[str], lifecycle: Lifecycle, service: Service, feed: Feed) -> None:
    """Each reply holds the sample taken at the poll before, and the first may be another client's."""
    before: _Answer | None = None
    async for answer in _answers(service, lifecycle, feed):
        if answer.process is None:
            feed.read(answer.reading(Source.PROCESS_NETWORK, {}))
        elif before and before.process == answer.process:
            sample = answer.sample or {}
            values: dict[str, Field] = {name: number(sample.get(name)) for name in (*fields, GAUGE_DELTA)}
            taken = sample.get(GAUGE_TIME)
            values[GAUGE_TIME] = number(taken.timestamp if isinstance(taken, NSDate) else taken)
            feed.read(answer._replace(host_ns=before.host_ns).reading(Source.PROCESS_NETWORK, values))
        before = answer
