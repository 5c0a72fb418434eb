"""The scenes, notes and conditions in a shown report."""

from rich.console import RenderableType
from rich.text import Text

from perfowl.protocol.report import Figures, Report
from perfowl.terminal.output import new_grid
from perfowl.terminal.text import clock, printable, quantity

_SHOWN_SCENES = 20
_SCENE_COLUMNS = {
    "FPS": "fps.avg",
    "P95": "frame.time.p95",
    "janks": "frame.jank",
    "CPU": "cpu.app.avg",
    "peak": "memory.peak",
}


def scenes_section(report: Report, everything: bool) -> RenderableType | None:
    """Repeats of a name are shown pooled, unless everything is asked for."""
    pools = {} if everything else {pool.name: pool for pool in report.pooled_scenes}
    rows: dict[object, tuple[str, float, Figures]] = {}
    for scene in report.scenes:
        if pool := pools.get(scene.name):
            rows[scene.name] = f"{pool.repeats} repeats", pool.seconds, pool
        else:
            rows[scene.number] = scene.outcome or "", scene.end_s - scene.start_s, scene
    grid = new_grid()
    grid.add_column(overflow="fold")
    grid.add_column()
    for _ in range(1 + len(_SCENE_COLUMNS)):
        grid.add_column(justify="right", no_wrap=True)
    grid.add_row("", "", "length", *_SCENE_COLUMNS, style="dim")
    for remark, seconds, figures in list(rows.values())[: None if everything else _SHOWN_SCENES]:
        values = (figures.summary[name] for name in _SCENE_COLUMNS.values())
        cells = ("-" if value.value is None else quantity(value.value, value.unit) for value in values)
        grid.add_row(printable(getattr(figures, "name", "")), printable(remark), f"{seconds:,.1f} s", *cells)
    if len(rows) > len(grid.rows) - 1 or report.scene_count > len(report.scenes):
        grid.add_row(Text("and more", "dim"))
    return grid if rows else None


def timeline_section(report: Report, everything: bool) -> RenderableType | None:
    lines = [(note.time_s, note.text) for note in report.notes]
    lines += [(span.start_s, f"{span.condition} until {clock(span.end_s)}") for span in report.conditions]
    grid = new_grid()
    for time_s, text in sorted(lines)[: None if everything else _SHOWN_SCENES]:
        grid.add_row(clock(time_s), printable(text))
    if more := report.note_count + report.condition_count - len(grid.rows):
        grid.add_row("", Text(f"and {more} more", "dim"))
    return grid if lines else None
