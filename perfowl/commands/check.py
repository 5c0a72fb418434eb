"""`perfowl check`: a saved session against budgets."""

from pathlib import Path
from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.protocol.errors import InputError, PerfowlError


def check(
    folder: options.SessionFolder,
    budget: Annotated[Path, typer.Option(metavar="FILE", help="The budgets, as TOML.", show_default=False)],
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the result as JUnit XML.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Judge a session against budgets. Exits 4 if over budget, and 3 on too little evidence."""
    from perfowl.protocol.judgement import Outcome
    from perfowl.terminal.judgement import print_judgement
    from perfowl.terminal.output import print_json
    from perfowl.verdicts.budgets import judge_session, load_budgets
    from perfowl.verdicts.junit import Case, cases_of, write_junit

    is_budget = junit and junit.exists() and budget.exists() and junit.samefile(budget)
    if junit and (is_budget or (junit.exists() and _is_of_session(junit, folder))):
        raise InputError("file-in-use", f"--junit would overwrite {junit}; name another file.")
    # It is written whatever the outcome, so that an earlier run's pass cannot stand in for this one.
    try:
        judgement = judge_session(load_budgets(budget), folder)
    except PerfowlError as error:
        if junit:
            write_junit(junit, [Case("perfowl", "check", Outcome.TOO_LITTLE_EVIDENCE, error.sentence)])
        raise
    if junit:
        write_junit(junit, cases_of(judgement))
    failure = judgement.failure if judgement.outcome is Outcome.NOT_SAVED else None
    if failure and failure.reason == "not-a-session":
        raise InputError(failure.reason, failure.sentence)
    if json:
        print_json(judgement)
    if failure:
        raise PerfowlError(failure.reason, failure.sentence)
    if not json:
        print_judgement(judgement)
    raise typer.Exit(judgement.status)


def _is_of_session(file: Path, folder: Path) -> bool:
    return file.suffix != ".xml" and file.resolve().is_relative_to(folder.resolve())
