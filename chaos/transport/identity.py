"""What the phone says about itself, to lockdown's GetValue and in the RSD handshake."""

import hashlib

from perfowl.chaos.phone import Phone
from perfowl.chaos.scenario import FaultKind
from perfowl.chaos.transport.plists import Plist

# A report takes its origin from this key, which no real phone has.
_VIRTUAL = {"PerfowlVirtual": True}


def has_developer_mode(phone: Phone) -> bool:
    """Releases before iOS 16 have no such switch and behave as if it were on."""
    return phone.scenario.device.developer_mode or phone.scenario.ios_version < (16,)


def has_developer_image(phone: Phone) -> bool:
    """An image cannot be mounted while Developer Mode is off."""
    return phone.image_mounted and has_developer_mode(phone)


def offers_instruments(phone: Phone) -> bool:
    return has_developer_image(phone) and not phone.conditions.get(FaultKind.DEVELOPER_REFUSED)


def claims_developer_mode(phone: Phone) -> bool:
    fault = phone.conditions.get(FaultKind.DEVELOPER_REFUSED)
    return fault.developer_mode if fault and fault.developer_mode is not None else has_developer_mode(phone)


def claims_developer_image(phone: Phone) -> bool:
    fault = phone.conditions.get(FaultKind.DEVELOPER_REFUSED)
    return (
        fault.developer_image if fault and fault.developer_image is not None else has_developer_image(phone)
    )


def lockdown_values(phone: Phone, domain: str, *, trusted: bool) -> Plist:
    """One domain's values. A host without a session sees only enough to name the phone."""
    device = phone.scenario.device
    if domain == "com.apple.security.mac.amfi" and phone.scenario.ios_version >= (16,):
        return {"DeveloperModeStatus": claims_developer_mode(phone)}
    if domain:
        return {}
    public = _shared_values(phone) | {
        "DeviceName": device.name,
        "ProductName": "iPhone OS",
        "ProductVersion": phone.scenario.ios,
        "ProtocolVersion": "2",
        "WiFiAddress": (b"\x02" + _digest(phone)[:5]).hex(":"),
    }
    if not trusted:
        return public
    return public | {
        "ActivationState": "Activated",
        "PasswordProtected": device.locked,
        "SerialNumber": _serial_number(phone),
        "TrustedHostAttached": True,
    }


def rsd_properties(phone: Phone) -> Plist:
    return _shared_values(phone) | {
        "OSVersion": phone.scenario.ios,
        "ProductName": "iPhone OS",
        "SerialNumber": _serial_number(phone),
    }


def _shared_values(phone: Phone) -> Plist:
    major, minor = phone.scenario.ios_version[:2]
    # A build's number is the release's plus 4 up to iOS 18; then the releases jumped to 26, build 23.
    train = major + 4 if major < 26 else major - 3
    return _VIRTUAL | {
        "BuildVersion": f"{train}{chr(ord('A') + minor % 26)}100",
        "CPUArchitecture": "arm64e",
        "DeviceClass": "iPhone",
        "ProductType": phone.scenario.device.model,
        "UniqueChipID": int.from_bytes(_digest(phone)[:6]),
        "UniqueDeviceID": phone.udid,
    }


def _serial_number(phone: Phone) -> str:
    return _digest(phone)[6:11].hex().upper()


def _digest(phone: Phone) -> bytes:
    return hashlib.sha256(phone.udid.encode()).digest()
