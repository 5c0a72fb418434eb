"""The folder of sessions: finding them, and keeping every name that a client gives inside it."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import field

from perfowl.analysis.definitions import APP_CPU, FOOTPRINT
from perfowl.protocol.device import App, Device
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.report import Completeness, Latest, Problem
from perfowl.protocol.values import Value
from perfowl.store import layout
from perfowl.store.files import is_inside
from perfowl.viewer.overview import Standing, read_overview

MOST_SESSIONS = 5000
MOST_FOLDERS = 50_000
DEEPEST = 8

_STATISTICS = ("fps.avg", "frame.jank", "cpu.app.avg", "memory.peak", "startup.total")
_LIVE_METRICS = ("ios.foreground.fps", APP_CPU, FOOTPRINT)


class Listed(Value, frozen=True, kw_only=True):
    """`name` is the session's path in the folder. One that cannot be read has only that and its `trouble`."""

    name: str
    standing: Standing | None = None
    started_at: str = ""
    origin: str | None = None
    completeness: Completeness | None = None
    device: Device | None = None
    app: App | None = None
    labels: dict[str, str] = field(default_factory=dict)
    elapsed_s: float | None = None
    statistics: dict[str, float | None] = field(default_factory=dict)
    latest: dict[str, Latest] = field(default_factory=dict)
    incident_count: int | None = None
    is_series: bool = False
    problems: list[Problem] = field(default_factory=list)
    trouble: str | None = None


class Listing(Value, frozen=True):
    sessions: list[Listed]
    cut_short: bool


def session_folder(root: Path, name: str) -> Path:
    if not name or not is_inside(root, name) or not os.path.isfile(root / name / layout.MANIFEST):  # noqa: PTH113
        raise InputError("unknown-session", f"The sessions folder has no session {name[:200]!r}.")
    return root / name


def new_folder(root: Path, out: str) -> Path:
    """`out` is a path in the sessions folder, relative to it or absolute."""
    folder = root / out
    if (
        folder == root
        or not folder.is_relative_to(root)
        or not is_inside(root, str(folder.relative_to(root)))
    ):
        raise InputError(
            "outside-sessions", f"`out` must name a new folder under {root}, and pass through no link."
        )
    parents = (parent for parent in folder.parents if parent.is_relative_to(root))
    if any(os.path.lexists(parent / layout.MANIFEST) for parent in parents):
        raise InputError("inside-session", f"{folder} lies inside another session; name a folder beside it.")
    return folder


def list_sessions(root: Path) -> Listing:
    """Newest first."""
    sessions: list[Listed] = []
    cut_short = False
    for visited, (folder, is_session) in enumerate(_folders(root)):
        if cut_short := visited == MOST_FOLDERS or len(sessions) == MOST_SESSIONS:
            break
        if is_session:
            sessions.append(_describe(folder, str(folder.relative_to(root))))
    return Listing(sorted(sessions, key=lambda listed: listed.started_at, reverse=True), cut_short)


def _folders(root: Path) -> Iterator[tuple[Path, bool]]:
    """Links are not followed, and a name that is not UTF-8 could not be asked for."""
    for path, folders, files in os.walk(root):
        folder, is_session = Path(path), layout.MANIFEST in files
        ends = is_session or len(folder.relative_to(root).parts) == DEEPEST
        folders[:] = (
            [] if ends else [name for name in folders if name.encode(errors="replace").decode() == name]
        )
        yield folder, is_session


def _describe(folder: Path, name: str) -> Listed:
    try:
        if not (folder / layout.SEAL).exists():
            return _read(folder, name)
        stats = ((folder / file).lstat() for file in (layout.MANIFEST, layout.SEAL, layout.FINAL))
        listed = _read_sealed(folder, name, tuple((stat.st_ino, stat.st_ctime_ns) for stat in stats))
        return listed if listed.standing is Standing.SAVED else _read(folder, name)
    except (PerfowlError, OSError) as error:
        return Listed(name=name, trouble=str(error))


@functools.lru_cache(MOST_SESSIONS)
def _read_sealed(folder: Path, name: str, version: object) -> Listed:
    return _read(folder, name)


def _read(folder: Path, name: str) -> Listed:
    overview = read_overview(folder)
    report, snapshot = overview.report, overview.snapshot
    elapsed_s = snapshot.time_s if snapshot else None
    if report:
        elapsed_s = (report.timeline.cutoff_s or 0) - (report.timeline.attached_s or 0)
    return Listed(
        name=name,
        standing=overview.standing,
        started_at=overview.started_at,
        origin=overview.origin,
        completeness=report.data_completeness if report else None,
        device=overview.device,
        app=overview.app,
        labels=overview.labels,
        elapsed_s=elapsed_s,
        statistics={key: each.value for key, each in overview.statistics.items() if key in _STATISTICS},
        latest={key: each for key, each in snapshot.metrics.items() if key in _LIVE_METRICS}
        if snapshot
        else {},
        incident_count=report.incident_count if report else None,
        is_series=bool(report and report.series),
        problems=report.problems if report else snapshot.problems if snapshot else [],
        trouble=overview.trouble,
    )
