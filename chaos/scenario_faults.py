"""A scenario's `[[fault]]` table: the kinds of fault, and the keys that each takes."""

from enum import StrEnum
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta

from perfowl.chaos.scenario_values import Count, CpuPercent, Duration, Hertz, Megabytes, Name, Signed, Table
from perfowl.protocol.durations import SECOND_NS

ChannelName = Literal[
    "all",
    "activity-trace",
    "application-listing",
    "condition-inducer",
    "control",
    "core-profile",
    "device-info",
    "energy",
    "graphics",
    "network-statistics",
    "networking",
    "notifications",
    "process-control",
    "screenshot",
    "sysmontap",
]
_TAPS = "all activity-trace core-profile sysmontap"


class FaultKind(StrEnum):
    """Each kind's name, the keys that it takes beside `at` and `duration`, and its variants."""

    keys: list[str]
    variants: list[str]

    def __new__(cls, name: str, keys: str = "", variants: str = "") -> Self:
        kind = str.__new__(cls, name)
        kind._value_, kind.keys, kind.variants = name, keys.split(), variants.split()
        return kind

    UNPLUG = "unplug"
    BACKGROUND = "background", "suspend_after"
    APP_CRASH = "app-crash", "pid report report_after signal"
    APP_JETSAM = "app-jetsam", "pid report report_after"
    APP_WATCHDOG = "app-watchdog", "pid report report_after"
    APP_EXIT = "app-exit", "pid exit_code"
    RESOURCE_REPORT = "resource-report", "report_after", "wakeups cpu disk-writes"
    OTHER_JETSAM = "other-jetsam", "report_after"
    MEMORY_WARNING = "memory-warning", "", "app system"
    MEMORY_CLIMB = "memory-climb", "mb"
    CPU_SPIKE = "cpu-spike", "percent"
    THERMAL = "thermal", "level"
    STILL_SCREEN = "still-screen"
    JANK = "jank"
    SECOND_DISPLAY = "second-display", "refresh_hz"
    GRAPHICS_CLAMP = "graphics-clamp", "refresh_hz"
    DUPLICATE_FRAMES = "duplicate-frames"
    SIGNPOST_LOSS = "signpost-loss"
    SIGNPOST_SCHEMA = "signpost-schema", "", "missing-field not-integer"
    KERNEL_LOSS = "kernel-loss"
    KPERF_BUSY = "kperf-busy", "count"
    LAUNCH_REFUSED = "launch-refused", "count"
    TAP_NO_END = "tap-no-end", "", _TAPS
    EXTERNAL_POWER = "external-power"
    BATTERY_TEMPERATURE_ZERO = "battery-temperature-zero"
    BATTERY_UNSIGNED_WRAP = "battery-unsigned-wrap"
    BATTERY_MISSING = "battery-missing"
    MISSING_ROW = "missing-row"
    COLUMN_ORDER = "column-order", "", "labelled mislabelled"
    NUMBER_TYPES = "number-types", "", "float negative"
    ENERGY_EMPTY = "energy-empty", "", "reply keys"
    ENERGY_IDLE = "energy-idle"
    NETWORK_STUCK = "network-stuck", "", "frozen zero missing-pid other-pid nil"
    NETWORK_MIXED_EVENTS = "network-mixed-events"
    UNKNOWN_FIELDS = "unknown-fields"
    UNKNOWN_SELECTOR = "unknown-selector", "selector"
    NOTIFICATION_BURST = "notification-burst", "count"
    SLOW_SCREENSHOT = "slow-screenshot", "delay size_mb"
    RSD_EVICTION = "rsd-eviction", "", "connection services"
    INSTRUMENTS_WEDGE = "instruments-wedge", "count", "stall close"
    TAP_EXHAUSTED = "tap-exhausted", "count channel", "silent close"
    SLOW_LINK = "slow-link", "kb_per_s delay", "lag stall burst"
    BLACK_HOLE = "black-hole", "size_bytes", "all large"
    EARLY_CLOSE = "early-close", "count channel", "connection channel"
    INSTRUMENTS_KILLED = "instruments-killed", "count", "once columns"
    CONNECTION_RESET = "connection-reset", "count channel", "mid-stream mid-fragment"
    DEVELOPER_REFUSED = "developer-refused", "developer_image developer_mode"
    HANDSHAKE_CLOSE = "handshake-close", "count", "connect first-reply"
    STUCK_PORT = "stuck-port", "count"
    COMPRESSED_MESSAGE = "compressed-message", "count channel"
    NO_REPLY = "no-reply", "count selector"
    TAP_NO_ROWS = "tap-no-rows", "", _TAPS
    TAP_LATE_END = "tap-late-end", "delay", _TAPS
    TAP_ENDLESS = "tap-endless", "", _TAPS
    TAP_SILENT_END = "tap-silent-end", "", _TAPS
    APP_UPDATE = "app-update"
    SLEEP = "sleep", "", "connected disconnect"
    CLOCK_STEP = "clock-step", "seconds"
    REBOOT = "reboot", "relaunch_after", "mounted unmounted"
    KERNEL_FLOOD = "kernel-flood", "mb_per_s"
    LAUNCH_STALL = "launch-stall", "count delay"


