"""One source's readings to samples. Keeps the baselines of its counters, and clears them at every gap."""

from collections import Counter
from typing import NamedTuple

from perfowl.analysis.clock import Clock
from perfowl.analysis.formulas import IMPLAUSIBLE, WARMUP, Missing, Number, evaluate, within_bounds
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.metric import Metric, Rule
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import COLUMNS_MISMATCH, GAUGE_DELTA, GAUGE_TIME, ROW_ABSENT, Reading
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import MetricValue
from perfowl.protocol.sources import Source

COUNTER_RESET = "counter-reset"

# The phone leaves a live process out of a sample now and then. Its counters still run, so a few such
# samples in a row are nulls inside a window, not the end of it.
_ABSENCES_IN_WINDOW = 3
# Readings further apart than this have a gap between them.
_LONGEST_STEP_S = {Source.BATTERY: 90, Source.CRASH_REPORTS: 60, Source.LIFECYCLE: 60}
_USUAL_LONGEST_STEP_S = 10
# A load is a share of the time since the sample before, so the first one has none.
_LOADS = ("cpuUsage", "CPU_TotalLoad", "PerCPUUsage")
_LATEST_STAMP = 1 << 64
# A poll reaches the phone a little after we send it, by a time that varies.
_CLOCKS_AGREE_SHARE = 0.2


class Provenance(NamedTuple):
    epoch: int
    source_sequence: int


class Arrival(NamedTuple):
    reading: Reading
    provenance: Provenance
    # How many times its source had lost data or ended before it.
    interruptions: int


class Sample(NamedTuple):
    values: dict[str, MetricValue]
    reasons: dict[str, str]
    provenance: Provenance
    # It rises at every gap in the source. No window holds samples of two stretches.
    stretch: int = 0
    # Nulls here leave their windows open.
    tolerated: bool = False
    after_gap: bool = False
    process: int | None = None


