"""A series of launches, each with a kernel trace of its own. Every launch that was planned is listed."""

from collections.abc import Callable

from perfowl.analysis.books import Books
from perfowl.analysis.definitions import STARTUP_IDS
from perfowl.analysis.statistics.percentiles import nearest_rank
from perfowl.analysis.traced_launch import TracedLaunch, absent_phases
from perfowl.protocol.commands import LaunchSeries
from perfowl.protocol.records import Failure, LaunchAttempt
from perfowl.protocol.report import Quality, Series, SeriesLaunch, Statistic
from perfowl.protocol.sources import Source

_NOT_RUN = Failure("not-run", "The series ended before this launch.")
_UNFINISHED = Failure(
    "no-first-frame", "The trace does not show this launch from its start to its first frame."
)
# The app's own doing is a result. Any other failure is a launch that we could not measure.
_RESULTS = ("app-died",)


class Launches:
    def __init__(self, series: LaunchSeries, books: Books, new_trace: Callable[[], TracedLaunch]) -> None:
        self._series = series
        self._books = books
        self._new_trace = new_trace
        self._traces: dict[int, TracedLaunch] = {}
        self._attempts: dict[int, LaunchAttempt] = {}
        self._newest = 0
        self._done: list[SeriesLaunch] = []

    def begin_trace(self, number: int, now: int) -> TracedLaunch:
        trace = self._new_trace()
        if self._expects(number):
            self._traces[number], self._newest = trace, number
        self._settle(now)
        return trace

    def attempted(self, attempt: LaunchAttempt, now: int) -> None:
        if self._expects(attempt.number):
            self._attempts[attempt.number] = attempt
        self._settle(now)

    def finish(self, cutoff: int) -> None:
        while self._expects(len(self._done) + 1):
            self._take_next(cutoff)

    def report(self, summary: dict[str, Statistic]) -> Series:
        p90 = {}
        for metric_id in STARTUP_IDS:
            name, lengths = (
                metric_id.removeprefix("ios."),
                sorted(self._books.summary.launches.get(metric_id, ())),
            )
            value = nearest_rank(lengths.__getitem__, len(lengths), 90) if lengths else None
            median = summary[name]
            p90[name] = Statistic(
                value, median.unit, median.sample_count, median.covered_seconds, median.reason
            )
        failed = sum(launch.failure is not None and not launch.warmup for launch in self._done)
        return Series(self._series.count, self._series.warmup, failed, p90, self._done)

    def _expects(self, number: int) -> bool:
        return len(self._done) < number <= self._series.warmup + self._series.count

    def _settle(self, now: int) -> None:
        """A launch's records have all come once a later trace has begun."""
        while (number := len(self._done) + 1) in self._attempts and number < self._newest:
            self._take_next(now)

    def _take_next(self, now: int) -> None:
        number = len(self._done) + 1
        attempt = self._attempts.pop(number, LaunchAttempt(number, None, _NOT_RUN))
        trace, failure = self._traces.pop(number, None), attempt.failure
        if trace and attempt.pid is not None:
            trace.decoder.bind(attempt.pid)
            phases = trace.phases()
        else:
            phases = absent_phases((failure or _UNFINISHED).reason)
        if failure is None and phases[-1].quality is not Quality.VALID:
            failure = _UNFINISHED
        warmup = number <= self._series.warmup
        if not warmup:
            (trace or self._new_trace()).commit(absent_phases(failure.reason) if failure else phases, now)
            if failure:
                self._books.ledger.problem(Source.STARTUP, failure, loses_data=failure.reason not in _RESULTS)
        self._done.append(SeriesLaunch(number, warmup, attempt.pid, failure, phases[:-1], phases[-1]))
