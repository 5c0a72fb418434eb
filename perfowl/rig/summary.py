"""The end of a run: one summary, as JSON, as JUnit and as an HTML index of the reports."""

from collections.abc import Iterator
from html import escape
from pathlib import Path
from urllib.parse import quote

from perfowl.protocol import judgement
from perfowl.protocol.device import Origin
from perfowl.protocol.report import Statistic
from perfowl.protocol.status import Status
from perfowl.rig.jobs import HEADLINE, Result, Saved
from perfowl.rig.news import Summary
from perfowl.rig.runs import SUMMARY
from perfowl.store.files import pretty_json, publish
from perfowl.terminal.text import clock, printable, quantity
from perfowl.verdicts.junit import Case, write_junit

JUNIT = "junit.xml"
INDEX = "index.html"

WORDS = {
    Status.OK: "passed",
    Status.FAILED: "failed",
    Status.WRONG_INPUT: "wrong input",
    Status.PARTIAL: "partial",
    Status.WORSE: "over budget",
}

# A session that is over budget is sound itself. Its budget's own case is the one that fails.
_CASE_OUTCOMES = {
    Status.OK: judgement.Outcome.PASSED,
    Status.WORSE: judgement.Outcome.PASSED,
    Status.PARTIAL: judgement.Outcome.TOO_LITTLE_EVIDENCE,
    Status.FAILED: judgement.Outcome.NOT_SAVED,
    Status.WRONG_INPUT: judgement.Outcome.NOT_SAVED,
}
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { margin: 2rem auto; padding: 0 1rem; max-width: 90rem }
h1 { font-size: 1.5rem; margin-bottom: 0 }
h2 { font-size: 1.15rem; margin-top: 2rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .5rem .7rem; border-bottom: 1px solid #8884 }
td p { margin: 0 0 .3rem; overflow-wrap: anywhere }
.figure { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
small { opacity: .7 }
a, b { white-space: nowrap }
.s0 { color: light-dark(#17692f, #6bd48a) }
.s3 { color: light-dark(#8a5a00, #f0bf55) }
.s1, .s2, .s4 { color: light-dark(#b3261e, #ff8a80) }
"""


def reasons(result: Result) -> list[str]:
    """Each cause, and each budget that did not pass."""
    fine = (judgement.Outcome.PASSED, judgement.Outcome.SKIPPED)
    unmet = [
        f"{check.name.rpartition(': ')[0] or check.name}: {check.sentence}"
        for check in result.outcome.checks
        if check.outcome not in fine
    ]
    return list(dict.fromkeys([*(cause.sentence for cause in result.outcome.causes), *unmet]))


def tally(summary: Summary) -> str:
    statuses = [result.outcome.status for result in summary.results]
    return ", ".join(
        f"{statuses.count(status)} {word}" for status, word in WORDS.items() if status in statuses
    )


def write_summary(summary: Summary) -> None:
    """The JSON comes last, since it marks the run as finished."""
    run = Path(summary.folder)
    write_junit(run / JUNIT, (case for result in summary.results for case in _cases(result)))
    publish(run, INDEX, _index(summary).encode())
    publish(run, SUMMARY, pretty_json(summary))


def _cases(result: Result) -> Iterator[Case]:
    outcome, suite = result.outcome, result.device_name
    name = f"repeat {result.repeat}" if result.repeat else "appears"
    yield Case(
        suite, name, _CASE_OUTCOMES[outcome.status], " ".join(reasons(result)) or WORDS[outcome.status]
    )
    for check in outcome.checks:
        yield Case(suite, f"{name}: {check.name}", check.outcome, check.sentence)


def _text(text: object) -> str:
    return escape(printable(str(text)))


def _verdict(status: Status) -> str:
    return f'<b class="s{status:d}">{WORDS[status]}</b>'


def _link(saved: Saved) -> str:
    label = _text(f"{clock(saved.seconds or 0)}, {saved.data_completeness}")
    if saved.report is None:
        return f"<p>{label}</p>"
    return f'<p><a href="{quote(saved.report)}" title="{_text(saved.folder)}">{label}</a></p>'


def _figure(statistic: Statistic) -> str:
    if statistic.value is None:
        return f'<p title="{_text(statistic.reason)}">-</p>'
    return f"<p>{_text(quantity(statistic.value, statistic.unit))}</p>"


def _row(result: Result) -> str:
    outcome = result.outcome
    virtual = "virtual" if any(saved.origin is Origin.VIRTUAL for saved in outcome.sessions) else None
    about = ", ".join(filter(None, (virtual, result.model, result.ios and f"iOS {result.ios}", outcome.host)))
    figures = ("".join(_figure(saved.headline[name]) for saved in outcome.sessions) for name in HEADLINE)
    return (
        f'<tr><td title="{_text(result.udid or "")}">{_text(result.device_name)}<br><small>{_text(about)}</small>'
        f"<td>{result.repeat or ''}<td>{_verdict(outcome.status)}<td>{''.join(map(_link, outcome.sessions))}"
        + "".join(f'<td class="figure">{cell}' for cell in figures)
        + f"<td>{''.join(f'<p>{_text(reason)}</p>' for reason in reasons(result))}"
    )


def _index(summary: Summary) -> str:
    name = _text(Path(summary.folder).name)
    stopped = f" Stopped early ({_text(summary.stop_cause)})." if summary.stop_cause else ""
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Perfowl rig {name}</title><style>{_STYLE}</style>",
        f"<h1>Rig {name}: {_verdict(summary.status)}</h1>",
        f"<p>{tally(summary)}. Started {summary.started_at}, and took {clock(summary.seconds)}.{stopped}</p>",
        "<table><thead><tr><th>Phone<th>Repeat<th>Result<th>Report"
        + "".join(f'<th class="figure">{label}' for label in HEADLINE.values())
        + "<th>Causes<tbody>",
        *map(_row, summary.results),
        "</table>",
    ]
    if summary.interrupted:
        lines.append("<h2>Interrupted sessions of earlier runs</h2><table>")
        for old in summary.interrupted:
            what = _link(old.recovered) if old.recovered else _text(old.failure and old.failure.sentence)
            lines.append(f"<tr><td>{_text(old.folder)}<td>{what}")
        lines.append("</table>")
    return "\n".join([*lines, "</html>\n"])
