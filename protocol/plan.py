"""The capture plan: what to record, with nothing about the phone, the app or the time."""

import difflib
import hashlib
from collections.abc import Iterable
from enum import StrEnum
from fnmatch import fnmatchcase

import msgspec

from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import InputError
from perfowl.protocol.metric import Metric
from perfowl.protocol.registry import BY_ID, METRICS, contracts_hash
from perfowl.protocol.sources import Source
from perfowl.protocol.values import Value

LONGEST_FRAME_COMPARISON_NS = 20 * SECOND_NS


class LaunchMode(StrEnum):
    COLD = "cold"
    NORMAL = "normal"
    ATTACH = "attach"


class ScreenshotMode(StrEnum):
    PREVIEW = "preview"
    FULL = "full"
    OFF = "off"


class UnknownMetricsError(InputError):
    def __init__(self, patterns: list[str]) -> None:
        # Most misspellings leave out the common prefix, so compare without it.
        names = {metric_id.removeprefix("ios."): metric_id for metric_id in BY_ID}
        close = difflib.get_close_matches(
            patterns[0].removeprefix("ios.").strip("*."), names, n=1, cutoff=0.5
        )
        hint = f"try {names[close[0]]}, or " if close else ""
        listed = ", ".join(repr(pattern) for pattern in patterns)
        super().__init__(
            "unknown-metric", f"No metric matches {listed}; {hint}run `perfowl metrics` for the list."
        )
        self.patterns = patterns


class CapturePlan(Value, frozen=True):
    schema_version: int
    policy_version: int
    metric_ids: tuple[str, ...]
    registry_hash: str
    launch_mode: LaunchMode
    startup: bool
    screenshots: ScreenshotMode
    energy_policy: str
    compare_frames_ns: int

    def json(self) -> bytes:
        return msgspec.json.encode(msgspec.to_builtins(self), order="sorted")

    def hash(self) -> str:
        return hashlib.sha256(self.json()).hexdigest()

    def metrics(self, source: Source) -> list[Metric]:
        return [metric for metric in METRICS if metric.source is source and metric.id in self.metric_ids]

    def fields(self, source: Source) -> list[str]:
        """The phone's names for all that the plan needs from a source, in a fixed order."""
        return list(dict.fromkeys(field for metric in self.metrics(source) for field in metric.fields))

    def untraced_reason(self) -> str | None:
        """Why the launch is not traced, if it is not."""
        if not self.startup:
            return "startup-disabled"
        if self.launch_mode is LaunchMode.ATTACH:
            return "no-traced-launch"
        return None if self.metrics(Source.STARTUP) else "not-requested"

    def sources(self) -> set[Source]:
        """What must run. The app's state always does, since every other source is attributed by it."""
        needed = {BY_ID[metric_id].source for metric_id in self.metric_ids} | {Source.LIFECYCLE}
        if self.untraced_reason():
            needed.discard(Source.STARTUP)
        if self.compare_frames_ns:
            needed |= {Source.STARTUP, Source.DISPLAY}
        if "ios.battery.frame_energy" in self.metric_ids:
            needed.add(Source.DISPLAY)
        if self.screenshots is not ScreenshotMode.OFF:
            needed.add(Source.SCREENSHOTS)
        return needed


def make_plan(
    patterns: Iterable[str] = (),
    *,
    launch_mode: LaunchMode = LaunchMode.COLD,
    startup: bool = True,
    screenshots: ScreenshotMode = ScreenshotMode.PREVIEW,
    compare_frames_ns: int = 0,
) -> CapturePlan:
    """Plan the metrics that match any of the glob patterns, or all of them when none is given."""
    matches = {
        pattern: [metric_id for metric_id in BY_ID if fnmatchcase(metric_id, pattern)]
        for pattern in list(patterns) or ["*"]
    }
    if unknown := [pattern for pattern, metric_ids in matches.items() if not metric_ids]:
        raise UnknownMetricsError(unknown)
    if compare_frames_ns > LONGEST_FRAME_COMPARISON_NS:
        raise InputError(
            "bad-duration", "Comparing frames keeps the kernel trace running, so ask for 20s or less."
        )
    if compare_frames_ns and not startup:
        raise InputError("bad-command", "Comparing frames needs the kernel trace; leave out --no-startup.")
    return CapturePlan(
        schema_version=1,
        policy_version=1,
        metric_ids=tuple(sorted({metric_id for metric_ids in matches.values() for metric_id in metric_ids})),
        registry_hash=contracts_hash(),
        launch_mode=launch_mode,
        startup=startup,
        screenshots=screenshots,
        energy_policy="by-external-supply",
        compare_frames_ns=compare_frames_ns,
    )
