"""Where a committed measurement goes: into the ledger, the summaries and the derived log, once each."""

from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context
from perfowl.analysis.growth import Growths
from perfowl.analysis.leaks import Trend
from perfowl.analysis.ledger import Emit, Ledger
from perfowl.analysis.readings import Sample
from perfowl.analysis.scenes import Scenes
from perfowl.analysis.statistics.order_index import Scratch
from perfowl.analysis.summary import Evidence, Summary, add_sample
from perfowl.protocol.derived import LifetimeClosed, Samples
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import Failure
from perfowl.protocol.report import LISTED, Lifetime
from perfowl.protocol.sources import Source

_GAP = Failure("gap", "The phone sent no samples for a while.")


class Books:
    def __init__(
        self, plan: CapturePlan, clock: Clock, context: Context, scratch: Scratch, emit: Emit
    ) -> None:
        self.emit = emit
        self.ledger = Ledger(plan, clock, emit)
        self.summary = Summary(clock, scratch, Growths(Trend, self._close_lifetime))
        self.scenes = Scenes(clock, context, scratch, self.ledger, emit)
        self.lifetimes: list[Lifetime] = []
        # The time of each source's latest sample.
        self.committed: dict[Source, int] = {}
        self._clock = clock

    def summaries(self, begin: int, end: int) -> list[Summary]:
        """The session's, and those of the scenes that hold that whole span."""
        return [self.summary, *self.scenes.holding(begin, end)]

    def commit(
        self, source: Source, time: int, sample: Sample, summaries: list[Summary] | None = None
    ) -> None:
        """A value extends its metric's window and a null ends it. The display keeps its own windows."""
        if sample.after_gap:
            self.ledger.problem(source, _GAP)
        own_windows, tracks, provenance = source is not Source.DISPLAY, self.ledger.tracks, sample.provenance
        summaries, scenes = summaries or self.summaries(time, time + 1), self.scenes.active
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
                since = track.windows.extend(time, provenance.epoch)
                for scene in scenes:
                    if scene.start < time and since < scene.end:
                        scene.cover(metric_id, since, time)
            if not isinstance(value, str):
                add_sample(summaries, metric_id, time, value, sample.process)
        self.committed[source] = time
        if sample.values:
            self.emit(Samples(source, self._clock.seconds(time), sample.values, sample.reasons))

    def close(self) -> None:
        self.summary.growths.end_lifetime()
        for track in self.ledger.tracks.values():
            track.windows.close()

    def evidence(self, metric_id: str) -> Evidence:
        track = self.ledger.tracks[metric_id]
        if track.sample_count:
            return track.windows.covered_seconds, "no-samples"
        return 0.0, track.limit_reason or self.ledger.reason_for_none(track)

    def _close_lifetime(self, lifetime: Lifetime) -> None:
        self.emit(LifetimeClosed(lifetime.end_s, lifetime))
        if len(self.lifetimes) < LISTED:
            self.lifetimes.append(lifetime)
