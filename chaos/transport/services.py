"""The services that lockdown and RSD both offer: apps, the developer image, the battery, crash reports."""

import asyncio
import functools

import msgspec

from perfowl.chaos.phone import Phone
from perfowl.chaos.transport.afc import serve_crash_files
from perfowl.chaos.transport.connections import Handler
from perfowl.chaos.transport.image_mounter import serve_image_mounter
from perfowl.chaos.transport.plists import Plist, requests, send_plist

_APPS_PER_PAGE = 20
_BATTERY_ENTRIES = {"IOPMPowerSource", "AppleSmartBattery"}


def plain_services(phone: Phone) -> dict[str, Handler]:
    """By their lockdown names. None needs the developer image."""
    return {
        "com.apple.mobile.installation_proxy": functools.partial(_serve_apps, phone),
        "com.apple.mobile.mobile_image_mounter": functools.partial(serve_image_mounter, phone),
        "com.apple.mobile.diagnostics_relay": functools.partial(_serve_diagnostics, phone),
        "com.apple.crashreportmover": _serve_crash_mover,
        "com.apple.crashreportcopymobile": functools.partial(serve_crash_files, phone),
    }


class _AppOptions(msgspec.Struct, frozen=True, rename="pascal"):
    application_type: str = "Any"
    bundle_ids: str | list[str] | None = msgspec.field(name="BundleIDs", default=None)
    return_attributes: list[str] | None = None


class _AppRequest(msgspec.Struct, frozen=True, rename="pascal"):
    command: str
    client_options: _AppOptions = _AppOptions()


async def _serve_apps(phone: Phone, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async for request in requests(reader, _AppRequest):
        apps = _select_apps(phone, request.client_options)
        if request.command == "Lookup":
            await send_plist(writer, {"LookupResult": apps, "Status": "Complete"})
        elif request.command == "Browse":
            listed = list(apps.values())
            for index in range(0, len(listed), _APPS_PER_PAGE):
                page = listed[index : index + _APPS_PER_PAGE]
                position = {"CurrentIndex": index, "CurrentAmount": len(page), "Total": len(listed)}
                await send_plist(writer, {"Status": "BrowsingApplications", "CurrentList": page} | position)
            await send_plist(writer, {"Status": "Complete"})
        else:
            await send_plist(writer, {"Error": "UnknownCommand"})


def _select_apps(phone: Phone, options: _AppOptions) -> dict[str, Plist]:
    wanted = [options.bundle_ids] if isinstance(options.bundle_ids, str) else options.bundle_ids
    attributes = options.return_attributes
    return {
        app["CFBundleIdentifier"]: {key: app[key] for key in attributes or app if key in app}
        for app in phone.installed_apps()
        if options.application_type in ("Any", app["ApplicationType"])
        and (wanted is None or app["CFBundleIdentifier"] in wanted)
    }


class _DiagnosticsRequest(msgspec.Struct, frozen=True, rename="pascal"):
    request: str
    entry_class: str = ""
    entry_name: str = ""


async def _serve_diagnostics(
    phone: Phone, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async for request in requests(reader, _DiagnosticsRequest):
        reply: Plist = {"Status": "Success"}
        if request.request not in ("IORegistry", "Goodbye"):
            reply = {"Status": "UnknownRequest"}
        elif {request.entry_class, request.entry_name} & _BATTERY_ENTRIES:
            battery = phone.battery_registry()
            if battery is not None:
                reply["Diagnostics"] = {"IORegistry": battery}
        await send_plist(writer, reply)
        if request.request == "Goodbye":
            return


async def _serve_crash_mover(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Says that the reports are in place, and hangs up."""
    writer.write(b"ping\0")
    await writer.drain()
