"""What is attached and what is installed, for a user who has yet to choose."""

import contextlib

import anyio

from perfowl.actors.link import phone
from perfowl.protocol.device import App, Device, Origin
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.records import Failure
from perfowl.protocol.values import Value


class Attached(Value, frozen=True):
    """A phone that did not answer has only its id and its problem."""

    udid: str
    name: str | None
    model: str | None
    ios: str | None
    origin: Origin | None
    problem: Failure | None


async def survey() -> list[Attached]:
    found: dict[str, Attached] = {}

    async def look(udid: str) -> None:
        device: Device | None = None
        problem = None
        async with contextlib.AsyncExitStack() as cleanup:
            try:
                device, lockdown = await phone.open_lockdown(udid, cleanup)
                phone.require_trust(lockdown)
                await phone.require_developer_mode(device, lockdown)
                await phone.require_developer_image(device, lockdown)
            except PerfowlError as error:
                problem = Failure(error.code, error.sentence)
        if device:
            found[udid] = Attached(udid, device.name, device.model, device.ios, device.origin, problem)
        else:
            found[udid] = Attached(udid, None, None, None, None, problem)

    udids = await phone.attached_udids()
    async with anyio.create_task_group() as tasks:
        for udid in udids:
            tasks.start_soon(look, udid)
    return [found[udid] for udid in sorted(found)]


async def list_apps(udid: str | None, tunneld: tuple[str, int] | None) -> list[App]:
    """This needs neither Developer Mode nor a tunnel."""
    async with contextlib.AsyncExitStack() as cleanup:
        if tunneld:
            return await phone.installed_apps((await phone.reach(udid, tunneld, cleanup)).services)
        _, lockdown = await phone.open_lockdown(udid, cleanup)
        phone.require_trust(lockdown)
        return await phone.installed_apps(lockdown)
