"""The context in which measurements are attributed: the app's state over time, and the cutoff.

The context is complete up to its horizon. A measurement is committed once the horizon has passed its
time, so that nothing learned later can take it back.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from perfowl.analysis.clock import Clock
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.records import AppNotice, AppPoll, AppState

T = TypeVar("T")

FOREVER = 1 << 62
_KEPT_SPANS = 10_000
# With no poll for this long the app's state counts as unknown, and holds up nothing.
_PATIENCE_NS = 30 * SECOND_NS


class Span(NamedTuple):
    """The app's state from `start` until the next span."""

    start: int
    state: AppState
    process: int | None


class Context:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._spans = [Span(0, AppState.UNKNOWN, None)]
        self._notices: list[Span] = []
        self._resolved = 0
        self._polled_era = clock.era
        self._polled_ns = self._tick_ns = clock.mapped_host_ns
        self._stop_ns: int | None = None
        self._blind = False
        self.horizon = 0
        self.cutoff: int | None = None

    @property
    def latest(self) -> Span:
        """The best guess at the present, for snapshots."""
        told = [notice for notice in self._notices if notice.state is not AppState.UNKNOWN]
        return told[-1] if told else self._spans[-1]

    def tick(self, host_ns: int) -> None:
        self._tick_ns = host_ns

    def stop(self, host_ns: int) -> None:
        self._stop_ns = self._tick_ns = host_ns

    def lose_sight(self) -> None:
        """No poll will come until the source is started again."""
        self._blind = True

    def notice(self, notice: AppNotice) -> None:
        self._notices.append(Span(self._clock.from_ticks(notice.ticks), notice.state, notice.process))

    def poll(self, poll: AppPoll, received_ns: int) -> list[Span]:
        """Settle the time since the last poll. Returns each change in it, and the state at its end."""
        begin, end = self._clock.from_ticks(poll.begin_ticks), self._clock.from_ticks(poll.end_ticks)
        end = max(end, self._resolved)
        found = AppState.FOREGROUND if poll.foreground else AppState.BACKGROUND
        if poll.process is None:
            found = AppState.NOT_RUNNING

        spans = [self._spans[-1]._replace(start=self._resolved)]
        for notice in self._notices:
            spans.append(notice._replace(start=min(max(notice.start, spans[-1].start), end)))
        last = spans[-1]
        if self._notices and last.state is AppState.UNKNOWN and last.process == poll.process:
            # The notification dates the change, and the poll says what it was.
            last = spans[-1] = last._replace(state=found)
        if self._polled_era != self._clock.era:
            spans = [Span(self._resolved, AppState.UNKNOWN, None), Span(end, found, poll.process)]
        elif not _agrees(last, found, poll.process):
            spans[-1:] = [last._replace(state=AppState.UNKNOWN), Span(end, found, poll.process)]

        changes = [span for span in spans if self._enter(span)]
        self._resolved = max(min(begin, end), spans[-1].start)
        self._notices = []
        self._polled_era, self._polled_ns, self._blind = self._clock.era, received_ns, False
        now = self._spans[-1]._replace(start=self._resolved)
        return changes if changes[-1:] == [now] else [*changes, now]

    def advance(self, *, final: bool = False) -> None:
        blind = final or self._blind or self._tick_ns - self._polled_ns > _PATIENCE_NS
        # Until a later mapping brackets the tick, it is later than all that the polls have settled.
        if not blind and self._tick_ns > self._clock.mapped_host_ns:
            self.horizon = max(self.horizon, self._resolved)
            return
        told = max(self._clock.from_host(self._tick_ns), self.horizon)
        if self.cutoff is not None:
            told = self.cutoff
        elif self._stop_ns is not None:
            self.cutoff = told
        if blind and told > self._resolved:
            self._enter(Span(self._resolved, AppState.UNKNOWN, None))
            self._resolved = told
        self.horizon = max(self.horizon, min(told, self._resolved))

    def span_at(self, time: int) -> tuple[Span, int]:
        """The span that holds a time before the horizon, and the start of the next."""
        after = bisect_right(self._spans, time, key=lambda span: span.start)
        end = self._spans[after].start if after < len(self._spans) else FOREVER
        return (self._spans[after - 1] if after else Span(0, AppState.UNKNOWN, None)), end

    def _enter(self, span: Span) -> bool:
        last = self._spans[-1]
        if span.state is last.state and (span.process == last.process or span.state is AppState.UNKNOWN):
            return False
        self._spans.append(span)
        if len(self._spans) > 2 * _KEPT_SPANS:
            del self._spans[:_KEPT_SPANS]
        return True


def _agrees(believed: Span, found: AppState, process: int | None) -> bool:
    if found is AppState.NOT_RUNNING:
        return believed.state is found
    # The process list does not tell a suspended app from one that runs behind.
    state = AppState.BACKGROUND if believed.state is AppState.SUSPENDED else believed.state
    return state is found and believed.process == process


class Waiting(Generic[T]):
    """One stream's measurements, in order, until the horizon passes them."""

    def __init__(self, clock: Clock, context: Context) -> None:
        self._clock = clock
        self._context = context
        self._queue: deque[tuple[int | None, int, T]] = deque()

    def add(self, item: T, host_ns: int, time: int | None = None) -> None:
        """Without a time from the phone, the item is dated by the host's."""
        self._queue.append((time, host_ns, item))

    def release(self) -> Iterator[tuple[int, T]]:
        while self._queue:
            time, host_ns, item = self._queue[0]
            if time is None:
                time = self._clock.from_host(host_ns)
            if time >= self._context.horizon:
                return
            self._queue.popleft()
            yield time, item
