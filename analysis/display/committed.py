"""Commits frames. A window is the part of a run in which one process of the app is in front."""

from bisect import bisect_right
from collections import Counter

import numpy as np

from perfowl.analysis.books import Books
from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context, Span
from perfowl.analysis.definitions import FRAME_TIME
from perfowl.analysis.display.chain import NOT_FOREGROUND, ROW, UNATTRIBUTED, Rows, forward, judge
from perfowl.analysis.display.runs import Run, Runs
from perfowl.analysis.display.seconds import FPS, Trailing
from perfowl.analysis.readings import Provenance, Sample
from perfowl.analysis.statistics.janks import JankJudge
from perfowl.analysis.statistics.moments import Tally
from perfowl.analysis.summary import Summary, add_sample
from perfowl.protocol.derived import FrameSeries
from perfowl.protocol.frames import FRAME_QUALITIES, JUDGED_FRAME
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import AppState
from perfowl.protocol.report import MetricValue
from perfowl.protocol.sources import Source

_GRAPHICS_FPS_CAP = 60
_KEPT_SECONDS = 3600


class _Window:
    def __init__(self, start: int, span: Span, clock: Clock, provenance: Provenance) -> None:
        self.start = start
        self.span = span
        self.provenance = provenance
        self.janks = JankJudge(clock.timebase)
        self.trailing = Trailing(clock)
        self.has_frames = False
        self.seconds = 0


