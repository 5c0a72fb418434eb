"""A random session full of gaps, with the truth about what can be measured in it."""

import random
from collections import defaultdict
from fractions import Fraction
from itertools import pairwise

from perfowl.protocol.records import AppFollowed, AppState, IncidentKind
from perfowl.protocol.sources import Actor, Source
from tests.analysis.sessions import DIED, PID, Log

TIMEBASES = [(125, 3), (1, 1), (1000, 1), (1_000_000_000, 19_200_000), (3, 7)]
EVENTS = ["switch", "switch", "death", "dvt", "trace", "hole", "signposts", "loss", "sleep", "reboot"]
COUNTED = (Source.SYSMON_PROCESS, Source.SYSMON_SYSTEM, Source.PROCESS_NETWORK)


class Eventful:
    """Each second has a poll at its start, perhaps an event a quarter in, and readings half way."""

    def __init__(self, seed, plan=None, events=10):
        self.rng = rng = random.Random(seed)
        speed = rng.choice((1, 1, 3, 20, 100))
        self.log = Log(
            plan, timebase=rng.choice(TIMEBASES), speed=speed, continuous=rng.random() < 0.5
        ).begin()
        self.second, self.process, self.in_front, self.watched = 0, 1, True, True
        self.fronts, self.runs, self.frames = [[0, None]], [[0, None]], []
        self.next_frame = self.log.at(0.01)
        self.samples, self.breaks, self.deaths = defaultdict(list), defaultdict(list), []
        self.baselines, self.cutoff, self.lost = {}, None, False
        self.play(2)
        for _ in range(events):
            getattr(self, "_" + rng.choice(EVENTS))(self.now(0.25))
            self.play(rng.randint(1, 3))
        self.cutoff = self.now(rng.choice((0.125, 0.75)))
        self.log.stop(self.cutoff)
        self.play(2)
        self._frames_until(self.next_frame + 1)
        self.log.drain(self.now(5))

    def now(self, part=0):
        return self.log.at(self.second + Fraction(part))

    def play(self, seconds, *, frames=True):
        for _ in range(seconds):
            if frames:
                self._frames_until(self.now(1))
            self._read(self.now(0.5))
            self.second += 1
            if self.watched:
                self.log.poll(self.now(), self.process, foreground=self.in_front)
            if self.cutoff is None:
                self.log.tick(self.now())

    def windows(self):
        """The start, the end and the frames of each stretch in which the app was in front and no frame is missing."""
        for front_start, front_end in self.fronts:
            for run_start, run_end in self.runs:
                start = max(front_start, run_start)
                end = min(time for time in (front_end, run_end, self.cutoff) if time is not None)
                if start < end:
                    yield start, end, [frame for frame in self.frames if start <= frame[0] < end]

    def chains(self):
        chains = []
        for _, _, frames in self.windows():
            chains.append([])
            for (before, *_), (time, chained, *_) in pairwise(frames):
                chains[-1].append(time - before) if chained else chains.append([])
        return chains

    def _frames_until(self, end):
        log, rng = self.log, self.rng
        while (time := self.next_frame) < end:
            chained, late = rng.random() > 0.02, rng.random() < 0.05
            # After a missing frame, only a frame that names it shows that it is missing.
            chained |= self.runs[-1][1] is not None
            refresh = rng.choice((0, log.at(1 / 60), log.at(1 / 60), log.at(1 / 120)))
            copied = late and rng.random() < 0.5
            swap_id = log.frame(time, chained=chained, refresh=refresh, late=late and not copied)
            if copied:
                log.frame(time, refresh=refresh, late=True, swap_id=swap_id)
            if rng.random() < 0.05:
                log.frame(time + 1, display=2)
            if self.runs[-1][1] is not None:
                self.runs.append([time, None])
            self.frames.append((time, chained, refresh, late))
            ms = rng.choices((16, 33, 50, 90, 140, 2500), (50, 40, 4, 3, 3, 0.4))[0]
            self.next_frame += log.at(ms / 1000) + rng.randrange(50)

    def _read(self, time):
        log, rng = self.log, self.rng
        current, volts, system = -rng.randint(1, 900), rng.randint(3500, 4400), rng.randint(1, 5000)
        cabled = rng.random() < 0.2
        fields = {"InstantAmperage": current, "Voltage": volts, "PowerTelemetryData.SystemLoad": system}
        log.read(Source.BATTERY, time, fields | {"ExternalConnected": int(cabled)})
        self._note(time, {"battery.voltage": volts, "battery.system_power": system})
        if not cabled:
            self._note(time, {"battery.current": current, "battery.power": Fraction(-current * volts, 1000)})
        if not self.watched:
            return
        fps, warnings, load = rng.randint(0, 60), rng.randint(0, 2), rng.uniform(0, 400)
        log.read(Source.GRAPHICS, time, {"CoreAnimationFramesPerSecond": fps})
        log.read(Source.LIFECYCLE, time, {"memoryWarnings": warnings})
        self._note(time, {"graphics.fps": fps, "app.memory_warnings": warnings})
        counters = {"netBytesIn": "device.network.recv_rate", "netBytesOut": "device.network.send_rate"}
        log.read(Source.SYSMON_SYSTEM, time, self._count(Source.SYSMON_SYSTEM, time, counters))
        log.read(Source.SYSMON_SYSTEM, time, {"CPU_TotalLoad": load, "CPUCount": 4})
        self._note(time, {"device.cpu.total": load / 4})
        if self.process is None:
            for source in (Source.SYSMON_PROCESS, Source.PROCESS_NETWORK):
                log.read(source, time, {}, missing="app-not-running")
            return
        usage, size = rng.choice((240, 320, rng.uniform(0, 400))), rng.randrange(1 << 30)
        fields = self._count(Source.SYSMON_PROCESS, time, {"ctxSwitch": "process.context_switches"})
        fields |= {"cpuUsage": usage, "CPUCount": 4, "physFootprint": size}
        log.read(Source.SYSMON_PROCESS, time, fields, self.process)
        self._note(time, {"process.cpu.usage": usage, "process.cpu.per_core": usage / 4})
        self._note(time, {"process.memory.footprint": size})
        counters = {"net.rx.bytes": "process.network.recv_rate", "net.tx.bytes": "process.network.send_rate"}
        fields = self._count(Source.PROCESS_NETWORK, time, counters) | {"time": log.seconds(time)}
        log.read(Source.PROCESS_NETWORK, time, fields, self.process)

    def _count(self, source, time, counters):
        """Counters rise through every gap, so that a rate across one would pass for a value."""
        fields = {name: self.second * 10_000 + self.rng.randrange(9000) for name in counters}
        if source in self.baselines:
            before, earlier = self.baselines[source]
            elapsed_s = self.log.seconds(time - before)
            self._note(time, {counters[name]: (fields[name] - earlier[name]) / elapsed_s for name in fields})
        self.baselines[source] = (time, dict(fields))
        return fields

    def _note(self, time, values):
        if self.cutoff is None or time < self.cutoff:
            for name, value in values.items():
                self.samples["ios." + name].append((time, value))

    def _break(self, time, *sources):
        for source in sources:
            self.baselines.pop(source, None)
            self.breaks[source].append(time)

    def _leave(self, time):
        if self.fronts[-1][1] is None:
            self.fronts[-1][1] = time

    def _return(self, time):
        if self.in_front:
            self.fronts.append([time, None])

    def _end_run(self):
        self.lost = True
        if (run := self.runs[-1])[1] is None:
            run[1] = max(run[0], self.frames[-1][0] + 1)

    def _switch(self, time):
        self.in_front = not self.in_front
        told = AppState.FOREGROUND if self.in_front else AppState.BACKGROUND
        if state := self.rng.choice((told, AppState.UNKNOWN, None)):
            self.log.notice(time, state, self.process)
        self._leave(time if state else self.now())
        self._return(time if state else self.now(1))

    def _death(self, time):
        log, process = self.log, self.process
        log.notice(time, AppState.NOT_RUNNING, process)
        log.exit(time, process, ticks=log.absolute + time)
        log.exit(time, process, signal=9)
        verdict = self.rng.choice((IncidentKind.JETSAM, IncidentKind.WATCHDOG, None))
        if verdict:
            log.report(self.now(0.375), time, verdict)
        self.deaths.append((time, verdict or IncidentKind.CRASH))
        self._leave(time)
        self._break(time, Source.SYSMON_PROCESS, Source.PROCESS_NETWORK)
        self.process, self.in_front = None, False
        self.play(1)
        self.process, self.in_front = process + 1, True
        log.put(Actor.DVT, self.now(0.25), AppFollowed(self.process, PID))
        log.notice(self.now(0.25), AppState.UNKNOWN, self.process)
        self._return(self.now(0.25))

    def _dvt(self, time, meanwhile=None):
        self.log.end(Actor.DVT, time, DIED)
        self._leave(self.now())
        self._break(time, *(source for source in Source if source.actor is Actor.DVT))
        self.watched, self.lost = False, True
        meanwhile() if meanwhile else self.play(self.rng.choice((1, 1, 3, 12)))
        self.watched = True
        self.log.start(Actor.DVT, self.now())
        self.log.poll(self.now(), self.process, foreground=self.in_front)
        self._return(self.now())

    def _trace(self, time, meanwhile=None):
        self._end_run()
        self.log.end(Actor.ACTIVITY_TRACE, time, DIED)
        meanwhile() if meanwhile else self.play(1, frames=False)
        self.log.start(Actor.ACTIVITY_TRACE, self.now(-0.125))
        self.runs.append([self.now(-0.125), None])
        self.next_frame = self.now(0.01)

    def _hole(self, time):
        self._frames_until(self.next_frame + 1)
        self._end_run()
        self.log.previous_frame = self.next_frame - 1

    def _signposts(self, time):
        self._end_run()
        self.log.lose(Source.DISPLAY, time)

    def _loss(self, time):
        source, self.lost = self.rng.choice((*COUNTED, Source.GRAPHICS, Source.BATTERY)), True
        self.log.lose(source, time)
        self._break(time, source)

    def _sleep(self, time):
        """Every connection survives it, and one sample comes before the mapping that tells of it."""
        self._leave(self.now())
        self._break(time, *Source)
        length = 2 + self.log.speed // 2
        self.lost |= length >= 10
        self.second += length
        self.log.absolute -= self.log.at(length)
        self.next_frame = max(self.next_frame, self.now(0.25))
        self.play(1)
        self._break(self.now(-0.25), *Source)
        self._return(self.now())

    def _reboot(self, time):
        def boot():
            self.second += 30
            self.log.absolute = self.log.at(3) - self.now()
            self.log.continuous = self.log.absolute + self.log.at(self.rng.choice((0, 1)))
            self.log.previous_frame = None

        self.log.end(Actor.LINK, time, DIED)
        self._break(time, Source.BATTERY)
        self._dvt(time, lambda: self._trace(time, boot))
        self.log.start(Actor.LINK, self.now())
