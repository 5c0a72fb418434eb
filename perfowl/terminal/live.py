"""The live view of a recording: progress, and a sparkline for each headline metric."""

import time
from collections import deque

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from perfowl.protocol import events
from perfowl.protocol.report import Snapshot
from perfowl.terminal.lines import GAUGES
from perfowl.terminal.text import clock, printable, quantity, sparkline

_POINT_S = 0.5
_POINTS = 200
_LABELS_WIDTH = 32


class LiveView:
    def __init__(self) -> None:
        self._spinner = Spinner("dots", "Connecting")
        self._began: float | None = None
        self._planned_s: float | None = None
        self._snapshot: Snapshot | None = None
        self._history: dict[str, deque[float | None]] = {g.metric_id: deque(maxlen=_POINTS) for g in GAUGES}
        self._point_at = 0.0

    def take(self, event: events.Event) -> None:
        match event:
            case Snapshot():
                self._snapshot = event
            case events.Recording():
                self._began, self._planned_s = time.monotonic(), event.planned_s
            case events.AppReady():
                self._began = self._snapshot = None
                self._spinner.update(text="Starting")
            case events.Stopping() | events.Error():
                self._began = None
                self._spinner.update(text="Saving")

    def render(self, width: int) -> RenderableType:
        snapshot, now = self._snapshot, time.monotonic()
        if self._began is None or snapshot is None:
            return self._spinner
        new_point = now - self._point_at >= _POINT_S
        self._point_at = now if new_point else self._point_at
        room = max(width - _LABELS_WIDTH, 1)

        gauges = Table.grid(padding=(0, 2))
        gauges.add_column(width=9, no_wrap=True)
        gauges.add_column(width=17, justify="right", no_wrap=True)
        gauges.add_column(style="cyan", no_wrap=True)
        for gauge in GAUGES:
            if (latest := snapshot.metrics.get(gauge.metric_id)) is None:
                continue
            value = latest.value if isinstance(latest.value, int | float) else None
            history = self._history[gauge.metric_id]
            if new_point:
                history.append(value)
            shown = Text(latest.reason or "", "dim") if value is None else Text(gauge.text(value), "bold")
            gauges.add_row(gauge.label, shown, sparkline(list(history)[-room:]))
        return Group(
            Text(), self._progress(now - self._began, width), Text(), gauges, Text(), _footer(snapshot)
        )

    def _progress(self, elapsed_s: float, width: int) -> RenderableType:
        row = Table.grid(padding=(0, 2))
        if self._planned_s is None:
            row.add_row(
                Text("● Recording", "bold red"), clock(elapsed_s), Text("Ctrl-C stops and saves", "dim")
            )
        else:
            times = f"{clock(min(elapsed_s, self._planned_s))} of {clock(self._planned_s)}"
            bar = ProgressBar(self._planned_s, elapsed_s, width=max(min(width - len(times) - 16, 60), 1))
            row.add_row(Text("● Recording", "bold red"), bar, times)
        return row


def _footer(snapshot: Snapshot) -> Text:
    parts = []
    if state := snapshot.metrics.get("ios.app.state"):
        parts.append(f"App {state.value or 'state unknown'}")
    if (launch := snapshot.metrics.get("ios.startup.total")) and isinstance(launch.value, float):
        parts.append(f"Launch {quantity(launch.value, 'ms')}")
    if "ios.frame.jank" in snapshot.metrics:
        parts.append(f"Janks {snapshot.jank_count}")
    if snapshot.scenes:
        parts.append(f"Scene {printable(snapshot.scenes[-1])}")
    if snapshot.screenshot_count:
        parts.append(f"Screenshots {snapshot.screenshot_count}")
    footer = Text("   ".join(parts), "dim")
    if any(problem.loses_data for problem in snapshot.problems):
        footer.append("   Some data was lost", "not dim yellow")
    return footer
