"""What is attached and what is installed, for a user who has yet to choose."""

import contextlib

import anyio

from perfowl.actors.link import phone
from perfowl.protocol.device import App, AttachedDevice, Device
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.records import Failure


async def survey(known: tuple[str, ...] = ()) -> list[AttachedDevice]:
    found = {udid: AttachedDevice(udid, None, None, None, None, None) for udid in known}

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
            found[udid] = AttachedDevice(udid, device.name, device.model, device.ios, device.origin, problem)
        else:
            found[udid] = AttachedDevice(udid, None, None, None, None, problem)

    udids = await phone.attached_udids()
    async with anyio.create_task_group() as tasks:
        for udid in udids:
            if udid not in known:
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
