"""The report, and the snapshots that precede it. Times named `_s` are seconds since the session began."""

from enum import StrEnum

from msgspec import UNSET, UnsetType

from perfowl.protocol.device import App, Device, Origin
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import IncidentKind, PreparationState, Stored
from perfowl.protocol.sources import Actor, Source
from perfowl.protocol.values import Failure, Message, Value
from perfowl.protocol.verdicts import Growth, LeakVerdict

SCHEMA_VERSION = 1
# A list in the report holds this many items at most; `derived/` holds them all.
LISTED = 200

MetricValue = int | float | str | list[float] | None


class Completeness(StrEnum):
    COMPLETE = "complete"
    PARTIAL = "partial"


class CollectionState(StrEnum):
    NOT_STARTED = "not-started"
    RECORDING = "recording"
    STOPPED = "stopped"
    FAILED = "failed"


class Quality(StrEnum):
    VALID = "valid"
    WARMUP = "warmup"
    DISCONTINUITY = "discontinuity"
    NOT_FOREGROUND = "not-foreground"
    # Of a frame: nothing says whether the app was in front.
    UNATTRIBUTED = "unattributed"
    CANDIDATE_IDLE = "candidate-idle"
    NO_NEW_FRAME = "missing-no-new-frame"
    DEGRADED = "degraded"
    MISSING = "missing"


class CheckStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not-run"


class StatisticDefinition(Value, frozen=True):
    id: str
    unit: str
    formula: str


class Statistic(Value, frozen=True):
    value: float | int | None
    unit: str
    sample_count: int
    covered_seconds: float
    reason: str | None = None
    confidence_interval: tuple[float, float] | UnsetType = UNSET


class MetricFigures(Value, frozen=True):
    """Of one numeric metric's samples. Only a metric that counts events has a total."""

    unit: str
    count: int
    mean: float | None
    min: float | None
    max: float | None
    covered_seconds: float
    reason: str | None
    total: int | UnsetType | None = UNSET


class Window(Value, frozen=True):
    start_s: float
    end_s: float
    source_epoch: int


class LedgerRow(Value, frozen=True):
    metric_id: str
    requested: bool
    source_ids: tuple[Source, ...]
    preparation_state: PreparationState
    collection_state: CollectionState
    value_quality: Quality
    reason: str | None
    sample_count: int
    missing_counts: dict[str, int]
    first_source_sequence: int | None
    last_source_sequence: int | None
    source_epoch: int | None
    covered_seconds: float
    window_count: int
    coverage: list[Window]


class Problem(Value, frozen=True):
    """Something that a source lost or could not do. With `loses_data`, it makes the session partial.

    One without a source is the whole session's.
    """

    source: Source | None
    reason: str
    sentence: str
    count: int
    loses_data: bool


class IncidentScreenshot(Value, frozen=True):
    time_s: float
    stored: Stored


class Incident(Value, frozen=True):
    number: int
    kind: IncidentKind
    time_s: float
    reason: str
    pid: int | None
    exit_code: int | None
    signal: int | None
    last_footprint_bytes: int | None
    report_file: Stored | None
    screenshots: list[IncidentScreenshot]


class LaunchPhase(Value, frozen=True):
    name: str
    duration_ms: float | None
    quality: Quality
    reason: str | None
    spans_s: list[tuple[float, float]]


class Launch(Value, frozen=True):
    mode: str
    pid: int | None
    launch_count: int
    core_profile_starts: int
    core_profile_restarts: int
    phases: list[LaunchPhase]
    total: LaunchPhase
    mapping_audit: dict[str, object] | None


class Check(Value, frozen=True):
    level: str
    id: str
    status: CheckStatus
    value: float | None
    sentence: str


class Timeline(Value, frozen=True):
    """Session time is ticks since the origin, and goes on while the phone sleeps.

    `planned_s` alone is in the host's seconds. A virtual iPhone that keeps another pace has a `speed`.
    """

    timebase: tuple[int, int]
    origin_ticks: int
    origin_continuous_ticks: int | None
    attached_s: float | None
    planned_s: float | None
    cutoff_s: float | None
    stop_cause: str | None
    speed: float | UnsetType = UNSET


class Screenshots(Value, frozen=True):
    taken: int
    stored: int
    unchanged: int
    missing: int
    stored_bytes: int


