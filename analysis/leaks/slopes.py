"""The slope of a few dozen points, with an interval that allows for autocorrelation and one change of level."""

from itertools import accumulate, pairwise
from math import fsum, sqrt
from operator import mul
from typing import NamedTuple

from perfowl.analysis.leaks.buckets import Points

CONFIDENCE = 0.95

# Student's t at 0.975, for 1 to 20 degrees of freedom; the last stands for any more.
_STUDENT = (
    *(12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228),
    *(2.201, 2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101, 2.093, 2.086),
)
_SKIPPED_SHARE = 0.25
# Residuals about fitted lines understate the correlation of neighbours by about this, over their count.
_CORRELATION_BIAS = 4.0
# Choosing the quietest stretches and view understates the noise; this restores the coverage in simulation.
_SELECTION_WIDENING = 1.35


class Slope(NamedTuple):
    value: float
    low: float
    high: float


class Fit(NamedTuple):
    slope: Slope
    # Over the last third of the points used, give or take two standard errors.
    latest: Slope
    # The slope from the first point to the last, with nothing skipped.
    net: float
    # The share of the squared error that one smooth bend explains.
    bend: float
    # How far the last point surely lies above the line, if it is in the stretch that was skipped.
    unsettled_rise: float


class _Line(NamedTuple):
    """Parallel lines through the points before and after a skipped stretch."""

    squared_error: float
    slope: float
    # The sum of squares of the positions, each about the mean of its own side.
    spread: float
    skip_from: int


def drift(points: Points) -> Slope:
    """From the first point to the last, with the interval of a random walk: the widest that noise can ask."""
    positions, levels = points
    span, steps = positions[-1] - positions[0], len(positions) - 1
    slope = (levels[-1] - levels[0]) / span
    errors = [y1 - y0 - slope * (x1 - x0) for (x0, y0), (x1, y1) in pairwise(zip(*points, strict=True))]
    margin = _student(steps - 1) * sqrt(_dot(errors, errors) * steps / (steps - 1)) / span
    return Slope(slope, slope - margin, slope + margin)


def lasting_slope(points: Points) -> Fit | None:
    """The slope that remains when any one stretch is skipped and the level may change across it.

    The interval is a profile likelihood's: it holds every slope that fits nearly as well as the best one,
    wherever the stretch is put. None if the points leave no slope to measure.
    """
    count = len(points.positions)
    skipped = int(count * _SKIPPED_SHARE)
    lines = _lines(points, skipped)
    if not lines:
        return None
    best = min(lines)
    sides = [side for side in (range(best.skip_from), range(best.skip_from + skipped, count)) if side]
    errors = [_centred([points.levels[i] - best.slope * points.positions[i] for i in side]) for side in sides]
    freedom = count - skipped - 3
    variance = fsum(_dot(side, side) for side in errors) / freedom
    quantile = _student(freedom) * _SELECTION_WIDENING
    allowance = quantile * quantile * variance * _inflation(errors)

    low = high = best.slope
    for line in lines:
        room = best.squared_error + allowance - line.squared_error
        if room > 0:
            margin = sqrt(room / line.spread)
            low, high = min(low, line.slope - margin), max(high, line.slope + margin)

    unsettled_rise = 0.0
    # One point after the stretch is fitted by its own level, and shows no more than none does.
    if best.skip_from + skipped >= count - 1:
        edge = best.skip_from - 1
        expected = (
            points.levels[edge] - errors[0][-1] + high * (points.positions[-1] - points.positions[edge])
        )
        unsettled_rise = points.levels[-1] - expected - 3 * sqrt(variance)
    latest = _latest(points, sides, errors, best.slope, variance)
    net = (points.levels[-1] - points.levels[0]) / (points.positions[-1] - points.positions[0])
    return Fit(Slope(best.slope, low, high), latest, net, _bend(points, sides, errors), unsettled_rise)


def _lines(points: Points, skipped: int) -> list[_Line]:
    xs, ys = _centred(points.positions), _centred(points.levels)
    count = len(xs)
    x, y, xx, xy, yy = (
        list(accumulate(terms, initial=0.0))
        for terms in (xs, ys, map(mul, xs, xs), map(mul, xs, ys), map(mul, ys, ys))
    )
    lines = []
    for skip_from in range(count - skipped + 1):
        spread = product = squares = 0.0
        for start, end in ((0, skip_from), (skip_from + skipped, count)):
            if (size := end - start) > 1:
                x_sum, y_sum = x[end] - x[start], y[end] - y[start]
                spread += xx[end] - xx[start] - x_sum * x_sum / size
                product += xy[end] - xy[start] - x_sum * y_sum / size
                squares += yy[end] - yy[start] - y_sum * y_sum / size
        # Anything less is rounding error: the positions on each side are all the same.
        if spread > xx[-1] * 1e-12:
            lines.append(_Line(squares - product * product / spread, product / spread, spread, skip_from))
    return lines


def _inflation(errors: list[list[float]]) -> float:
    """How many times a slope's variance exceeds that under independent errors, at most a random walk's."""
    squares = fsum(_dot(side, side) for side in errors)
    if not squares:
        return 1.0
    count = sum(map(len, errors))
    measured = fsum(_dot(side, side[1:]) for side in errors) / squares
    correlation = max(0.0, measured + _CORRELATION_BIAS * (1 + measured) / count)
    random_walk = 1.5 * max(map(len, errors))
    return min((1 + correlation) / (1 - correlation), random_walk) if correlation < 1 else random_walk


def _latest(
    points: Points, sides: list[range], errors: list[list[float]], slope: float, variance: float
) -> Slope:
    wanted = max(3, sum(map(len, sides)) // 3)
    spread = product = 0.0
    for side, side_errors in zip(reversed(sides), reversed(errors), strict=True):
        if taken := min(wanted, len(side)):
            positions = _centred([points.positions[i] for i in side[-taken:]])
            spread += _dot(positions, positions)
            product += _dot(positions, side_errors[-taken:])
            wanted -= taken
    if not spread:
        return Slope(slope, slope, slope)
    value, margin = slope + product / spread, 2 * sqrt(variance / spread)
    return Slope(value, value - margin, value + margin)


def _bend(points: Points, sides: list[range], errors: list[list[float]]) -> float:
    positions = _centred(points.positions)
    line = [x for side in sides for x in _centred([positions[i] for i in side])]
    parabola = [x for side in sides for x in _centred([positions[i] * positions[i] for i in side])]
    tilt = _dot(parabola, line) / _dot(line, line)
    curve = [square - tilt * x for square, x in zip(parabola, line, strict=True)]
    joined = [error for side in errors for error in side]
    product, squares = _dot(curve, joined), _dot(curve, curve) * _dot(joined, joined)
    return product * product / squares if squares else 0.0


def _student(freedom: int) -> float:
    return _STUDENT[min(freedom, len(_STUDENT)) - 1]


def _centred(values: list[float]) -> list[float]:
    mean = fsum(values) / len(values)
    return [value - mean for value in values]


def _dot(left: list[float], right: list[float]) -> float:
    return fsum(map(mul, left, right))
