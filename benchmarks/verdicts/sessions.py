"""The leak verdict as a report gives it: each series goes through the whole analysis as a raw log."""

from benchmarks import replay
from benchmarks.verdicts import leaks
from perfowl.analysis.definitions import FOOTPRINT
from perfowl.analysis.leaks import Quantity
from perfowl.analysis.session import Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.protocol import records
from perfowl.protocol.device import App, Device, Origin, Route
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.plan import ScreenshotMode, make_plan
from perfowl.protocol.sources import Actor, Source

LENGTH_S = 4 * 3600
# Polls and ticks only decide when samples are committed, so fewer of them save time and change no verdict.
POLL_S = 10
PLAN = make_plan([FOOTPRINT], startup=False, screenshots=ScreenshotMode.OFF)
DEVICE = Device("udid", None, "iPhone15,2", "18.5", None, Origin.VIRTUAL, Route.TUNNEL)
APP = App("com.example.app", None, "App", None, None, system=False)


def analysed(log):
    """`log` yields (host time in ns, actor, record), and begins with the session's start."""
    with Scratch() as scratch:
        for sequence, (host_ns, actor, record) in enumerate(log, 1):
            if sequence == 1:
                analysis = Analysis(record, scratch, lambda derived: None)
            analysis.consume(records.Entry(sequence, actor, 1, sequence, host_ns, record))
        return analysis.finish()


def polled(second):
    host_ns, ticks = second * SECOND_NS, second * replay.TICKS_A_SECOND
    yield host_ns, Actor.DVT, replay.mapping(second)
    yield host_ns, Actor.DVT, records.AppPoll(ticks, ticks, 1, foreground=True)
    yield host_ns, Actor.SUPERVISOR, records.Tick(host_ns)


def footprint_log(times_s, values_mib):
    yield (
        0,
        Actor.WRITER,
        records.SessionStarted("", "", PLAN, DEVICE, APP, {}, None, None, replay.mapping(0)),
    )
    yield from ((0, Actor.DVT, records.SourceStarted(source)) for source in PLAN.sources())
    yield 0, Actor.DVT, records.AppFollowed(1, 500)
    yield 0, Actor.SUPERVISOR, records.RecordingBegan(0)
    next_poll_s = 0
    for time_s, value in zip(times_s, values_mib, strict=True):
        while next_poll_s <= time_s:
            yield from polled(next_poll_s)
            next_poll_s += POLL_S
        host_ns, ticks = round(time_s * SECOND_NS), round(time_s * replay.TICKS_A_SECOND)
        fields = {"physFootprint": round(value * 2**20)}
        yield host_ns, Actor.DVT, records.Reading(Source.SYSMON_PROCESS, host_ns, fields, ticks, 1)
    yield from polled(next_poll_s)
    end_ns = next_poll_s * SECOND_NS
    yield end_ns, Actor.SUPERVISOR, records.StopAccepted(end_ns, "duration")
    yield from ((end_ns, Actor.DVT, records.SourceEnded(source)) for source in PLAN.sources())


def through_analysis(quantity, times_s, values):
    assert quantity is Quantity.FOOTPRINT
    return analysed(footprint_log(times_s, values)).leaks.footprint


def report(series_set, count):
    """Print the table; true if both targets are met."""
    leaks.print_headings()
    per_hour = leaks.LEAK_PER_HOUR[Quantity.FOOTPRINT]
    outcomes = leaks.over_time(series_set, Quantity.FOOTPRINT, count, LENGTH_S, per_hour, through_analysis)
    for name, outcome in outcomes.items():
        leaks.print_row(f"  {name}", outcome)
    total = leaks.together(list(outcomes.values()))
    leaks.print_row(f"raw logs, 4 h, {per_hour} MiB/h", total)
    return total.found >= leaks.LEAST_FOUND and total.false_alarms <= leaks.MOST_FALSE_ALARMS
