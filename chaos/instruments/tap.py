"""What the three taps share: setConfig:, start, a flush every period, stop, and their control messages."""

from collections.abc import Mapping
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from perfowl.chaos.instruments.archive import Instance, archive, unarchive
from perfowl.chaos.instruments.channel import Channel, selector
from perfowl.chaos.instruments.framing import Kind
from perfowl.chaos.scenario import FaultKind

FAILED = 0x80000000
PeriodMs = Annotated[float, msgspec.Meta(ge=0, le=86_400_000)]
Config = TypeVar("Config")


def control_message(class_name: str, plist: Mapping[str, object]) -> bytes:
    classes = tuple(dict.fromkeys((class_name, "DTTapMessage")))
    return archive(Instance(classes, {"DTTapMessagePlist": plist}, {}))


def status_message(status: int, ticks: int, notice: str, **more: object) -> bytes:
    return control_message(
        "DTTapStatusMessage", {"k": 8, "status": status, "ts": ticks, "notice": notice, **more}
    )


def _control_class(payload: bytes) -> str | None:
    try:
        root = unarchive(payload)
    except ValueError:
        return None
    return root.classes[0] if isinstance(root, Instance) else None


class Tap(Channel, Generic[Config]):
    """A replayed control message stands in for ours of the same class, and replayed data for all of ours."""

    config_type: type[Config]

    def opened(self) -> None:
        self._config: dict[str, Any] = {}
        self._on = False
        captures = [(_control_class(payload), payload) for payload in self.replays(self.NAME)]
        self.captured_data = [payload for class_name, payload in captures if not class_name]
        self.captured_controls = {class_name: payload for class_name, payload in captures if class_name}

    def begin(self, config: Config) -> None:
        """Acknowledge the start, and set the flushes going."""
        raise NotImplementedError

    def flush(self) -> bool:
        """Send everything up to now, and say whether there was anything."""
        raise NotImplementedError

    def heart_ticks(self) -> int:
        return self.clock.now

    def control(self, class_name: str, **plist: object) -> None:
        self.push(Kind.OBJECT, self.captured_controls.get(class_name) or control_message(class_name, plist))

    def status(self, status: int, notice: str) -> None:
        self.note("tap-notice", channel=self.NAME, status=status, notice=notice)
        self.push(Kind.OBJECT, status_message(status, self.clock.now, notice))

    def flush_every(self, period_ms: float) -> None:
        self.every(self.clock.ticks(ms=max(1, period_ms)), self.poll)

    def send_captured_data(self) -> None:
        for payload in self.captured_data:
            self.push(Kind.DATA, payload)

    @selector("setConfig:")
    def set_config(self, config: dict[str, Any]) -> None:
        self._config = config

    @selector("start")
    def start(self) -> None:
        if self._on:
            return
        try:
            config = msgspec.convert(self._config, self.config_type, strict=False)
        except msgspec.ValidationError as problem:
            self.status(FAILED, f"Invalid configuration: {problem}")
            return
        self._on = True
        self.note("tap-start", channel=self.NAME)
        self.begin(config)

    @selector("fetchDataNow")
    def poll(self) -> None:
        if self._on and not self.flush():
            self.control("DTTapHeartbeatMessage", k=8, heart=self.heart_ticks())

    @selector("stop")
    def stop(self) -> None:
        if not self._on:
            return
        self.flush()
        self._on = False
        self.running.close()
        silent = any(
            fault.variant in ("all", self.NAME) for fault in self.conditions.all(FaultKind.TAP_NO_END)
        )
        self.note("tap-stop", channel=self.NAME, confirmed=not silent)
        if not silent:
            self.control("DTTapMessage", k=5)
            self.push(Kind.BARRIER, expects_reply=True)
