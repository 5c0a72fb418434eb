"""Starting an app, and how long each phase of that takes."""

import msgspec

from perfowl.chaos.phone.clock import Clock
from perfowl.chaos.phone.conditions import Conditions
from perfowl.chaos.phone.feed import Feed
from perfowl.chaos.phone.processes import InstalledApp, Process, Processes, State
from perfowl.chaos.phone.truth import Truth
from perfowl.chaos.scenario import FaultKind, Scenario

PHASES = (
    "system_interface_init",
    "static_runtime_init",
    "uikit_init",
    "scene_creation",
    "will_finish_launching",
    "did_finish_launching",
    "scene_will_connect",
    "scene_will_enter_foreground",
    "initial_frame_rendering",
)
# The time from a process's creation, as xpcproxy, until dyld starts on the app itself.
_BEFORE_DYLD_MS = 10


class Launch(msgspec.Struct, frozen=True):
    process: Process
    created_ticks: int
    dyld_ticks: int
    phase_ticks: dict[str, int]
    """Without the callbacks that the app lacks. The phases follow each other with no gap."""

    @property
    def end_ticks(self) -> int:
        return self.dyld_ticks + sum(self.phase_ticks.values())


class Launcher:
    def __init__(
        self, scenario: Scenario, clock: Clock, truth: Truth, processes: Processes, conditions: Conditions
    ) -> None:
        self._plan, self._clock, self._truth, self._processes = scenario.launch, clock, truth, processes
        self._conditions = conditions
        self.began: Feed[Launch] = Feed()
        self.finished: Feed[Process] = Feed()
        self._waiting: set[Process] = set()
        self._count = 0

    def launch(self, app: InstalledApp, *, suspended: bool = False, pid: int | None = None) -> Process:
        process = self._processes.start_app(app, State.SUSPENDED if suspended else State.FOREGROUND, pid)
        self._waiting.add(process)
        if not suspended:
            self.activate(process)
        return process

    def activate(self, process: Process) -> None:
        """Bring an app to the front, and let it start if it was launched suspended."""
        self._processes.move(process, State.FOREGROUND)
        if process not in self._waiting:
            return
        self._waiting.remove(process)
        self._count += 1
        launch = self._plan_launch(process, 1.0)
        if process.app is self._processes.subject and (
            stall := self._conditions.strikes(FaultKind.LAUNCH_STALL, None)
        ):
            launch.phase_ticks["did_finish_launching"] += self._clock.ticks(ns=stall.delay_ns)
        self._truth.note(
            "launch",
            pid=process.pid,
            unique_id=process.unique_id,
            bundle_id=process.app and process.app.bundle_id,
            dyld_ticks=launch.dyld_ticks,
            phase_ticks={phase: launch.phase_ticks.get(phase) for phase in PHASES},
            total_ticks=launch.end_ticks - launch.dyld_ticks,
        )
        self.began.tell(launch)
        self._clock.at(launch.end_ticks, lambda: self._finish(process))
        self._clock.after(3_000_000, self._launch_foreign)

    def _finish(self, process: Process) -> None:
        if process.state is not State.TERMINATED:
            self._truth.note("launch-finished", pid=process.pid)
            self.finished.tell(process)

    def _launch_foreign(self) -> None:
        """Another process starts alongside, and its marks fall among the app's."""
        process = self._processes.start_foreign("Widget")
        launch = self._plan_launch(process, 0.6)
        self.began.tell(launch)
        end_ticks = launch.end_ticks + self._clock.ticks(seconds=2)
        self._clock.at(end_ticks, lambda: self._processes.end(process, "exit", exit_code=0))

    def _plan_launch(self, process: Process, scale: float) -> Launch:
        clock, dice, noise = self._clock, self._clock.dice("launch", self._count), self._plan.noise_percent
        phase_ticks = {
            phase: clock.ticks(
                ms=getattr(self._plan, f"{phase}_ms") * scale * (1 + dice.uniform(-noise, noise) / 100)
            )
            for phase in PHASES
            if phase not in self._plan.absent
        }
        return Launch(process, clock.now, clock.now + clock.ticks(ms=_BEFORE_DYLD_MS), phase_ticks)
