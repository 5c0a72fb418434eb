"""The frames that reach the glass. They are worked out only while something watches."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from perfowl.chaos.phone.clock import Clock
from perfowl.chaos.phone.feed import Feed
from perfowl.chaos.phone.truth import Truth
from perfowl.chaos.scenario import Scenario

MAIN_DISPLAY = 1
_NEVER = 2**63


class Frame(NamedTuple):
    display: int
    swap_id: int
    present_ticks: int
    previous_ticks: int
    refresh_ticks: int
    late: bool


class _Screen:
    def __init__(self, display: int, now: int, refresh_ticks: int, refreshes_per_frame: int = 1) -> None:
        self.display, self.refresh_ticks = display, refresh_ticks
        self.refreshes_per_frame = refreshes_per_frame
        self.swap_id = 1000
        self.last_ticks = now
        self.next_ticks = now + refresh_ticks * refreshes_per_frame
        self.next_is_late = False
        self.script: deque[int] | None = None

    def present(self) -> Frame:
        self.swap_id += 1
        frame = Frame(
            self.display,
            self.swap_id,
            self.next_ticks,
            self.last_ticks,
            self.refresh_ticks,
            self.next_is_late,
        )
        self.last_ticks = self.next_ticks
        if self.script is None:
            interval, self.next_is_late = self.refresh_ticks * self.refreshes_per_frame, False
        else:
            interval = self.script.popleft() if self.script else _NEVER
            self.next_is_late = 2 * interval > 3 * self.refresh_ticks
        self.next_ticks += interval
        return frame

    def skip_to(self, now: int) -> None:
        while self.next_ticks <= now:
            self.present()
            if self.script is None:
                interval = self.next_ticks - self.last_ticks
                skipped = (now - self.last_ticks) // interval
                self.swap_id += skipped
                self.last_ticks += skipped * interval
                self.next_ticks += skipped * interval


class Display:
    def __init__(self, scenario: Scenario, clock: Clock, truth: Truth) -> None:
        self._plan, self._clock, self._truth = scenario.display, clock, truth
        self._frames: Feed[list[Frame]] = Feed()
        self._scripted = self._plan.frame_times_ms is not None
        self.awaits_script = self._scripted
        self._janks = clock.dice("janks")
        self.boot()

    def boot(self) -> None:
        clock = self._clock
        per_frame = max(1, round(self._plan.refresh_hz / (self._plan.fps or self._plan.refresh_hz)))
        self._main = _Screen(MAIN_DISPLAY, clock.now, self._period(self._plan.refresh_hz), per_frame)
        self._second: _Screen | None = None
        self._still = False
        if self._scripted:
            self._main.next_ticks = _NEVER
        elif self._plan.janks_per_minute:
            self._plan_jank()

    def note_plans(self) -> None:
        self.catch_up()
        for screen in filter(None, (self._main, self._second)):
            self._note_plan(screen)

    def watch(self, watcher: Callable[[list[Frame]], object]) -> Callable[[], None]:
        """The watcher gets the frames presented from now on, at each `catch_up`."""
        self.catch_up()
        return self._frames.listen(watcher)

    def catch_up(self) -> None:
        frames = []
        for screen in filter(None, (self._main, self._second)):
            if not self._frames.listeners:
                screen.skip_to(self._clock.now)
            while screen.next_ticks <= self._clock.now:
                frames.append(screen.present())
        if frames:
            self._frames.tell(sorted(frames, key=lambda frame: frame.present_ticks))

    def last_change_ticks(self) -> int:
        self.catch_up()
        return self._main.last_ticks

    def play_script(self, start_ticks: int) -> None:
        self.awaits_script = False
        self._main.script = deque(self._clock.ticks(ms=ms) for ms in self._plan.frame_times_ms or ())
        self._main.next_ticks = start_ticks
        self._note_plan(self._main)

    def jank(self, length_ticks: int) -> None:
        """Hold the frame on the glass for the nearest whole number of refreshes."""
        self.catch_up()
        main = self._main
        if not self._scripted and not self._still:
            refreshes = max(2, round(length_ticks / main.refresh_ticks))
            main.next_ticks = max(main.next_ticks, main.last_ticks + refreshes * main.refresh_ticks)
            main.next_is_late = True
            self._note_plan(main)

    def set_still(self, still: bool) -> None:
        self.catch_up()
        main = self._main
        if not self._scripted and still != self._still:
            self._still, main.next_is_late = still, False
            refreshes = (self._clock.now - main.last_ticks) // main.refresh_ticks + 1
            main.next_ticks = _NEVER if still else main.last_ticks + refreshes * main.refresh_ticks
            self._note_plan(main)

    def set_refresh(self, hz: float | None) -> None:
        self.catch_up()
        self._main.refresh_ticks = self._period(hz or self._plan.refresh_hz)
        self._note_plan(self._main)

    def set_second(self, hz: float | None) -> None:
        self.catch_up()
        if self._second:
            self._second.next_ticks = _NEVER
            self._note_plan(self._second)
        self._second = _Screen(MAIN_DISPLAY + 1, self._clock.now, self._period(hz)) if hz else None
        if self._second:
            # Each display counts its own swaps, so the two meet on the same ids.
            self._second.swap_id = self._main.swap_id
            self._note_plan(self._second)

    def _note_plan(self, screen: _Screen) -> None:
        """The frames to come, until the next such line: `played.frames_drawn` reads these."""
        dark = self._clock.paused or screen.next_ticks >= _NEVER
        self._truth.note(
            "display-plan",
            display=screen.display,
            next_in_ticks=None if dark else screen.next_ticks - self._clock.now,
            interval_ticks=screen.refresh_ticks * screen.refreshes_per_frame,
            script_ticks=None if screen.script is None else list(screen.script),
        )

    def _period(self, hz: float) -> int:
        return round(self._clock.ticks_per_second / hz)

    def _plan_jank(self) -> None:
        def strike() -> None:
            self.jank(self._clock.ticks(ms=self._janks.choice((33, 50, 50, 67, 100, 150))))
            self._plan_jank()

        wait_s = self._janks.expovariate(self._plan.janks_per_minute / 60)
        self._clock.at(self._clock.now + self._clock.ticks(seconds=wait_s), strike)
