"""A run of the command line, and its exit status: the session's, or with a budget file the verdict's."""

from pathlib import Path

from perfowl.commands.running import run_to_the_end
from perfowl.commands.status import Status, status_of_saved
from perfowl.protocol import commands, events
from perfowl.supervisor.crew import Emit


def run_and_judge(
    virtual: str | None,
    select: commands.SelectDevice,
    prepare: commands.Prepare,
    start: commands.Start,
    budget_file: Path | None,
    emit: Emit,
) -> Status:
    if budget_file is None:
        return status_of_saved(run_to_the_end(virtual, select, prepare, start, emit)[1])
    from perfowl.verdicts.budgets import judge_session, load_budgets, unrecorded

    budgets = load_budgets(budget_file)
    if names := unrecorded(budgets, commands.checked(prepare).plan()):
        message = (
            f"This run does not record what {', '.join(names)} would need, so those budgets cannot pass."
        )
        emit(events.Diagnostic("budget-not-recorded", message))
    folder, _ = run_to_the_end(virtual, select, prepare, start, emit)
    judgement = judge_session(budgets, folder)
    emit(events.Verdict(judgement))
    return judgement.status
