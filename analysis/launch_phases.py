"""The launch phases, the kernel trace ids that bound them, and their timing within one program image."""

import hashlib
from enum import StrEnum

import msgspec

MAX_SCENE_SPANS = 256


class Phase(StrEnum):
    SYSTEM_INTERFACE_INIT = "system_interface_init"
    STATIC_RUNTIME_INIT = "static_runtime_init"
    UIKIT_INIT = "uikit_init"
    SCENE_CREATION = "scene_creation"
    WILL_FINISH_LAUNCHING = "will_finish_launching"
    DID_FINISH_LAUNCHING = "did_finish_launching"
    SCENE_WILL_CONNECT = "scene_will_connect"
    SCENE_WILL_ENTER_FOREGROUND = "scene_will_enter_foreground"
    INITIAL_FRAME_RENDERING = "initial_frame_rendering"
    TOTAL = "total"


class Reason(StrEnum):
    """Why a phase has no value."""

    NOT_CALLED = "not-called"  # the launch finished without this optional callback
    NEVER_ENDED = "never-ended"  # it began, and no end has come
    NOT_SEEN = "not-seen"  # its beginning has not come
    EVENTS_LOST = "events-lost"  # records were lost while it was open, or where it may have been
    UNPAIRED_CALLBACK = "unpaired-callback"  # a callback lacks a bound, so the gaps around it are unknown


class PhaseResult(msgspec.Struct, frozen=True):
    """One phase, in mach absolute ticks.

    `ticks` is the sum of `spans`, or None with a `reason`. `start_ticks` is there once the phase begins.
    `trusted` is false without a value, and turns false if a loss or a doubt about the process is found later.
    """

    ticks: int | None
    start_ticks: int | None
    end_ticks: int | None
    spans: tuple[tuple[int, int], ...]
    reason: str | None
    trusted: bool


class Marker(msgspec.Struct, frozen=True):
    """A trace id that ends and begins phases. With an `argument`, only if that is the record's first."""

    debug_id: int
    ends: tuple[Phase, ...] = ()
    begins: tuple[Phase, ...] = ()
    argument: int | None = None


UIKIT_SUBCLASS = 0x2B87
DYLD_START = Marker(0x1F070034, begins=(Phase.SYSTEM_INTERFACE_INIT, Phase.TOTAL))
FRAME_END = Marker(0x31CA0006, ends=(Phase.INITIAL_FRAME_RENDERING, Phase.TOTAL))

# Raise the version with any change to this table or to the way that it is read.
TABLE_VERSION = 1
MARKERS = (
    DYLD_START,
    # libSystem numbers the steps of its start-up, and step 10 is libtrace.
    Marker(0x2BDC0010, ends=(Phase.SYSTEM_INTERFACE_INIT,), begins=(Phase.STATIC_RUNTIME_INIT,), argument=10),
    Marker(0x1F070006, ends=(Phase.STATIC_RUNTIME_INIT,)),
    Marker(0x2B870168, begins=(Phase.UIKIT_INIT,), argument=0x32),
    Marker(0x2B870054, ends=(Phase.UIKIT_INIT,), begins=(Phase.SCENE_CREATION,)),
    Marker(0x2B87005C, begins=(Phase.WILL_FINISH_LAUNCHING,)),
    Marker(0x2B870060, ends=(Phase.WILL_FINISH_LAUNCHING,)),
    Marker(0x2B870064, begins=(Phase.DID_FINISH_LAUNCHING,)),
    Marker(0x2B870068, ends=(Phase.DID_FINISH_LAUNCHING,)),
    Marker(0x2B8704B0, begins=(Phase.SCENE_WILL_CONNECT,)),
    Marker(0x2B8704B4, ends=(Phase.SCENE_WILL_CONNECT,)),
    Marker(0x2B8704E0, begins=(Phase.SCENE_WILL_ENTER_FOREGROUND,)),
    Marker(0x2B8704E4, ends=(Phase.SCENE_WILL_ENTER_FOREGROUND,)),
    Marker(0x2B870030, ends=(Phase.SCENE_CREATION,), begins=(Phase.INITIAL_FRAME_RENDERING,)),
    FRAME_END,
)
TABLE_HASH = hashlib.sha256(msgspec.json.encode(MARKERS)).hexdigest()

# UIKit's markers count whatever their two function bits say.
MARKERS_BY_ID = {
    marker.debug_id | function: marker
    for marker in MARKERS
    for function in range(4 if marker.debug_id >> 16 == UIKIT_SUBCLASS else 1)
}

_OPTIONAL = frozenset(
    (Phase.WILL_FINISH_LAUNCHING, Phase.SCENE_WILL_CONNECT, Phase.SCENE_WILL_ENTER_FOREGROUND)
)
_CALLBACKS = _OPTIONAL | {Phase.DID_FINISH_LAUNCHING}