class QueuePeak(Value, frozen=True):
    actor: Actor
    queue_bytes: int
    lag_ms: float


class Leaks(Value, frozen=True):
    """`verdict` is a leak if any quantity leaks, and stable if all that were measured are."""

    verdict: LeakVerdict
    footprint: Growth
    threads: Growth
    mach_ports: Growth


class Lifetime(Value, frozen=True):
    """One process of the app, from its first sample to its last."""

    start_s: float
    end_s: float
    leaks: Leaks


class Figures(Value, frozen=True, kw_only=True):
    """What a session, a scene and a scene's pooled repeats each have."""

    summary: dict[str, Statistic]
    metrics: dict[str, MetricFigures]
    network_scope: str | None
    leaks: Leaks


class Scene(Figures, frozen=True, kw_only=True):
    """`repeat` counts the scenes of this name, from 1."""

    name: str
    number: int
    repeat: int
    start_s: float
    end_s: float
    outcome: str | None


class PooledScene(Figures, frozen=True, kw_only=True):
    """The repeats of one name together. Its `leaks` are across the repeats.

    `pooled_repeats` is under `repeats` if some lay inside another, or came before the name was forgotten.
    """

    name: str
    repeats: int
    pooled_repeats: int
    seconds: float


class Note(Value, frozen=True):
    time_s: float
    text: str


class ConditionSpan(Value, frozen=True):
    condition: str
    start_s: float
    end_s: float


class SeriesLaunch(Value, frozen=True):
    number: int
    warmup: bool
    pid: int | None
    failure: Failure | None
    phases: list[LaunchPhase]
    total: LaunchPhase


class Series(Value, frozen=True):
    """A launch series. The summary has the medians, and `p90` the nearest-rank P90s, of the measured launches."""

    count: int
    warmup: int
    failed: int
    p90: dict[str, Statistic]
    launches: list[SeriesLaunch]


class Report(Figures, frozen=True, kw_only=True):
    schema_version: int
    session_id: str
    origin: Origin
    data_completeness: Completeness
    problems: list[Problem]
    previous_session_id: str | None
    started_at: str
    device: Device
    app: App
    labels: dict[str, str]
    capture_plan_hash: str
    capture_plan: CapturePlan
    algorithm_versions: dict[str, str]
    final_sequence: int
    stop_cutoff_mode: dict[Source, str]
    timeline: Timeline
    headline: str
    capability_revision: int
    launch: Launch
    series: Series | None
    lifetime_count: int
    lifetimes: list[Lifetime]
    incident_count: int
    incidents: list[Incident]
    scene_count: int
    scenes: list[Scene]
    pooled_scenes: list[PooledScene]
    note_count: int
    notes: list[Note]
    condition_count: int
    conditions: list[ConditionSpan]
    screenshots: Screenshots
    self_check: list[Check]
    queue_peaks: list[QueuePeak]
    coverage: list[LedgerRow]


class Latest(Value, frozen=True, omit_defaults=True):
    value: MetricValue
    quality: Quality
    reason: str | None = None


class Snapshot(Message, frozen=True):
    """The newest value of each requested metric, after the record at `watermark`. It may be uncommitted."""

    session_id: str
    revision: int
    watermark: int
    time_s: float
    metrics: dict[str, Latest]
    jank_count: int
    screenshot_count: int
    scenes: list[str]
    problems: list[Problem]


class LiveReport(Value, frozen=True):
    snapshot: Snapshot
    summary: dict[str, Statistic]


def all_statistics(figures: Figures) -> dict[str, Statistic]:
    """The summary, each metric's figures as `<metric id>.mean` and so on, and a series' `<statistic>.p90`."""
    found = dict(figures.summary)
    for metric_id, metric in figures.metrics.items():
        aspects = {"count": metric.count or None, "mean": metric.mean, "min": metric.min, "max": metric.max}
        if metric.total is not UNSET:
            aspects["total"] = metric.total
        for aspect, value in aspects.items():
            unit, reason = (
                "count" if aspect == "count" else metric.unit,
                metric.reason if value is None else None,
            )
            found[f"{metric_id}.{aspect}"] = Statistic(
                value, unit, metric.count, metric.covered_seconds, reason
            )
    if isinstance(figures, Report) and figures.series:
        found |= {f"{name}.p90": statistic for name, statistic in figures.series.p90.items()}
    return found
