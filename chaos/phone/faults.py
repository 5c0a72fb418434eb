"""When each of a scenario's faults begins and ends, and what it does to the world.

A fault that only changes what a channel sends has no entry here: the channel asks `Conditions` for it.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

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
_DEFAULT_AT_NS = SECOND_NS
_DEFAULT_JANK_NS = SECOND_NS // 10


class Faults:
    def __init__(self, phone: Phone) -> None:
        self._phone = phone
        self._timed: list[tuple[int, Fault]] = []
        self._struck: dict[int, Process] = {}

    def power_on(self) -> None:
        for number, fault in enumerate(self._phone.scenario.faults):
            if fault.at_ns is None and fault.kind not in _NEED_THE_APP:
                self._begin(number, fault)
            else:
                self._timed.append((number, fault))

    def app_started(self) -> None:
        """Timed faults count from the first call."""
        for number, fault in self._timed:
            at_ns = _DEFAULT_AT_NS if fault.at_ns is None else fault.at_ns
            self._phone.clock.after(at_ns, partial(self._begin, number, fault))
        self._timed.clear()

    def _begin(self, number: int, fault: Fault) -> None:
        phone = self._phone
        # Frames up to now belong to the conditions up to now.
        phone.display.catch_up()
        phone.truth.note("fault", fault=fault.kind, variant=fault.variant, number=number)
        phone.conditions.begin(number, fault)
        self._settle(fault.kind)
        phone.fault_began.tell(fault)
        if fault.kind is FaultKind.JANK:
            phone.display.jank(phone.clock.ticks(ns=fault.duration_ns or _DEFAULT_JANK_NS))
        elif fault.kind is FaultKind.OTHER_JETSAM:
            self._jetsam_another(fault)
        elif fault.kind in _NEED_THE_APP and (process := phone.processes.of_subject()):
            self._struck[number] = process
            self._strike(number, fault, process)
        if fault.duration_ns is not None:
            phone.clock.after(fault.duration_ns, partial(self._end, number, fault))

    def _end(self, number: int, fault: Fault) -> None:
        phone = self._phone
        phone.display.catch_up()
        phone.truth.note("fault-end", fault=fault.kind, variant=fault.variant, number=number)
        phone.conditions.end(number)
        self._settle(fault.kind)
        phone.fault_ended.tell(fault)
        if not (process := self._struck.pop(number, None)):
            return
        if fault.kind is FaultKind.BACKGROUND and not phone.conditions.get(fault.kind):
            phone.processes.move(process, State.FOREGROUND)
        elif fault.kind in _DEATHS and not phone.processes.of_subject():
            phone.launcher.launch(phone.processes.subject, pid=process.pid if fault.pid == "same" else None)

    def _settle(self, kind: FaultKind) -> None:
        """Put the part of the world that this kind governs in step with the faults that now hold."""
        phone = self._phone
        fault = phone.conditions.get(kind)
        match kind:
            case FaultKind.UNPLUG:
                phone.set_plugged(phone.scenario.device.attached and not fault)
            case FaultKind.STILL_SCREEN:
                phone.display.set_still(bool(fault))
            case FaultKind.SECOND_DISPLAY:
                phone.display.set_second(fault.refresh_hz if fault else None)
            case FaultKind.GRAPHICS_CLAMP:
                phone.display.set_refresh(fault.refresh_hz if fault else None)
            case FaultKind.EXTERNAL_POWER:
                phone.battery.switch_supply(bool(fault))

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
