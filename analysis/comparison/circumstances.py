"""What differs between the runs, other than the build, and could itself explain a difference."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from perfowl.analysis.budgets.coverage import recorded
from perfowl.analysis.formulas import EXTERNAL_POWER
from perfowl.protocol.report import Report
from perfowl.protocol.values import Failure

# Peaks and counts grow with the length of a run.
_LONGEST_OVER_SHORTEST = 1.25


def _thermal_state(report: Report) -> str | None:
    worst = report.metrics["ios.thermal.state"].max
    return None if worst is None else f"up to {worst:g}"


def _power(report: Report) -> str | None:
    rows = [row for row in report.coverage if row.metric_id in ("ios.battery.current", "ios.battery.power")]
    supplies = ["battery"] * any(row.sample_count for row in rows)
    supplies += ["external"] * any(EXTERNAL_POWER in row.missing_counts for row in rows)
    return " and ".join(supplies) or None


def _formulas(report: Report) -> str:
    return " ".join(f"{name} {version[:8]}" for name, version in sorted(report.algorithm_versions.items()))


# Each is None where the session does not tell.
_CIRCUMSTANCES: dict[str, tuple[str, Callable[[Report], str | None]]] = {
    "model": ("model", lambda report: report.device.model),
    "ios": ("iOS version", lambda report: report.device.ios),
    "thermal-state": ("thermal state", _thermal_state),
    "power": ("power supply", _power),
    "conditions": (
        "conditions",
        lambda r: " and ".join(sorted({s.condition for s in r.conditions})) or "none",
    ),
    "formulas": ("formula version", _formulas),
    "origin": ("origin", lambda report: report.origin),
    "app": ("app", lambda report: report.app.bundle_id),
    "launch-mode": ("launch mode", lambda report: report.launch.mode),
}


def differences(base: Sequence[Report], candidate: Sequence[Report]) -> Iterator[Failure]:
    for reason, (label, read) in _CIRCUMSTANCES.items():
        sides = [Counter(map(read, reports)) for reports in (base, candidate)]
        if len((sides[0] | sides[1]).keys() - {None}) > 1:
            told = [", ".join(f"{value or 'unknown'} ({n})" for value, n in side.items()) for side in sides]
            yield Failure(
                f"{reason}-differs", f"The runs differ in {label}. Base: {told[0]}. Candidate: {told[1]}."
            )
    lengths_s = [recorded(report).seconds for report in (*base, *candidate) if not report.series]
    if lengths_s and max(lengths_s) > _LONGEST_OVER_SHORTEST * min(lengths_s):
        told_s = f"from {min(lengths_s):,.0f} s to {max(lengths_s):,.0f} s"
        yield Failure("length-differs", f"The runs differ in length, {told_s}, which moves peaks and counts.")
