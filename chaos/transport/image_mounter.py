"""The image mounter: what is mounted, and before iOS 17 the upload and mounting of a developer image.

Any bytes pass for an image. From iOS 17 an image is signed by Apple for each phone, so none can be mounted.
"""

import asyncio
import hashlib
from typing import Annotated

import msgspec

from perfowl.chaos.phone import Phone
from perfowl.chaos.transport.identity import claims_developer_image, claims_developer_mode
from perfowl.chaos.transport.plists import Plist, requests, send_plist

_LARGEST_IMAGE_BYTES = 1 << 32
_CHUNK_BYTES = 1 << 16
_COMPLETE = {"Status": "Complete"}


class _Request(msgspec.Struct, frozen=True, rename="pascal"):
    command: str
    image_type: str = ""
    image_size: Annotated[int, msgspec.Meta(ge=0, le=_LARGEST_IMAGE_BYTES)] = 0
    image_signature: bytes = b""


async def serve_image_mounter(
    phone: Phone, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    uploaded: _Request | None = None
    async for request in requests(reader, _Request):
        if request.command == "ReceiveBytes" and phone.scenario.ios_version < (17,):
            await send_plist(writer, {"Status": "ReceiveBytesAck"})
            for start in range(0, request.image_size, _CHUNK_BYTES):
                await reader.readexactly(min(_CHUNK_BYTES, request.image_size - start))
            uploaded = request
            await send_plist(writer, _COMPLETE)
        else:
            await send_plist(writer, _answer(phone, request, uploaded))
        if request.command == "Hangup":
            return


def _answer(phone: Phone, request: _Request, uploaded: _Request | None) -> Plist:
    personalized = phone.scenario.ios_version >= (17,)
    image: Plist = {
        "DiskImageType": "Personalized" if personalized else "Developer",
        "ImageSignature": hashlib.sha384(phone.scenario.ios.encode()).digest(),
        "IsMounted": True,
        "MountPath": "/System/Developer" if personalized else "/Developer",
    }
    images = [image] if claims_developer_image(phone) else []
    match request.command:
        case "LookupImage":
            found = [each["ImageSignature"] for each in images if each["DiskImageType"] == request.image_type]
            return {"ImageSignature": found} | _COMPLETE
        case "CopyDevices":
            return {"EntryList": images} | _COMPLETE
        case "QueryDeveloperModeStatus" if phone.scenario.ios_version >= (16,):
            return {"DeveloperModeStatus": claims_developer_mode(phone)}
        case "MountImage" if not claims_developer_mode(phone):
            return _failure("Developer mode is not enabled.")
        case "MountImage" if not personalized:
            return _mount(phone, request, uploaded)
        case "Hangup":
            return _COMPLETE
        case _:
            return {"Error": "UnknownCommand"}


def _mount(phone: Phone, request: _Request, uploaded: _Request | None) -> Plist:
    if phone.image_mounted:
        return _failure("An image is already mounted at /Developer.")
    if request.image_type != "Developer":
        return _failure(f"An image of type {request.image_type} cannot be mounted.")
    if not (uploaded and uploaded.image_size and uploaded.image_signature == request.image_signature):
        return _failure("No image with that signature has been received.")
    phone.image_mounted = True
    phone.truth.note("image-mounted", size_bytes=uploaded.image_size)
    return _COMPLETE


def _failure(cause: str) -> Plist:
    return {"Error": "ImageMountFailed", "DetailedError": cause}
