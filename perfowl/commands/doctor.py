"""`perfowl doctor`: what is wrong with a phone or this computer, and how to mend it."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfowl.commands import options
from perfowl.commands.status import Status
from perfowl.protocol.commands import Prepare, SelectDevice, checked
from perfowl.protocol.device import parse_tunneld
from perfowl.protocol.errors import InputError, PerfowlError

if TYPE_CHECKING:
    from perfowl.checkup.access import Access
    from perfowl.checkup.findings import Finding
    from perfowl.supervisor.controller import Setting

_OFFER = "The phone has no developer image. Mount one with pymobiledevice3, which may download it?"


def doctor(
    bundle_id: Annotated[
        str | None,
        typer.Argument(metavar="BUNDLE_ID", help="A running app, to sample its sources. Else Settings."),
    ] = None,
    udid: options.Udid = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where sessions will go. Else perfowl-sessions/.")
    ] = None,
    mount: Annotated[
        bool, typer.Option("--mount", help="Mount a missing developer image unasked. It may be downloaded.")
    ] = False,
    image: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Before iOS 17: mount this image, with FILE.signature, if none is."
        ),
    ] = None,
    tunneld: options.Tunneld = None,
    virtual: options.Virtual = None,
    json: options.Json = False,
) -> None:
    """Check that a phone can be recorded, and say how to mend what cannot."""
    from perfowl.checkup.findings import Checkup, first_failure
    from perfowl.checkup.space import check_disk
    from perfowl.commands.running import setting_for
    from perfowl.terminal.checkup import print_checkup
    from perfowl.terminal.output import print_json

    select = options.selection(udid, tunneld, virtual=virtual is not None)
    checked(Prepare(bundle_id=bundle_id))
    files = _image_files(image) if image else None
    with setting_for(virtual, app_running=True) as setting:
        # pymobiledevice3 settles on its home folder when it is imported.
        os.environ.update(setting.environment)
        access = _check_access(udid, tunneld or setting.tunneld, files, mount=mount)
        findings = [*access.findings, *_try_sources(access, setting, select, bundle_id), check_disk(out)]
    checkup = Checkup(first_failure(findings) is None, access.device, findings)
    (print_json if json else print_checkup)(checkup)
    raise typer.Exit(Status.OK if checkup.ready else Status.FAILED)


def _image_files(image: Path) -> tuple[Path, Path]:
    files = image, Path(f"{image}.signature")
    for file in files:
        if not file.is_file():
            raise InputError(
                "bad-image",
                f"{file} is not a file; name a DeveloperDiskImage.dmg with its .signature beside it.",
            )
    return files


def _check_access(
    udid: str | None, tunneld: str | None, files: tuple[Path, Path] | None, *, mount: bool
) -> "Access":
    from perfowl.actors.link.image import mount_image
    from perfowl.checkup.access import Access
    from perfowl.commands.asking import ask_phones

    address = parse_tunneld(tunneld) if tunneld else None
    access = Access(udid, address)
    ask_phones(access.check_cable, None)
    if access.device and access.lacks_image and (mount or files or _agrees_to_mount()):
        try:
            ask_phones(partial(mount_image, access.device.udid, address, files), None)
        except InputError:
            raise
        except PerfowlError as error:
            access.note_failed_mount(error)
        else:
            ask_phones(access.check_cable, None)
    ask_phones(access.check_tunnel, None)
    return access


def _agrees_to_mount() -> bool:
    on_a_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
    return on_a_terminal and typer.confirm(_OFFER, err=True)


def _try_sources(
    access: "Access", setting: "Setting", select: SelectDevice, bundle_id: str | None
) -> list["Finding"]:
    import trio

    from perfowl.checkup.findings import first_failure
    from perfowl.checkup.trial import try_sources, untried
    from perfowl.checkup.watch import Watch
    from perfowl.commands.running import stop_on_signals

    async def main() -> list["Finding"]:
        watch = Watch()
        stop_on_signals(watch.interrupt)
        return await try_sources(setting, select, bundle_id, watch)

    if blocker := first_failure(access.findings):
        return untried(blocker)
    if sys.stderr.isatty():
        print("Trying each source for a few seconds. Scroll on the phone.", file=sys.stderr)
    return trio.run(main)
