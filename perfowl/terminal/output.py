"""Tables, JSON, progress bars, and a picture that is kept drawn."""

import contextlib
import queue
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from perfowl.protocol.report import Statistic
from perfowl.store.files import pretty_json
from perfowl.terminal.text import printable, quantity

T = TypeVar("T")


def open_console(*, stderr: bool = False) -> Console:
    """Text stays text: nothing that a phone or a user wrote is read as markup."""
    console = Console(markup=False, emoji=False, highlight=False, stderr=stderr)
    if not console.is_terminal:
        console.width = 120
    return console


def print_json(value: object) -> None:
    sys.stdout.buffer.write(pretty_json(value))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str | None]], notes: Iterable[str] = ()
) -> None:
    table = new_table()
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading == headings[0])
    for row in rows:
        table.add_row(*(printable(cell or "-") for cell in row))
    console = open_console()
    console.print(table)
    for note in notes:
        console.print(printable(note), style="yellow", soft_wrap=True)


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Shown on a terminal only, and gone when the work is done."""
    console = open_console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def keep_drawn(
    render: Callable[[int], RenderableType],
    every_s: float,
    inbox: queue.SimpleQueue[T | None],
    tell: Callable[[T], tuple[str | None, bool]],
) -> None:
    """Until the inbox gives None. `render` gets the width; `tell` gives a line to print above, and if it warns."""
    console, due = open_console(), 0.0
    with Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as live:
        while True:
            if (now := time.monotonic()) >= due:
                live.update(render(console.width), refresh=True)
                due = now + every_s
            try:
                event = inbox.get(timeout=due - now)
            except queue.Empty:
                continue
            if event is None:
                return
            line, warns = tell(event)
            if line:
                console.print(line, style="yellow" if warns else None)


def new_table(*, collapse_padding: bool = False) -> Table:
    return Table(box=None, pad_edge=False, header_style="bold", collapse_padding=collapse_padding)


def new_grid() -> Table:
    return Table.grid(padding=(0, 2))


def statistic_text(statistic: Statistic) -> Text:
    if statistic.value is None:
        return Text(statistic.reason or "", "dim")
    return Text(quantity(statistic.value, statistic.unit), "bold")
