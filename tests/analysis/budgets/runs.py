"""Reports of synthetic runs in which something goes missing, each made by the analysis from a raw log."""

from functools import cache

from msgspec.structs import replace

from perfowl.protocol import records
from perfowl.protocol.plan import make_plan
from perfowl.protocol.sources import Actor, Source
from perfowl.protocol.values import Failure
from tests.analysis.sessions import Log, analyse

LOST = Failure("connection-lost", "The cable was pulled.")
METRICS = (
    *("ios.process.memory.footprint", "ios.device.cpu.total", "ios.battery.system_power", "ios.app.*"),
    *("ios.foreground.fps", "ios.frame.time"),
)
_PHONE = (Actor.DVT, Actor.LINK, Actor.ACTIVITY_TRACE)


@cache
def run(
    length_s=60,
    *,
    planned_s=None,
    cause="duration",
    speed=1,
    metrics=METRICS,
    scenes=(),
    away=range(0),
    behind=range(0),
    silent=range(0),
    dead=range(0),
    death=(("signal", 11),),
    memory_mib=100,
    leak_mib_per_s=0,
):
    """The ranges are the seconds in which the phone is unplugged, or the app is behind, unsampled or dead.

    `planned_s` is in the host's seconds, and `scenes` are (name, first second, last second or None).
    """
    log = Log(make_plan(metrics, startup=False), speed=speed)
    log.started = replace(log.started, planned_ns=planned_s and planned_s * 10**9)
    log.streams[Actor.WRITER] = [(log.host(0), 1, log.started)]
    log.begin()
    process = 1
    for second in range(length_s):
        now = log.at(second)
        for number, (name, first_s, last_s) in enumerate(scenes, 1):
            if second == last_s:
                log.put(Actor.SUPERVISOR, now, records.SceneEnded(number, log.host(now), None))
            if second == first_s:
                log.put(Actor.SUPERVISOR, now, records.SceneBegan(number, name, log.host(now)))
        if away and second in (away.start, away.stop):
            for actor in _PHONE:
                log.end(actor, now, LOST) if second == away.start else log.start(actor, now)
        if dead and second == dead.start:
            log.exit(now, **dict(death))
            process = None
        if dead and second == dead.stop:
            process = 2
            log.put(Actor.DVT, now, records.AppFollowed(process, 501))
        if second not in away:
            mib = None if second in silent else memory_mib + leak_mib_per_s * second
            _sample(log, second, process, mib, in_front=second not in behind)
        log.tick(now)
    end = log.at(length_s)
    if cause == "interrupted":
        log.put(Actor.WRITER, end, records.Recovered(log.host(end)))
    else:
        log.put(Actor.SUPERVISOR, end, records.StopAccepted(log.host(end), cause))
        if length_s - 1 not in away:
            log.poll(log.at(length_s + 0.1), process)
            log.drain(log.at(length_s + 0.1))
    return analyse(log.entries()).report


def _sample(log, second, process, footprint_mib, *, in_front):
    now, later = log.at(second), log.at(second + 0.5)
    log.poll(now, process, foreground=in_front)
    if Source.DISPLAY in log.plan.sources():
        log.steady(second, second + 1, hz=10)
    if process and footprint_mib:
        log.read(Source.SYSMON_PROCESS, later, {"physFootprint": round(footprint_mib * 2**20)}, process)
    else:
        log.read(
            Source.SYSMON_PROCESS, later, {}, missing=records.ROW_ABSENT if process else "app-not-running"
        )
    log.read(Source.SYSMON_SYSTEM, later, {"CPU_TotalLoad": 60, "CPUCount": 6})
    if second % 5 == 0:
        log.read(Source.CRASH_REPORTS, later, {"crashes": 0, "jetsams": 0, "resourceReports": 0})
    if second % 20 == 0:
        log.read(Source.BATTERY, later, {"PowerTelemetryData.SystemLoad": 1500})
