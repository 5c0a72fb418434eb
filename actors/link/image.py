"""Mounting the developer image. pymobiledevice3 finds, fetches and signs it."""

import asyncio
import contextlib
from pathlib import Path

import anyio
import anyio.to_thread
from pymobiledevice3 import exceptions as pmd
from pymobiledevice3.services.mobile_image_mounter import (
    DeveloperDiskImageMounter,
    auto_mount,
    uses_personalized_image,
)

from perfowl.actors.link import phone
from perfowl.protocol.errors import InputError, PerfowlError

_MOUNT_S = 600
_CAUSE_LENGTH = 200


async def mount_image(udid: str, tunneld: tuple[str, int] | None, files: tuple[Path, Path] | None) -> None:
    """`files` are an image and its signature. Without them, one that is not in the cache is downloaded."""
    # The download blocks its loop and has no timeout, so the deadline is kept from another thread.
    with anyio.move_on_after(_MOUNT_S):
        return await anyio.to_thread.run_sync(
            asyncio.run, _mount(udid, tunneld, files), abandon_on_cancel=True
        )
    raise PerfowlError(
        "mount-failed",
        f"The developer image was not mounted in {_MOUNT_S // 60} minutes; check that this computer is online.",
    )


async def _mount(udid: str, tunneld: tuple[str, int] | None, files: tuple[Path, Path] | None) -> None:
    async with contextlib.AsyncExitStack() as cleanup:
        device, lockdown = await phone.open_lockdown(udid, cleanup)
        if files and uses_personalized_image(lockdown):
            raise InputError(
                "bad-image",
                f"Apple signs an image of iOS {device.ios} for each phone; use --mount, not --image.",
            )
        try:
            with contextlib.suppress(pmd.AlreadyMountedError):
                if files:
                    async with DeveloperDiskImageMounter(lockdown) as mounter:
                        return await mounter.mount(*files)
                try:
                    await auto_mount(lockdown)
                except pmd.RSDRequiredError:
                    # From iOS 27 the image is a cryptex, which goes through the tunnel.
                    await auto_mount((await phone.reach(udid, tunneld, cleanup)).services)
        except PerfowlError:
            raise
        # The download, Apple's signing server and the phone each fail with errors of their own.
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0][:_CAUSE_LENGTH].rstrip(":. ")
            raise PerfowlError(
                "mount-failed",
                f"The developer image could not be mounted ({cause}); unlock the phone, check that the image "
                "suits it or that this computer is online, and try again.",
            ) from error
