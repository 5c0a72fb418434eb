"""Shows a recording's events: as JSON lines, as plain lines, or live on a terminal.

They are shown from a thread, so that a reader who stalls or leaves can never hold up the recording.
rich is imported only where it draws, which spares a supervisor that prints lines its memory.
"""

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from perfowl.protocol import events
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.report import Snapshot
from perfowl.store.reader import SavedSession
from perfowl.terminal.lines import Narrator, StatusPace, sentence, status_line

if TYPE_CHECKING:
    from perfowl.terminal.live import LiveView

# A newer snapshot says all that an older one did, so beyond this backlog they are left out.
_BACKLOG = 64

T = TypeVar("T")
Events = queue.SimpleQueue[events.Event | None]


def show_json(encode: Callable[[T], bytes], inbox: queue.SimpleQueue[T | None]) -> None:
    for event in iter(inbox.get, None):
        sys.stdout.buffer.write(encode(event) + b"\n")
        sys.stdout.buffer.flush()


class _PlainLines:
    def __init__(self) -> None:
        self._began = 0.0
        self._pace: StatusPace | None = None

    def wants(self, event: events.Event) -> bool:
        if isinstance(event, events.Recording):
            self._began, self._pace = time.monotonic(), StatusPace(shortest_s=2, longest_s=60, share=1 / 4)
        elif isinstance(event, Snapshot):
            return self._pace is not None and self._pace.is_due(time.monotonic() - self._began)
        return True

    def show(self, inbox: Events) -> None:
        narrator = Narrator()
        for event in iter(inbox.get, None):
            if isinstance(event, Snapshot):
                print(status_line(event, time.monotonic() - self._began), flush=True)
            elif isinstance(event, events.SessionSaved | events.Verdict):
                _print_result(event)
            elif line := narrator.tell(event):
                print(line, flush=True)


def _show_live(view: "LiveView", inbox: Events) -> None:
    from perfowl.terminal.live import REFRESH_S
    from perfowl.terminal.output import keep_drawn

    narrator, results = Narrator(), []

    def tell(event: events.Event) -> tuple[str | None, bool]:
        if isinstance(event, events.SessionSaved | events.Verdict):
            results.append(event)
            return None, False
        return narrator.tell(event), isinstance(event, events.Diagnostic | events.IncidentSeen | events.Error)

    keep_drawn(view.render, REFRESH_S, inbox, tell)
    for result in results:
        _print_result(result)


def _print_result(event: events.SessionSaved | events.Verdict) -> None:
    from perfowl.terminal.judgement import print_judgement
    from perfowl.terminal.report import print_report

    print()
    if isinstance(event, events.Verdict):
        print_judgement(event.judgement)
        return
    # It has just been sealed. If it cannot be read back, `verify` will say why.
    with contextlib.suppress(PerfowlError):
        print_report(SavedSession(Path(event.folder)).report())
    print(f"\n{sentence(event)}", flush=True)


def _is_snapshot(event: events.Event) -> bool:
    return isinstance(event, Snapshot)


def open_view(*, json: bool) -> contextlib.AbstractContextManager[Callable[[events.Event], None]]:
    if json:
        return shown_from_a_thread(partial(show_json, msgspec.json.encode), _is_snapshot)
    if not sys.stdout.isatty():
        lines = _PlainLines()
        return shown_from_a_thread(lines.show, _is_snapshot, lines.wants)
    from perfowl.terminal.live import LiveView

    view = LiveView()

    def wants(event: events.Event) -> bool:
        view.take(event)
        return not _is_snapshot(event)

    return shown_from_a_thread(partial(_show_live, view), _is_snapshot, wants)


@contextlib.contextmanager
def shown_from_a_thread(
    show: Callable[[queue.SimpleQueue[T | None]], None],
    is_snapshot: Callable[[T], bool],
    wants: Callable[[T], bool] = lambda _: True,
) -> Iterator[Callable[[T], None]]:
    """`wants` sees every event in the caller's thread. Waking the other costs more than most events are worth."""
    inbox = queue.SimpleQueue[T | None]()

    def show_until_the_end() -> None:
        try:
            show(inbox)
        except (OSError, SystemExit):
            # The reader has gone. Python would otherwise fail again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def emit(event: T) -> None:
        if wants(event) and thread.is_alive() and not (is_snapshot(event) and inbox.qsize() > _BACKLOG):
            inbox.put(event)

    thread = threading.Thread(target=show_until_the_end, daemon=True)
    thread.start()
    try:
        yield emit
    finally:
        inbox.put(None)
        thread.join()
