"""Events as sentences, and the few metrics that stand for a snapshot."""

import time
from typing import NamedTuple

from perfowl.protocol import events
from perfowl.protocol.device import App, Device, Origin
from perfowl.protocol.registry import BY_ID
from perfowl.protocol.report import Snapshot
from perfowl.terminal.text import clock, figure, printable, quantity

_REPEAT_S = 3


class Gauge(NamedTuple):
    label: str
    metric_id: str

    def text(self, value: float) -> str:
        return figure(value) if self.label == "FPS" else quantity(value, BY_ID[self.metric_id].unit)


GAUGES = (
    Gauge("FPS", "ios.foreground.fps"),
    Gauge("Frame P95", "ios.frame.time.p95"),
    Gauge("App CPU", "ios.process.cpu.per_core"),
    Gauge("Total CPU", "ios.device.cpu.total"),
    Gauge("Memory", "ios.process.memory.footprint"),
    Gauge("GPU", "ios.gpu.device_utilization"),
    Gauge("Received", "ios.process.network.recv_rate"),
    Gauge("Power", "ios.battery.system_power"),
)


def subject(app: App, device: Device) -> str:
    name = " ".join(part for part in (app.name, app.version, f"({app.bundle_id})") if part)
    virtual = "a virtual " if device.origin is Origin.VIRTUAL else ""
    return printable(f"{name} on {virtual}{device.model or 'iPhone'}, iOS {device.ios}")


def status_line(snapshot: Snapshot, elapsed_s: float) -> str:
    parts = [clock(elapsed_s)]
    for gauge in GAUGES[:5]:
        if latest := snapshot.metrics.get(gauge.metric_id):
            value = latest.value
            parts.append(
                f"{gauge.label} {gauge.text(value) if isinstance(value, int | float) else f'- ({latest.reason})'}"
            )
    return "  ".join(parts)


class StatusPace:
    """Status lines grow further apart, by a share of the time so far, so that a night's log stays short."""

    def __init__(self, *, shortest_s: float, longest_s: float, share: float) -> None:
        self._shortest_s, self._longest_s, self._share = shortest_s, longest_s, share
        self._due_s = shortest_s

    def is_due(self, elapsed_s: float) -> bool:
        if due := elapsed_s >= self._due_s:
            self._due_s = elapsed_s + min(max(elapsed_s * self._share, self._shortest_s), self._longest_s)
        return due


class Narrator:
    """One pulled cable fails every source, which is said once."""

    def __init__(self) -> None:
        self._last: tuple[str, float] | None = None

    def tell(self, event: events.Event) -> str | None:
        if isinstance(event, events.Diagnostic) and event.about:
            last, self._last = self._last, (event.message, time.monotonic())
            if last and last[0] == event.message and self._last[1] - last[1] < _REPEAT_S:
                return None
        return sentence(event)


def sentence(event: events.Event) -> str | None:
    """None for the events that only a program needs."""
    match event:
        case events.AppReady():
            limits = "".join(f" {limit.source}: {limit.failure.sentence}" for limit in event.limitations)
            text = f"Ready: {subject(event.app, event.device)}.{limits}"
        case events.LaunchAcknowledged():
            text = f"Launched the app, pid {event.pid}."
        case events.Recording(planned_s=planned_s):
            text = f"Recording for {clock(planned_s)}." if planned_s else "Recording. Ctrl-C stops and saves."
        case events.IncidentSeen() if event.incident_kind != "killed":
            text = f"Incident {event.number} at {clock(event.time_s)}: {event.incident_kind}, {event.reason}."
        case events.Diagnostic():
            text = event.message
        case events.Error() if event.folder:
            text = f"Not saved: {event.folder}"
        case events.LaunchFinished():
            text = f"Launch {event.number} of {event.total}{f': {event.failure.sentence}' if event.failure else '.'}"
        case events.Stopping():
            text = f"Stopping ({event.cause})."
        case events.SessionSaved():
            text = f"Saved, {event.data_completeness}: {event.folder}"
        case events.SessionRecovered():
            text = f"Recovered, partial: {event.recovered_folder}"
        case _:
            return None
    return printable(text)
