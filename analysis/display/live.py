"""The display metrics as of now, from frames that may not be committed yet. Nothing here is stored."""

import numpy as np

from perfowl.analysis.clock import FARTHEST, Clock
from perfowl.analysis.context import Context, Span
from perfowl.analysis.definitions import FRAME_TIME
from perfowl.analysis.display.chain import VALID, Link, Rows, judge, linked_by
from perfowl.analysis.display.runs import MUTE, Runs
from perfowl.analysis.display.seconds import FPS, Trailing
from perfowl.analysis.statistics.janks import JankJudge, JankLevel
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.records import AppState
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import Latest, Quality
from perfowl.protocol.sources import Source

# Batches come every 500 ms, so a shorter wait for frames says nothing about the screen.
_BATCH_WAIT_NS = 750_000_000
_INACTIVE_NS = 5 * SECOND_NS
_METRIC_IDS = [metric.id for metric in METRICS if metric.source is Source.DISPLAY]


class LiveDisplay:
    def __init__(self, clock: Clock, context: Context) -> None:
        self._clock = clock
        self._context = context
        self._heard_ns: int | None = None
        self._span: Span | None = None
        self.jank_count = 0
        self.clear()

    def clear(self) -> None:
        self._janks = JankJudge(self._clock.timebase)
        self._trailing = Trailing(self._clock)
        self._first: int | None = None
        self._last = self._last_arrival_ns = 0
        self._unshown_ticks: int | None = None

    def hear(self, received_ns: int) -> None:
        self._heard_ns = received_ns

    def add(self, rows: Rows, received_ns: int) -> None:
        span = self._follow_app()
        if span.state is not AppState.FOREGROUND:
            return
        rows = rows.compress(rows["time_ticks"] >= min(span.start, FARTHEST))
        if holes := linked_by(rows, Link.HOLE):
            self.clear()
            rows = rows[holes[-1] :]
        if not len(rows):
            return
        judge(rows, self._janks, first_in_window=self._first is None)
        self._trailing.add(rows)
        if self._first is None:
            self._first = int(rows["position"][0])
        self._last, self._last_arrival_ns = int(rows["position"][-1]), received_ns
        self._trailing.forget_before(self._last)
        self.jank_count += int(np.count_nonzero(rows["jank"] >= JankLevel.JANK.value))
        if len(valid := rows["interval_ticks"][rows["quality"] == VALID]):
            self._unshown_ticks = int(valid[-1])

    def show(self, now_ns: int, runs: Runs) -> dict[str, Latest]:
        if self._heard_ns is None or now_ns - self._heard_ns > _INACTIVE_NS:
            return _nulls(Quality.MISSING, "no-samples" if self._heard_ns is None else "source-silent")
        if (state := self._follow_app().state) is not AppState.FOREGROUND:
            return _nulls(Quality.UNATTRIBUTED if state is AppState.UNKNOWN else Quality.NOT_FOREGROUND)
        if not runs.proven:
            return _nulls(Quality.MISSING, "no-frames-seen")
        # Only a later batch without frames shows that the screen is still. Waiting for one shows nothing.
        idle = self._heard_ns - self._last_arrival_ns > _BATCH_WAIT_NS
        if idle and runs.is_mute(self._clock.from_host(self._heard_ns)):
            return _nulls(Quality.MISSING, MUTE.reason)
        if self._first is None:
            return _nulls(Quality.WARMUP)

        idle_ticks = self._clock.from_host(self._heard_ns) - self._clock.from_host(self._last_arrival_ns)
        end = self._last + 1 + (idle_ticks if idle else 0)
        begin = end - self._clock.ticks(1)
        values, reasons = self._trailing.second(begin, end)
        if begin < self._first:
            values[FPS], reasons[FPS] = None, Quality.WARMUP
        unshown, self._unshown_ticks = self._unshown_ticks, None
        values[FRAME_TIME] = None if unshown is None else self._clock.milliseconds(unshown)
        reasons[FRAME_TIME] = Quality.NO_NEW_FRAME

        quality = Quality.CANDIDATE_IDLE if idle else Quality.VALID
        return {
            metric_id: _null(reasons[metric_id]) if value is None else Latest(value, quality)
            for metric_id, value in values.items()
        }

    def _follow_app(self) -> Span:
        span = self._context.latest
        if self._span is None or span[1:] != self._span[1:]:
            self._span = span
            self.clear()
        return self._span


def _null(reason: str) -> Latest:
    return Latest(None, Quality(reason) if reason in list(Quality) else Quality.MISSING, reason)


def _nulls(quality: Quality, reason: str | None = None) -> dict[str, Latest]:
    return dict.fromkeys(_METRIC_IDS, Latest(None, quality, reason or quality))
