"""Sleep and reboot: what stops, and what starts again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perfowl.chaos.phone.processes import Process, State
from perfowl.chaos.scenario import FaultKind

if TYPE_CHECKING:
    from perfowl.chaos.phone.phone import Phone


class Power:
    def __init__(self, phone: Phone) -> None:
        self._phone = phone
        self._off = False
        self._was_in_front: Process | None = None

    def settle(self) -> None:
        """Faults may overlap: the phone is off while any reboot holds, and else asleep while any sleep does."""
        phone, clock = self._phone, self._phone.clock
        off, asleep = phone.conditions.get(FaultKind.REBOOT), phone.conditions.get(FaultKind.SLEEP)
        if off and not self._off:
            self._shut_down()
        elif self._off and not off:
            self._boot()
        self._off = bool(off)
        if (off or asleep) and not clock.paused:
            self._leave_the_front()
            clock.pause()
        elif clock.paused and not (off or asleep):
            clock.resume()
            if self._was_in_front:
                phone.processes.move(self._was_in_front, State.FOREGROUND)
        phone.display.note_plans()

    def _leave_the_front(self) -> None:
        processes = self._phone.processes
        self._was_in_front = next(
            (p for p in processes.running.values() if p.state is State.FOREGROUND), None
        )
        if self._was_in_front:
            processes.move(self._was_in_front, State.BACKGROUND)
            processes.move(self._was_in_front, State.SUSPENDED)

    def _shut_down(self) -> None:
        phone = self._phone
        # Instruments goes first, so that no client hears of the app's end.
        phone.instruments_killed.tell("reboot")
        for process in list(phone.processes.running.values()):
            if process.app:
                phone.processes.end(process, "reboot")
        phone.battery.shut_down()
        phone.display.set_second(None)

    def _boot(self) -> None:
        phone, clock = self._phone, self._phone.clock
        clock.restart()
        phone.conditions.forget_wear()
        for part in (phone.processes, phone.usage, phone.display, phone.battery):
            part.boot()
        phone.truth.note("boot", continuous_offset=clock.continuous_offset, unix_time=clock.unix(clock.now))
