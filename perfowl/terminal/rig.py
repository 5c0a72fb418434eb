"""Shows a rig: as JSON lines, as plain lines, or as a live table with a row for each phone."""

import contextlib
import queue
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rich.live import Live
from rich.table import Table
from rich.text import Text

from perfowl.protocol import events
from perfowl.protocol.report import Snapshot
from perfowl.protocol.status import Status, worst
from perfowl.rig.board import Board, Row, Stage
from perfowl.rig.host import Interrupted
from perfowl.rig.jobs import Result
from perfowl.rig.news import (
    DeviceEvent,
    DeviceFound,
    News,
    RigStarted,
    Summary,
    Waiting,
    WorkerReady,
    json_line,
)
from perfowl.rig.summary import INDEX, WORDS, reasons, tally
from perfowl.terminal.lines import GAUGES, Narrator, status_line
from perfowl.terminal.output import open_console
from perfowl.terminal.text import clock, printable
from perfowl.terminal.views import shown_from_a_thread

_REFRESH_S = 0.5
_FIGURES_WIDTH, _ROOMY_WIDTH = 63, 100
_STATUS_LINE_S = (10, 300)
_COLUMNS = [gauge for gauge in GAUGES if gauge.label in ("FPS", "App CPU", "Memory")]
_STYLES = {Status.OK: "green", Status.PARTIAL: "yellow"}
_TROUBLE = (events.Diagnostic, events.IncidentSeen, events.Error, events.SessionRecovered)

Inbox = queue.SimpleQueue[News | None]


def _sentence(news: News, narrators: dict[str, Narrator]) -> str | None:
    match news:
        case DeviceEvent():
            told = narrators[news.device_name].tell(news.event)
            return told and f"{news.device_name}: {told}"
        case events.Diagnostic():
            return news.message
        case RigStarted():
            return f"Recording into {news.folder}" + (
                f", with metrics at {news.prometheus}" if news.prometheus else ""
            )
        case WorkerReady():
            return f"The worker {news.name} has joined, at {news.address}. Its sessions go in {news.folder}"
        case Waiting():
            return f"Waiting up to {clock(news.left_s + 0.5)} for: {'; '.join(news.missing)}."
        case DeviceFound():
            return f"{news.device_name}: Found {news.model or 'a phone'}, iOS {news.ios or 'unknown'}, {news.udid}."
        case Result():
            what = f"Repeat {news.repeat}" if news.repeat else "Missing"
            return " ".join([f"{news.device_name}: {what}: {WORDS[news.outcome.status]}.", *reasons(news)])
        case Interrupted(recovered=recovered, failure=failure):
            what = (
                f"is recovered in {recovered.folder}"
                if recovered
                else f"stays so: {failure and failure.sentence}"
            )
            return f"{news.folder} was interrupted, and {what}"
    return None


def _verdict(status: Status) -> Text:
    return Text(WORDS[status], _STYLES.get(status, "red"))


def _state(row: Row) -> Text:
    if row.stage is Stage.FINISHED:
        return _verdict(worst(row.statuses))
    styles = {
        Stage.RECORDING: "yellow" if row.lost_data else "",
        Stage.RECONNECTING: "yellow",
        Stage.MISSING: "red",
    }
    return Text(row.stage.value, styles.get(row.stage, "dim"))


