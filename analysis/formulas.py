"""A reading's fields to metric values, by each metric's rule."""

from typing import NamedTuple

from perfowl.protocol.metric import Metric, Rule
from perfowl.protocol.records import EXTERNAL_SUPPLY, PAGE_SIZE, Field

Number = int | float

WARMUP = "warmup"
IMPLAUSIBLE = "implausible"
EXTERNAL_POWER = "external-power"


class Missing(NamedTuple):
    reason: str


_NOT_REPORTED = Missing("not-reported")
_UNCONVERTED = frozenset((Rule.AS_SENT, Rule.EVENTS, Rule.RATE))
_NUMBERS = (int, float)


def _signed(value: Number) -> Number:
    """A property list can carry a negative number as an unsigned 64-bit one."""
    return value - 2**64 if value >= 2**63 else value


def evaluate(metric: Metric, fields: dict[str, Field]) -> Number | list[float] | Missing:
    """For a rate, this is the counter itself."""
    if metric.rule in _UNCONVERTED:
        sent = fields.get(metric.fields[0])
        return within_bounds(metric, sent) if isinstance(sent, _NUMBERS) else _NOT_REPORTED
    try:
        value = _apply_rule(metric, fields)
    except OverflowError:
        return Missing(IMPLAUSIBLE)
    return value if isinstance(value, Missing) else within_bounds(metric, value)


def within_bounds(metric: Metric, value: Number | list[float]) -> Number | list[float] | Missing:
    low, high = metric.bounds
    physical = _all_between(low, value, high) if isinstance(value, list) else low <= value <= high
    return value if physical else Missing(IMPLAUSIBLE)


def _all_between(low: float, values: list[float], high: float) -> bool:
    return all(low <= value <= high for value in values)


def _apply_rule(metric: Metric, fields: dict[str, Field]) -> Number | list[float] | Missing:
    rule = metric.rule
    if rule is Rule.EACH_CPU:
        cores = fields.get(metric.fields[0])
        # The phone lists its cores last to first.
        return cores[::-1] if isinstance(cores, list) and cores else _NOT_REPORTED
    if rule in (Rule.DISCHARGE_CURRENT, Rule.DISCHARGE_POWER) and fields.get(EXTERNAL_SUPPLY) != 0:
        return Missing("supply-unknown" if fields.get(EXTERNAL_SUPPLY) is None else EXTERNAL_POWER)
    inputs = [value for name in metric.fields if isinstance(value := fields.get(name), _NUMBERS)]
    if len(inputs) < len(metric.fields):
        return _NOT_REPORTED
    first = inputs[0]
    match rule:
        case Rule.OVER_CPUS:
            return first / inputs[1] if inputs[1] > 0 else Missing(IMPLAUSIBLE)
        case Rule.PAGES:
            page_size = fields.get(PAGE_SIZE)
            pages = first - sum(inputs[1:])
            return pages * page_size if isinstance(page_size, int) else Missing("page-size-unknown")
        case Rule.HUNDREDTHS:
            return first / 100 if first else _NOT_REPORTED
        case Rule.DISCHARGE_CURRENT:
            return _signed(first)
        case Rule.DISCHARGE_POWER:
            return -_signed(first) * inputs[1] / 1000
    return first
