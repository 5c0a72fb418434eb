"""The newest value of each metric, committed or not, for snapshots. Nothing here reaches the report."""

from collections import deque

from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context
from perfowl.analysis.readings import Arrival, planned_readings
from perfowl.analysis.streams import STATE_UNKNOWN
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import AppState
from perfowl.protocol.registry import APP_STATE
from perfowl.protocol.report import Latest, MetricValue, Quality
from perfowl.protocol.sources import Source

# Readings are worked out only when a snapshot asks, and only this many of the newest.
_KEPT_READINGS = 64
_MISSING, _VALID = Quality.MISSING, Quality.VALID


def latest(value: MetricValue, reason: str | None) -> Latest:
    return Latest(None, _MISSING, reason) if value is None else Latest(value, _VALID)


_SILENT = latest(None, "source-silent")
_STATES = {
    state: latest(None if state is AppState.UNKNOWN else state.value, STATE_UNKNOWN) for state in AppState
}


class LiveReadings:
    def __init__(self, plan: CapturePlan, clock: Clock, context: Context) -> None:
        self._clock = clock
        self._context = context
        self._readings = planned_readings(plan, clock)
        self._unread = {source: deque[Arrival](maxlen=_KEPT_READINGS) for source in self._readings}
        self._shown: dict[Source, dict[str, Latest]] = {source: {} for source in self._readings}
        self._heard_ns: dict[Source, int] = {}

    def add(self, arrival: Arrival, received_ns: int) -> None:
        self._unread[arrival.reading.source].append(arrival)
        self._heard_ns[arrival.reading.source] = received_ns

    def show(self, now_ns: int) -> dict[str, Latest]:
        result = {APP_STATE: _STATES[self._context.latest.state]}
        for source, heard_ns in self._heard_ns.items():
            shown = self._catch_up(source)
            silent = now_ns - heard_ns > self._readings[source].longest_allowed_s * SECOND_NS
            result |= dict.fromkeys(shown, _SILENT) if silent else shown
        return result

    def _catch_up(self, source: Source) -> dict[str, Latest]:
        clock, unread, shown = self._clock, self._unread[source], self._shown[source]
        while unread:
            reading = unread[0].reading
            time, era = clock.date(reading.host_ns, reading.ticks), clock.era(reading.host_ns)
            sample = self._readings[source].take(unread.popleft(), time, era)
            # The rows of one sysmontap sample each hold some of its values.
            for metric_id, value in sample.values.items():
                shown[metric_id] = latest(value, sample.reasons.get(metric_id))
        return shown
