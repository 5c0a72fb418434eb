"""A saved report for the eye: what went wrong first, then the headline figures."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from perfowl.analysis.leaks.trend import TOO_SHORT
from perfowl.protocol.device import Origin
from perfowl.protocol.report import (
    CheckStatus,
    Completeness,
    Report,
    all_statistics,
)
from perfowl.protocol.verdicts import Growth, LeakVerdict
from perfowl.terminal.lines import subject
from perfowl.terminal.output import new_grid, open_console, statistic_text
from perfowl.terminal.report_launch import launch_section, series_section
from perfowl.terminal.report_scenes import scenes_section, timeline_section
from perfowl.terminal.text import clock, figure, printable, size

_HEADLINES = {
    "Frame rate": {
        "mean": "fps.avg",
        "min": "fps.min",
        "1% low": "fps.one_percent_low",
        "display": "display.refresh_rate",
    },
    "Frame time": {
        "median": "frame.time.p50",
        "P95": "frame.time.p95",
        "P99": "frame.time.p99",
        "max": "frame.time.max",
    },
    "Janks": {
        "tiny": "frame.tiny_jank",
        "jank": "frame.jank",
        "big": "frame.big_jank",
        "stutter": "frame.stutter",
    },
    "CPU": {"app": "cpu.app.avg", "app max": "ios.process.cpu.per_core.max", "phone": "cpu.total.avg"},
    "Memory": {"mean": "memory.avg", "peak": "memory.peak"},
    "GPU": {"mean": "ios.gpu.device_utilization.mean", "max": "ios.gpu.device_utilization.max"},
    "Network": {"mean": "network.kb_per_s"},
    "Power": {
        "battery": "power.avg",
        "system": "power.system.avg",
        "max temp": "ios.battery.temperature.max",
    },
}
_SHOWN_INCIDENTS = 10
_WELL_COVERED, _EDGES_S = 0.95, 3


def print_report(report: Report, *, everything: bool = False) -> None:
    console = open_console()
    for line in _header(report):
        console.print(line, soft_wrap=True)
    sections = {
        "Problems": _problems(report),
        "Incidents": _incidents(report, everything),
        "Summary": _headlines(report),
        "Leaks": _leaks(report),
        f"Launch ({report.launch.mode})": series_section(report)
        if report.series
        else launch_section(report.launch),
        f"Scenes ({report.scene_count})": scenes_section(report, everything),
        "Timeline": timeline_section(report, everything),
        "Coverage": _coverage(report),
        "Self-check": _self_check(report, everything),
        "Every statistic": _statistics(report) if everything else None,
    }
    for title, body in sections.items():
        if body is not None:
            console.print(Text(f"\n{title}", "bold"))
            console.print(Padding(body, (0, 0, 0, 2), expand=False))


def _header(report: Report) -> Iterator[Text]:
    yield Text(subject(report.app, report.device), "bold")
    complete, timeline = report.data_completeness is Completeness.COMPLETE, report.timeline
    recorded_s = (timeline.cutoff_s or 0) - (timeline.attached_s or 0)
    began = f"{report.started_at[:10]} {report.started_at[11:19]} UTC"
    state = (report.data_completeness.value, "green" if complete else "bold yellow")
    yield Text.assemble(f"{began}, recorded for {clock(round(recorded_s))}, ", state)
    if report.origin is Origin.VIRTUAL:
        yield Text("These figures were played by a virtual iPhone, not measured on a real one.", "magenta")
    if report.previous_session_id:
        yield Text(f"This goes on from session {printable(report.previous_session_id)}.")
    if report.labels:
        yield Text(printable(", ".join(f"{key}={value}" for key, value in report.labels.items())))


def _problems(report: Report) -> RenderableType | None:
    alike = defaultdict(list)
    for problem in report.problems:
        alike[problem.sentence, problem.loses_data].append(problem)
    lines = []
    for (sentence, loses_data), problems in alike.items():
        sources = [f"{p.source or 'session'}{f' ({p.count} times)' if p.count > 1 else ''}" for p in problems]
        lines.append(Text(printable(sentence), "yellow" if loses_data else ""))
        lines.append(Text(f"  {problems[0].reason}: {', '.join(sources)}", "dim"))
    return Text("\n").join(lines) if lines else None


def _incidents(report: Report, everything: bool) -> RenderableType | None:
    grid = new_grid()
    # A launch series kills the app before every launch.
    told = [incident for incident in report.incidents if not (report.series and incident.kind == "killed")]
    shown = told if everything else told[:_SHOWN_INCIDENTS]
    for incident in shown:
        facts = [printable(incident.reason), f"pid {incident.pid}" if incident.pid else None]
        if incident.last_footprint_bytes:
            facts.append(f"footprint {size(incident.last_footprint_bytes)}")
        if stored := incident.report_file:
            facts.append(f"report {stored.name} in {stored.pack}")
        kind = Text(incident.kind, "dim" if incident.kind == "killed" else "bold red")
        grid.add_row(clock(incident.time_s), kind, ", ".join(fact for fact in facts if fact))
    if more := report.incident_count - len(report.incidents) + len(told) - len(shown):
        grid.add_row("", "", Text(f"and {more} more", "dim"))
    return grid if shown else None


def _headlines(report: Report) -> RenderableType | None:
    grid, every, remarks = new_grid(), all_statistics(report), []
    length_s = (report.timeline.cutoff_s or 0) - (report.timeline.attached_s or 0)
    if every["fps.idle_seconds"].value or (every["frame.time.max"].value or 0) >= 1000:
        remarks.append("The screen stood still at times. That counts as a long frame, and as 0 FPS.")
    thin: dict[str, float] = {}
    for title, names in _HEADLINES.items():
        statistics = {label: every[name] for label, name in names.items()}
        statistics = {label: each for label, each in statistics.items() if each.reason != "not-requested"}
        if not statistics:
            continue
        covered_s = max(each.covered_seconds for each in statistics.values())
        # The battery is read too seldom for its samples to span the run.
        if title != "Power" and 0 < covered_s < _WELL_COVERED * length_s - _EDGES_S:
            thin[title] = covered_s
        if title == "Network" and report.network_scope:
            statistics = {"app" if report.network_scope == "process" else "phone": statistics["mean"]}
        cells = [
            Text.assemble(f"{label} ", statistic_text(statistic)) for label, statistic in statistics.items()
        ]
        reasons = {statistic.reason for statistic in statistics.values()}
        grid.add_row(
            title,
            *([Text(reasons.pop() or "", "dim")] if len(reasons) == 1 and None not in reasons else cells),
        )
    if thin:
        spans = ", ".join(f"{title} {clock(round(seconds))}" for title, seconds in thin.items())
        remarks.append(f"Measured for only part of the {clock(round(length_s))}: {spans}.")
    return Group(grid, *(Text(remark, "dim") for remark in remarks)) if grid.rows else None


def _growth(growth: Growth) -> Text:
    style = {LeakVerdict.LEAK: "bold red", LeakVerdict.STABLE: "green"}.get(growth.verdict, "")
    text = Text(growth.verdict.value, style)
    if growth.per_hour is not None and growth.low is not None and growth.high is not None:
        text.append(
            f"  {growth.per_hour:+,.1f} {growth.unit} ({growth.low:+,.1f} to {growth.high:+,.1f})",
            "default not bold",
        )
    return text.append(f"  {growth.reason}", "dim") if growth.reason else text


def _leaks(report: Report) -> RenderableType | None:
    grid, leaks = new_grid(), report.leaks
    growths = {"Footprint": leaks.footprint, "Threads": leaks.threads, "Mach ports": leaks.mach_ports}
    if all(growth.reason == "not-requested" for growth in growths.values()):
        return None
    if all(
        growth.verdict is LeakVerdict.INCONCLUSIVE and growth.reason == TOO_SHORT
        for growth in growths.values()
    ):
        grid.add_row("Session", Text.assemble("inconclusive  ", ("too short to judge", "dim")))
    else:
        for label, growth in growths.items():
            grid.add_row(label, _growth(growth))
    for scene in report.pooled_scenes:
        across = {
            "footprint": scene.leaks.footprint,
            "threads": scene.leaks.threads,
            "ports": scene.leaks.mach_ports,
        }
        for label, growth in across.items():
            if growth.verdict is LeakVerdict.LEAK:
                grid.add_row(f"{printable(scene.name)} ({label}, across repeats)", _growth(growth))
    return grid


def _coverage(report: Report) -> RenderableType:
    lines = [f"Metrics: {report.headline}."]
    empty = defaultdict(list)
    for row in report.coverage:
        if row.requested and not row.sample_count:
            empty[row.reason].append(row.metric_id)
    for reason, metric_ids in empty.items():
        more = f" and {len(metric_ids) - 3} more" if len(metric_ids) > 3 else ""
        lines.append(f"No value ({reason}): {', '.join(metric_ids[:3])}{more}.")
    if (shots := report.screenshots).taken or shots.missing:
        missing = f", {shots.missing} missing" if shots.missing else ""
        lines.append(
            f"Screenshots: {shots.taken} taken, {shots.stored} stored ({size(shots.stored_bytes)}){missing}."
        )
    return Text("\n".join(lines))


def _self_check(report: Report, everything: bool) -> RenderableType:
    statuses = [check.status for check in report.self_check]
    counts = [
        f"{statuses.count(status)} {status.replace('-', ' ')}" for status in CheckStatus if status in statuses
    ]
    grid, checks = new_grid(), new_grid()
    grid.add_row(", ".join(counts) + ".")
    for check in report.self_check:
        failed = check.status is CheckStatus.FAILED
        if failed or everything:
            value = "-" if check.value is None else figure(check.value).removesuffix(".00")
            style = "yellow" if failed else None
            checks.add_row(
                f"{check.level} {check.id}", check.status, value, f"Expected: {check.sentence}", style=style
            )
    if checks.rows:
        grid.add_row(checks)
    return grid


def _statistics(report: Report) -> RenderableType:
    grid = new_grid()
    grid.add_column()
    for _ in range(3):
        grid.add_column(justify="right")
    grid.add_row("", "value", "samples", "covered", style="dim")
    for name, statistic in all_statistics(report).items():
        if statistic.reason == "not-requested":
            continue
        grid.add_row(
            name,
            statistic_text(statistic),
            f"{statistic.sample_count:,}",
            f"{statistic.covered_seconds:,.1f} s",
        )
    return grid
