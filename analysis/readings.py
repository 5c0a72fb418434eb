"""One source's readings to samples. Keeps the baselines of its counters, and clears them at every gap."""

from collections import Counter
from typing import NamedTuple

from perfowl.analysis.clock import Clock
from perfowl.analysis.formulas import IMPLAUSIBLE, WARMUP, Missing, Number, evaluate
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.metric import Metric, Rule
from perfowl.protocol.records import COLUMNS_MISMATCH, GAUGE_DELTA, GAUGE_TIME, ROW_ABSENT, Entry, Reading
from perfowl.protocol.report import MetricValue
from perfowl.protocol.sources import Source

COUNTER_RESET = "counter-reset"

# The phone leaves a live process out of a sample now and then. Its counters still run, so a few such
# samples in a row are nulls inside a window, not the end of it.
_ABSENCES_IN_WINDOW = 3
# Readings further apart than this have a gap between them.
_LONGEST_STEP_S = {Source.BATTERY: 90, Source.CRASH_REPORTS: 60, Source.LIFECYCLE: 60}
_USUAL_LONGEST_STEP_S = 10


class Provenance(NamedTuple):
    epoch: int
    source_sequence: int


class Sample(NamedTuple):
    values: dict[str, MetricValue]
    reasons: dict[str, str]
    provenance: Provenance
    new_window: bool = False
    # Nulls here leave their windows open.
    tolerated: bool = False
    after_gap: bool = False


class Readings:
    def __init__(self, source: Source, metrics: list[Metric], clock: Clock) -> None:
        self.source = source
        self._metrics = [metric for metric in metrics if metric.fields]
        self._clock = clock
        self._lineage: tuple[int, int, int | None] | None = None
        self._last_ns: float | None = None
        self._absences = 0
        self._baselines: dict[str, tuple[Number, float | int]] = {}
        self._moved = False
        self._seen: set[str] = set()
        self.count = 0
        self.longest_step_s = 0.0
        self.longest_allowed_s = _LONGEST_STEP_S.get(source, _USUAL_LONGEST_STEP_S)
        self.nulls: Counter[str] = Counter()

    def interrupt(self) -> None:
        """Something was lost here."""
        self._lineage = None

    def take(self, entry: Entry, reading: Reading) -> Sample:
        provenance = Provenance(entry.epoch, entry.source_sequence)
        gap = self._after_gap(reading)
        lineage = (entry.epoch, self._clock.era, reading.process)
        new_window = gap or lineage != self._lineage
        self._lineage = lineage
        self._absences = self._absences + 1 if reading.missing == ROW_ABSENT else 0
        tolerated = 0 < self._absences <= _ABSENCES_IN_WINDOW
        if new_window or (reading.missing and not tolerated):
            self._baselines.clear()
        if new_window:
            self._seen.clear()
            self._moved = False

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
        elif self.source is Source.SYSMON_SYSTEM:
            self._doubt_shuffled_columns(values, reasons)
        self.count += 1
        self.nulls.update(reasons.values())
        return Sample(values, reasons, provenance, new_window, tolerated, gap)

    def _after_gap(self, reading: Reading) -> bool:
        now_ns = reading.host_ns if reading.ticks is None else self._clock.seconds(reading.ticks) * SECOND_NS
        last_ns, self._last_ns = self._last_ns, now_ns
        if last_ns is None or self._lineage is None:
            return False
        step_s = (now_ns - last_ns) / SECOND_NS
        self.longest_step_s = max(self.longest_step_s, step_s)
        return step_s > self.longest_allowed_s

    def _value(self, metric: Metric, reading: Reading) -> Number | list[float] | Missing:
        value = evaluate(metric, reading.fields)
        first = metric.id not in self._seen
        self._seen.add(metric.id)
        if isinstance(value, Missing):
            self._baselines.pop(metric.id, None)
            # A load is a share of the time since the sample before, so the first one has none.
            is_load = metric.fields[0] in ("cpuUsage", "CPU_TotalLoad", "PerCPUUsage")
            return Missing(WARMUP) if first and is_load else value
        if metric.rule is Rule.RATE and not isinstance(value, list):
            return self._rate(metric.id, value, reading)
        return value

    def _rate(self, metric_id: str, counter: Number, reading: Reading) -> float | Missing:
        stamp = reading.fields.get(GAUGE_TIME) if reading.ticks is None else reading.ticks
        baseline = self._baselines.pop(metric_id, None)
        if not isinstance(stamp, int | float):
            return Missing("undated")
        self._baselines[metric_id] = (counter, stamp)
        if baseline is None:
            return Missing(WARMUP)
        rise, elapsed = counter - baseline[0], stamp - baseline[1]
        if rise < 0:
            return Missing(COUNTER_RESET)
        if elapsed <= 0:
            return Missing("time-repeated")
        return rise / (elapsed if reading.ticks is None else self._clock.seconds(int(elapsed)))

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
        if any(values.values()):
            self._moved = True
        elif not self._moved or reading.fields.get(GAUGE_DELTA):
            for metric_id in values.keys() - reasons.keys():
                values[metric_id] = None
            reasons.update({key: reasons.get(key, "counter-frozen") for key in values})
