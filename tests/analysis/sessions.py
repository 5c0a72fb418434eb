"""Synthetic raw logs: each actor's own stream of records, merged in any order that keeps those streams.

Times are session ticks. `Log.at` gives ones that fall on a whole nanosecond of the host's clock.
"""

import random
from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from perfowl.analysis.session import Analysis
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.protocol import records
from perfowl.protocol.derived import FrameSeries, Samples, WindowClosed
from perfowl.protocol.device import App, Device, Origin, Route
from perfowl.protocol.frames import FRAME, FRAME_QUALITIES, JUDGED_FRAME
from perfowl.protocol.plan import make_plan
from perfowl.protocol.report import Report, all_statistics
from perfowl.protocol.sources import Actor, Source

HOST_ORIGIN_NS = 7_000_000_000_000
UNIX_ORIGIN_S = 1_800_000_000
PID = 500
DIED = records.Failure("actor-died", "The source's process ended.")


class Result(NamedTuple):
    report: Report
    derived: list
    announced: list
    snapshots: list

    def value(self, statistic):
        return all_statistics(self.report)[statistic].value

    def row(self, metric_id):
        return next(row for row in self.report.coverage if row.metric_id == metric_id)

    def problems(self):
        return {problem.reason: problem.count for problem in self.report.problems}

    def series(self, metric_id):
        samples = (record for record in self.derived if isinstance(record, Samples))
        return [sample.values[metric_id] for sample in samples if metric_id in sample.values]

    def windows(self, metric_id):
        closed = (record for record in self.derived if isinstance(record, WindowClosed))
        return [(c.window.start_s, c.window.end_s) for c in closed if metric_id in c.metric_ids]

    def frames(self):
        packed = b"".join(record.packed for record in self.derived if isinstance(record, FrameSeries))
        return np.frombuffer(packed, JUDGED_FRAME)

    def qualities(self):
        return [FRAME_QUALITIES[code] for code in self.frames()["quality"]]


