"""The report, and the snapshots that precede it. Times named `_s` are seconds since the session began."""

from enum import StrEnum

from perfowl.protocol.device import App, Device, Origin
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import IncidentKind, PreparationState, Stored
from perfowl.protocol.sources import Actor, Source
from perfowl.protocol.values import Message, Value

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
    """Session time is ticks since the origin, and goes on while the phone sleeps."""

    timebase: tuple[int, int]
    origin_ticks: int
    origin_continuous_ticks: int | None
    attached_s: float | None
    planned_s: float | None
    cutoff_s: float | None
    stop_cause: str | None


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


class Scene(Value, frozen=True):
    name: str
    summary: dict[str, Statistic]


class Report(Value, frozen=True):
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
    network_scope: str | None
    summary: dict[str, Statistic]
    launch: Launch
    incident_count: int
    incidents: list[Incident]
    scene_count: int
    scenes: list[Scene]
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
    problems: list[Problem]


class LiveReport(Value, frozen=True):
    snapshot: Snapshot
    summary: dict[str, Statistic]
