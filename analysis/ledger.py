"""The coverage ledger: for every metric of the registry, what was asked, what came, and why not."""

from collections import Counter
from collections.abc import Callable

import msgspec

from perfowl.analysis.clock import Clock
from perfowl.analysis.formulas import EXTERNAL_POWER
from perfowl.analysis.readings import Provenance
from perfowl.protocol.derived import Derived, WindowClosed
from perfowl.protocol.metric import Metric
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import UNSUPPORTED_SCHEMA, Failure, Limitation, PreparationState
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import LISTED, CollectionState, LedgerRow, Problem, Quality, Window
from perfowl.protocol.sources import Source

Emit = Callable[[Derived], None]

_SOURCES = tuple(Source)
_GOING = (CollectionState.NOT_STARTED, CollectionState.RECORDING)


class Windows:
    """The continuous stretches over which some metrics were measured."""

    def __init__(self, metric_ids: tuple[str, ...], clock: Clock, emit: Emit) -> None:
        self._metric_ids = metric_ids
        self._clock = clock
        self._emit = emit
        self._listed: list[Window] = []
        self._closed_count = 0
        self._closed_ticks = 0
        self._start: int | None = None
        self._end = self._epoch = 0

    def extend(self, time: int, epoch: int) -> int:
        """Returns the time from which it was extended."""
        if self._start is None:
            self._start = self._end = time
            self._epoch = epoch
        if time > (since := self._end):
            self._end = time
        return since

    def close(self) -> None:
        if self._start is None:
            return
        window = self._open_window(self._start)
        self._emit(WindowClosed(window.end_s, self._metric_ids, window))
        if len(self._listed) < LISTED:
            self._listed.append(window)
        self._closed_count += 1
        self._closed_ticks += self._end - self._start
        self._start = None

    @property
    def count(self) -> int:
        return self._closed_count + (self._start is not None)

    @property
    def covered_seconds(self) -> float:
        return self._clock.seconds(
            self._closed_ticks + (0 if self._start is None else self._end - self._start)
        )

    def listed(self) -> list[Window]:
        return [*self._listed, *([] if self._start is None else [self._open_window(self._start)])][:LISTED]

    def _open_window(self, start: int) -> Window:
        return Window(self._clock.seconds(start), self._clock.seconds(self._end), self._epoch)


class Track:
    """One metric's entry."""

    def __init__(self, metric: Metric, windows: Windows) -> None:
        self.metric = metric
        self.windows = windows
        self.state = PreparationState.PREPARED
        self.limit_reason: str | None = None
        self.sample_count = self.stretch = 0
        self.nulls: Counter[str] = Counter()
        self.last_null: str | None = None
        self.first: Provenance | None = None
        self.last: Provenance | None = None

    def count(self, samples: int, provenance: Provenance) -> None:
        self.sample_count += samples
        self.first = self.first or provenance
        self.last = provenance
        self.last_null = None

    def miss(self, reason: str, times: int = 1) -> None:
        self.nulls[reason] += times
        self.last_null = reason

    def limit(self, state: PreparationState, reason: str) -> None:
        self.state, self.limit_reason = state, reason


