"""The table by iOS version, in Markdown, and the wording that the terminal shares with it."""

import re

from perfowl.protocol.device import Origin
from perfowl.qualification.results import Judgement, PhoneResult, Qualification, Verdict

VIRTUAL_NOTE = "A virtual iPhone proves the host side only, and says nothing of a real phone."


def title(phone: PhoneResult) -> str:
    parts = (
        f"iOS {phone.ios or 'unknown'}",
        phone.model,
        "virtual" if phone.origin is Origin.VIRTUAL else None,
    )
    return f"Phone {phone.number}: {', '.join(filter(None, parts))}"


def remarks(judgement: Judgement) -> list[str]:
    """One for each cause: every step that had it, and what was seen in the first."""
    found = []
    for cause in dict.fromkeys(objection.cause for objection in judgement.objections):
        same = [objection for objection in judgement.objections if objection.cause == cause]
        steps = ", ".join(dict.fromkeys(objection.step for objection in same if objection.step))
        seen = " ".join(objection.sentence for objection in same if objection.step is same[0].step)
        found.append(f"{cause} in {steps}: {seen}" if steps else f"{cause}: {seen}")
    return found


def markdown(qualification: Qualification) -> str:
    phones = qualification.phones
    headings: list[str | None] = [
        "iOS",
        "Build",
        "Model",
        "Origin",
        "Phone",
        "Verdict",
        *(j.id for j in phones[0].judgements),
    ]
    rows: list[list[str | None]] = [
        [p.ios, p.build, p.model, p.origin, str(p.number), _marked(p.verdict), *map(_cell, p.judgements)]
        for p in phones
    ]
    lines = ["# Perfowl qualification", ""]
    rule: list[str | None] = ["---"] * len(headings)
    for row in [headings, rule, *rows]:
        lines.append(f"| {' | '.join(_one_line(cell or '-') for cell in row)} |")
    if any(phone.origin is Origin.VIRTUAL for phone in phones):
        lines += ["", VIRTUAL_NOTE]
    lines += ["", ", ".join(f"{name} {version}" for name, version in qualification.versions.items())]
    for phone in phones:
        if found := [f"- {j.id}, {remark}" for j in phone.judgements for remark in remarks(j)]:
            lines += ["", f"## {_one_line(title(phone))}", "", *found]
    return "\n".join(lines) + "\n"


def _marked(verdict: Verdict) -> str:
    return verdict if verdict is Verdict.PASSED else f"**{verdict}**"


def _cell(judgement: Judgement) -> str:
    return _marked(judgement.verdict) + (f" ({judgement.figure})" if judgement.figure else "")


def _one_line(text: str) -> str:
    return re.sub(r"[|\s]+", " ", text)
