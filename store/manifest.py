"""The supervisor's statement of a session's state. A session is saved exactly when this says so."""

import hashlib
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path

import msgspec

from perfowl.protocol.device import Origin
from perfowl.protocol.records import Failure, SessionStarted
from perfowl.protocol.report import Completeness
from perfowl.protocol.values import Value
from perfowl.store import layout
from perfowl.store.files import pretty_json, publish
from perfowl.store.seal import Seal, Watermarks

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
    previous_session_id: str | None
    data_completeness: Completeness | None = None
    seal_hash: str | None = None
    watermarks: Watermarks | None = None
    stop: StopTimes | None = None
    failure: Failure | None = None
    control_socket: str | None = None
    manifest_hash: str = _BLANK_HASH


def first_manifest(started: SessionStarted, control_socket: str | None = None) -> Manifest:
    return Manifest(
        format_version=layout.FORMAT_VERSION,
        session_id=started.session_id,
        state=SessionState.RECORDING,
        origin=started.device.origin,
        started_at=started.started_at,
        capture_plan_hash=started.plan.hash(),
        recorder_version=version("perfowl"),
        previous_session_id=started.previous_session_id,
        control_socket=control_socket,
    )


def saved_manifest(first: Manifest, seal: Seal, seal_hash: str, stop: StopTimes | None) -> Manifest:
    return msgspec.structs.replace(
        first,
        state=SessionState.SAVED,
        data_completeness=seal.data_completeness,
        seal_hash=seal_hash,
        watermarks=seal.watermarks,
        stop=stop,
        control_socket=None,
    )


def publish_manifest(root: Path, manifest: Manifest) -> None:
    own_hash = hashlib.sha256(pretty_json(manifest)).hexdigest()
    # An earlier attempt may have failed half way, and the failure must still be recordable.
    (root / f"{layout.MANIFEST}.part").unlink(missing_ok=True)
    publish(root, layout.MANIFEST, pretty_json(msgspec.structs.replace(manifest, manifest_hash=own_hash)))


def matches_own_hash(own_hash: str, content: bytes) -> bool:
    return hashlib.sha256(content.replace(own_hash.encode(), _BLANK_HASH.encode(), 1)).hexdigest() == own_hash