class Readings:
    def __init__(self, source: Source, metrics: list[Metric], clock: Clock) -> None:
        self.source = source
        self._metrics = [metric for metric in metrics if metric.fields]
        self._rates = {metric.id for metric in metrics if metric.rule is Rule.RATE}
        self._clock = clock
        self._last: tuple[Arrival, int] | None = None
        self._lineage: tuple[int | None, ...] = ()
        self._stretch = self._absences = 0
        self._baselines: dict[str, tuple[Number, Number]] = {}
        self._moved = self._frozen = False
        self._dated: tuple[float, float] | None = None
        self._seen: set[str] = set()
        self.count = 0
        self.longest_step_s = 0.0
        self.longest_allowed_s = _LONGEST_STEP_S.get(source, _USUAL_LONGEST_STEP_S)
        self.nulls: Counter[str] = Counter()

    def take(self, arrival: Arrival, time: int, era: int | None) -> Sample:
        reading, provenance, interruptions = arrival
        gap = self._after_gap(arrival, time)
        lineage = (provenance.epoch, interruptions, era, reading.process, reading.ticks is None)
        if gap or era is None or lineage != self._lineage:
            self._lineage, self._moved = lineage, False
            self._stretch += 1
            self._baselines.clear()
            self._seen.clear()
        self._absences = self._absences + 1 if reading.missing == ROW_ABSENT else 0
        tolerated = 0 < self._absences <= _ABSENCES_IN_WINDOW
        if reading.missing and not tolerated:
            self._baselines.clear()

        values: dict[str, MetricValue] = {}
        reasons: dict[str, str] = {}
        for metric in self._metrics:
            # A sysmontap sample comes as several rows, each with some of the fields.
            if reading.missing or metric.fields[0] in reading.fields:
                value = Missing(reading.missing) if reading.missing else self._value(metric, reading)
                if isinstance(value, Missing):
                    values[metric.id], reasons[metric.id] = None, value.reason
                else:
                    values[metric.id] = value
        if self.source is Source.PROCESS_NETWORK:
            self._doubt_still_counters(reading, values, reasons)
            self._doubt_wall_clock(reading, time, values, reasons)
        elif self.source is Source.SYSMON_SYSTEM and reasons:
            self._doubt_shuffled_columns(values, reasons)
        self.count += 1
        if reasons:
            self.nulls.update(reasons.values())
        return Sample(values, reasons, provenance, self._stretch, tolerated, gap, reading.process)

    def _after_gap(self, arrival: Arrival, time: int) -> bool:
        """A source that said it was interrupted has explained its wait."""
        last, self._last = self._last, (arrival, time)
        if last is None or last[0].interruptions != arrival.interruptions:
            return False
        before, reading = last[0].reading, arrival.reading
        if reading.ticks is None or before.ticks is None:
            step_s = (reading.host_ns - before.host_ns) / SECOND_NS
        else:
            step_s = self._clock.seconds(time - last[1])
        self.longest_step_s = max(self.longest_step_s, step_s)
        return step_s > self.longest_allowed_s

    def _value(self, metric: Metric, reading: Reading) -> Number | list[float] | Missing:
        value = evaluate(metric, reading.fields)
        first = metric.id not in self._seen
        self._seen.add(metric.id)
        if isinstance(value, Missing):
            self._baselines.pop(metric.id, None)
            return Missing(WARMUP) if first and metric.fields[0] in _LOADS else value
        if metric.id in self._rates and not isinstance(value, list):
            return self._rate(metric, value, reading)
        return value

    def _rate(self, metric: Metric, counter: Number, reading: Reading) -> Number | list[float] | Missing:
        stamp = reading.fields.get(GAUGE_TIME) if reading.ticks is None else reading.ticks
        baseline = self._baselines.pop(metric.id, None)
        if stamp is None or isinstance(stamp, list) or not abs(stamp) < _LATEST_STAMP:
            return Missing("undated")
        self._baselines[metric.id] = (counter, stamp)
        if baseline is None:
            return Missing(WARMUP)
        rise, elapsed = counter - baseline[0], stamp - baseline[1]
        if rise < 0:
            return Missing(COUNTER_RESET)
        if elapsed <= 0:
            return Missing("time-repeated")
        elapsed_s = elapsed if reading.ticks is None else self._clock.seconds(int(elapsed))
        return within_bounds(metric, rise / elapsed_s)

    def _doubt_shuffled_columns(self, values: dict[str, MetricValue], reasons: dict[str, str]) -> None:
        """The system row has no column to check its order by. One impossible page count condemns it all."""
        if any(m.rule is Rule.PAGES and reasons.get(m.id) == IMPLAUSIBLE for m in self._metrics):
            self._baselines.clear()
            for metric in self._metrics:
                if metric.id in values and metric.rule in (Rule.PAGES, Rule.RATE):
                    values[metric.id], reasons[metric.id] = None, COLUMNS_MISMATCH

    def _doubt_still_counters(
        self, reading: Reading, values: dict[str, MetricValue], reasons: dict[str, str]
    ) -> None:
        """Some phones' totals stay frozen or zero, so no rise is a zero only once they are known to move."""
        rose, was_frozen = any(values.values()), self._frozen
        self._moved = (self._moved or rose) and COUNTER_RESET not in reasons.values()
        self._frozen = not rose and not reasons and (not self._moved or bool(reading.fields.get(GAUGE_DELTA)))
        # A total that thaws catches up on all that it missed, which is no one second's traffic.
        if self._frozen or (was_frozen and rose):
            _withhold(values, reasons, "counter-frozen")

    def _doubt_wall_clock(
        self, reading: Reading, time: int, values: dict[str, MetricValue], reasons: dict[str, str]
    ) -> None:
        """The gauge dates its samples by the wall clock, which can be stepped."""
        stamp, time_s = reading.fields.get(GAUGE_TIME), self._clock.seconds(time)
        last, self._dated = self._dated, (stamp, time_s) if isinstance(stamp, int | float) else None
        if last and self._dated and any(value is not None for value in values.values()):
            elapsed_s = time_s - last[1]
            if not abs(self._dated[0] - last[0] - elapsed_s) <= _CLOCKS_AGREE_SHARE * elapsed_s:
                _withhold(values, reasons, "clocks-disagree")


def _withhold(values: dict[str, MetricValue], reasons: dict[str, str], reason: str) -> None:
    for metric_id in values:
        values[metric_id] = None
        reasons.setdefault(metric_id, reason)


def planned_readings(plan: CapturePlan, clock: Clock) -> dict[Source, Readings]:
    read = {metric.source for metric in METRICS if metric.fields} & plan.sources()
    return {source: Readings(source, plan.metrics(source), clock) for source in Source if source in read}
