"""A qualification as text: each phone's judgements, with the cause under any that did not pass."""

from rich.text import Text

from perfowl.protocol.device import Origin
from perfowl.qualification.results import Qualification, Verdict
from perfowl.qualification.table import VIRTUAL_NOTE, remarks, title
from perfowl.terminal.output import new_grid, open_console
from perfowl.terminal.text import printable

_STYLES = {Verdict.PASSED: "green", Verdict.INCONCLUSIVE: "yellow", Verdict.FAILED: "bold red"}


def print_qualification(qualification: Qualification) -> None:
    console = open_console()
    for phone in qualification.phones:
        grid = new_grid()
        grid.add_column(no_wrap=True)
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for judgement in phone.judgements:
            lines = filter(None, (judgement.figure, *remarks(judgement)))
            verdict = Text(judgement.verdict, _STYLES[judgement.verdict])
            grid.add_row(judgement.id, verdict, "\n".join(map(printable, lines)))
        console.print()
        console.print(
            Text.assemble((f"{printable(title(phone))}: ", "bold"), (phone.verdict, _STYLES[phone.verdict]))
        )
        console.print(grid)
    console.print()
    if any(phone.origin is Origin.VIRTUAL for phone in qualification.phones):
        console.print(VIRTUAL_NOTE)
