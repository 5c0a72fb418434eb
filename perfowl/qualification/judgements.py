"""The judgements of one phone, from the evidence of its steps. What was not measured never passes."""

from collections.abc import Callable, Iterator, Mapping

from perfowl.analysis.launch_phases import Phase, Reason
from perfowl.checkup.findings import Health
from perfowl.checkup.sources import cause_of
from perfowl.protocol.records import COLUMNS_MISMATCH, UNSUPPORTED_SCHEMA, AppState, IncidentKind
from perfowl.protocol.report import CheckStatus, Quality
from perfowl.protocol.sources import Source
from perfowl.qualification.evidence import Evidence
from perfowl.qualification.results import Judgement, Objection, Verdict, gravest
from perfowl.qualification.steps import AWAY, GRAPHICS_FPS, NO_OTHER_APP, SCROLLED, Step

KEPT_LIMIT_BYTES_PER_S = 0.2 * (1 << 20)
LEAST_FRAMES = 30
STOPPED = "stopped"

_LAUNCHES = (Step.LAUNCH, Step.BOTH)
_PHASES = [phase for phase in Phase if phase is not Phase.TOTAL]
_UNREADABLE = (UNSUPPORTED_SCHEMA, COLUMNS_MISMATCH, "bad-stream")
_AGREEMENTS = ("fps", "cpu", "phases")

Steps = Mapping[Step, Evidence]
Objections = Iterator[Objection]


def _failed(step: Step | None, cause: str, sentence: str) -> Objection:
    return Objection(Verdict.FAILED, step, cause, sentence)


def _in_doubt(step: Step | None, cause: str, sentence: str) -> Objection:
    return Objection(Verdict.INCONCLUSIVE, step, cause, sentence)


def judge(steps: Steps, unsaved: Mapping[Step, str]) -> list[Judgement]:
    """`unsaved` has the reason code of each step that was not played to its end."""
    sessions = list(_sessions(steps, unsaved))
    judgements = [_judgement("sessions", f"{len(steps)} of {len({*steps, *unsaved})}", sessions)]
    for name, (needs, objections, figure) in _RULES.items():
        found = list(objections(steps))
        if absent := [step for step in needs if step not in steps]:
            found.append(_in_doubt(None, "not-recorded", f"It needs the {absent[0]} step."))
        judgements.append(_judgement(name, None if absent else figure(steps), found))
    return judgements


def _judgement(name: str, figure: str | None, objections: list[Objection]) -> Judgement:
    return Judgement(name, gravest([Verdict.PASSED, *(o.verdict for o in objections)]), figure, objections)


def _sessions(steps: Steps, unsaved: Mapping[Step, str]) -> Objections:
    for step, reason in unsaved.items():
        if reason in (STOPPED, NO_OTHER_APP):
            yield _in_doubt(step, reason, "Not played to the end.")
        else:
            yield _failed(step, reason, "The step could not be recorded; `perfowl doctor` may say why.")
    for step, evidence in steps.items():
        kinds = {i.kind for i in evidence.report.incidents} - {IncidentKind.KILLED, IncidentKind.RESOURCE}
        if kinds:
            yield _in_doubt(step, "app-died", f"The app died ({min(kinds)}); qualify with another.")


def _schema(steps: Steps) -> Objections:
    for step, evidence in steps.items():
        unreadable = [problem for problem in evidence.report.problems if problem.reason in _UNREADABLE]
        for problem in unreadable:
            # Only this one names nothing but the fields that we look for.
            own_words = problem.reason == UNSUPPORTED_SCHEMA
            sentence = problem.sentence if own_words else f"{problem.source} could not be read."
            yield _failed(step, problem.reason, sentence)
        for finding in evidence.sources:
            # A source that gave samples and lost some is judged under `dropped`.
            told = any(problem.source == finding.check for problem in unreadable)
            failed = finding.health is Health.FAILED and not told
            if failed and not _sampled(evidence, finding.check):
                yield _failed(step, str(finding.reason), f"{finding.check} gave no usable sample.")


def _sampled(evidence: Evidence, source: str) -> bool:
    if source == Source.SCREENSHOTS:
        return bool(evidence.report.screenshots.taken)
    return any(row.sample_count for row in evidence.report.coverage if source in row.source_ids)


