"""The way to the phone, as far as its tunnel. None of it spends an Instruments connection."""

import contextlib
from collections.abc import Iterator

from perfowl.actors.link import phone
from perfowl.checkup.findings import Finding, Health, failure, first_failure, not_checked
from perfowl.protocol.device import Device, Route
from perfowl.protocol.errors import InputError, PerfowlError

IMAGE = "developer-image"
TUNNEL = "tunnel"
_OVER_THE_CABLE = ("usbmuxd", "phone", "trust", "lock", "developer-mode", IMAGE)


class Access:
    def __init__(self, udid: str | None, tunneld: tuple[str, int] | None) -> None:
        self._udid = udid
        self._tunneld = tunneld
        self._found: dict[str, Finding] = {}
        self.device: Device | None = None

    @property
    def findings(self) -> list[Finding]:
        return list(self._found.values())

    @property
    def lacks_image(self) -> bool:
        return self._found[IMAGE].reason == "no-developer-image"

    def note_failed_mount(self, error: PerfowlError) -> None:
        self._found[IMAGE] = failure(IMAGE, error)

    async def check_cable(self) -> None:
        """Each check needs the one before."""
        self._found.clear()
        with contextlib.suppress(_BlockedError):
            async with contextlib.AsyncExitStack() as cleanup:
                await self._go_over_the_cable(cleanup)
        if self._tunneld and self.device is None:
            # A tunneld may hold a phone that this computer's usbmuxd does not.
            sentence = "usbmuxd does not give the phone, so it is left to the tunneld."
            self._found = {check: Finding(check, Health.NOT_NEEDED, sentence) for check in _OVER_THE_CABLE}
        elif blocker := first_failure(self.findings):
            for check in _OVER_THE_CABLE:
                self._found.setdefault(check, not_checked(check, blocker))

    async def check_tunnel(self) -> None:
        """A tunnel needs no developer image."""
        if blocker := first_failure([finding for finding in self.findings if finding.check != IMAGE]):
            self._found[TUNNEL] = not_checked(TUNNEL, blocker)
        elif self.device and self.device.route is Route.USBMUX and not self._tunneld:
            self._found[TUNNEL] = Finding(TUNNEL, Health.NOT_NEEDED, "Before iOS 17 there is none.")
        else:
            sentence = "The tunneld's tunnel answers." if self._tunneld else "It opens, without root."
            with contextlib.suppress(_BlockedError), self._checking(TUNNEL, sentence):
                async with contextlib.AsyncExitStack() as cleanup:
                    self.device = (await phone.reach(self._udid, self._tunneld, cleanup)).device

    async def _go_over_the_cable(self, cleanup: contextlib.AsyncExitStack) -> None:
        with self._checking("usbmuxd", "It answers."):
            await phone.attached_udids()
        with self._checking("phone", "It is attached, and answers."):
            self.device, lockdown = await phone.open_lockdown(self._udid, cleanup)
            self._udid = self.device.udid
        with self._checking("trust", "The phone trusts this computer."):
            phone.require_trust(lockdown)
        with self._checking("lock", "The phone is unlocked."):
            locked = await phone.says_it_is_locked(lockdown)
        if locked:
            sentence = "The phone says that it is locked, and then it launches no app; unlock it."
            self._found["lock"] = Finding("lock", Health.WARNING, sentence, "locked")
        with self._checking("developer-mode", "It is on, or this iOS has none."):
            await phone.require_developer_mode(self.device, lockdown)
        with self._checking(IMAGE, "It is mounted."):
            await phone.require_developer_image(self.device, lockdown)

    @contextlib.contextmanager
    def _checking(self, check: str, if_well: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except PerfowlError as error:
            self._found[check] = failure(check, error)
            raise _BlockedError from error
        self._found[check] = Finding(check, Health.OK, if_well)


class _BlockedError(Exception):
    """A check has failed, and has been noted."""
