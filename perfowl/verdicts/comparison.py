"""Compares the builds that two sets of session folders recorded."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from perfowl.analysis.budgets.catalogue import CATALOGUE, nearest_statistic
from perfowl.analysis.budgets.evidence import USUAL_MIN_COVERAGE
from perfowl.analysis.comparison.builds import compare_builds
from perfowl.api.session import Session
from perfowl.protocol.comparison import Comparison
from perfowl.protocol.errors import InputError
from perfowl.protocol.report import LISTED
from perfowl.verdicts.budgets import find_scene

MOST_SESSIONS = 1000

# A series is compared launch by launch, and one launch has no P90.
_COMPARABLE = [name for name in CATALOGUE if not fnmatchcase(name, "startup.*.p90")]


def compare_sessions(
    base: Sequence[Path],
    candidate: Sequence[Path],
    *,
    statistics: Sequence[str] = (),
    scenes: Sequence[str] = (),
    every_scene: bool = False,
    min_coverage: float = USUAL_MIN_COVERAGE,
) -> Comparison:
    """`statistics` are glob patterns."""
    if not 0 <= min_coverage <= 1:
        raise InputError("bad-coverage", f"{min_coverage} is no share of the time; give one such as 0.95.")
    if len(base) + len(candidate) > MOST_SESSIONS:
        raise InputError(
            "too-many-sessions", f"At most {MOST_SESSIONS} sessions can be compared; give fewer."
        )
    names = [name for pattern in statistics for name in _matching(pattern)]
    sides = [[Session(folder) for folder in folders] for folders in (base, candidate)]
    by_report = {id(session.report): session for side in sides for session in side}
    if every_scene:
        scenes = [*scenes, *(scene.name for session in by_report.values() for scene in session.scenes())]
        if not scenes:
            raise InputError("unknown-scene", "None of the sessions has a scene; compare the whole runs.")
    if len(scenes := list(dict.fromkeys(scenes))) > LISTED:
        raise InputError(
            "too-many-scenes", f"At most {LISTED} scenes can be compared; name some with --scene."
        )
    return compare_builds(
        [session.report for session in sides[0]],
        [session.report for session in sides[1]],
        statistics=names,
        scenes=scenes,
        find_scene=lambda report, name: find_scene(by_report[id(report)], name),
        min_coverage=min_coverage,
    )


def _matching(pattern: str) -> list[str]:
    if names := [name for name in _COMPARABLE if fnmatchcase(name, pattern)]:
        return names
    meant = nearest_statistic(pattern)
    meant = meant.removesuffix(".p90") if meant and meant not in _COMPARABLE else meant
    hint = f"try {meant}" if meant else "`perfowl show DIR --all` lists them"
    raise InputError("unknown-statistic", f"No statistic matches {pattern[:80]!r}; {hint}.")
