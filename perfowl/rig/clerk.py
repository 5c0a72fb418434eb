"""The process that does one errand: `python -m perfowl.rig.clerk`, with JSON on its input and output."""

import signal
import sys
import tempfile
from pathlib import Path

import msgspec

from perfowl.api.session import Session
from perfowl.commands.status import status_of_saved
from perfowl.exports.formats import Format
from perfowl.exports.publishing import export
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.judgement import Judgement
from perfowl.protocol.records import IncidentKind
from perfowl.protocol.report import Report
from perfowl.protocol.status import Status
from perfowl.protocol.values import Failure
from perfowl.recovery import recover
from perfowl.rig.errands import Assess, Recover
from perfowl.rig.jobs import HEADLINE, Check, Outcome, Saved
from perfowl.terminal.text import clock
from perfowl.verdicts.budgets import judge_session, load_budgets
from perfowl.verdicts.junit import cases_of

_NAMED_INCIDENTS = 5


def _causes(report: Report) -> list[Failure]:
    """What lost data, and how the app died. A cold launch's own kill is no cause."""
    causes = [Failure(p.reason, p.sentence) for p in report.problems if p.loses_data]
    deaths = [incident for incident in report.incidents if incident.kind is not IncidentKind.KILLED]
    for incident in deaths[:_NAMED_INCIDENTS]:
        sentence = f"The app died at {clock(incident.time_s)}: {incident.kind}, {incident.reason}."
        causes.append(Failure(f"app-{incident.kind}", sentence))
    if len(deaths) > _NAMED_INCIDENTS:
        causes.append(
            Failure("app-died", f"The report lists more, of {report.incident_count} incidents in all.")
        )
    return causes


def _judge(budget: bytes, folder: Path) -> Judgement:
    with tempfile.NamedTemporaryFile(suffix=".toml") as file:
        file.write(budget)
        file.flush()
        return judge_session(load_budgets(Path(file.name)), folder)


def _assess(errand: Assess) -> Outcome:
    session = Session(errand.folder)
    report, checks, written = session.report, [], True
    status, causes = status_of_saved(report.data_completeness), _causes(report)
    if errand.budget is not None:
        judgement = _judge(errand.budget, session.folder)
        status = judgement.status
        checks = [Check(case.name, case.outcome, case.message) for case in cases_of(judgement)]
    try:
        export(session, Format.HTML, Path(errand.run, errand.report))
    except PerfowlError as error:
        status, written = Status.FAILED, False
        causes.append(Failure(error.code, error.sentence))
    saved = Saved(
        folder=errand.folder,
        session_id=report.session_id,
        origin=report.origin,
        data_completeness=report.data_completeness,
        seconds=report.timeline.cutoff_s,
        headline={name: report.summary[name] for name in HEADLINE},
        report=errand.report if written else None,
    )
    return Outcome(status=status, causes=causes, sessions=[saved], checks=checks)


def _main() -> int:
    # A service manager may signal every process at once, and the rig still needs this answer.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    errand = msgspec.json.decode(sys.stdin.buffer.read(), type=Recover | Assess)
    answer: object
    try:
        answer = (
            _assess(errand)
            if isinstance(errand, Assess)
            else recover(Path(errand.original), Path(errand.target))
        )
    except PerfowlError as error:
        answer = Failure(error.code, error.sentence)
    sys.stdout.buffer.write(msgspec.json.encode(answer))
    return int(isinstance(answer, Failure))


if __name__ == "__main__":
    sys.exit(_main())
