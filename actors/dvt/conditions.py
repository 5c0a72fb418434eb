"""`ConditionInducer`: a slow network or a hot phone. A condition lasts only while this connection does."""

import time

import anyio

from perfowl.actors.instruments import SERVICES, Instruments
from perfowl.actors.outbox import Outbox
from perfowl.protocol.device import Condition
from perfowl.protocol.records import ConditionChanged

_CHANNEL = SERVICES + "ConditionInducer"


def _tables(found: object) -> list[dict[str, object]]:
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


async def offered_conditions(instruments: Instruments) -> list[Condition]:
    """Those that the phone marks as destructive or as Apple's own are left out."""
    groups = await (await instruments.open(_CHANNEL)).call("availableConditionInducers")
    return [
        Condition(
            str(profile["identifier"]), str(group["identifier"]), str(profile.get("name") or "") or None
        )
        for group in _tables(groups)
        if "identifier" in group and not group.get("isDestructive") and not group.get("isInternal")
        for profile in _tables(group.get("profiles"))
        if "identifier" in profile
    ]


class Conditions:
    def __init__(self, instruments: Instruments, outbox: Outbox) -> None:
        self._instruments = instruments
        self._outbox = outbox
        self._active: Condition | None = None
        self._changing = anyio.Lock()

    async def set(self, condition: Condition | None) -> None:
        async with self._changing:
            if condition == self._active:
                return
            inducer = await self._instruments.open(_CHANNEL)
            # The phone refuses a second condition while one is active.
            if self._active:
                await inducer.call("disableActiveCondition")
                self._changed(None)
            if condition:
                await inducer.call(
                    "enableConditionWithIdentifier:profileIdentifier:", condition.group, condition.id
                )
                self._changed(condition)

    def _changed(self, condition: Condition | None) -> None:
        self._active = condition
        self._outbox.put(ConditionChanged(time.monotonic_ns(), condition.id if condition else None))
