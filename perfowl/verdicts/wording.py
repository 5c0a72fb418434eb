"""A judgement in words, for the terminal and for JUnit alike."""

from collections import Counter

from perfowl.protocol.judgement import BudgetResult, Judgement, Outcome
from perfowl.terminal.text import quantity


def subject(result: BudgetResult) -> str:
    scene = f" in {result.scene}" if result.scene else ""
    return f"{result.statistic}{scene}{f' on {result.model}' if result.model else ''}"


def limit_text(result: BudgetResult) -> str:
    limits = (("at least", result.min), ("at most", result.max))
    return ", ".join(f"{word} {_exact(limit, result.unit)}" for word, limit in limits if limit is not None)


def value_text(result: BudgetResult) -> str:
    """Rounded, unless that would hide on which side of a limit the value lies."""
    if (value := result.value) is None:
        return "-"
    rounded = quantity(value, result.unit)
    limits = [limit for limit in (result.min, result.max) if limit is not None and limit != value]
    close = any(
        quantity(float(limit), result.unit) == quantity(float(value), result.unit) for limit in limits
    )
    return _exact(value, result.unit) if close or result.unit in ("B", "B/s") else rounded


def outcome_text(outcome: Outcome) -> str:
    return outcome.replace("-", " ")


def sentence(result: BudgetResult) -> str:
    if result.outcome is Outcome.SKIPPED:
        return f"It is for {result.model} only."
    told = (
        [] if result.value is None else [f"It is {value_text(result)}; the budget is {limit_text(result)}."]
    )
    return " ".join([*told, *([result.doubt.sentence] if result.doubt else [])])


def conclusion(judgement: Judgement) -> str:
    if judgement.failure:
        return judgement.failure.sentence
    counts = Counter(result.outcome for result in judgement.budgets)
    parts = [f"{counts[outcome]} {outcome_text(outcome)}" for outcome in Outcome if counts[outcome]]
    return f"Verdict: {outcome_text(judgement.outcome)} ({', '.join(parts)})."


def _exact(value: float, unit: str) -> str:
    """In the unit that a limit is written in."""
    suffix = {"count": "", "flag": "", "level": "", "cost": "", "%": "%", "1/s": "/s"}.get(unit, f" {unit}")
    return f"{round(value) if unit in ('B', 'B/s') else value:,.15g}{suffix}"
