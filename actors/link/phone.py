"""Finding a phone and reaching its services: usbmux up to iOS 16, our own tunnel from 17.4, or a tunneld."""

import asyncio
import contextlib
import difflib
import os
import plistlib
import urllib.request
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.parsers.expat import ExpatError

from pymobiledevice3 import exceptions as pmd
from pymobiledevice3 import usbmux
from pymobiledevice3.lockdown import LockdownClient, create_using_usbmux
from pymobiledevice3.lockdown_service_provider import LockdownServiceProvider
from pymobiledevice3.remote.userspace_tunnel import UserspaceRsdTunnel
from pymobiledevice3.service_connection import ServiceConnection
from pymobiledevice3.services.diagnostics import DiagnosticsService
from pymobiledevice3.services.dvt.instruments.dvt_provider import DvtProvider
from pymobiledevice3.services.installation_proxy import InstallationProxyService
from pymobiledevice3.services.mobile_image_mounter import MobileImageMounterService
from pymobiledevice3.tunneld.api import get_tunneld_device_by_udid, get_tunneld_tunnels

from perfowl.actors.device_errors import device_call, untrusted
from perfowl.protocol.device import App, Device, Origin, Route, same_id
from perfowl.protocol.errors import InputError, PerfowlError, no_phone

_OLDEST_IOS = (15,)
_TUNNEL_ANSWER_S = 20
_APP_KEYS = [
    "CFBundleIdentifier",
    "CFBundleDisplayName",
    "CFBundleName",
    "CFBundleExecutable",
    "CFBundleShortVersionString",
    "CFBundleVersion",
    "ApplicationType",
]


class Phone(NamedTuple):
    device: Device
    services: LockdownServiceProvider


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _version(ios: str) -> tuple[int, ...]:
    return tuple(int(part) for part in ios.split(".") if part.isdecimal())


async def attached_udids() -> list[str]:
    with device_call("the device list"):
        try:
            devices = await usbmux.list_devices()
        except (pmd.ConnectionFailedToUsbmuxdError, PermissionError, ValueError, OverflowError) as error:
            address = os.environ.get("USBMUXD_SOCKET_ADDRESS")
            raise PerfowlError(
                "no-device",
                f"No phone can be reached, since usbmuxd does not answer at {address}; start it, or correct "
                "USBMUXD_SOCKET_ADDRESS."
                if address
                else "No phone can be reached, since usbmuxd does not answer; install it and plug a phone in.",
            ) from error
    # Over Wi-Fi, our own traffic would be part of the network and power figures.
    return [device.serial for device in devices if device.is_usb]


def _choose(udid: str | None, udids: Sequence[str]) -> str:
    found = [u for u in udids if udid is None or same_id(u) == same_id(udid)]
    if len(found) > 1:
        raise InputError(
            "several-devices",
            f"{len(found)} phones are attached; choose one with --udid: {', '.join(found)}.",
        )
    if not found and udid and udids:
        raise PerfowlError(
            "no-device", f"The phone {udid} is not attached; `perfowl devices` lists those that are."
        )
    if not found:
        raise no_phone()
    return found[0]


def describe(udid: str, services: LockdownServiceProvider, values: dict[str, Any], route: Route) -> Device:
    return Device(
        udid=udid,
        name=_text(values.get("DeviceName")),
        model=_text(values.get("ProductType")) or services.product_type,
        ios=services.product_version,
        build=_text(values.get("BuildVersion")),
        origin=Origin.VIRTUAL if values.get("PerfowlVirtual") else Origin.DEVICE,
        route=route,
    )


async def open_lockdown(
    udid: str | None, cleanup: contextlib.AsyncExitStack
) -> tuple[Device, LockdownClient]:
    """The phone need not trust us yet. Pairing is never started: that would wait for a tap on its screen."""
    udid = _choose(udid, await attached_udids())
    with device_call("the first contact"):
        try:
            lockdown = await create_using_usbmux(udid, autopair=False, connection_type="USB")
        except (plistlib.InvalidFileException, ExpatError, KeyError) as error:
            raise PerfowlError(
                "untrusted", "The phone's pair record is damaged; run `pymobiledevice3 lockdown pair` again."
            ) from error
    cleanup.push_async_callback(lockdown.close)
    route = Route.TUNNEL if _version(lockdown.product_version) >= (17,) else Route.USBMUX
    return describe(udid, lockdown, lockdown.all_values, route), lockdown


def require_trust(lockdown: LockdownClient) -> None:
    if not lockdown.paired:
        raise untrusted()


async def says_it_is_locked(lockdown: LockdownClient) -> bool:
    """Raises if it is locked so firmly that it starts no service. Else only its own word tells."""
    with device_call("the lock check"):
        async with DiagnosticsService(lockdown):
            return lockdown.all_values.get("PasswordProtected") is True


async def require_developer_image(device: Device, lockdown: LockdownClient) -> None:
    """By asking the image mounter, which spends no Instruments connection."""
    image_type = "Personalized" if _version(device.ios) >= (17,) else "Developer"
    with device_call("the developer image check"):
        async with MobileImageMounterService(lockdown) as mounter:
            if not await mounter.is_image_mounted(image_type):
                raise _no_developer_image()


def _no_developer_image() -> PerfowlError:
    return PerfowlError(
        "no-developer-image",
        "The phone has no developer image mounted; run `perfowl doctor --mount` or "
        "`pymobiledevice3 mounter auto-mount`.",
    )


