"""A session's budgets for the eye: a row for each, what evidence is missing, and the verdict last."""

from collections import defaultdict

from rich.table import Table
from rich.text import Text

from perfowl.protocol.judgement import Judgement, Outcome
from perfowl.terminal.output import open_console
from perfowl.terminal.text import printable
from perfowl.verdicts.wording import conclusion, limit_text, outcome_text, subject, value_text

_STYLES = {
    Outcome.PASSED: "green",
    Outcome.OVER_BUDGET: "bold red",
    Outcome.TOO_LITTLE_EVIDENCE: "bold yellow",
    Outcome.SKIPPED: "dim",
    Outcome.NOT_SAVED: "bold red",
}


def print_judgement(judgement: Judgement) -> None:
    console, doubts = open_console(), defaultdict(list)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("Statistic", "Value", "Budget", "Covered", "Result"):
        table.add_column(
            heading, overflow="fold", justify="right" if heading in ("Value", "Covered") else "left"
        )
    for result in judgement.budgets:
        covered = "-" if result.coverage is None else f"{int(result.coverage * 100 + 1e-6)}%"
        outcome = Text(outcome_text(result.outcome), _STYLES[result.outcome])
        table.add_row(printable(subject(result)), value_text(result), limit_text(result), covered, outcome)
        if result.doubt:
            doubts[result.doubt.sentence].append(subject(result))
    if table.rows:
        console.print(table, "", sep="")
    for doubt, subjects in doubts.items():
        console.print(
            printable(f"{', '.join(dict.fromkeys(subjects))}: {doubt}"), style="yellow", soft_wrap=True
        )
    for note in judgement.notes:
        console.print(printable(note), style="magenta", soft_wrap=True)
    console.print(printable(conclusion(judgement)), style=_STYLES[judgement.outcome], soft_wrap=True)
