"""A run of the command line, and its exit status: the session's, or with a budget file the verdict's."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import typer
from msgspec.structs import replace

from perfowl.commands import options
from perfowl.commands.running import run_to_the_end, watched
from perfowl.commands.status import status_of_saved
from perfowl.protocol import events
from perfowl.protocol.commands import Prepare, Start, checked, parse_labels


def run_and_judge(
    read_own_options: Callable[[], tuple[Prepare, Start]],
    *,
    udid: str | None,
    tunneld: str | None,
    virtual: str | None,
    out: Path | None,
    labels: list[str] | None,
    condition: str | None,
    budget: Path | None,
    json: bool,
) -> NoReturn:
    """The command's own options are read once the view is open, so that a refusal is an event too."""
    with watched(json=json) as emit:
        prepare, start = read_own_options()
        start = replace(
            start, out=str(out) if out else None, labels=parse_labels(labels), condition=condition
        )
        select = options.selection(udid, tunneld, virtual=virtual is not None)
        if budget is None:
            status = status_of_saved(run_to_the_end(virtual, select, prepare, start, emit)[1])
        else:
            from perfowl.verdicts.budgets import judge_session, load_budgets, warn_of_unrecorded

            budgets = load_budgets(budget)
            warn_of_unrecorded(budgets, checked(prepare).plan(), emit)
            judgement = judge_session(budgets, run_to_the_end(virtual, select, prepare, start, emit)[0])
            emit(events.Verdict(judgement))
            status = judgement.status
    raise typer.Exit(status)
