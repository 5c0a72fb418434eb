"""Puts screenshots on the timeline, and counts them."""

from collections import Counter

from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context, Waiting
from perfowl.analysis.incidents import Incidents
from perfowl.analysis.ledger import Emit
from perfowl.protocol.derived import ScreenshotShown
from perfowl.protocol.records import ATTACHMENT_LOST, Screenshot, Stored
from perfowl.protocol.report import Screenshots


class Screens:
    def __init__(self, clock: Clock, context: Context, incidents: Incidents, emit: Emit) -> None:
        self._clock = clock
        self._incidents = incidents
        self._emit = emit
        self._waiting: Waiting[Screenshot] = Waiting(clock, context)
        self._shown: Stored | None = None
        self._counts: Counter[str] = Counter()
        self.arrived = 0

    def add(self, record: Screenshot) -> None:
        self._waiting.add(record, record.host_ns)
        self.arrived += record.incident is None and record.missing is None

    def advance(self) -> None:
        for time, shot in self._waiting.measured():
            self._counts["bytes"] += shot.stored.size if shot.stored else 0
            if shot.incident is not None:
                if shot.stored:
                    self._incidents.illustrate(shot.incident, time, shot.stored)
                continue
            if shot.stored or shot.missing == ATTACHMENT_LOST:
                self._shown = shot.stored
            missing = shot.missing or (None if self._shown else ATTACHMENT_LOST)
            self._counts["missing" if missing else "stored" if shot.stored else "unchanged"] += 1
            self._emit(ScreenshotShown(self._clock.seconds(time), None if missing else self._shown, missing))

    def report(self) -> Screenshots:
        counts = self._counts
        taken = counts["stored"] + counts["unchanged"]
        return Screenshots(taken, counts["stored"], counts["unchanged"], counts["missing"], counts["bytes"])
