"""The launch in a shown report: its waterfall, or a series' medians."""

from rich.console import Group, RenderableType
from rich.text import Text

from perfowl.protocol.report import Launch, Report
from perfowl.terminal.output import new_grid, statistic_text
from perfowl.terminal.text import printable

_WATERFALL_WIDTH = 32


def launch_section(launch: Launch) -> RenderableType | None:
    phases = [*launch.phases, launch.total]
    spans = [span for phase in phases for span in phase.spans_s]
    if not spans:
        return (
            None
            if launch.total.reason == "not-requested"
            else Text(f"No phases: {launch.total.reason}", "dim")
        )
    begin, end = min(span[0] for span in spans), max(span[1] for span in spans)
    scale = _WATERFALL_WIDTH / ((end - begin) or 1)
    grid = new_grid()
    grid.add_column()
    grid.add_column(justify="right")
    for phase in phases:
        cells = [" "] * _WATERFALL_WIDTH
        for span_begin, span_end in phase.spans_s:
            first = min(int((span_begin - begin) * scale), _WATERFALL_WIDTH - 1)
            if (width := round((span_end - span_begin) * scale)) > 0:
                cells[first : first + width] = "█" * width
            elif cells[first] == " ":
                cells[first] = "▏"
        length = "-" if phase.duration_ms is None else f"{phase.duration_ms:,.2f} ms"
        picture = Text(phase.reason, "dim") if phase.reason else Text("".join(cells).rstrip(), "cyan")
        grid.add_row(
            phase.name.replace("_", " "), length, picture, style="bold" if phase is launch.total else None
        )
    return grid


def series_section(report: Report) -> RenderableType:
    series, grid = report.series, new_grid()
    assert series is not None
    grid.add_column()
    for _ in range(3):
        grid.add_column(justify="right")
    grid.add_row("", "median", "P90", "launches", style="dim")
    for name, p90 in series.p90.items():
        label = name.removeprefix("startup.").replace("_", " ")
        grid.add_row(label, statistic_text(report.summary[name]), statistic_text(p90), str(p90.sample_count))
    each = new_grid()
    each.add_column(justify="right")
    for launch in series.launches:
        total_ms, failure = launch.total.duration_ms, launch.failure
        result = Text(printable(failure.sentence), "yellow") if failure else Text(f"{total_ms or 0:,.2f} ms")
        each.add_row(str(launch.number), result, Text("warm-up, set aside" if launch.warmup else "", "dim"))
    return Group(grid, Text(), each)
