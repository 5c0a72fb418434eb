"""The live view of a recording: progress, and a sparkline for each headline metric."""

import time
from collections import deque

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.text import Text

from perfowl.protocol import events
from perfowl.protocol.registry import APP_STATE
from perfowl.protocol.report import Snapshot
from perfowl.terminal.lines import GAUGES
from perfowl.terminal.output import new_grid
from perfowl.terminal.text import clock, printable, quantity, sparkline

# Each drawing adds a point to the sparklines.
REFRESH_S = 0.5

_POINTS = 200
_LABEL_WIDTH, _VALUE_WIDTH = 9, 17
_LABELS_WIDTH = 32


class LiveView:
    """`take` and `render` are called from different threads."""

    def __init__(self) -> None:
        self._spinner = Spinner("dots", "Connecting")
        self._began: float | None = None
        self._planned_s: float | None = None
        self._snapshot: Snapshot | None = None
        self._history: dict[str, deque[float | None]] = {g.metric_id: deque(maxlen=_POINTS) for g in GAUGES}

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
        snapshot, began = self._snapshot, self._began
        if began is None or snapshot is None:
            return self._spinner
        room = max(width - _LABELS_WIDTH, 1)
        # Laying these lines out as a table would take most of the view's time.
        gauges = Text("\n", no_wrap=True, overflow="crop")
        for gauge in GAUGES:
            if (latest := snapshot.metrics.get(gauge.metric_id)) is None:
                continue
            value = latest.value if isinstance(latest.value, int | float) else None
            history = self._history[gauge.metric_id]
            history.append(value)
            shown, style = (latest.reason or "", "dim") if value is None else (gauge.text(value), "bold")
            if len(shown) > _VALUE_WIDTH:
                shown = f"{shown[: _VALUE_WIDTH - 1]}…"
            gauges.append(gauge.label.ljust(_LABEL_WIDTH + 2 + _VALUE_WIDTH - len(shown)))
            gauges.append(shown, style).append(f"  {sparkline(list(history)[-room:])}\n", "cyan")
        return Group(
            Text(), _progress(time.monotonic() - began, self._planned_s, width), gauges, _footer(snapshot)
        )


def _progress(elapsed_s: float, planned_s: float | None, width: int) -> RenderableType:
    title = Text("● Recording", "bold red")
    if planned_s is None:
        return Text.assemble(title, f"  {clock(elapsed_s)}  ", ("Ctrl-C stops and saves", "dim"))
    row, times = new_grid(), f"{clock(min(elapsed_s, planned_s))} of {clock(planned_s)}"
    row.add_row(
        title, ProgressBar(planned_s, elapsed_s, width=max(min(width - len(times) - 16, 60), 1)), times
    )
    return row


def _footer(snapshot: Snapshot) -> Text:
    parts = []
    if state := snapshot.metrics.get(APP_STATE):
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
