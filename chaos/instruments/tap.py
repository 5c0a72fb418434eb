"""What the three taps share: setConfig:, start, a flush every period, stop, and their control messages."""

from collections.abc import Mapping
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from perfowl.chaos.instruments.archive import Instance, archive, unarchive
from perfowl.chaos.instruments.channel import Channel, selector
from perfowl.chaos.instruments.framing import Kind
from perfowl.chaos.scenario import Fault, FaultKind

FAILED = 0x80000000
_STARTS_UNTIL_EXHAUSTED = 3
# Where several hold, the first of these wins.
_TAILS = (FaultKind.TAP_ENDLESS, FaultKind.TAP_SILENT_END, FaultKind.TAP_NO_END, FaultKind.TAP_LATE_END)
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
        self._on = self._mute = False
        self._late: list[tuple[Kind, bytes, bool]] | None = None
        captures = [(_control_class(payload), payload) for payload in self.replays(self.NAME)]
        self.captured_data = [payload for class_name, payload in captures if not class_name]
        self.captured_controls = {class_name: payload for class_name, payload in captures if class_name}

    def begin(self, config: Config) -> None:
        """Acknowledge the start, and set the flushes going."""
        raise NotImplementedError

    def flush(self) -> bool:
        """Send everything up to now, and say whether there was anything."""
        raise NotImplementedError

    def withholds_rows(self) -> bool:
        return self._mute or bool(self.conditions.on_channel(FaultKind.TAP_NO_ROWS, self.NAME))

    def push(self, kind: Kind, payload: bytes = b"", *, expects_reply: bool = False) -> None:
        if self._late is None:
            super().push(kind, payload, expects_reply=expects_reply)
        else:
            self._late.append((kind, payload, expects_reply))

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
        for payload in () if self.withholds_rows() else self.captured_data:
            self.push(Kind.DATA, payload)

    @selector("setConfig:")
    def set_config(self, config: dict[str, Any]) -> None:
        self._config = config

    @selector("start")
    def start(self) -> None:
        if self._on:
            return
        # A late end that is still owed goes out ahead of the new stream.
        self.running.close()
        self._send_late_end()
        try:
            config = msgspec.convert(self._config, self.config_type, strict=False)
        except msgspec.ValidationError as problem:
            self.status(FAILED, f"Invalid configuration: {problem}")
            return
        self._on = True
        self.note("tap-start", channel=self.NAME)
        exhausted = self.conditions.wears_out(FaultKind.TAP_EXHAUSTED, _STARTS_UNTIL_EXHAUSTED, self._is_aim)
        fault = exhausted or self.conditions.strikes(FaultKind.EARLY_CLOSE, None, self._is_aim)
        self._mute = bool(fault)
        self.begin(config)
        if fault:
            self.note_struck(fault)
            # After the reply to this call.
            self.running.callback(self.clock.after(0, lambda: self._close_early(fault)).cancel)

    @selector("fetchDataNow")
    def poll(self) -> None:
        if self._on and not self.flush() and not self._mute:
            self.control("DTTapHeartbeatMessage", k=8, heart=self.heart_ticks())

    @selector("stop")
    def stop(self) -> None:
        if not self._on:
            return
        tail = next(filter(None, (self.conditions.on_channel(kind, self.NAME) for kind in _TAILS)), None)
        kind = tail.kind if tail else None
        confirmed = kind in (None, FaultKind.TAP_LATE_END)
        if kind is FaultKind.TAP_LATE_END:
            self._late = []
        if kind is not FaultKind.TAP_SILENT_END:
            self.flush()
        if kind is not FaultKind.TAP_ENDLESS:
            self._on = False
            self.running.close()
        self.note("tap-stop", channel=self.NAME, confirmed=confirmed, tail=kind)
        if confirmed:
            self.control("DTTapMessage", k=5)
            self.push(Kind.BARRIER, expects_reply=True)
        if tail and confirmed:
            self.running.callback(self.clock.after(tail.delay_ns, self._send_late_end).cancel)

    def _send_late_end(self) -> None:
        late, self._late = self._late, None
        if late:
            self.note("tap-late-end", channel=self.NAME)
            for kind, payload, expects_reply in late:
                self.push(kind, payload, expects_reply=expects_reply)

    def _is_aim(self, fault: Fault) -> bool:
        return fault.aims_at(self.NAME)

    def _close_early(self, fault: Fault) -> None:
        if fault.variant == "channel":
            self.connection.cancel_channel(self.code)
        elif fault.variant != "silent":
            self.connection.end_when_sent(fault.kind)