class Fault(Table, frozen=True):
    kind: FaultKind
    at_ns: Duration | None = None
    duration_ns: Duration | None = None
    variant: str = ""
    suspend_after_ns: Duration | None = None
    pid: Literal["new", "same", "reused"] = "new"
    report: bool = True
    report_after_ns: Duration = Duration(SECOND_NS)
    signal: Literal[4, 5, 6, 10, 11] = 11
    exit_code: Annotated[int, Meta(ge=0, le=255)] = 0
    mb: Signed = 100.0
    percent: CpuPercent = 350.0
    level: Annotated[int, Meta(ge=0, le=3)] = 2
    refresh_hz: Hertz = 120.0
    count: Count | None = None
    selector: Name = "systemInformation"
    delay_ns: Duration = Duration(2 * SECOND_NS)
    size_mb: Megabytes = 3.0
    channel: ChannelName = "all"
    kb_per_s: Annotated[float, Meta(ge=0.1, le=1_000_000)] = 16.0
    mb_per_s: Annotated[float, Meta(gt=0, le=500)] = 30.0
    size_bytes: Annotated[int, Meta(ge=1, le=16_000)] = 1400
    seconds: Annotated[float, Meta(ge=-100_000_000, le=100_000_000)] = 3600.0
    developer_image: bool | None = None
    developer_mode: bool | None = None
    relaunch_after_ns: Duration | None = None

    def __post_init__(self) -> None:
        if self.variant and self.variant not in self.kind.variants:
            choices = ", ".join(self.kind.variants) or "none"
            raise ValueError(f"{self.kind} has no variant {self.variant!r} (it has {choices})")
        if not self.variant and self.kind.variants:
            msgspec.structs.force_setattr(self, "variant", self.kind.variants[0])
        allowed = ["kind", "at", "duration", "variant", *self.kind.keys]
        for field in msgspec.structs.fields(self):
            if field.encode_name not in allowed and getattr(self, field.name) != field.default:
                raise ValueError(f"`{field.encode_name}` means nothing for {self.kind}")
        if (
            self.kind in (FaultKind.TAP_EXHAUSTED, FaultKind.EARLY_CLOSE)
            and self.channel not in _TAPS.split()
        ):
            raise ValueError(
                f"{self.kind} befalls taps, so `channel` must be one of {', '.join(_TAPS.split())}"
            )

    def aims_at(self, channel: str) -> bool:
        """A kind that has no other variants names its channel as its variant."""
        return (self.channel if "channel" in self.kind.keys else self.variant) in ("all", channel)
