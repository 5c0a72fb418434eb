"""When each of a scenario's faults begins and ends, and what it does to the world.

A fault that only changes what a channel sends has no entry here: the channel asks `Conditions` for it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from perfowl.chaos.phone.power import Power
from perfowl.chaos.phone.processes import FOREIGN_MARK, SIGKILL, Process, State
from perfowl.chaos.scenario import Fault, FaultKind
from perfowl.protocol.durations import SECOND_NS

if TYPE_CHECKING:
    from perfowl.chaos.phone.phone import Phone

_DEATHS = {FaultKind.APP_CRASH, FaultKind.APP_JETSAM, FaultKind.APP_WATCHDOG, FaultKind.APP_EXIT}
# These befall a running app, so they cannot hold from power-on.
_NEED_THE_APP = _DEATHS | {
    FaultKind.BACKGROUND,
    FaultKind.RESOURCE_REPORT,
    FaultKind.OTHER_JETSAM,
    FaultKind.MEMORY_WARNING,
    FaultKind.MEMORY_CLIMB,
    FaultKind.JANK,
}
# These break in on a recording, and would mean nothing at power-on.
_INTERRUPTIONS = {
    FaultKind.SLEEP,
    FaultKind.REBOOT,
    FaultKind.CLOCK_STEP,
    FaultKind.CONNECTION_RESET,
    FaultKind.COMPRESSED_MESSAGE,
}
_WEAR = {FaultKind.INSTRUMENTS_WEDGE, FaultKind.TAP_EXHAUSTED}
_OF_THE_DISPLAY = (FaultKind.STILL_SCREEN, FaultKind.SECOND_DISPLAY, FaultKind.GRAPHICS_CLAMP)
_DEFAULT_AT_NS = SECOND_NS
_DEFAULT_JANK_NS = SECOND_NS // 10


def _kills_at_once(fault: Fault) -> bool:
    return fault.kind is FaultKind.INSTRUMENTS_KILLED and fault.variant == "once"


class Faults:
    def __init__(self, phone: Phone) -> None:
        self._phone = phone
        self._timed: list[tuple[int, Fault]] = []
        self._struck: dict[int, Process] = {}
        self._power = Power(phone)
        self._once_awake: list[Callable[[], None]] = []

    def power_on(self) -> None:
        for number, fault in enumerate(self._phone.scenario.faults):
            is_event = fault.kind in _NEED_THE_APP or fault.kind in _INTERRUPTIONS or _kills_at_once(fault)
            if fault.at_ns is None and not is_event:
                self._begin(number, fault)
            else:
                self._timed.append((number, fault))

    def app_started(self) -> None:
        """Timed faults count from the first call."""
        for number, fault in self._timed:
            at_ns = _DEFAULT_AT_NS if fault.at_ns is None else fault.at_ns
            self._phone.clock.after_in_world(at_ns, partial(self._begin, number, fault))
        self._timed.clear()

    def _begin(self, number: int, fault: Fault) -> None:
        phone = self._phone
        if phone.clock.paused and fault.kind in _NEED_THE_APP:
            self._once_awake.append(partial(self._begin, number, fault))
            return
        # Frames up to now belong to the conditions up to now.
        phone.display.catch_up()
        phone.truth.note("fault", fault=fault.kind, variant=fault.variant, number=number)
        phone.conditions.begin(number, fault, phone.clock.world)
        self._settle(fault.kind)
        phone.fault_began.tell(fault)
        if fault.kind is FaultKind.JANK:
            phone.display.jank(phone.clock.ticks(ns=fault.duration_ns or _DEFAULT_JANK_NS))
        elif fault.kind is FaultKind.OTHER_JETSAM:
            self._jetsam_another(fault)
        elif fault.kind is FaultKind.CLOCK_STEP:
            phone.clock.step_wall(fault.seconds)
        elif _kills_at_once(fault):
            phone.instruments_killed.tell("killed")
        elif fault.kind is FaultKind.SLEEP and fault.variant == "disconnect":
            phone.instruments_killed.tell("sleep")
            phone.connections_dropped.tell(None)
        elif fault.kind is FaultKind.REBOOT and fault.variant == "unmounted":
            phone.image_mounted = False
        elif fault.kind in _NEED_THE_APP and (process := phone.processes.of_subject()):
            self._struck[number] = process
            self._strike(number, fault, process)
        if fault.duration_ns is not None:
            phone.clock.after_in_world(fault.duration_ns, partial(self._end, number, fault))

    def _end(self, number: int, fault: Fault) -> None:
        phone = self._phone
        if number not in phone.conditions.holding:
            return
        if phone.clock.paused and fault.kind in _NEED_THE_APP:
            self._once_awake.append(partial(self._end, number, fault))
            return
        phone.display.catch_up()
        phone.truth.note("fault-end", fault=fault.kind, variant=fault.variant, number=number)
        phone.conditions.end(number)
        self._settle(fault.kind)
        phone.fault_ended.tell(fault)
        if fault.kind is FaultKind.CLOCK_STEP:
            phone.clock.step_wall(-fault.seconds)
        elif fault.kind is FaultKind.REBOOT:
            self._after_reboot(fault)
        while self._once_awake and not phone.clock.paused:
            self._once_awake.pop(0)()
        if not (process := self._struck.pop(number, None)):
            return
        if fault.kind is FaultKind.BACKGROUND and not phone.conditions.get(fault.kind):
            phone.processes.move(process, State.FOREGROUND)
        elif fault.kind in _DEATHS and not phone.processes.of_subject():
            phone.launcher.launch(phone.processes.subject, pid=process.pid if fault.pid == "same" else None)

    def _after_reboot(self, reboot: Fault) -> None:
        phone = self._phone

        def relaunch() -> None:
            if not phone.processes.of_subject():
                phone.launcher.launch(phone.processes.subject)

        for number, fault in list(phone.conditions.holding.items()):
            if fault.kind in _OF_THE_DISPLAY:
                self._settle(fault.kind)
            elif fault.kind in _WEAR and fault.count == 0:
                # It has no count to start again, and would otherwise outlive its cure.
                self._end(number, fault)
        if reboot.relaunch_after_ns is not None:
            phone.clock.after(reboot.relaunch_after_ns, relaunch)

    def _settle(self, kind: FaultKind) -> None:
        """Put the part of the world that this kind governs in step with the faults that now hold."""
        phone = self._phone
        fault = phone.conditions.get(kind)
        match kind:
            case FaultKind.UNPLUG:
                self._settle_cable()
            case FaultKind.SLEEP | FaultKind.REBOOT:
                self._power.settle()
                self._settle_cable()
            case FaultKind.STILL_SCREEN:
                phone.display.set_still(bool(fault))
            case FaultKind.SECOND_DISPLAY:
                phone.display.set_second(fault.refresh_hz if fault else None)
            case FaultKind.GRAPHICS_CLAMP:
                phone.display.set_refresh(fault.refresh_hz if fault else None)
            case FaultKind.EXTERNAL_POWER:
                phone.battery.switch_supply(bool(fault))

    def _settle_cable(self) -> None:
        phone = self._phone
        away = phone.conditions.get(FaultKind.UNPLUG) or phone.conditions.get(FaultKind.REBOOT)
        phone.set_plugged(phone.scenario.device.attached and not away)

    def _strike(self, number: int, fault: Fault, process: Process) -> None:
        phone = self._phone

        def suspend() -> None:
            if number in self._struck and process.state is State.BACKGROUND:
                phone.processes.move(process, State.SUSPENDED)

        match fault.kind:
            case FaultKind.BACKGROUND:
                phone.processes.move(process, State.BACKGROUND)
                if fault.suspend_after_ns is not None:
                    phone.clock.after(fault.suspend_after_ns, suspend)
            case FaultKind.RESOURCE_REPORT:
                phone.reports.resource(process, fault.variant, fault.report_after_ns)
            case FaultKind.MEMORY_WARNING:
                pid = process.pid if fault.variant == "app" else -1
                phone.truth.note("memory-warning", pid=pid)
                phone.memory_warnings.tell(pid)
            case FaultKind.MEMORY_CLIMB:
                phone.usage.climb(process, fault.mb, phone.clock.ticks(ns=fault.duration_ns or 0))
            case _:
                self._kill(fault, process)

    def _kill(self, fault: Fault, process: Process) -> None:
        phone, cause = self._phone, fault.kind.removeprefix("app-")
        if fault.kind is FaultKind.APP_EXIT:
            phone.processes.end(process, cause, exit_code=fault.exit_code)
        else:
            signal = fault.signal if fault.kind is FaultKind.APP_CRASH else SIGKILL
            if fault.report and fault.kind is FaultKind.APP_JETSAM:
                phone.reports.jetsam(process, fault.report_after_ns)
            elif fault.report:
                phone.reports.crash(process, signal, fault.report_after_ns)
            phone.processes.end(process, cause, signal=signal)
        if fault.pid == "reused":
            phone.processes.start_foreign("Heir", process.pid)

    def _jetsam_another(self, fault: Fault) -> None:
        processes = self._phone.processes
        daemons = (p for p in processes.running.values() if p.name.startswith(FOREIGN_MARK) and not p.app)
        victim = next(daemons, None) or processes.start_foreign("Hog")
        self._phone.reports.jetsam(victim, fault.report_after_ns)
        processes.end(victim, "jetsam", signal=SIGKILL)
