"""The context in which measurements are attributed: the app's state over time, and the cutoff.

The context is complete up to its horizon. A measurement is committed once the horizon has passed its
time, so that nothing learned later can take it back. The last horizon is the cutoff.
"""

from bisect import bisect_right
from collections import deque
from typing import Generic, NamedTuple, TypeVar

from perfowl.analysis.clock import FARTHEST, Clock
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.records import AppNotice, AppPoll, AppState

T = TypeVar("T")

_KEPT_SPANS = 10_000
_KEPT_NOTICES = 1024
# Time that no poll has settled for this long counts as unknown, and holds up nothing. It is twice the
# longest silence that the clock bridges, so polls can arrive that much late and change no result.
_PATIENCE_NS = 40 * SECOND_NS


class Span(NamedTuple):
    """The app's state from `start` until the next span."""

    start: int
    state: AppState
    process: int | None


_UNKNOWN = Span(0, AppState.UNKNOWN, None)


class Context:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._spans = [_UNKNOWN]
        self._notices: list[Span] = []
        self._polled = self._resolved = 0
        self._tick_ns = clock.mapped_host_ns
        self._stopped = self._blind = False
        self.horizon = 0
        self.final = False

    @property
    def latest(self) -> Span:
        """The best guess at the present, for snapshots."""
        if self._blind:
            return _UNKNOWN
        for notice in reversed(self._notices):
            if notice.state is not AppState.UNKNOWN:
                return notice
        return self._spans[-1]

    def tick(self, host_ns: int) -> None:
        if not self._stopped:
            self._tick_ns = host_ns

    def stop(self, host_ns: int) -> None:
        self.tick(host_ns)
        self._stopped = True

    def lose_sight(self) -> None:
        """Notifications may have been missed, so the next poll says nothing about the time before it."""
        self._blind = True
        self._notices.clear()

    def notice(self, notice: AppNotice) -> None:
        span = Span(self._clock.from_ticks(notice.ticks), notice.state, notice.process)
        if len(self._notices) == _KEPT_NOTICES:
            self.lose_sight()
        # The news of a death can come after a poll has found the next process.
        if span.start >= self._resolved or notice.process >= (self._spans[-1].process or 0):
            self._notices.append(span)

    def poll(self, poll: AppPoll) -> list[Span]:
        """Settle the time since the last poll. Returns each change in it, and the state at its end."""
        clock = self._clock
        end = max(min(clock.from_ticks(poll.end_ticks), clock.mapped_time), self._resolved)
        state = AppState.FOREGROUND if poll.foreground else AppState.BACKGROUND
        found = Span(end, AppState.NOT_RUNNING if poll.process is None else state, poll.process)
        if self._blind:
            self._enter(_UNKNOWN._replace(start=self._resolved))
            self._enter(found)
            changes = [_UNKNOWN._replace(start=self._polled), found]
        else:
            changes = [span for span in self._explain(found) if self._enter(span)]
        begin = min(clock.from_ticks(poll.begin_ticks), end)
        self._polled = self._resolved = max(begin, self._resolved, self._spans[-1].start)
        self._notices, self._blind = [], False
        now = self._spans[-1]._replace(start=self._resolved)
        return changes if changes[-1:] == [now] else [*changes, now]

    def advance(self, *, final: bool = False) -> None:
        self.final = final
        told = self._clock.from_host(self._tick_ns)
        abandoned = told if final else self._clock.from_host(self._tick_ns - _PATIENCE_NS)
        if abandoned > self._resolved:
            self._enter(_UNKNOWN._replace(start=self._resolved))
            self._resolved = abandoned
            self.lose_sight()
        self.horizon = max(self.horizon, min(told, self._resolved))

    def can_date(self, host_ns: int) -> bool:
        """Whether that moment has all the clock mappings that it will get."""
        return self.final or host_ns <= self._clock.mapped_host_ns or host_ns <= self._tick_ns - _PATIENCE_NS

    def span_at(self, time: int) -> tuple[Span, int]:
        """The span that holds a time before the horizon, and the start of the next."""
        after = bisect_right(self._spans, time, key=lambda span: span.start)
        end = self._spans[after].start if after < len(self._spans) else FARTHEST
        return (self._spans[after - 1] if after else _UNKNOWN), end

    def _explain(self, found: Span) -> list[Span]:
        """The states that lead from the last poll to this one, as far as the notifications tell."""
        spans = [self._spans[-1]._replace(start=self._resolved)]
        for notice in sorted(self._notices, key=lambda notice: notice.start):
            # Neither of these says when the app left the front: it runs behind before it is suspended.
            undated = notice.process != spans[-1].process or notice.state is AppState.SUSPENDED
            if undated and spans[-1].state is AppState.FOREGROUND:
                spans[-1] = spans[-1]._replace(state=AppState.UNKNOWN)
            spans.append(notice._replace(start=min(max(notice.start, self._resolved), found.start)))
        last = spans[-1]
        if self._notices and last.state is AppState.UNKNOWN and last.process == found.process:
            # The notification dates the change, and the poll says what it was.
            spans[-1] = last._replace(state=found.state)
        elif not _agrees(last, found):
            spans[-1:] = [last._replace(state=AppState.UNKNOWN), found]
        return spans

    def _enter(self, span: Span) -> bool:
        last = self._spans[-1]
        if span.state is last.state and (span.process == last.process or span.state is AppState.UNKNOWN):
            return False
        self._spans.append(span)
        if len(self._spans) > 2 * _KEPT_SPANS:
            del self._spans[:_KEPT_SPANS]
        return True


def _agrees(believed: Span, found: Span) -> bool:
    if found.state is AppState.NOT_RUNNING:
        return believed.state is found.state
    # The process list does not tell a suspended app from one that runs behind.
    state = AppState.BACKGROUND if believed.state is AppState.SUSPENDED else believed.state
    return state is found.state and believed.process == found.process


class Waiting(Generic[T]):
    """One stream's measurements, in order, until they can be dated and the horizon passes them."""

    def __init__(self, clock: Clock, context: Context) -> None:
        self._clock = clock
        self._context = context
        self._queue: deque[tuple[int, int | None, T]] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, item: T, host_ns: int, ticks: int | None = None) -> None:
        self._queue.append((host_ns, ticks, item))

    def release(self) -> list[tuple[int, T]]:
        """After the last advance this includes what lies beyond the cutoff."""
        context, queue, released = self._context, self._queue, []
        while queue and context.can_date(queue[0][0]):
            host_ns, ticks, item = queue[0]
            time = self._clock.date(host_ns, ticks)
            if time >= context.horizon and not context.final:
                break
            queue.popleft()
            released.append((time, item))
        return released

    def measured(self) -> list[tuple[int, T]]:
        """What is found while draining is dated before the cutoff, and may follow what is dated after it."""
        released, context = self.release(), self._context
        return [dated for dated in released if dated[0] < context.horizon] if context.final else released
