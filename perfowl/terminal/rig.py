"""Shows a rig: as JSON lines, as plain lines, or as a live table with a row for each phone."""

import contextlib
import queue
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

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
    as_json,
)
from perfowl.rig.summary import INDEX, WORDS, reasons, tally
from perfowl.terminal.lines import GAUGES, Narrator, StatusPace, status_line
from perfowl.terminal.output import keep_drawn, new_table, open_console
from perfowl.terminal.text import clock, printable
from perfowl.terminal.views import show_json, shown_from_a_thread

# Its clocks and figures change once a second.
_REFRESH_S = 1.0
_FIGURES_WIDTH, _ROOMY_WIDTH = 63, 100
_COLUMNS = [gauge for gauge in GAUGES if gauge.label in ("FPS", "App CPU", "Memory")]
_STYLES = {Status.OK: "green", Status.PARTIAL: "yellow"}
_TROUBLE = (events.Diagnostic, events.IncidentSeen, events.Error, events.SessionRecovered)

Inbox = queue.SimpleQueue[News | None]


def _sentence(news: News, narrators: dict[str, Narrator]) -> str | None:
    match news:
        case DeviceEvent(event=Snapshot() as snapshot):
            return f"{news.device_name}: {status_line(snapshot, snapshot.time_s)}"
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
    table = new_table(collapse_padding=width < _ROOMY_WIDTH)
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
    table = new_table()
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


def _is_snapshot(news: News) -> bool:
    return isinstance(news, DeviceEvent) and isinstance(news.event, Snapshot)


def _is_worth_a_line(paces: defaultdict[str, StatusPace], news: News) -> bool:
    if isinstance(news, DeviceEvent):
        if isinstance(news.event, Snapshot):
            return paces[news.device_name].is_due(news.event.time_s)
        if isinstance(news.event, events.Recording):
            paces.pop(news.device_name, None)
    return True


def _show_lines(inbox: Inbox) -> None:
    narrators = defaultdict[str, Narrator](Narrator)
    for news in iter(inbox.get, None):
        if isinstance(news, Summary):
            _print_summary(news)
        elif line := _sentence(news, narrators):
            print(printable(line), flush=True)


def _show_live(board: Board, inbox: Inbox) -> None:
    """The table says what the routine events would, so only trouble is printed above it."""
    narrators, summaries = defaultdict[str, Narrator](Narrator), []

    def tell(news: News) -> tuple[str | None, bool]:
        if isinstance(news, Summary):
            summaries.append(news)
        trouble = isinstance(news.event if isinstance(news, DeviceEvent) else news, _TROUBLE)
        routine = isinstance(news, DeviceEvent | DeviceFound | Result) and not trouble
        line = None if routine else _sentence(news, narrators)
        return line and printable(line), trouble

    keep_drawn(lambda width: _table(rows, width) if (rows := board.rows()) else "", _REFRESH_S, inbox, tell)
    for summary in summaries:
        _print_summary(summary)


def open_rig_view(
    board: Board | None, *, json: bool
) -> contextlib.AbstractContextManager[Callable[[News], None]]:
    """Without a board there is no table."""
    if json:
        return shown_from_a_thread(partial(show_json, as_json), _is_snapshot)
    if board and sys.stdout.isatty():
        return shown_from_a_thread(
            partial(_show_live, board), _is_snapshot, lambda news: not _is_snapshot(news)
        )
    paces = defaultdict[str, StatusPace](partial(StatusPace, shortest_s=10, longest_s=300, share=1 / 2))
    return shown_from_a_thread(_show_lines, _is_snapshot, partial(_is_worth_a_line, paces))
