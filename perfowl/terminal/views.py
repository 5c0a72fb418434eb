"""Shows a recording's events: as JSON lines, as plain lines, or live on a terminal.

They are shown from a thread, so that a reader who stalls or leaves can never hold up the recording.
"""

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from rich.live import Live

from perfowl.protocol import events
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.report import Snapshot
from perfowl.store.reader import SavedSession
from perfowl.terminal.judgement import print_judgement
from perfowl.terminal.lines import Narrator, sentence, status_line
from perfowl.terminal.live import LiveView
from perfowl.terminal.output import open_console
from perfowl.terminal.report import print_report

# A newer snapshot says all that an older one did, so beyond this backlog they are left out.
_BACKLOG = 64
_STATUS_LINE_S = (2, 60)
_REFRESH_S = 0.25

T = TypeVar("T")
Events = queue.SimpleQueue[events.Event | None]


def _show_json(inbox: Events) -> None:
    for event in iter(inbox.get, None):
        sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
        sys.stdout.buffer.flush()


def _show_lines(inbox: Events) -> None:
    """Status lines grow further apart, so that a night's log stays short."""
    began, due_s, narrator = None, 0.0, Narrator()
    shortest_s, longest_s = _STATUS_LINE_S
    for event in iter(inbox.get, None):
        if isinstance(event, events.Recording):
            began, due_s = time.monotonic(), shortest_s
        if (
            isinstance(event, Snapshot)
            and began is not None
            and (elapsed_s := time.monotonic() - began) >= due_s
        ):
            due_s = elapsed_s + min(max(elapsed_s / 4, shortest_s), longest_s)
            print(status_line(event, elapsed_s), flush=True)
        elif isinstance(event, events.SessionSaved):
            _print_saved(event)
        elif isinstance(event, events.Verdict):
            _print_verdict(event)
        elif line := narrator.tell(event):
            print(line, flush=True)


def _show_live(inbox: Events) -> None:
    view, narrator, console, saved, verdicts = LiveView(), Narrator(), open_console(), [], []
    with Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as live:
        while True:
            live.update(view.render(console.width), refresh=True)
            try:
                event = inbox.get(timeout=_REFRESH_S)
            except queue.Empty:
                continue
            if event is None:
                break
            view.take(event)
            if isinstance(event, events.SessionSaved):
                saved.append(event)
            elif isinstance(event, events.Verdict):
                verdicts.append(event)
            elif line := narrator.tell(event):
                warns = isinstance(event, events.Diagnostic | events.IncidentSeen | events.Error)
                console.print(line, style="yellow" if warns else None)
    for last in saved:
        _print_saved(last)
    for verdict in verdicts:
        _print_verdict(verdict)


def _print_verdict(event: events.Verdict) -> None:
    print()
    print_judgement(event.judgement)


def _print_saved(event: events.SessionSaved) -> None:
    print()
    # It has just been sealed. If it cannot be read back, `verify` will say why.
    with contextlib.suppress(PerfowlError):
        print_report(SavedSession(Path(event.folder)).report())
    print(f"\n{sentence(event)}", flush=True)


def open_view(*, json: bool) -> contextlib.AbstractContextManager[Callable[[events.Event], None]]:
    show = _show_json if json else _show_live if sys.stdout.isatty() else _show_lines
    return shown_from_a_thread(show, lambda event: isinstance(event, Snapshot))


@contextlib.contextmanager
def shown_from_a_thread(
    show: Callable[[queue.SimpleQueue[T | None]], None], is_snapshot: Callable[[T], bool]
) -> Iterator[Callable[[T], None]]:
    inbox = queue.SimpleQueue[T | None]()

    def show_until_the_end() -> None:
        try:
            show(inbox)
        except (OSError, SystemExit):
            # The reader has gone. Python would otherwise fail again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def emit(event: T) -> None:
        if thread.is_alive() and not (is_snapshot(event) and inbox.qsize() > _BACKLOG):
            inbox.put(event)

    thread = threading.Thread(target=show_until_the_end, daemon=True)
    thread.start()
    try:
        yield emit
    finally:
        inbox.put(None)
        thread.join()
