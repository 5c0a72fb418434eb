"""Judgements as JUnit test cases. Missing evidence is an error, never a skip, which CI would show as green."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from perfowl.protocol.judgement import Judgement, Outcome
from perfowl.terminal.text import printable
from perfowl.verdicts.wording import limit_text, sentence, subject

_ELEMENTS = {
    Outcome.OVER_BUDGET: "failure",
    Outcome.TOO_LITTLE_EVIDENCE: "error",
    Outcome.NOT_SAVED: "error",
    Outcome.SKIPPED: "skipped",
}
_COUNTED_AS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


class Case(NamedTuple):
    suite: str
    name: str
    outcome: Outcome
    message: str


def cases_of(judgement: Judgement, suite: str = "perfowl") -> list[Case]:
    """Give each session its own `suite`. A case keeps its name from run to run, so that CI can follow it."""
    cases, seen = [], Counter[str]()
    for result in judgement.budgets:
        name = f"{subject(result)}: {limit_text(result)}"
        seen[name] += 1
        name += f" ({seen[name]})" if seen[name] > 1 else ""
        cases.append(Case(suite, name, result.outcome, sentence(result)))
    if judgement.failure:
        cases.append(Case(suite, "session", judgement.outcome, judgement.failure.sentence))
    return cases


def write_junit(path: Path, cases: Iterable[Case]) -> None:
    suites: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        suites[case.suite].append(case)
    root = ElementTree.Element("testsuites", _totals([case for each in suites.values() for case in each]))
    for name, members in suites.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(members), name=printable(name))
        for case in members:
            element = ElementTree.SubElement(
                suite, "testcase", classname=printable(name), name=printable(case.name), time="0"
            )
            message = printable(case.message)
            if tag := _ELEMENTS.get(case.outcome):
                ElementTree.SubElement(element, tag, message=message, type=case.outcome.value).text = message
            else:
                ElementTree.SubElement(element, "system-out").text = message
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")


def _totals(cases: list[Case]) -> dict[str, str]:
    counts = Counter(_ELEMENTS.get(case.outcome) for case in cases)
    return {"tests": str(len(cases))} | {name: str(counts[tag]) for tag, name in _COUNTED_AS.items()}