def _table(rows: list[Row], width: int) -> Table:
    """On a narrow terminal, only the names give way."""
    table = Table(box=None, pad_edge=False, header_style="bold", collapse_padding=width < _ROOMY_WIDTH)
    repeats = any(row.phone.repeats > 1 for row in rows)
    table.add_column("Phone", max_width=min(width - _FIGURES_WIDTH, 40) if width > _FIGURES_WIDTH else None)
    for heading in ("iOS", "State", *(["Rep."] if repeats else [])):
        table.add_column(heading, no_wrap=True)
    for heading in ("Time", *(gauge.label for gauge in _COLUMNS), "Deaths"):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        running = row.began is not None and row.stage in (Stage.RECORDING, Stage.RECONNECTING)
        values = ((gauge, row.value(gauge.metric_id)) for gauge in _COLUMNS)
        table.add_row(
            Text(printable(row.phone.device_name), no_wrap=True, overflow="ellipsis"),
            printable(row.phone.ios or "-"),
            _state(row),
            *([f"{row.repeat}/{row.phone.repeats}" if row.phone.repeats else "-"] if repeats else []),
            clock(time.monotonic() - (row.began or 0)) if running else "-",
            *("-" if value is None else gauge.text(value) for gauge, value in values),
            Text(str(row.incidents), "yellow" if row.incidents else "") if row.began else "-",
        )
    return table


def _print_summary(summary: Summary) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("Phone", "Repeat", "Result"):
        table.add_column(heading, overflow="fold", max_width=24, no_wrap=heading != "Phone")
    table.add_column("Causes", overflow="fold")
    for result in summary.results:
        causes = "\n".join(map(printable, reasons(result)))
        table.add_row(
            printable(result.device_name), str(result.repeat or "-"), _verdict(result.outcome.status), causes
        )
    console = open_console()
    console.print()
    console.print(table)
    console.print(f"\n{tally(summary)}: {printable(str(Path(summary.folder, INDEX)))}", soft_wrap=True)


def _show_json(inbox: Inbox) -> None:
    for news in iter(inbox.get, None):
        sys.stdout.buffer.write(json_line(news))
        sys.stdout.buffer.flush()


def _show_lines(inbox: Inbox) -> None:
    """A phone's status lines grow further apart, so that a night's log stays short."""
    narrators, (shortest_s, longest_s) = defaultdict[str, Narrator](Narrator), _STATUS_LINE_S
    due_s: dict[str, float] = {}
    for news in iter(inbox.get, None):
        line = _sentence(news, narrators)
        match news:
            case Summary():
                _print_summary(news)
            case DeviceEvent(device_name=name, event=events.Recording()):
                due_s[name] = shortest_s
            case DeviceEvent(device_name=name, event=Snapshot(time_s=time_s) as snapshot):
                if time_s >= due_s.get(name, shortest_s):
                    due_s[name] = time_s + min(max(time_s / 2, shortest_s), longest_s)
                    line = f"{name}: {status_line(snapshot, time_s)}"
        if line:
            print(printable(line), flush=True)


def _show_live(board: Board, inbox: Inbox) -> None:
    """The table says what the routine events would, so only trouble is printed above it."""
    narrators, console, summary, drawn_at = defaultdict[str, Narrator](Narrator), open_console(), None, 0.0
    with Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as live:
        while True:
            if time.monotonic() - drawn_at >= _REFRESH_S and (rows := board.rows()):
                drawn_at = time.monotonic()
                live.update(_table(rows, console.width), refresh=True)
            try:
                news = inbox.get(timeout=_REFRESH_S)
            except queue.Empty:
                continue
            if news is None:
                break
            if isinstance(news, Summary):
                summary = news
            trouble = isinstance(news.event if isinstance(news, DeviceEvent) else news, _TROUBLE)
            routine = isinstance(news, DeviceEvent | DeviceFound | Result) and not trouble
            if not routine and (line := _sentence(news, narrators)):
                console.print(printable(line), style="yellow" if trouble else None)
    if summary:
        _print_summary(summary)


def open_rig_view(
    board: Board | None, *, json: bool
) -> contextlib.AbstractContextManager[Callable[[News], None]]:
    """Without a board there is no table."""
    show = (
        _show_json if json else partial(_show_live, board) if board and sys.stdout.isatty() else _show_lines
    )
    return shown_from_a_thread(
        show, lambda news: isinstance(news, DeviceEvent) and isinstance(news.event, Snapshot)
    )