class Log:
    def __init__(self, plan=None, *, timebase=(125, 3), speed=1, continuous=True, slept_s=4000):
        self.plan = plan or make_plan(startup=False)
        self.timebase, self.speed, self._has_continuous = timebase, speed, continuous
        self.streams = defaultdict(list)
        self.epochs = dict.fromkeys(Actor, 1)
        # What the phone's two clocks read at session time 0.
        self.absolute, self.continuous = self.at(5000), self.at(5000 + slept_s)
        self.previous_frame = None
        self._swap_id = 0
        device = Device("udid", "Phone", "iPhone15,2", "18.5", None, Origin.VIRTUAL, Route.TUNNEL)
        app = App("com.example.app", "App", "App", "1.0", "1", system=False)
        self.started = records.SessionStarted(
            "session", "2027-01-01T00:00:00Z", self.plan, device, app, {}, None, None, self.mapping(0)
        )
        self.put(Actor.WRITER, 0, self.started)

    def at(self, seconds):
        grid = Fraction(*self.timebase).denominator * self.speed
        return round(Fraction(seconds) * 10**9 * self.timebase[1] / self.timebase[0] / grid) * grid

    def seconds(self, time):
        return time * self.timebase[0] / (self.timebase[1] * 10**9)

    def host(self, time):
        return HOST_ORIGIN_NS + time * self.timebase[0] // (self.timebase[1] * self.speed)

    def put(self, actor, time, record):
        self.streams[actor].append((self.host(time), self.epochs[actor], record))

    def mapping(self, time):
        return records.ClockMapping(
            host_ns=self.host(time),
            round_trip_ns=1_000_000,
            rate=float(self.speed),
            rate_error=self.speed * 1e-4,
            ticks=self.absolute + time,
            continuous_ticks=self.continuous + time if self._has_continuous else None,
            unix_s=UNIX_ORIGIN_S + self.seconds(time) if self._has_continuous else None,
            timebase=self.timebase,
        )

    def begin(self):
        """Every source starts, with the app in front."""
        for actor in Actor:
            self.start(actor, 0)
        self.put(Actor.DVT, 0, records.AppFollowed(1, PID))
        self.poll(0)
        self.put(Actor.SUPERVISOR, 0, records.RecordingBegan(self.host(0)))
        return self

    def start(self, actor, time):
        if actor is Actor.DVT:
            self.put(actor, time, self.mapping(time))
        if actor is Actor.ACTIVITY_TRACE:
            unix_s = UNIX_ORIGIN_S + self.seconds(time)
            clocks = (self.absolute + time, self.continuous + time)
            self.put(actor, time, records.TraceClock(self.host(time), *clocks, unix_s, self.timebase))
        for source in self._sources(actor):
            self.put(actor, time, records.SourceStarted(source))

    def end(self, actor, time, failure=None):
        for source in self._sources(actor):
            self.put(actor, time, records.SourceEnded(source, failure))
        self.epochs[actor] += 1

    def tick(self, time):
        self.put(Actor.SUPERVISOR, time, records.Tick(self.host(time)))

    def poll(self, time, process=1, *, foreground=True):
        self.put(Actor.DVT, time, self.mapping(time))
        ticks = self.absolute + time
        self.put(Actor.DVT, time, records.AppPoll(ticks, ticks, process, foreground))

    def watch(self, first_s, last_s, process=1, *, foreground=True):
        """A poll and a tick each second."""
        for second in range(first_s, last_s + 1):
            self.poll(self.at(second), process, foreground=foreground)
            self.tick(self.at(second))

    def notice(self, time, state, process=1):
        self.put(Actor.DVT, time, records.AppNotice(process, self.absolute + time, state))

    def exit(self, time, process=1, pid=PID, **cause):
        self.put(Actor.DVT, time, records.AppExit(process, pid, self.host(time), **cause))

    def report(self, found, written, verdict, pid=PID):
        unix_s = None if written is None else UNIX_ORIGIN_S + self.seconds(written)
        told = {"verdict": verdict, "pid": pid, "unix_s": unix_s, "reason": "why", "footprint_bytes": None}
        self.put(Actor.LINK, found, records.CrashReport(host_ns=self.host(found), **told))

    def read(self, source, time, fields, process=None, missing=None):
        ticks = self.absolute + time if source in (Source.SYSMON_PROCESS, Source.SYSMON_SYSTEM) else None
        self.put(
            source.actor, time, records.Reading(source, self.host(time), fields, ticks, process, missing)
        )

    def lose(self, source, time):
        self.put(source.actor, time, records.Loss(source, "queue-overflow", 1))

    def frame(
        self, time, *, chained=True, refresh=400_000, late=False, display=1, swap_id=None, arrives=None
    ):
        """Only a new frame of the main display is named by the next."""
        self._swap_id += 1
        named = self.continuous + self.previous_frame if chained and self.previous_frame is not None else 0
        row = (0, self.continuous + time, named, refresh, swap_id or self._swap_id, display, late)
        self.put(Actor.ACTIVITY_TRACE, time if arrives is None else arrives, row)
        if display == 1 and swap_id is None:
            self.previous_frame = time
        return self._swap_id

    def steady(self, first_s, last_s, hz=60):
        for number in range(round(first_s * hz), round(last_s * hz)):
            self.frame(self.at(Fraction(number, hz)), refresh=self.at(Fraction(1, hz)))

    def heartbeat(self, time):
        self.put(Actor.ACTIVITY_TRACE, time, records.Frames(b"", self.continuous + time, 10))

    def stop(self, time):
        self.put(Actor.SUPERVISOR, time, records.StopAccepted(self.host(time), "duration"))

    def drain(self, time):
        for actor in Actor:
            self.end(actor, time)
        return self

    def finish(self, seconds, process=1, *, foreground=True):
        self.stop(self.at(seconds))
        self.poll(self.at(seconds + 0.1), process, foreground=foreground)
        return self.drain(self.at(seconds + 0.1))

    def entries(self, seed=None, *, lagging=None, lag_s=15, batch=30):
        """With a seed, frames are cut into messages anywhere and each record is delayed at random."""
        rng, arrivals = random.Random(seed), []
        for actor, stream in self.streams.items():
            arrived_ns, counts = 0, Counter()
            sizes = (lambda: batch) if seed is None else lambda: rng.choice((1, 2, 7, 30, 90))
            for host_ns, epoch, record in _cut(stream, sizes):
                delay_ns = (0 if seed is None else rng.randrange(10**9)) + (actor is lagging) * lag_s * 10**9
                arrived_ns = max(arrived_ns, host_ns + (delay_ns if record is not self.started else 0))
                counts[epoch] += 1
                arrivals.append((arrived_ns, actor, epoch, counts[epoch], record))
        arrivals.sort(key=lambda arrival: arrival[0])
        return [
            records.Entry(sequence, actor, epoch, number, arrived_ns, record)
            for sequence, (arrived_ns, actor, epoch, number, record) in enumerate(arrivals, 1)
        ]

    def _sources(self, actor):
        return [source for source in Source if source.actor is actor and source in self.plan.sources()]


def _cut(stream, next_size):
    rows, size = [], next_size()
    for at, (host_ns, epoch, record) in enumerate(stream):
        if not isinstance(record, tuple):
            yield host_ns, epoch, record
            continue
        rows.append(record)
        if len(rows) == size or at + 1 == len(stream) or not isinstance(stream[at + 1][2], tuple):
            yield host_ns, epoch, records.Frames(np.array(rows, FRAME).tobytes(), None, 100 * len(rows))
            rows, size = [], next_size()


def analyse(entries, *, look=None):
    """`look(entry)` says after which entries to take a snapshot. Without it nothing is live, as in `verify`."""
    derived, announced, snapshots = [], [], []
    with Scratch() as scratch:
        analysis = Analysis(entries[0].record, scratch, derived.append, announced.append if look else None)
        for entry in entries:
            analysis.consume(entry)
            if look and look(entry):
                snapshots.append(analysis.snapshot(len(snapshots) + 1))
                if len(snapshots) % 16 == 1:
                    analysis.statistics()
        return Result(analysis.finish(), derived, announced, snapshots)