class Display:
    def __init__(self, plan: CapturePlan, clock: Clock, context: Context, books: Books) -> None:
        self._requested = [metric.id for metric in plan.metrics(Source.DISPLAY)]
        self._clock = clock
        self._context = context
        self._books = books
        self._window: _Window | None = None
        self._provenance = Provenance(0, 0)
        # The end and the frame count of each recent whole second.
        self._seconds: list[tuple[int, int]] = []
        self.runs = Runs(clock)
        self.cursor = 0
        self.links: Counter[int] = Counter()
        # The FPS series as the graphics service would give it.
        self.capped_fps = Tally()

    @property
    def settled(self) -> int:
        """Every figure about the time before this has been committed."""
        window = self._window
        return window.start + self._clock.ticks(window.seconds) if window else self.cursor

    def first_fps(self, after: int, until: int) -> int | None:
        """The FPS of the first committed second that ends between two times."""
        first = bisect_right(self._seconds, after, key=lambda second: second[0])
        return next((fps for end, fps in self._seconds[first : first + 1] if end <= until), None)

    def advance(self) -> None:
        queue, horizon = self.runs.queue, self._context.horizon
        while queue and queue[0].start < horizon:
            run = queue[0]
            self.cursor = max(self.cursor, run.start)
            while self.cursor < min(horizon, run.complete):
                span, span_end = self._context.span_at(self.cursor)
                edge = self._books.scenes.next_edge(self.cursor)
                self._pass(run, span, min(horizon, run.complete, span_end, edge))
            if not run.ended or run.complete >= horizon:
                return
            self._close_window()
            if run.loss:
                self._books.ledger.problem(Source.DISPLAY, run.loss)
            queue.popleft()

    def finish(self) -> None:
        self._close_window()
        runs = self.runs
        if not runs.proven:
            reason = "only-other-displays" if runs.chain.saw_other_display else "no-frames-seen"
        else:
            reason = "not-foreground" if not self._books.ledger.display_windows.count else "too-few-frames"
        for metric_id in self._requested:
            track = self._books.ledger.tracks[metric_id]
            if not track.sample_count and not track.nulls:
                track.miss(reason)

    def _pass(self, run: Run, span: Span, until: int) -> None:
        if self._window and self._window.span != span:
            self._close_window()
        windows = self._books.ledger.display_windows
        if self._window is None and span.state is AppState.FOREGROUND:
            self._window = _Window(self.cursor, span, self._clock, self._provenance._replace(epoch=run.epoch))
            windows.extend(self.cursor, run.epoch)
        # No scene begins or ends within a pass.
        summaries = self._books.summaries(self.cursor, until) if self._requested else []
        for settled, self._provenance in run.take(until):
            # `copy` goes field by field, which takes several times as long.
            self._commit_frames(np.frombuffer(bytearray(settled.tobytes()), ROW), span, summaries)
        if window := self._window:
            windows.extend(until, run.epoch)
            for summary in summaries:
                summary.frames.add_covered(until - self.cursor)
            for scene in self._books.scenes.active:
                scene.cover(Source.DISPLAY, self.cursor, until)
            self._commit_seconds(window, until)
        self.cursor = until

    def _commit_frames(self, rows: Rows, span: Span, summaries: list[Summary]) -> None:
        books, track = self._books, self._books.ledger.tracks[FRAME_TIME]
        chains = []
        for link, count in enumerate(np.bincount(rows["link"]).tolist()):
            self.links[link] += count
        if window := self._window:
            chains = judge(rows, window.janks, first_in_window=not window.has_frames)
            window.has_frames, window.provenance = True, self._provenance
            window.trailing.add(rows)
            refresh_ticks = forward(rows)["refresh_ticks"]
            for summary in summaries:
                summary.frames.add_refresh(refresh_ticks)
        else:
            rows["quality"] = UNATTRIBUTED if span.state is AppState.UNKNOWN else NOT_FOREGROUND
            rows["interval_ticks"] = 0
        if FRAME_TIME not in self._requested:
            return
        for chain in chains:
            for summary in summaries:
                summary.frames.add_intervals(chain)
            track.count(len(chain), self._provenance)
        for code, count in enumerate(np.bincount(rows["quality"]).tolist()):
            if code and count:
                track.miss(FRAME_QUALITIES[code], count)
        packed = np.zeros(len(rows), JUDGED_FRAME)
        for name in JUDGED_FRAME.names or ():
            packed[name] = rows[name]
        books.emit(FrameSeries(self._clock.seconds(int(rows["position"][0])), packed.tobytes()))

    def _commit_seconds(self, window: _Window, until: int) -> None:
        begin = window.start + self._clock.ticks(window.seconds)
        while (end := window.start + self._clock.ticks(window.seconds + 1)) <= until:
            values, reasons = window.trailing.second(begin, end)
            fps = values[FPS]
            assert isinstance(fps, int)
            if FPS in self._requested:
                for summary in self._books.summaries(begin, end):
                    summary.add_second(begin, end, fps, first_in_window=not window.seconds)
            self.capped_fps.add(min(fps, _GRAPHICS_FPS_CAP))
            self._seconds.append((end, fps))
            self._commit_values(window, begin, end, values, reasons)
            window.seconds, begin = window.seconds + 1, end
        window.trailing.forget_before(begin)
        if len(self._seconds) > 2 * _KEPT_SECONDS:
            del self._seconds[:_KEPT_SECONDS]

    def _commit_values(
        self, window: _Window, begin: int, end: int, values: dict[str, MetricValue], reasons: dict[str, str]
    ) -> None:
        wanted = {metric_id: values[metric_id] for metric_id in self._requested if metric_id in values}
        why = {metric_id: reasons[metric_id] for metric_id in wanted if metric_id in reasons}
        books = self._books
        books.commit(Source.DISPLAY, end, Sample(wanted, why, window.provenance), books.summaries(begin, end))
        # A scene that holds only a part of this second has no FPS for it, but has its own janks and stalls.
        for scene in books.scenes.active:
            first, last = max(begin, scene.start), min(end, scene.end)
            if first < last and (first, last) != (begin, end):
                for metric_id, count in window.trailing.counts(first, last).items():
                    if metric_id in wanted:
                        add_sample([tab.summary for tab in scene.tabs], metric_id, last, count)

    def _close_window(self) -> None:
        if window := self._window:
            begin = window.start + self._clock.ticks(window.seconds)
            # The last, partial second has no FPS, but what happened in it still counts.
            if begin < self.cursor:
                self._commit_values(
                    window, begin, self.cursor, dict(window.trailing.counts(begin, self.cursor)), {}
                )
            self._books.ledger.display_windows.close()
        self._window = None
