"""Judges one report against every budget."""

import difflib
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache, partial

from perfowl.analysis.budgets.catalogue import CATALOGUE
from perfowl.analysis.budgets.evidence import Evidence
from perfowl.analysis.budgets.limits import Budget, Budgets
from perfowl.protocol.device import Origin
from perfowl.protocol.judgement import BudgetResult, Judgement, Outcome
from perfowl.protocol.records import IncidentKind
from perfowl.protocol.report import PooledScene, Report, Scene
from perfowl.protocol.status import Status
from perfowl.protocol.values import Failure

FindScene = Callable[[str], Scene | PooledScene | None]

# A death without a report or an exit code is counted as one of these kinds, but may be the statistic's.
_MISTAKEN_FOR = {"app.crashes": (IncidentKind.EXIT,), "app.jetsams": (IncidentKind.EXIT, IncidentKind.CRASH)}
_SIGKILL = 9


def listed_scene(report: Report, name: str) -> Scene | PooledScene | None:
    """The repeats of that name pooled, or its one scene, if the report itself lists it."""
    scenes: list[Scene | PooledScene] = [*report.pooled_scenes, *report.scenes]
    return next((scene for scene in scenes if scene.name == name), None)


def judge(budgets: Budgets, report: Report, folder: str, find_scene: FindScene) -> Judgement:
    @cache
    def evidence_of(name: str | None) -> Evidence | None:
        if name is None:
            return Evidence(report)
        return Evidence(report, scene) if (scene := find_scene(name)) else None

    results = tuple(_judge_one(each, budgets.min_coverage, report, evidence_of) for each in budgets.budgets)
    outcomes, failure = {result.outcome for result in results} - {Outcome.SKIPPED}, None
    if Outcome.OVER_BUDGET in outcomes:
        outcome, status = Outcome.OVER_BUDGET, Status.WORSE
    elif outcomes == {Outcome.PASSED}:
        outcome, status = Outcome.PASSED, Status.OK
    else:
        outcome, status = Outcome.TOO_LITTLE_EVIDENCE, Status.PARTIAL
    if not outcomes:
        sentence = f"No budget applies to {report.device.model}; add one, or widen a `model`."
        failure = Failure("no-budget-applies", sentence)
    notes = []
    if report.origin is Origin.VIRTUAL:
        notes.append("These figures were played by a virtual iPhone, not measured on a real one.")
    if report.previous_session_id:
        notes.append(f"This is only the part of a run that followed session {report.previous_session_id}.")
    return Judgement(
        outcome=outcome,
        status=status,
        folder=folder,
        session_id=report.session_id,
        failure=failure,
        notes=tuple(notes),
        budgets=results,
    )


def _judge_one(
    budget: Budget, min_coverage: float, report: Report, evidence_of: Callable[[str | None], Evidence | None]
) -> BudgetResult:
    result = partial(
        BudgetResult,
        statistic=budget.statistic,
        scene=budget.scene,
        model=budget.model,
        min=budget.min,
        max=budget.max,
        unit=CATALOGUE[budget.statistic].unit,
        outcome=Outcome.TOO_LITTLE_EVIDENCE,
    )
    if budget.model is not None:
        if report.device.model is None:
            return result(doubt=Failure("model-unknown", "The phone did not say which model it is."))
        if not fnmatchcase(report.device.model.lower(), budget.model.lower()):
            return result(outcome=Outcome.SKIPPED)
    if (evidence := evidence_of(budget.scene)) is None:
        return result(doubt=_no_scene(report, budget.scene or ""))
    least = min_coverage if budget.min_coverage is None else budget.min_coverage
    value, coverage, doubt = evidence.find(budget.statistic, least)
    if value is None:
        return result(doubt=doubt)
    if _exceeds(budget, value):
        return result(outcome=Outcome.OVER_BUDGET, value=value, coverage=coverage, doubt=doubt)
    if doubt := doubt or _may_exceed(budget, value, evidence):
        return result(value=value, coverage=coverage, doubt=doubt)
    return result(outcome=Outcome.PASSED, value=value, coverage=coverage)


def _exceeds(budget: Budget, value: float) -> bool:
    return (budget.max is not None and value > budget.max) or (budget.min is not None and value < budget.min)


def _may_exceed(budget: Budget, value: float, evidence: Evidence) -> Failure | None:
    """The value is within its limits, but is not known well enough to say that the truth is."""
    interval = evidence.statistics[budget.statistic].confidence_interval
    if interval and any(_exceeds(budget, end) for end in interval):
        low, high = interval
        return Failure("wide-interval", f"Its interval, {low:+,.1f} to {high:+,.1f}, reaches past the limit.")
    kinds = _MISTAKEN_FOR.get(budget.statistic, ())
    deaths = [d for d in evidence.unexplained_deaths() if d.kind in kinds and d.signal in (None, _SIGKILL)]
    if deaths and _exceeds(budget, value + len(deaths)):
        return Failure(
            "unexplained-death", f"The app died at {deaths[0].time_s:,.1f} s, and no report says why."
        )
    return None


def _no_scene(report: Report, name: str) -> Failure:
    close = difflib.get_close_matches(name[:200], {scene.name[:200] for scene in report.scenes}, n=1)
    hint = f"; it has {close[0]!r}" if close else ""
    return Failure("no-scene", f"The session has no scene {name[:200]!r}{hint}.")