async def require_developer_mode(device: Device, lockdown: LockdownClient) -> None:
    if _version(device.ios) < _OLDEST_IOS:
        raise PerfowlError("ios-too-old", f"The phone runs iOS {device.ios}; update it to iOS 15 or later.")
    with device_call("the Developer Mode check"), contextlib.suppress(pmd.MissingValueError):
        if _version(device.ios) >= (16,) and not await lockdown.get_developer_mode_status():
            raise PerfowlError(
                "developer-mode-off",
                "Developer Mode is off; turn it on in Settings > Privacy & Security and restart the phone.",
            )


async def reach(
    udid: str | None, tunneld: tuple[str, int] | None, cleanup: contextlib.AsyncExitStack
) -> Phone:
    if tunneld:
        return await _reach_through_tunneld(udid, tunneld, cleanup)
    device, lockdown = await open_lockdown(udid, cleanup)
    require_trust(lockdown)
    await require_developer_mode(device, lockdown)
    if device.route is Route.USBMUX:
        return Phone(device, _shareable(lockdown))
    # The fallback would search the whole network for the phone.
    tunnel = UserspaceRsdTunnel(device.udid, autopair=False, remotepairing_fallback=False)
    with device_call("opening the tunnel", _TUNNEL_ANSWER_S):
        try:
            return Phone(device, await cleanup.enter_async_context(tunnel))
        except pmd.UserspaceTunnelUnavailableError as error:
            raise PerfowlError(
                "needs-tunneld",
                f"iOS {device.ios} offers no tunnel of its own; run `sudo pymobiledevice3 remote tunneld` and "
                "add --tunneld 127.0.0.1:49151.",
            ) from error


def _shareable(lockdown: LockdownClient) -> LockdownClient:
    """lockdownd hangs up after ten seconds, and the client then connects again. It has no lock for that, and
    does not survive being raced or cancelled there. So requests take turns, and outlive a caller that gives up."""
    request, turn = lockdown.get_service_connection_attributes, asyncio.Lock()

    async def in_turn(name: str, include_escrow_bag: bool) -> dict[str, Any]:
        try:
            if not lockdown.paired:
                await lockdown.fetch_pair_record()
                await lockdown.areestablish_connection()
            return await request(name, include_escrow_bag)
        finally:
            turn.release()

    async def shielded(name: str, include_escrow_bag: bool = False) -> dict[str, Any]:
        await turn.acquire()
        return await asyncio.shield(in_turn(name, include_escrow_bag))

    lockdown.get_service_connection_attributes = shielded  # type: ignore[method-assign]
    return lockdown


async def _reach_through_tunneld(
    udid: str | None, address: tuple[str, int], cleanup: contextlib.AsyncExitStack
) -> Phone:
    where = f"{address[0]}:{address[1]}"
    # pymobiledevice3 asks with `requests`, which sends even a loopback request to `http_proxy`.
    if (exempt := urllib.request.getproxies_environment().get("no", "")) != "*":
        os.environ["no_proxy"] = f"{address[0]},{exempt}"
    with device_call("the tunneld's tunnel", _TUNNEL_ANSWER_S):
        try:
            chosen = _choose(udid, list(await get_tunneld_tunnels(address)))
            services = await get_tunneld_device_by_udid(chosen, address)
        except pmd.TunneldConnectionError as error:
            raise PerfowlError(
                "no-tunneld", f"No tunneld answers at {where}; start `sudo pymobiledevice3 remote tunneld`."
            ) from error
        except IndexError:
            # It takes the first tunnel that connected, without looking whether any did.
            services = None
    if services is None:
        raise PerfowlError(
            "no-device", f"The tunnel that {where} lists for the phone is dead; replug the phone."
        )
    cleanup.push_async_callback(services.close)
    return Phone(describe(chosen, services, services.all_values, Route.TUNNELD), services)


async def open_instruments(services: LockdownServiceProvider) -> ServiceConnection:
    with device_call("connecting to Instruments"):
        try:
            return await services.start_lockdown_developer_service(DvtProvider.service_name_for(services))
        except (pmd.InvalidServiceError, pmd.StartServiceError) as error:
            raise _no_developer_image() from error


async def installed_apps(services: LockdownServiceProvider) -> list[App]:
    with device_call("the app list", 30):
        async with InstallationProxyService(services) as installer:
            found = await installer.lookup({"ApplicationType": "Any", "ReturnAttributes": _APP_KEYS})
    return [
        App(
            bundle_id=bundle_id,
            name=_text(info.get("CFBundleDisplayName")) or _text(info.get("CFBundleName")),
            executable=executable,
            version=_text(info.get("CFBundleShortVersionString")),
            build=_text(info.get("CFBundleVersion")),
            system=info.get("ApplicationType") != "User",
        )
        for bundle_id, info in sorted((found or {}).items())
        if (executable := _text(info.get("CFBundleExecutable")))
    ]


async def find_app(services: LockdownServiceProvider, bundle_id: str) -> App:
    apps = {app.bundle_id: app for app in await installed_apps(services)}
    if bundle_id in apps:
        return apps[bundle_id]
    named = [app.bundle_id for app in apps.values() if (app.name or "").lower() == bundle_id.lower()]
    close = named or difflib.get_close_matches(bundle_id, apps, n=1, cutoff=0.85)
    hint = f"try {close[0]}, or " if close else ""
    raise InputError(
        "unknown-app", f"{bundle_id!r} is not installed on the phone; {hint}run `perfowl apps` for the list."
    )