def _sources_read(steps: Steps) -> str:
    findings = steps[Step.SCHEMA].sources
    return f"{sum(finding.health is Health.OK for finding in findings)} of {len(findings)} sources"


def _frames(steps: Steps) -> Objections:
    for step, evidence in steps.items():
        count, graphics = evidence.signposts.frames, evidence.report.metrics.get(GRAPHICS_FPS)
        if count >= LEAST_FRAMES or Source.DISPLAY not in evidence.report.capture_plan.sources():
            continue
        # It samples once a second, so its sum is a count of frames.
        drawn = round((graphics.mean or 0) * graphics.count) if graphics else 0
        if drawn >= 2 * LEAST_FRAMES:
            yield _failed(
                step, "no-frames", f"{count} frames came, where the graphics service counted {drawn}."
            )
        elif step in SCROLLED:
            yield _in_doubt(
                step, "still-screen", f"Only {count} frames came; scroll throughout, and try again."
            )


def _frame_count(steps: Steps) -> int:
    return sum(evidence.signposts.frames for evidence in steps.values())


def _chain(steps: Steps) -> Objections:
    for step, evidence in steps.items():
        if count := evidence.signposts.mismatches_elsewhere:
            sentence = f"Frames that do not name the one before, with no loss recorded: {count}."
            yield _failed(step, "prev-frame-mismatch", sentence)
    if steps and _frame_count(steps) < LEAST_FRAMES:
        yield _in_doubt(None, "too-few-frames", "Too few frames came to judge their chain.")


def _mismatches(steps: Steps) -> str:
    in_gaps = sum(evidence.signposts.mismatches_in_gaps for evidence in steps.values())
    elsewhere = sum(evidence.signposts.mismatches_elsewhere for evidence in steps.values())
    return f"{elsewhere} mismatched" + (f", and {in_gaps} in gaps" if in_gaps else "")


def _core_profile(steps: Steps) -> Objections:
    for step, evidence in steps.items():
        report = evidence.report
        starts, restarts = report.launch.core_profile_starts, report.launch.core_profile_restarts
        wanted = int(Source.STARTUP in report.capture_plan.sources())
        if restarts:
            yield _failed(step, "restarted", f"The kernel trace started {starts + restarts} times.")
        elif starts != wanted:
            causes = (cause_of(p.reason, p.sentence) for p in report.problems if p.source is Source.STARTUP)
            sentence = f"The kernel trace started {starts} times, where {wanted} was planned."
            yield _failed(step, next(causes, "wrong-starts"), sentence)


def _starts(steps: Steps) -> str:
    launches = [evidence.report.launch for evidence in steps.values()]
    return "starts " + " ".join(
        str(each.core_profile_starts + each.core_profile_restarts) for each in launches
    )


def _kept_data(steps: Steps) -> Objections:
    for step, evidence in steps.items():
        if (kept := evidence.signposts.kept_bytes_per_s or 0) >= KEPT_LIMIT_BYTES_PER_S:
            limit = _mib(KEPT_LIMIT_BYTES_PER_S)
            yield _failed(
                step, "too-much-kept", f"{_mib(kept)} MiB/s were kept at P95; the limit is {limit}."
            )
    if steps and _frame_count(steps) < LEAST_FRAMES:
        yield _in_doubt(None, "too-few-frames", "Too few frames came to judge their size.")


def _rates(steps: Steps) -> str | None:
    streams = [e.signposts for e in steps.values() if e.signposts.kept_bytes_per_s is not None]
    if not streams:
        return None
    kept, wire = max(s.kept_bytes_per_s or 0 for s in streams), max(s.wire_bytes_per_s or 0 for s in streams)
    return f"{_mib(kept)} MiB/s, wire {_mib(wire)}"


def _mib(byte_count: float) -> str:
    return f"{byte_count / (1 << 20):.3f}"


def _dropped(steps: Steps) -> Objections:
    for step, evidence in steps.items():
        for problem in evidence.report.problems:
            if problem.loses_data:
                cause = cause_of(problem.reason, problem.sentence)
                yield _failed(step, cause, f"{problem.source or 'The session'} lost data.")


def _losses(steps: Steps) -> str:
    count = sum(p.count for e in steps.values() for p in e.report.problems if p.loses_data)
    return "1 loss" if count == 1 else f"{count} losses"


