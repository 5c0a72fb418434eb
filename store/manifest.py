"""The supervisor's statement of a session's state. A session is saved exactly when this says so."""

import hashlib
from enum import StrEnum
from pathlib import Path

import msgspec

from perfowl.protocol.device import Origin
from perfowl.protocol.records import Failure
from perfowl.protocol.report import Completeness
from perfowl.protocol.values import Value
from perfowl.store import layout
from perfowl.store.files import pretty_json, publish
from perfowl.store.seal import Watermarks

_BLANK_HASH = "0" * 64


class SessionState(StrEnum):
    IDLE = "idle"
    STARTING = "starting"
    RECORDING = "recording"
    STOPPING = "stopping"
    SEALING = "sealing"
    SAVED = "saved"
    FAILED = "failed"


class StopTimes(Value, frozen=True):
    """When stop was requested, and how long after that each step was done."""

    requested_at: str
    acknowledged_ms: float
    sources_released_ms: float
    seal_durable_ms: float


class Manifest(Value, frozen=True):
    """Nothing vouches for the manifest, so it has its own hash, taken with that field all zeros."""

    format_version: int
    session_id: str
    state: SessionState
    origin: Origin
    started_at: str
    capture_plan_hash: str
    recorder_version: str
    data_completeness: Completeness | None = None
    seal_hash: str | None = None
    watermarks: Watermarks | None = None
    stop: StopTimes | None = None
    failure: Failure | None = None
    manifest_hash: str = _BLANK_HASH


def publish_manifest(root: Path, manifest: Manifest) -> None:
    own_hash = hashlib.sha256(pretty_json(manifest)).hexdigest()
    # An earlier attempt may have failed half way, and the failure must still be recordable.
    (root / f"{layout.MANIFEST}.part").unlink(missing_ok=True)
    publish(root, layout.MANIFEST, pretty_json(msgspec.structs.replace(manifest, manifest_hash=own_hash)))


def matches_own_hash(own_hash: str, content: bytes) -> bool:
    return hashlib.sha256(content.replace(own_hash.encode(), _BLANK_HASH.encode(), 1)).hexdigest() == own_hash
