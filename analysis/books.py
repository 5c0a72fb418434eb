"""Where a committed measurement goes: into the ledger, the summary and the derived log, once each."""

from perfowl.analysis.clock import Clock
from perfowl.analysis.ledger import Emit, Ledger
from perfowl.analysis.readings import Sample
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.analysis.summary import Evidence, Summary
from perfowl.protocol.derived import Samples
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import Failure
from perfowl.protocol.sources import Source

_GAP = Failure("gap", "The phone sent no samples for a while.")


class Books:
    def __init__(self, plan: CapturePlan, clock: Clock, scratch: Scratch, emit: Emit) -> None:
        self.emit = emit
        self.ledger = Ledger(plan, clock, emit)
        self.summary = Summary(clock, scratch)
        self._clock = clock

    def commit(self, source: Source, time: int, sample: Sample) -> None:
        """A value extends its metric's window and a null ends it. The display keeps its own windows."""
        if sample.after_gap:
            self.ledger.problem(source, _GAP)
        own_windows, tracks, provenance = source is not Source.DISPLAY, self.ledger.tracks, sample.provenance
        for metric_id, value in sample.values.items():
            track = tracks[metric_id]
            if own_windows and (sample.stretch != track.stretch or (value is None and not sample.tolerated)):
                track.stretch = sample.stretch
                track.windows.close()
            if value is None:
                track.miss(sample.reasons[metric_id])
                continue
            track.count(1, provenance)
            if own_windows:
                track.windows.extend(time, provenance.epoch)
            if not isinstance(value, str):
                self.summary.add(metric_id, time, value)
        if sample.values:
            self.emit(Samples(source, self._clock.seconds(time), sample.values, sample.reasons))

    def close_windows(self) -> None:
        for track in self.ledger.tracks.values():
            track.windows.close()

    def evidence(self, metric_id: str) -> Evidence:
        track = self.ledger.tracks[metric_id]
        covered_seconds = track.windows.covered_seconds if track.sample_count else 0.0
        return Evidence(
            covered_seconds, "no-samples" if track.sample_count else self.ledger.reason_for_none(track)
        )
