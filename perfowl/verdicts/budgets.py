"""Reads a budget file, and judges session folders against it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from perfowl.analysis.budgets.catalogue import CATALOGUE
from perfowl.analysis.budgets.judge import judge
from perfowl.analysis.budgets.limits import Budgets
from perfowl.api.session import Session
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.events import Diagnostic
from perfowl.protocol.judgement import Judgement, Outcome
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.registry import BY_ID
from perfowl.protocol.report import PooledScene, Scene
from perfowl.protocol.status import Status
from perfowl.protocol.toml_files import read_toml
from perfowl.protocol.values import Failure


def load_budgets(path: Path) -> Budgets:
    def refuse(cause: str, remedy: str) -> InputError:
        return InputError("bad-budget", f"The budget file {path} cannot be used: {cause}; {remedy}.")

    budgets = read_toml(path, Budgets, refuse)
    if not budgets.budgets:
        raise refuse("it holds no budget", "add a [[budget]] table with a `statistic` and a `max` or `min`")
    return budgets


def judge_session(budgets: Budgets, folder: Path) -> Judgement:
    """A session that is not saved or cannot be read is a judgement too, with status 1."""
    try:
        session = Session(folder)
        return judge(budgets, session.report, str(folder), partial(find_scene, session))
    except PerfowlError as error:
        failure = Failure(error.code, error.sentence)
    except OSError as error:
        failure = Failure("unreadable", f"The session in {folder} cannot be read ({error.strerror}).")
    return Judgement(outcome=Outcome.NOT_SAVED, status=Status.FAILED, folder=str(folder), failure=failure)


def find_scene(session: Session, name: str) -> Scene | PooledScene | None:
    try:
        return session.scene(name)
    except InputError:
        return None


def warn_of_unrecorded(budgets: Budgets, plan: CapturePlan, tell: Callable[[Diagnostic], None]) -> None:
    """Names the budgeted statistics that a recording with this plan can have no evidence for."""
    sources = plan.sources()
    planned = {metric_id for metric_id in plan.metric_ids if BY_ID[metric_id].source in sources}
    names = dict.fromkeys(budget.statistic for budget in budgets.budgets)
    if lacking := ", ".join(name for name in names if not planned.issuperset(CATALOGUE[name].metric_ids)):
        message = f"This run does not record what {lacking} would need, so those budgets cannot pass."
        tell(Diagnostic("budget-not-recorded", message))
