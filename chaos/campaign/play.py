"""Plays one schedule against a real recorder and a real virtual iPhone, and keeps what an observer saw."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import psutil

from perfowl.chaos.campaign import tap
from perfowl.chaos.campaign.disk import read_tree
from perfowl.chaos.campaign.invariants.comeback import absent_sources, faults_are_over
from perfowl.chaos.campaign.reading import Files, Json
from perfowl.chaos.campaign.schedule import TEMPLATE, VITAL, Blow, Moment, Phase, Schedule, StopBy, Strike
from perfowl.chaos.campaign.stage import SESSION, Stage
from perfowl.chaos.recorder import PATIENCE_S, Recorder, recorder
from perfowl.chaos.runner import VirtualPhone, virtual_phone
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.sources import Actor
from perfowl.store import layout

# Longer than noticing a hung process, a call's deadline and a few rounds of back-off together.
COMEBACK_S = 45

_POLL_S = 0.005
_LOOK_S = 0.3
# Some starts wait a minute or more for what will never come. A user would press Ctrl-C, and so does this.
_SLOW_START_S = 15
_LONGEST_RECORDING_S = 3
_CLEANUP_S = 20
_BEGINS = {"app_ready": Phase.STARTING, "recording": Phase.RECORDING, "stopping": Phase.STOPPING}


class AbandonedError(Exception):
    """The campaign was interrupted."""


class Played(msgspec.Struct):
    """`status` is None if the recorder hung. `delay_s` is how long the stop was held up from outside."""

    schedule: Schedule
    status: int | None = None
    events: list[Json] = []
    errors: str = ""
    truth: list[Json] = []
    landed: list[Strike] = []
    storage_armed: bool = False
    supervisor_killed: bool = False
    signalled: bool = False
    stopped_early: bool = False
    comeback_checked: bool = False
    never_back: list[str] = []
    failed_stop_s: float | None = None
    delay_s: float = 0
    leftovers: list[str] = []

    def of_kind(self, kind: str) -> list[Json]:
        return [event for event in self.events if event["kind"] == kind]


class _Director:
    def __init__(self, played: Played, stage: Stage, phone: VirtualPhone, watched: Recorder) -> None:
        self._played, self._schedule = played, played.schedule
        self._stage, self._phone, self._recorder = stage, phone, watched
        self._began: dict[Phase, float] = {}
        self._seen = 0
        # Each is tried from its moment on, until it returns true.
        self._cues: list[tuple[Moment, Callable[[], bool]]] = []
        self._timers: list[tuple[float, Callable[[], object]]] = []
        self._starting_since: float | None = time.monotonic()
        self._must_end_by = math.inf
        self._calm_ns: int | None = None
        self._looked_at = 0.0
        self._frozen = False
        self._awaits_comeback = self._schedule.stop_by is not StopBy.DURATION and not self._schedule.stop_at
        for strike in self._schedule.strikes:
            self._cues.append((strike.at, partial(self._strike, strike)))
        if storage := self._schedule.storage:
            self._cues.append((storage.at, partial(self._arm, storage.lasts_s)))
        if self._schedule.stop_at:
            self._cues.append((self._schedule.stop_at, self._stop))

    def run(self, abandon: threading.Event) -> None:
        before = time.monotonic()
        while self._recorder.process.poll() is None:
            if abandon.wait(_POLL_S):
                raise AbandonedError
            now = time.monotonic()
            if Phase.STOPPING in self._began:
                # When this loop is late, the host is too busy for the recorder as well.
                self._played.delay_s += max(0, now - before - 2 * _POLL_S)
            before = now
            self._follow(now)
            self._act(now)
            if now > self._must_end_by:
                return
        self._played.status = self._recorder.wait()

    def _follow(self, now: float) -> None:
        if Phase.PREPARING not in self._began and self._pid(TEMPLATE):
            self._began[Phase.PREPARING] = now
        if Phase.SEALING not in self._began and (self._stage.control / tap.HELD).exists():
            self._began[Phase.SEALING] = now
        news = self._recorder.events[self._seen :]
        self._seen += len(news)
        for event in news:
            if phase := _BEGINS.get(event["kind"]):
                self._began.setdefault(phase, now)
            if event["kind"] in ("recording", "stopping"):
                self._starting_since, self._calm_ns = None, None
                ends_itself = event["kind"] == "stopping" or self._schedule.stop_by is StopBy.DURATION
                if ends_itself:
                    self._must_end_by = min(self._must_end_by, now + PATIENCE_S)
            elif event["kind"] == "error":
                self._starting_since = now
                if Phase.STOPPING in self._began and self._played.failed_stop_s is None:
                    self._played.failed_stop_s = now - self._began[Phase.STOPPING]

    def _act(self, now: float) -> None:
        for cue in list(self._cues):
            moment, attempt = cue
            if now >= self._began.get(moment.phase, math.inf) + moment.delay_s and attempt():
                self._cues.remove(cue)
        for timer in [timer for timer in self._timers if timer[0] <= now]:
            self._timers.remove(timer)
            timer[1]()
        if Phase.SEALING in self._began:
            (self._stage.control / tap.RELEASED).touch()
        if not self._played.signalled and now > self._looked_at + _LOOK_S:
            self._looked_at = now
            if self._awaits_comeback and Phase.RECORDING in self._began and Phase.STOPPING not in self._began:
                self._stop_once_back(now - self._began[Phase.RECORDING])
            elif self._starting_since is not None:
                self._stop_slow_start(now - self._starting_since)

    def _stop_slow_start(self, waited_s: float) -> None:
        if waited_s > (_SLOW_START_S if Phase.PREPARING in self._began else PATIENCE_S):
            self._played.stopped_early = self._stop()

    def _stop_once_back(self, recorded_s: float) -> None:
        due = any(at.phase is Phase.RECORDING and at.delay_s > recorded_s for at, _ in self._cues)
        if self._timers or due or recorded_s < 1:
            return
        over = faults_are_over(self._schedule.scenario, self._phone.truth())
        storage = self._schedule.storage
        if self._frozen or over is None or (storage and storage.lasts_s is None):
            if recorded_s > _LONGEST_RECORDING_S:
                self._stop()
        elif over:
            self._calm_ns = self._calm_ns or time.monotonic_ns()
            absent = self._absent(self._calm_ns)
            if not absent or time.monotonic_ns() - self._calm_ns > COMEBACK_S * SECOND_NS:
                self._played.comeback_checked, self._played.never_back = True, absent
                self._stop()
        elif recorded_s > COMEBACK_S:
            self._stop()

    def _absent(self, calm_ns: int) -> list[str]:
        if self._starting_since is not None:
            return ["next session"]
        raw = read_tree(Path(self._recorder.of_kind("start_accepted")[-1]["folder"], layout.RAW))
        return absent_sources(Files({f"{layout.RAW}/{name}": raw[name] for name in raw}), calm_ns)

    def _stop(self) -> bool:
        number = signal.SIGINT if self._schedule.stop_by is StopBy.SIGINT else signal.SIGTERM
        self._recorder.process.send_signal(number)
        self._played.signalled, self._must_end_by = (
            True,
            min(self._must_end_by, time.monotonic() + PATIENCE_S),
        )
        return True

    def _strike(self, strike: Strike) -> bool:
        """False while the target has yet to be born. A strike at one that has ended is a miss."""
        if (pid := self._pid(strike.target)) is None:
            return False
        process = self._stage.processes().get(pid)
        if process is None or not self._signal(
            process, signal.SIGKILL if strike.blow is Blow.KILL else signal.SIGSTOP
        ):
            return True
        self._played.landed.append(strike)
        later = time.monotonic() + strike.lasts_s
        if strike.blow is Blow.PAUSE:
            self._timers.append((later, partial(self._signal, process, signal.SIGCONT)))
            self._played.delay_s += strike.lasts_s if strike.target in VITAL else 0
        elif strike.blow is Blow.FREEZE and strike.target == Actor.SUPERVISOR:
            self._timers.append((later, partial(self._signal, process, signal.SIGKILL)))
        elif strike.blow is Blow.FREEZE and strike.target in VITAL:
            self._frozen = True
        self._calm_ns = None
        return True

    def _signal(self, process: psutil.Process, number: signal.Signals) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            self._played.supervisor_killed |= (process.pid, number) == (
                self._recorder.process.pid,
                signal.SIGKILL,
            )
            return True
        return False

    def _arm(self, lasts_s: float | None) -> bool:
        flag = self._stage.control / tap.ARMED
        flag.touch()
        self._played.storage_armed = True
        if lasts_s:
            self._timers.append((time.monotonic() + lasts_s, partial(flag.unlink, missing_ok=True)))
        return True

    def _pid(self, target: str) -> int | None:
        if target == Actor.SUPERVISOR:
            return self._recorder.process.pid
        if target == TEMPLATE:
            pids = [birth.pid for birth in self._stage.births() if birth.is_template]
        else:
            pids = [event["pid"] for event in self._recorder.of_kind("actor_started", name=target)]
        return pids[-1] if pids else None


def play(
    schedule: Schedule,
    stage: Stage,
    abandon: threading.Event,
    preamble: str = "",
    fail_at: tap.Point | None = None,
) -> Played:
    storage, played = schedule.storage, Played(schedule)
    moments = [fault.at for fault in (*schedule.strikes, storage) if fault]
    holds = any(moment.phase is Phase.SEALING for moment in moments)
    environment = stage.environment(
        preamble,
        fault=storage.fault if storage else None,
        victim=f"{SESSION}/{storage.victim}" if storage else "",
        hold_at=f"{SESSION}/{schedule.seal_draft}.part" if holds else None,
        fail_at=fail_at,
    )
    arguments = list(schedule.arguments)
    if schedule.duration_s is not None:
        arguments += ["--duration", f"{schedule.duration_s:g}s"]
    with virtual_phone(schedule.scenario, truth=True, tunneld=schedule.scenario.needs_tunneld) as phone:
        if phone.tunneld:
            arguments += ["--tunneld", phone.tunneld]
        with recorder(phone, stage.sessions / SESSION, arguments, environment) as watched:
            _Director(played, stage, phone, watched).run(abandon)
            if played.status is not None:
                played.leftovers = _leftovers(stage, abandon)
            stage.kill_all()
            played.events, played.errors = list(watched.events), watched.errors
        played.truth = phone.truth()
    return played


def _leftovers(stage: Stage, abandon: threading.Event) -> list[str]:
    """The others need a moment to notice that the supervisor was killed."""
    deadline = time.monotonic() + _CLEANUP_S
    while True:
        left = [f"process {pid}" for pid in stage.processes()]
        left += [f"file {path.name}" for path in stage.scratch.iterdir()]
        if not left or time.monotonic() > deadline:
            return left
        if abandon.wait(10 * _POLL_S):
            raise AbandonedError
