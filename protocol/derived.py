"""The records of the derived log: every sample, window and incident behind the report."""

from perfowl.protocol.records import Stored
from perfowl.protocol.report import ConditionSpan, Incident, Lifetime, MetricValue, PooledScene, Scene, Window
from perfowl.protocol.sources import Source
from perfowl.protocol.values import Message


class Samples(Message, frozen=True):
    """Values of one source at one time. Each null has an entry in `reasons`."""

    source: Source
    time_s: float
    values: dict[str, MetricValue]
    reasons: dict[str, str]


class FrameSeries(Message, frozen=True):
    """Frames of the main display from `time_s` on, packed as `protocol.frames.JUDGED_FRAME`."""

    time_s: float
    packed: bytes


class WindowClosed(Message, frozen=True):
    time_s: float
    metric_ids: tuple[str, ...]
    window: Window


class IncidentClosed(Message, frozen=True):
    time_s: float
    incident: Incident


class ScreenshotShown(Message, frozen=True):
    """What the screen showed at a time. Several may point at one stored file."""

    time_s: float
    stored: Stored | None
    reason: str | None


class NoteShown(Message, frozen=True):
    time_s: float
    text: str


class ConditionClosed(Message, frozen=True):
    time_s: float
    span: ConditionSpan


class LifetimeClosed(Message, frozen=True):
    time_s: float
    lifetime: Lifetime


class SceneClosed(Message, frozen=True):
    time_s: float
    scene: Scene


class PoolUpdated(Message, frozen=True):
    """It replaces any earlier one of the same name."""

    time_s: float
    scene: PooledScene


Derived = (
    Samples
    | FrameSeries
    | WindowClosed
    | IncidentClosed
    | ScreenshotShown
    | NoteShown
    | ConditionClosed
    | LifetimeClosed
    | SceneClosed
    | PoolUpdated
)
