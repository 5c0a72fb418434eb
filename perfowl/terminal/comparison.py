"""A comparison of builds as a table, for the terminal or as Markdown."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.text import Text

from perfowl.protocol.comparison import Build, Compared, Comparison
from perfowl.protocol.verdicts import ComparisonVerdict, Side
from perfowl.terminal.output import open_console
from perfowl.terminal.text import printable, quantity

_HEADINGS = ("Statistic", "Base", "Candidate", "Change", "95% interval", "Effect", "p", "Verdict")
_STYLES = {
    ComparisonVerdict.REGRESSED: "bold red",
    ComparisonVerdict.IMPROVED: "green",
    ComparisonVerdict.CHANGED: "cyan",
    ComparisonVerdict.CANNOT_JUDGE: "yellow",
}
_LEGEND = "Means. The effect is Hedges' g, and p is corrected for all the statistics."
_NAMED = 6
# A narrow terminal loses these columns, in this order, so that a row stays one line.
_SPARED = ("Effect", "p", "Candidate", "Base")
_GAP = "  "


def print_comparison(comparison: Comparison) -> None:
    console = open_console()
    for line in _builds(comparison):
        console.print(printable(line), soft_wrap=True)
    for scene, differences in _by_scene(comparison).items():
        console.print(Text("" if scene is None else f"\nScene {printable(scene)}", "bold"))
        if moved := [each for each in differences if not _constant(each)]:
            lines = _aligned(
                [list(_HEADINGS), *map(_cells, moved)], console.width if console.is_terminal else None
            )
            styles = ["bold", *(_STYLES.get(each.difference.verdict) for each in moved)]
            for line, style in zip(lines, styles, strict=True):
                console.print(line, style=style, soft_wrap=True)
        if same := [each.statistic for each in differences if _constant(each)]:
            console.print(f"The same throughout: {', '.join(same)}.", style="dim", soft_wrap=True)
    console.print()
    for line in (_LEGEND, *_left_out(comparison)):
        console.print(printable(line), style="dim", soft_wrap=True)
    for warning in comparison.warnings:
        console.print(printable(f"Warning: {warning.sentence}"), style="yellow", soft_wrap=True)
    console.print(
        printable(comparison.sentence), style=_STYLES.get(comparison.verdict, "bold"), soft_wrap=True
    )


def _constant(compared: Compared) -> bool:
    change = compared.difference.absolute
    return change is not None and change.value == change.low == change.high == 0


def _aligned(rows: list[list[str]], width: int | None) -> list[str]:
    widths = {heading: max(len(row[at]) for row in rows) for at, heading in enumerate(_HEADINGS)}
    for heading in _SPARED:
        if width and sum(widths.values()) + len(_GAP) * (len(widths) - 1) > width:
            del widths[heading]
    return [
        _GAP.join(
            cell.ljust(widths[heading])
            if heading in ("Statistic", "Verdict")
            else cell.rjust(widths[heading])
            for heading, cell in zip(_HEADINGS, row, strict=True)
            if heading in widths
        ).rstrip()
        for row in rows
    ]


def markdown(comparison: Comparison) -> str:
    blocks = [f"**{_as_text(comparison.sentence)}**", _bullets(list(_builds(comparison)))]
    blocks += [f"> **Warning:** {_as_text(warning.sentence)}" for warning in comparison.warnings]
    for scene, differences in _by_scene(comparison).items():
        rows = [list(_HEADINGS), [":--", *["--:"] * (len(_HEADINGS) - 2), ":--"]]
        for each in differences:
            name, *figures, verdict = _cells(each)
            regressed = each.difference.verdict is ComparisonVerdict.REGRESSED
            rows.append([f"`{name}`", *figures, f"**{verdict}**" if regressed else verdict])
        blocks += [] if scene is None else [f"### Scene {_as_text(scene)}"]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    blocks += [_LEGEND, _bullets(list(_left_out(comparison)))]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _as_text(text: str) -> str:
    """No name can become markup, HTML, a link or a mention. A word joiner cannot be seen, and breaks those."""
    escaped = re.sub(r"[\\`*_{}\[\]<>|~&!#$]", r"\\\g<0>", printable(text))
    return re.sub(r"(@|#|:(?=\S)|www(?=\.))", "\\1\u2060", escaped, flags=re.IGNORECASE)


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {_as_text(line)}" for line in lines)


def _builds(comparison: Comparison) -> Iterator[str]:
    def told(build: Build) -> str:
        plural = "" if build.count == 1 else "es" if comparison.unit == "launch" else "s"
        versions = f", version {' and '.join(build.versions)}" if build.versions else ""
        return f"{build.count} {comparison.unit}{plural}{versions}"

    yield f"Base: {told(comparison.base)}"
    yield f"Candidate: {told(comparison.candidate)}"


def _by_scene(comparison: Comparison) -> dict[str | None, list[Compared]]:
    """Only the statistics that have a value."""
    scenes = defaultdict(list)
    for each in comparison.differences:
        if each.difference.base.count or each.difference.candidate.count:
            scenes[each.scene].append(each)
    return scenes


def _cells(compared: Compared) -> list[str]:
    difference = compared.difference
    # Such a statistic's name says what it is counted per.
    unit = "count" if compared.unit in ("1/h", "1/10min") else compared.unit

    def mean(side: Side, name: str) -> str:
        if side.mean is None:
            return "-"
        fewer = any(out.side == name for out in compared.left_out)
        return quantity(side.mean, unit) + (f" (n={side.count})" if fewer else "")

    def signed(value: float) -> str:
        return f"{value:+,.1%}" if relative else f"{'+' if value >= 0 else ''}{quantity(value, unit)}"

    # A share of a base that may well be 0 says nothing.
    relative, absolute = difference.relative, difference.absolute
    if relative and absolute and relative.low is None and absolute.low is not None:
        relative = None
    change = relative or absolute
    bounds = [signed(end) for end in (change.low, change.high) if end is not None] if change else []
    # The change has told the unit.
    bounds = [bound.removesuffix(f" {unit}") for bound in bounds]
    effect, p_value = difference.effect_size, difference.corrected_p_value
    return [
        compared.statistic,
        mean(difference.base, "base"),
        mean(difference.candidate, "candidate"),
        signed(change.value) if change else "-",
        " to ".join(bounds) or "-",
        "-"
        if effect is None
        else f"{effect:+.1f}"
        if abs(effect) < 100
        else ">+99"
        if effect > 0
        else "<-99",
        "-" if p_value is None else f"{p_value:.3f}",
        difference.verdict.replace("-", " "),
    ]


def _left_out(comparison: Comparison) -> Iterator[str]:
    """Statistics that lost the same runs for the same reasons share a line."""
    alike = defaultdict(list)
    for each in comparison.differences:
        counts: Counter[tuple[str, str]] = Counter()
        for out in each.left_out:
            counts[out.side, out.reason] += out.count
        if counts:
            told = ", ".join(f"{count} of the {side} ({reason})" for (side, reason), count in counts.items())
            alike[told, each.scene].append(each.statistic)
    for (told, scene), names in alike.items():
        more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
        where = "" if scene is None else f" in {scene}"
        yield f"Left out of {', '.join(names[:_NAMED])}{more}{where}: {told}."
