"""Commits the sources that send readings, and the app's state, as the horizon passes them."""

from collections import deque

from perfowl.analysis.books import Books
from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context, Span, Waiting
from perfowl.analysis.definitions import FOOTPRINT, GRAPHICS_FPS
from perfowl.analysis.formulas import IMPLAUSIBLE
from perfowl.analysis.frame_energy import FrameEnergy
from perfowl.analysis.incidents import Incidents
from perfowl.analysis.readings import Arrival, Provenance, Sample, planned_readings
from perfowl.analysis.statistics.moments import Tally
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import EXTERNAL_SUPPLY, AppState, Reading
from perfowl.protocol.registry import APP_STATE
from perfowl.protocol.sources import Source

STATE_UNKNOWN = "state-unknown"


class Streams:
    def __init__(
        self,
        plan: CapturePlan,
        clock: Clock,
        context: Context,
        books: Books,
        frame_energy: FrameEnergy,
        incidents: Incidents,
    ) -> None:
        self._clock = clock
        self._context = context
        self._books = books
        self._frame_energy = frame_energy
        self._incidents = incidents
        self._wants_state = APP_STATE in plan.metric_ids
        self._states: deque[tuple[Span, Provenance]] = deque()
        self._external_supply: bool | None = None
        self.readings = planned_readings(plan, clock)
        self._waiting = {source: Waiting[Arrival](clock, context) for source in self.readings}
        self.capability_revision = 0
        self.foreground_graphics_fps = Tally()

    def add(self, arrival: Arrival) -> None:
        reading = arrival.reading
        self._waiting[reading.source].add(arrival, reading.host_ns, reading.ticks)

    def add_states(self, spans: list[Span], provenance: Provenance) -> None:
        if self._wants_state:
            self._states.extend((span, provenance) for span in spans)

    def waiting(self) -> set[Source]:
        """The sources with something that has yet to be committed."""
        sources = {source for source, waiting in self._waiting.items() if waiting}
        return sources | {Source.LIFECYCLE} if self._states else sources

    def advance(self) -> None:
        for waiting in self._waiting.values():
            for time, arrival in waiting.measured():
                self._commit(time, arrival)
        while self._states and self._states[0][0].start < self._context.horizon:
            span, provenance = self._states.popleft()
            if span.state is AppState.UNKNOWN:
                sample = Sample({APP_STATE: None}, {APP_STATE: STATE_UNKNOWN}, provenance)
            else:
                sample = Sample({APP_STATE: span.state.value}, {}, provenance)
            self._books.commit(Source.LIFECYCLE, span.start, sample)

    def _commit(self, time: int, arrival: Arrival) -> None:
        reading = arrival.reading
        source, host_ns = reading.source, reading.host_ns
        if reading.ticks is not None and self._clock.place(reading.ticks, host_ns) is None:
            reading = Reading(source, host_ns, {}, process=reading.process, missing=IMPLAUSIBLE)
            arrival = arrival._replace(reading=reading)
        sample = self.readings[source].take(arrival, time, self._clock.era(host_ns))
        self._books.commit(source, time, self._frame_energy.divert(time, sample))

        if reading.process is not None and isinstance(size := sample.values.get(FOOTPRINT), int | float):
            self._incidents.footprint(time, reading.process, int(size))
        fps = sample.values.get(GRAPHICS_FPS)
        if isinstance(fps, int | float) and self._context.span_at(time)[0].state is AppState.FOREGROUND:
            self.foreground_graphics_fps.add(fps)
        if (supply := reading.fields.get(EXTERNAL_SUPPLY)) is not None:
            self.capability_revision += self._external_supply not in (None, supply != 0)
            self._external_supply = supply != 0
