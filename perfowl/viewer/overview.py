"""What the viewer says of a session apart from its series, and what it knows of every metric and statistic."""

from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec import field

from perfowl.analysis.definitions import STATISTICS, counts_events
from perfowl.protocol.device import App, Device
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.frames import FRAME_QUALITIES
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import AppState, SessionStarted
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import (
    LiveReport,
    PooledScene,
    Report,
    Scene,
    Snapshot,
    Statistic,
    all_statistics,
)
from perfowl.protocol.values import Value
from perfowl.store import layout
from perfowl.store.files import is_inside
from perfowl.store.folder import is_held
from perfowl.store.manifest import SessionState
from perfowl.store.reader import WHOLE_FILE_LIMIT_BYTES, SavedSession, not_saved, read_manifest
from perfowl.store.salvage import intact_entries

# What a scene's row has beside the summary. There may be tens of thousands of scenes.
_SCENE_EXTRAS = ("ios.gpu.device_utilization.mean",)


class Standing(StrEnum):
    RUNNING = "running"
    SAVED = "saved"
    NOT_SAVED = "not-saved"


class Overview(Value, frozen=True, kw_only=True):
    """A session that is not saved has no `report`, and until its first checkpoint no phone or app either."""

    standing: Standing
    session_id: str
    started_at: str
    origin: str
    device: Device | None = None
    app: App | None = None
    labels: dict[str, str] = field(default_factory=dict)
    plan: CapturePlan | None = None
    timebase: tuple[int, int] | None = None
    planned_s: float | None = None
    statistics: dict[str, Statistic] = field(default_factory=dict)
    report: Report | None = None
    snapshot: Snapshot | None = None
    trouble: str | None = None


def catalogue() -> dict[str, object]:
    return {
        "metrics": [{**msgspec.to_builtins(m), "countsEvents": counts_events(m)} for m in METRICS],
        "statistics": STATISTICS,
        "appStates": list(AppState),
        "frameQualities": FRAME_QUALITIES,
    }


def scene_row(scene: Scene | PooledScene) -> dict[str, object]:
    every = all_statistics(scene)
    kept = {name: every[name] for name in (*scene.summary, *_SCENE_EXTRAS) if name in every}
    figures = {name: (s.value, s.sample_count, s.covered_seconds, s.reason) for name, s in kept.items()}
    return {**msgspec.to_builtins(msgspec.structs.replace(scene, summary={}, metrics={})), "figures": figures}


def saved_overview(report: Report) -> Overview:
    """Scenes, incidents and the like reach the viewer from the derived log, which has them all."""
    return Overview(
        standing=Standing.SAVED,
        session_id=report.session_id,
        started_at=report.started_at,
        origin=report.origin,
        device=report.device,
        app=report.app,
        labels=report.labels,
        plan=report.capture_plan,
        timebase=report.timeline.timebase,
        planned_s=report.timeline.planned_s,
        statistics=all_statistics(report),
        report=msgspec.structs.replace(report, scenes=[], pooled_scenes=[], summary={}, metrics={}),
    )


def read_overview(folder: Path) -> Overview:
    # Asked first: the recorder lets go of the folder only after its last manifest.
    running = is_held(folder)
    manifest = read_manifest(folder)
    if manifest.state is SessionState.SAVED:
        return saved_overview(SavedSession(folder).report())
    live = _live_report(folder)
    overview = Overview(
        standing=Standing.RUNNING if running else Standing.NOT_SAVED,
        session_id=manifest.session_id,
        started_at=manifest.started_at,
        origin=manifest.origin,
        statistics=live.summary if live else {},
        snapshot=live.snapshot if live else None,
        trouble=None if running else not_saved(folder, manifest).sentence,
    )
    first = next(intact_entries(folder), None)
    if first is None or not isinstance(started := first.record, SessionStarted):
        return overview
    return msgspec.structs.replace(
        overview,
        device=started.device,
        app=started.app,
        labels=started.labels,
        plan=started.plan,
        timebase=started.clock.timebase,
        planned_s=started.planned_ns and started.planned_ns / SECOND_NS,
    )


def _live_report(folder: Path) -> LiveReport | None:
    path = folder / layout.LIVE
    if (
        not is_inside(folder, layout.LIVE)
        or not path.is_file()
        or path.stat().st_size > WHOLE_FILE_LIMIT_BYTES
    ):
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=LiveReport)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # It is never synced, so a power cut may leave it torn.
        return None
