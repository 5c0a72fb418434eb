"""Two builds' reports to one comparison. Whole runs, or the measured launches of series, are the unit."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from perfowl.analysis.budgets.catalogue import CATALOGUE
from perfowl.analysis.budgets.evidence import NO_VALUE, USUAL_MIN_COVERAGE, Evidence
from perfowl.analysis.budgets.judge import listed_scene
from perfowl.analysis.comparison import circumstances
from perfowl.analysis.comparison.directions import (
    ESSENTIAL,
    LAUNCH_DEATHS,
    LAUNCH_PHASES,
    USUAL,
    worse_direction,
)
from perfowl.analysis.comparison.inference import LEAST_RUNS, NEGLIGIBLE, compare_samples
from perfowl.protocol.comparison import Build, Compared, Comparison, LeftOut
from perfowl.protocol.errors import InputError
from perfowl.protocol.report import PooledScene, Quality, Report, Scene, SeriesLaunch
from perfowl.protocol.status import Status
from perfowl.protocol.values import Failure
from perfowl.protocol.verdicts import ComparisonVerdict, Direction

__all__ = ["Comparison", "compare_builds"]

FindScene = Callable[[Report, str], Scene | PooledScene | None]

_SIDES = ("base", "candidate")
_NO_SCENE = "no-scene"
# A death leaves the rest of its run unmeasured, but is itself certain.
_DEATHS = ("app.crashes", "app.jetsams")
_NAMED = 5
# In standard deviations. Among a few runs, ties in another statistic can keep even this from being shown.
_GLARING_EFFECT = 8


class _Key(NamedTuple):
    statistic: str
    scene: str | None

    def __str__(self) -> str:
        return self.statistic if self.scene is None else f"{self.statistic} in {self.scene}"


# For each statistic: its value in each unit of one session, or the reason that it has none to rely on.
_Readings = dict[_Key, list[float | str]]


def compare_builds(
    base: Sequence[Report],
    candidate: Sequence[Report],
    *,
    statistics: Sequence[str] = (),
    scenes: Sequence[str] = (),
    find_scene: FindScene = listed_scene,
    min_coverage: float = USUAL_MIN_COVERAGE,
) -> Comparison:
    """With `scenes`, those are compared instead of the whole runs."""
    of_series = _are_series([*base, *candidate], statistics, scenes)
    sides, warnings = _independent(base, candidate)
    warnings += circumstances.differences(*sides)
    usual = (*LAUNCH_PHASES, LAUNCH_DEATHS) if of_series else USUAL
    names = statistics or [name for name in usual if not (scenes and name in LAUNCH_PHASES)]
    places: Sequence[str | None] = scenes or [None]
    keys = list(dict.fromkeys(_Key(name, scene) for scene in places for name in names))

    values: dict[_Key, tuple[list[float], list[float]]] = {key: ([], []) for key in keys}
    left_out: dict[_Key, list[LeftOut]] = {key: [] for key in keys}
    for index, reports in enumerate(sides):
        for report in reports:
            readings = _launches(report, keys) if of_series else _run(report, keys, find_scene, min_coverage)
            for key, found in readings.items():
                values[key][index].extend(each for each in found if not isinstance(each, str))
                for reason, count in Counter(each for each in found if isinstance(each, str)).items():
                    left_out[key].append(LeftOut(_SIDES[index], report.session_id, count, reason))
    ways = {key: worse_direction(key.statistic) for key in keys}
    tested = compare_samples({str(key): (*values[key], ways[key]) for key in keys})
    differences = [
        Compared(*key, _unit(key.statistic), ways[key], tested[str(key)], left_out[key]) for key in keys
    ]
    builds, unit = [_build(reports) for reports in sides], "launch" if of_series else "run"
    verdict, sentence = _conclude(differences, builds, unit, all_essential=bool(statistics))
    statuses = {ComparisonVerdict.REGRESSED: Status.WORSE, ComparisonVerdict.CANNOT_JUDGE: Status.PARTIAL}
    return Comparison(
        verdict=verdict,
        status=statuses.get(verdict, Status.OK),
        sentence=sentence,
        unit=unit,
        base=builds[0],
        candidate=builds[1],
        warnings=[*warnings, *_failed_launches(sides)],
        differences=differences,
    )


def _are_series(reports: list[Report], statistics: Sequence[str], scenes: Sequence[str]) -> bool:
    kinds = {report.series is not None for report in reports}
    if len(kinds) > 1:
        sentence = (
            "A launch series cannot be compared with a recording; give only series, or only recordings."
        )
        raise InputError("mixed-sessions", sentence)
    if kinds == {True} and (scenes or not set(statistics) <= set(LAUNCH_PHASES)):
        sentence = "Launch series are compared by their phases alone; name no scene and no other statistic."
        raise InputError("not-in-series", sentence)
    return kinds == {True}


def _independent(
    base: Sequence[Report], candidate: Sequence[Report]
) -> tuple[list[list[Report]], list[Failure]]:
    """A copy or a recovery of a session has its id, and the next part of its run names it."""
    ids = [{report.session_id for report in reports} for reports in (base, candidate)]
    on_both, given = ids[0] & ids[1], ids[0] | ids[1]
    sides: list[dict[str, Report]] = [{}, {}]
    warnings = []
    for kept, reports in zip(sides, (base, candidate), strict=True):
        for report in reports:
            if report.session_id in on_both:
                reason, told = "on-both-sides", "is on both sides, so it counts for neither"
            elif report.session_id in kept:
                reason, told = "given-twice", "was given more than once, and counts once"
            elif report.previous_session_id in given:
                reason, told = "same-run", "goes on from another that was given, so it is left out"
            else:
                kept[report.session_id] = report
                continue
            warnings.append(Failure(reason, f"Session {report.session_id} {told}."))
    return [list(kept.values()) for kept in sides], list(dict.fromkeys(warnings))


def _run(report: Report, keys: list[_Key], find_scene: FindScene, min_coverage: float) -> _Readings:
    evidence: dict[str | None, Evidence] = {}
    for name in dict.fromkeys(key.scene for key in keys):
        if name is None or (scene := find_scene(report, name)):
            evidence[name] = Evidence(report, None if name is None else scene)

    def read(key: _Key) -> float | str:
        if key.scene not in evidence:
            return _NO_SCENE
        value, _, doubt = evidence[key.scene].find(key.statistic, min_coverage)
        if value is not None and (doubt is None or (key.statistic in _DEATHS and value > 0)):
            return value
        return doubt.reason if doubt else NO_VALUE

    return {key: [read(key)] for key in keys}


def _measured(report: Report) -> list[SeriesLaunch]:
    return [launch for launch in report.series.launches if not launch.warmup] if report.series else []


def _launches(report: Report, keys: list[_Key]) -> _Readings:
    def read(launch: SeriesLaunch, name: str) -> float | str:
        reason = launch.failure.reason if launch.failure else None
        if name == LAUNCH_DEATHS and reason in (None, "app-died"):
            return 100.0 if reason else 0.0
        if reason:
            return reason
        phase = next(each for each in (*launch.phases, launch.total) if name == f"startup.{each.name}")
        return (
            NO_VALUE if phase.duration_ms is None or phase.quality is not Quality.VALID else phase.duration_ms
        )

    launches = _measured(report)
    return {key: [read(launch, key.statistic) for launch in launches] for key in keys}


def _failed_launches(sides: list[list[Report]]) -> Iterator[Failure]:
    for side, reports in zip(_SIDES, sides, strict=True):
        launches = [launch for report in reports for launch in _measured(report)]
        if failed := sum(launch.failure is not None for launch in launches):
            yield Failure("failed-launches", f"{failed} of the {side}'s {len(launches)} launches failed.")


def _unit(name: str) -> str:
    return "%" if name == LAUNCH_DEATHS else CATALOGUE[name].unit


def _build(reports: list[Report]) -> Build:
    apps = (report.app for report in reports)
    versions = {f"{app.version}{f' ({app.build})' if app.build else ''}" for app in apps if app.version}
    count = sum(len(_measured(report)) if report.series else 1 for report in reports)
    return Build([report.session_id for report in reports], sorted(versions), count)


def _conclude(
    differences: list[Compared], builds: list[Build], unit: str, *, all_essential: bool
) -> tuple[ComparisonVerdict, str]:
    def having(verdict: ComparisonVerdict) -> list[Compared]:
        return [each for each in differences if each.difference.verdict is verdict]

    def expected(each: Compared) -> bool:
        """Some run should have had it. What no run could measure is no loss."""
        sides = each.difference.base, each.difference.candidate
        return any(side.count for side in sides) or any(out.reason != NO_VALUE for out in each.left_out)

    def essential(each: Compared) -> bool:
        # An app need not have every callback, even if all phases were asked for.
        if all_essential and each.statistic not in LAUNCH_PHASES[:-1]:
            return True
        return (all_essential or each.statistic in ESSENTIAL) and expected(each)

    if regressed := having(ComparisonVerdict.REGRESSED):
        return ComparisonVerdict.REGRESSED, f"Regressed: {_names(regressed)}."
    units = f"{unit}{'es' if unit == 'launch' else 's'}"
    if min(build.count for build in builds) < LEAST_RUNS:
        have = f"the base has {builds[0].count} and the candidate {builds[1].count}"
        return (
            ComparisonVerdict.CANNOT_JUDGE,
            f"Cannot judge: that takes {LEAST_RUNS} {units} a side; {have}.",
        )
    unjudged = having(ComparisonVerdict.CANNOT_JUDGE)
    needed = [each for each in unjudged if essential(each)]
    if needed or len(unjudged) == len(differences):
        sentence = f"Cannot judge: too few {units} have enough evidence for {_names(needed or unjudged)}."
        return ComparisonVerdict.CANNOT_JUDGE, sentence
    if glaring := [each for each in having(ComparisonVerdict.NO_EVIDENCE) if _looks_far_worse(each)]:
        sentence = f"Cannot judge: {_names(glaring)} looks far worse, but it takes more {units} to be sure."
        return ComparisonVerdict.CANNOT_JUDGE, sentence
    if deadly := [each for each in differences if _dies_anew(each)]:
        sentence = (
            f"Cannot judge: only the candidate died ({_names(deadly)}), but it takes more {units} to be sure."
        )
        return ComparisonVerdict.CANNOT_JUDGE, sentence
    for verdict in (ComparisonVerdict.IMPROVED, ComparisonVerdict.CHANGED):
        if found := having(verdict):
            return verdict, f"No regression was shown. {verdict.capitalize()}: {_names(found)}."
    return ComparisonVerdict.NO_EVIDENCE, "No difference was shown; the intervals say how large one may be."


def _dies_anew(compared: Compared) -> bool:
    found = compared.difference
    return (
        compared.statistic in (*_DEATHS, LAUNCH_DEATHS) and bool(found.candidate.mean) and not found.base.mean
    )


def _looks_far_worse(compared: Compared) -> bool:
    found = compared.difference
    if found.absolute is None or found.p_value is None or found.p_value > 1 - found.confidence:
        return False
    way = Direction.HIGHER if found.absolute.value > 0 else Direction.LOWER
    negligible = found.relative is not None and abs(found.relative.value) <= 2 * NEGLIGIBLE
    large = found.effect_size is None or abs(found.effect_size) >= _GLARING_EFFECT
    return way is compared.worse and large and not negligible


def _names(differences: list[Compared]) -> str:
    names = ", ".join(str(_Key(each.statistic, each.scene)) for each in differences[:_NAMED])
    return names if len(differences) <= _NAMED else f"{names} and {len(differences) - _NAMED} more"
