"""The notes and the phone's conditions, put on the timeline."""

from perfowl.analysis.clock import Clock
from perfowl.analysis.context import Context, Waiting
from perfowl.analysis.ledger import Emit
from perfowl.protocol.derived import ConditionClosed, NoteShown
from perfowl.protocol.records import ConditionChanged, Noted
from perfowl.protocol.report import LISTED, ConditionSpan, Note


class Annotations:
    def __init__(self, clock: Clock, context: Context, emit: Emit) -> None:
        self._clock = clock
        self._context = context
        self._emit = emit
        self._waiting_notes: Waiting[Noted] = Waiting(clock, context)
        self._waiting_changes: Waiting[ConditionChanged] = Waiting(clock, context)
        self._condition: tuple[str, float] | None = None
        self.notes: list[Note] = []
        self.conditions: list[ConditionSpan] = []
        self.note_count = self.condition_count = 0

    def add(self, record: Noted | ConditionChanged) -> None:
        if isinstance(record, Noted):
            self._waiting_notes.add(record, record.host_ns)
        else:
            self._waiting_changes.add(record, record.host_ns)

    def advance(self) -> None:
        seconds, context = self._clock.seconds, self._context
        for time, noted in self._waiting_notes.release():
            note = Note(seconds(min(time, context.horizon)), noted.text)
            self._emit(NoteShown(note.time_s, note.text))
            self.note_count += 1
            if len(self.notes) < LISTED:
                self.notes.append(note)
        for time, change in self._waiting_changes.measured():
            self._change(seconds(time), change.condition)
        if context.final:
            self._change(seconds(context.horizon), None)

    def _change(self, time_s: float, condition: str | None) -> None:
        if self._condition:
            span = ConditionSpan(*self._condition, time_s)
            self._emit(ConditionClosed(time_s, span))
            self.condition_count += 1
            if len(self.conditions) < LISTED:
                self.conditions.append(span)
        self._condition = None if condition is None else (condition, time_s)