def _measured(evidence: Evidence) -> set[str]:
    return {phase.name for phase in evidence.report.launch.phases if phase.quality is Quality.VALID}


def _phases(steps: Steps) -> Objections:
    """An app may lack three of the callbacks. Then it lacks them in both launches."""
    launches = {step: steps[step] for step in _LAUNCHES if step in steps}
    ever = set[str]().union(*map(_measured, launches.values()))
    for step, evidence in launches.items():
        reasons = {phase.name: phase.reason for phase in evidence.report.launch.phases}
        missing: dict[str, list[str]] = {}
        for phase in _PHASES:
            lacked = reasons.get(phase) == Reason.NOT_CALLED and phase not in ever
            if phase not in _measured(evidence) and not lacked:
                missing.setdefault(reasons.get(phase) or "not-listed", []).append(phase)
        for reason, phases in missing.items():
            named = "any phase" if phases == _PHASES else ", ".join(phases)
            yield _failed(step, "phase-missing", f"No trusted value for {named} ({reason}).")


def _phase_count(steps: Steps) -> str:
    first, second = (steps[step] for step in _LAUNCHES)
    lacked = sum(phase.reason == Reason.NOT_CALLED for phase in second.report.launch.phases)
    measured = len(_measured(first) & _measured(second))
    return f"{measured} of {len(_PHASES)}" + (f", {lacked} not called" if lacked else "")


def _background(steps: Steps) -> Objections:
    step = Step.BACKGROUND
    if step not in steps or (trip := steps[step].trip) is None:
        return
    since_in_front = (
        trip.states[trip.states.index(AppState.FOREGROUND) :] if AppState.FOREGROUND in trip.states else []
    )
    if not any(state in AWAY for state in since_in_front):
        yield _failed(step, "never-left", "The app was not seen to leave the front.")
    elif AppState.NOT_RUNNING in since_in_front:
        yield _failed(step, "relaunched", "The app's process ended on the way.")
    elif since_in_front[-1] != AppState.FOREGROUND:
        yield _failed(step, "never-returned", "The app was not seen to return to the front.")
    elif trip.intervals_while_away:
        yield _failed(
            step, "misattributed", f"{trip.intervals_while_away} frames of another app were counted."
        )
    elif not trip.intervals_after:
        yield _in_doubt(
            step, "no-frames-after", "No frame came after the return; scroll once the app is back."
        )


def _frames_after(steps: Steps) -> str | None:
    trip = steps[Step.BACKGROUND].trip
    return f"{trip.intervals_after:,} frames after" if trip else None


def _self_checks(steps: Steps) -> Objections:
    ran = set[str]()
    for step, evidence in steps.items():
        for check in evidence.report.self_check:
            if check.status is not CheckStatus.NOT_RUN:
                ran.add(check.id)
            if check.status is CheckStatus.FAILED:
                yield _failed(
                    step, f"{check.level}.{check.id}", f"It is {check.value:g}. Wanted: {check.sentence}"
                )
    for name in _AGREEMENTS:
        if name not in ran and Step.BOTH in steps:
            yield _in_doubt(None, "too-few-samples", f"No step had enough samples for L3.{name}.")


def _checks_passed(steps: Steps) -> str:
    ran = [
        c.status for e in steps.values() for c in e.report.self_check if c.status is not CheckStatus.NOT_RUN
    ]
    return f"{ran.count(CheckStatus.PASSED)} of {len(ran)}"


_SHORT_STEPS = tuple(step for step in Step if step is not Step.LONG)
# Each judgement: the steps without which it cannot pass, its objections, and its figure for the table.
_RULES: dict[str, tuple[tuple[Step, ...], Callable[[Steps], Objections], Callable[[Steps], str | None]]] = {
    "schema": ((Step.SCHEMA,), _schema, _sources_read),
    "frames": (SCROLLED, _frames, lambda steps: f"{_frame_count(steps):,}"),
    "chain": (SCROLLED, _chain, _mismatches),
    "core-profile": (_SHORT_STEPS, _core_profile, _starts),
    "kept-data": (SCROLLED, _kept_data, _rates),
    "dropped": (_SHORT_STEPS, _dropped, _losses),
    "phases": (_LAUNCHES, _phases, _phase_count),
    "background": ((Step.BACKGROUND,), _background, _frames_after),
    "self-checks": (_SHORT_STEPS, _self_checks, _checks_passed),
}