class PhaseTimer:
    """Times the phases of one program image from its markers. A phase's first outcome is final."""

    def __init__(self) -> None:
        self.reached_uikit = False
        self.complete = False
        self._stopped = False
        self._lost = False
        self._starts: dict[Phase, int] = {}
        self._ends: dict[Phase, int] = {}
        self._failures: dict[Phase, Reason] = {}
        self._frame_begun = False
        self._running_callbacks: set[Phase] = set()
        self._gap_start: int | None = None
        self._gaps: list[tuple[int, int]] = []

    @property
    def past_dyld(self) -> bool:
        return self.reached_uikit or bool(self._ends or self._failures)

    def mark(self, marker: Marker, ticks: int) -> None:
        # Some apps commit a frame before UIKit asks for the first one.
        if self._stopped or (marker is FRAME_END and not self._frame_begun):
            return
        self.reached_uikit |= marker.debug_id >> 16 == UIKIT_SUBCLASS
        for phase in marker.ends:
            self._end(phase, ticks)
        for phase in marker.begins:
            self._begin(phase, ticks)
        if marker is FRAME_END:
            self.complete = self._stopped = True

    def stop(self) -> None:
        """The image is gone, so nothing later can close what it left open."""
        self._stopped = True

    def lose_events(self) -> None:
        if not self._stopped:
            self._lost = True
            for phase in self._starts:
                self._fail(phase, Reason.EVENTS_LOST)

    def result(self, phase: Phase, trusted: bool) -> PhaseResult:
        start, end = self._starts.get(phase), self._ends.get(phase)
        if start is None or end is None:
            return PhaseResult(None, start, None, (), self._reason(phase).value, False)
        spans = tuple(self._gaps) if phase is Phase.SCENE_CREATION else ((start, end),)
        return PhaseResult(sum(last - first for first, last in spans), start, end, spans, None, trusted)

    def _reason(self, phase: Phase) -> Reason:
        if phase in self._failures:
            return self._failures[phase]
        if phase in self._starts:
            return Reason.NEVER_ENDED
        if self._lost:
            return Reason.EVENTS_LOST
        return Reason.NOT_CALLED if phase in _OPTIONAL and self.complete else Reason.NOT_SEEN

    def _begin(self, phase: Phase, ticks: int) -> None:
        if phase in _CALLBACKS:
            self._close_gap(ticks)
            self._running_callbacks.add(phase)
        self._frame_begun |= phase is Phase.INITIAL_FRAME_RENDERING
        if phase not in self._starts and not self._is_settled(phase):
            self._starts[phase] = ticks
            if phase is Phase.SCENE_CREATION and not self._running_callbacks:
                self._gap_start = ticks

    def _end(self, phase: Phase, ticks: int) -> None:
        start = self._starts.get(phase)
        if start is not None and ticks < start:
            return
        if phase in _CALLBACKS:
            self._leave_callback(phase, ticks)
        elif phase is Phase.SCENE_CREATION and start is not None:
            self._close_gap(ticks)
            if self._running_callbacks or (self._gaps and ticks < self._gaps[-1][1]):
                self._fail(phase, Reason.UNPAIRED_CALLBACK)
        if start is None:
            self._fail(phase, Reason.EVENTS_LOST if self._lost else Reason.NOT_SEEN)
        elif not self._is_settled(phase):
            self._ends[phase] = ticks

    def _leave_callback(self, callback: Phase, ticks: int) -> None:
        was_running = callback in self._running_callbacks
        self._running_callbacks.discard(callback)
        if Phase.SCENE_CREATION not in self._starts:
            return
        if was_running and not self._running_callbacks:
            self._gap_start = ticks
        elif callback not in self._starts:
            self._fail(Phase.SCENE_CREATION, Reason.UNPAIRED_CALLBACK)

    def _close_gap(self, ticks: int) -> None:
        start, self._gap_start = self._gap_start, None
        if start is None or self._is_settled(Phase.SCENE_CREATION):
            return
        # Times that run backwards would count a stretch twice, or one from before the phase.
        earliest = self._gaps[-1][1] if self._gaps else self._starts[Phase.SCENE_CREATION]
        if not earliest <= start <= ticks:
            self._fail(Phase.SCENE_CREATION, Reason.UNPAIRED_CALLBACK)
        elif len(self._gaps) == MAX_SCENE_SPANS:
            self._fail(Phase.SCENE_CREATION, Reason.EVENTS_LOST)
        else:
            self._gaps.append((start, ticks))

    def _fail(self, phase: Phase, reason: Reason) -> None:
        if not self._is_settled(phase):
            self._failures[phase] = reason

    def _is_settled(self, phase: Phase) -> bool:
        return phase in self._ends or phase in self._failures