class Ledger:
    def __init__(self, plan: CapturePlan, clock: Clock, emit: Emit) -> None:
        self._requested = frozenset(plan.metric_ids)
        self.display_windows = Windows(tuple(m.id for m in plan.metrics(Source.DISPLAY)), clock, emit)
        self.tracks = {
            m.id: Track(
                m, self.display_windows if m.source is Source.DISPLAY else Windows((m.id,), clock, emit)
            )
            for m in METRICS
        }
        self._collection = dict.fromkeys(plan.sources(), CollectionState.NOT_STARTED)
        self._end_reasons: dict[Source, str] = {}
        self._problems: dict[tuple[Source | None, str], Problem] = {}
        for metric_id, track in self.tracks.items():
            if metric_id not in self._requested:
                track.limit(PreparationState.NOT_APPLICABLE, "not-requested")
            elif track.metric.source is Source.STARTUP and (reason := plan.untraced_reason()):
                track.limit(PreparationState.NOT_APPLICABLE, reason)

    def started(self, source: Source) -> None:
        self._collection[source] = CollectionState.RECORDING
        self._end_reasons.pop(source, None)
        for track in self.tracks.values():
            if track.metric.source is source and track.state is PreparationState.FAILED:
                track.state, track.limit_reason = PreparationState.PREPARED, None

    def unended(self) -> list[Source]:
        """Sources that have yet to say how they ended."""
        return [s for s in _SOURCES if self._collection.get(s) in _GOING and s not in self._end_reasons]

    def ended(self, source: Source, failure: Failure | None) -> None:
        if failure is None:
            self._collection[source] = CollectionState.STOPPED
            return
        if failure.reason == UNSUPPORTED_SCHEMA:
            self._limit(source, (), PreparationState.UNSUPPORTED, failure.reason)
        elif self._collection.get(source) is CollectionState.NOT_STARTED:
            self._limit(source, (), PreparationState.FAILED, failure.reason)
        self._collection[source] = CollectionState.FAILED
        self._end_reasons[source] = failure.reason
        self.problem(source, failure)

    def limitation(self, limitation: Limitation) -> None:
        source, failure = limitation.source, limitation.failure
        self._limit(source, limitation.metric_ids, limitation.state, failure.reason)
        failed = limitation.state is PreparationState.FAILED
        if limitation.state is not PreparationState.NOT_APPLICABLE:
            self.problem(source, failure, loses_data=failed)
        if not limitation.metric_ids:
            self._end_reasons[source] = failure.reason
            if failed:
                self._collection[source] = CollectionState.FAILED
            elif self._collection.get(source) is CollectionState.RECORDING:
                self._collection[source] = CollectionState.STOPPED

    def problem(self, source: Source | None, failure: Failure, *, loses_data: bool = True) -> None:
        first = Problem(source, failure.reason, failure.sentence, 0, loses_data)
        known = self._problems.get((source, failure.reason), first)
        self._problems[source, failure.reason] = msgspec.structs.replace(
            known, count=known.count + 1, loses_data=known.loses_data or loses_data
        )

    def problems(self) -> list[Problem]:
        return sorted(self._problems.values(), key=lambda problem: (problem.source or "", problem.reason))

    def state(self, track: Track) -> PreparationState:
        if track.state is PreparationState.PREPARED and track.last_null == EXTERNAL_POWER:
            return PreparationState.NOT_APPLICABLE
        return track.state

    def source_reason(self, track: Track) -> str | None:
        """Why the metric can have no new value, if that is so."""
        return track.limit_reason or self._end_reasons.get(track.metric.source)

    def reason_for_none(self, track: Track) -> str:
        if reason := self.source_reason(track):
            return reason
        commonest = sorted(track.nulls, key=lambda reason: (-track.nulls[reason], reason))
        return (commonest or self._losses(track) or ["no-samples"])[0]

    def headline(self) -> str:
        states = Counter(self.state(self.tracks[metric_id]) for metric_id in self._requested)
        parts = [f"{states[state]} {state.replace('-', ' ')}" for state in PreparationState if states[state]]
        return ", ".join([f"{len(self._requested)} requested", *parts])

    def rows(self) -> list[LedgerRow]:
        return [self._row(track) for track in self.tracks.values()]

    def _row(self, track: Track) -> LedgerRow:
        metric = track.metric
        requested = metric.id in self._requested
        collection = self._collection.get(metric.source, CollectionState.NOT_STARTED)
        if track.limit_reason and not track.sample_count and collection is not CollectionState.FAILED:
            collection = CollectionState.NOT_STARTED
        losses = self._losses(track)
        if track.sample_count:
            quality = Quality.DEGRADED if losses else Quality.VALID
            gated = EXTERNAL_POWER if track.last_null == EXTERNAL_POWER else None
            reason = self.source_reason(track) or next(iter(losses), gated)
        else:
            quality, reason = Quality.MISSING, self.reason_for_none(track)
        return LedgerRow(
            metric_id=metric.id,
            requested=requested,
            source_ids=(metric.source,),
            preparation_state=self.state(track),
            collection_state=collection if requested else CollectionState.NOT_STARTED,
            value_quality=quality,
            reason=reason,
            sample_count=track.sample_count,
            missing_counts=dict(sorted(track.nulls.items())),
            first_source_sequence=track.first.source_sequence if track.first else None,
            last_source_sequence=track.last.source_sequence if track.last else None,
            source_epoch=track.last.epoch if track.last else None,
            covered_seconds=track.windows.covered_seconds if requested else 0.0,
            window_count=track.windows.count if requested else 0,
            coverage=track.windows.listed() if requested else [],
        )

    def _losses(self, track: Track) -> list[str]:
        return [p.reason for p in self.problems() if p.source is track.metric.source and p.loses_data]

    def _limit(
        self, source: Source, metric_ids: tuple[str, ...], state: PreparationState, reason: str
    ) -> None:
        for metric_id, track in self.tracks.items():
            named = not metric_ids or metric_id in metric_ids
            if named and track.metric.source is source and not track.limit_reason:
                track.limit(state, reason)
