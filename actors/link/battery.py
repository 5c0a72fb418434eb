"""The battery, from the diagnostics relay. Its gauge refreshes about every 20 s, and a repeat is no sample."""

import time
from typing import Any

from pymobiledevice3.lockdown_service_provider import LockdownServiceProvider
from pymobiledevice3.services.diagnostics import DiagnosticsService

from perfowl.actors.device_errors import device_call
from perfowl.actors.instruments import number
from perfowl.actors.source import Feed
from perfowl.protocol.records import EXTERNAL_SUPPLY, Failure, Field, Limitation, PreparationState, Reading
from perfowl.protocol.sources import Source

# More often than the gauge, so that a change of supply is dated closely.
_POLL_S = 2
_NO_ENTRY = Failure("no-battery-entry", "The phone's registry has no power source.")


def read_fields(entry: dict[str, Any], names: list[str]) -> dict[str, Field]:
    """A dot in a name goes into a nested dictionary."""
    fields: dict[str, Field] = {}
    for name in (*names, EXTERNAL_SUPPLY, "UpdateTime"):
        value: object = entry
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        fields[name] = number(value)
    return fields


async def run(names: list[str], services: LockdownServiceProvider, feed: Feed) -> None:
    relay = DiagnosticsService(services)
    last: dict[str, Field] | None = None
    feed.started()
    try:
        while True:
            with device_call("the battery query"):
                entry = await relay.get_battery()
            if not entry and last is None:
                feed.put(Limitation(Source.BATTERY, PreparationState.UNSUPPORTED, _NO_ENTRY))
                return
            fields = read_fields(entry, names) if entry else {}
            # Without its update time, a repeat cannot be told from a steady reading.
            if fields != last or not fields.get("UpdateTime"):
                missing = None if entry else _NO_ENTRY.reason
                feed.read(Reading(Source.BATTERY, time.monotonic_ns(), fields, missing=missing))
            last = fields
            if not await feed.rest(_POLL_S):
                return
    finally:
        with device_call("closing the battery query"):
            await relay.close()
