"""The parts of the world, put together, and what the transport asks of them."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from perfowl.chaos.phone.battery import Battery
from perfowl.chaos.phone.clock import Clock
from perfowl.chaos.phone.conditions import Conditions
from perfowl.chaos.phone.display import Display
from perfowl.chaos.phone.faults import Faults
from perfowl.chaos.phone.feed import Feed
from perfowl.chaos.phone.inducer import Inducer
from perfowl.chaos.phone.launcher import Launch, Launcher
from perfowl.chaos.phone.processes import FOREIGN_MARK, Process, Processes, State
from perfowl.chaos.phone.reports import Reports
from perfowl.chaos.phone.truth import Truth
from perfowl.chaos.phone.usage import Usage
from perfowl.chaos.scenario import Fault, FaultKind, Scenario

FOREIGN_TEXTS = tuple(f"{FOREIGN_MARK} {text}" for text in ("passphrase 7731", "diary entry", "home address"))
_SCRIPT_WAIT_S = 0.5


class Phone:
    """Powers on when it is made."""

    def __init__(self, scenario: Scenario, truth_path: Path | None = None) -> None:
        self.scenario = scenario
        self.udid = scenario.device.udid
        self.plugged = scenario.device.attached
        self.clock = clock = Clock(scenario)
        self.truth = truth = Truth(clock, truth_path)
        self.conditions = Conditions()
        self.processes = Processes(scenario, clock, truth)
        self.launcher = Launcher(scenario, clock, truth, self.processes, self.conditions)
        self.usage = Usage(scenario, clock, self.conditions, self.processes)
        self.display = Display(scenario, clock, truth)
        self.inducer = Inducer(self.conditions, self.usage)
        self.battery = Battery(scenario, clock, truth, self.conditions, self.inducer)
        self.reports = Reports(scenario, clock, truth, self.processes, self.usage)
        self.memory_warnings: Feed[int] = Feed()
        self.fault_began: Feed[Fault] = Feed()
        self.fault_ended: Feed[Fault] = Feed()
        self.instruments_connections = 0
        self.instruments_killed: Feed[str] = Feed()
        self.connections_dropped: Feed[None] = Feed()
        # Instruments' connections take turns on a slow link.
        self.link_turn = asyncio.Lock()
        self.image_mounted = scenario.device.developer_image
        self.kperf_locked = False
        self._signpost_taps = 0
        self._launched: Process | None = None
        self._plug: Feed[bool] = Feed()
        self._faults = Faults(self)

        with clock.moment():
            self._power_on()

    def _power_on(self) -> None:
        self.reports.leave_old_reports()
        self._note_power_on()
        self.display.note_plans()
        self._faults.power_on()
        self.launcher.began.listen(self._launch_began)
        self.launcher.finished.listen(self._launch_finished)
        self.processes.changed.listen(lambda _: self._cue_script())
        if self.scenario.app.running:
            self._launched = self.processes.start_app(self.processes.subject, State.FOREGROUND)
            self._faults.app_started()

    async def run(self) -> None:
        """Play the world and the faults until cancelled."""
        await self.clock.run()

    def plans(self, *kinds: FaultKind) -> bool:
        """Whether the scenario has such a fault at any time, so that its machinery can otherwise be left out."""
        return any(fault.kind in kinds for fault in self.scenario.faults)

    def on_plug(self, callback: Callable[[bool], object]) -> None:
        self._plug.listen(callback)

    def set_plugged(self, plugged: bool) -> None:
        if plugged != self.plugged:
            self.plugged = plugged
            self._plug.tell(plugged)

    def installed_apps(self) -> list[dict[str, Any]]:
        updated = ".1" if self.conditions.get(FaultKind.APP_UPDATE) else ""
        return [
            {
                "CFBundleIdentifier": app.bundle_id,
                "CFBundleExecutable": app.executable,
                "CFBundleDisplayName": app.name,
                "CFBundleName": app.name,
                "CFBundleShortVersionString": app.version
                + (updated if app is self.processes.subject else ""),
                "CFBundleVersion": "1",
                "Path": app.folder,
                "ApplicationType": "System" if app.system else "User",
            }
            for app in self.processes.installed.values()
        ]

    def battery_registry(self) -> dict[str, Any] | None:
        with self.clock.moment():
            return self.battery.registry()

    def crash_files(self) -> dict[str, bytes]:
        with self.clock.moment():
            return dict(self.reports.files)

    def count_signpost_tap(self, change: int) -> None:
        self._signpost_taps += change
        self._cue_script()

    def _launch_began(self, launch: Launch) -> None:
        if launch.process.app is self.processes.subject:
            self._faults.app_started()

    def _launch_finished(self, process: Process) -> None:
        if process.app is self.processes.subject:
            self._launched = process
            self._cue_script()

    def _cue_script(self) -> None:
        """Scripted frames play once, for a tap that is on and an app that is in front and has launched."""
        if self.display.awaits_script and self._app_is_watched():
            wait_ns: int | None = self.scenario.display.frames_after_ns
            if wait_ns is None:
                # A client needs host time to get ready, however fast the device's time runs.
                wait_ns = round(_SCRIPT_WAIT_S * max(1, self.scenario.speed) * 1e9)
            cued = self._launched
            self.clock.after(wait_ns, lambda: self._play_script(cued))

    def _play_script(self, cued: Process | None) -> None:
        if self.display.awaits_script and self._launched is cued and self._app_is_watched():
            self.truth.note("frame-script")
            self.display.play_script(self.clock.now)

    def _app_is_watched(self) -> bool:
        return bool(self._signpost_taps and self._launched and self._launched.state is State.FOREGROUND)

    def _note_power_on(self) -> None:
        scenario, names = self.scenario, [process.name for process in self.processes.running.values()]
        self.truth.note(
            "power-on",
            udid=self.udid,
            ios=scenario.ios,
            speed=scenario.speed,
            timebase=scenario.timebase,
            continuous_offset=self.clock.continuous_offset,
            unix_time=self.clock.unix(self.clock.now),
            cpu_count=scenario.device.cpu_count,
            page_size=scenario.device.page_size,
            bundle_id=scenario.app.bundle_id,
            foreign_mark=FOREIGN_MARK,
            foreign_names=[name for name in names if name not in self.processes.system],
            system_names=list(self.processes.system),
            foreign_texts=FOREIGN_TEXTS,
            old_reports=list(self.reports.files),
        )
