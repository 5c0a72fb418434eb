"""Tables, JSON and progress bars, for the commands that print once."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from perfowl.protocol.report import Statistic
from perfowl.store.files import pretty_json
from perfowl.terminal.text import printable, quantity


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
    table = Table(box=None, pad_edge=False, header_style="bold")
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


def new_grid() -> Table:
    return Table.grid(padding=(0, 2))


def statistic_text(statistic: Statistic) -> Text:
    if statistic.value is None:
        return Text(statistic.reason or "", "dim")
    return Text(quantity(statistic.value, statistic.unit), "bold")
