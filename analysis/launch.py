"""Kernel records to the launch phases of one process.

A launched app is not in the trace's thread map, so threads are attributed from the records of their creation.
Every process is followed alike, and the app's pid only selects among them. That is why the result does not
depend on when the pid becomes known.
"""

import struct
from collections.abc import Iterator
from operator import itemgetter, sub

import msgspec
import numpy as np
from numpy.typing import NDArray

from perfowl.analysis.kernel import view_records
from perfowl.analysis.launch_phases import (
    DYLD_START,
    MARKERS_BY_ID,
    TABLE_HASH,
    TABLE_VERSION,
    Marker,
    Phase,
    PhaseResult,
    PhaseTimer,
    Reason,
)

__all__ = ["LaunchDecoder", "MappingAudit", "Phase", "PhaseResult", "Reason"]

# Past either limit a new thread is not followed, which counts as a loss.
MAX_PROCESSES = 8192
MAX_LIVE_THREADS = 65_536
AUDIT_RECORDS = 65_536
AUDIT_UNKNOWN_IDS = 64

_NEW_THREAD = 0x07000004
_EXEC = 0x07000008
_THREAD_ENDED = 0x0700000C
_EVENTS_LOST = 0x07020008

# An id is followed if the entries for its two halves share a bit. Each subclass has a bit of its own.
_FOLLOWED = (_NEW_THREAD, _EXEC, _THREAD_ENDED, _EVENTS_LOST, *MARKERS_BY_ID)
_SUBCLASS_BITS = np.zeros(1 << 16, np.uint8)
_CODE_BITS = np.zeros(1 << 16, np.uint8)
for _bit, _subclass in enumerate(sorted({debug_id >> 16 for debug_id in _FOLLOWED})):
    _SUBCLASS_BITS[_subclass] = 1 << _bit
    _CODE_BITS[[debug_id & 0xFFFF for debug_id in _FOLLOWED if debug_id >> 16 == _subclass]] |= 1 << _bit
_TRACE_CLASS = 0x07
_RECORD_FIELDS = struct.Struct("<6QI12x")


class MappingAudit(msgspec.Struct, frozen=True):
    """How well the id table fits the trace, over the first `budget` records of the table's subclasses.

    `attributed` counts phase markers on the app's threads and `unattributed` those on any other thread.
    `unknown` counts the app's records whose id is not in the table; `unknown_ids` has the commonest, each
    with its count. `cut_short` says that the trace went on past the budget.
    """

    attributed: int
    unattributed: int
    unknown: int
    unknown_ids: tuple[tuple[int, int], ...]
    budget: int
    cut_short: bool
    table_version: int
    table_hash: str


class _Process:
    """One life of a pid. `timer` belongs to its latest image, and is None until it starts one."""

    def __init__(self, unique_id: int) -> None:
        self.unique_id = unique_id
        self.timer: PhaseTimer | None = None
        self.superseded = False
        self.exec_missed = False
        self.losses_at_exec = 0
        self.losses_applied = 0
        # For the audit: the positions in the stream at which it gained or lost a thread.
        self.handovers: list[tuple[int, int, bool]] = []

    def tenures(self, now: int) -> Iterator[tuple[int, int, int]]:
        """Each thread with the positions between which it belonged here."""
        since: dict[int, int] = {}
        for position, thread, gained in self.handovers:
            if gained:
                since[thread] = position
            else:
                yield thread, since.pop(thread), position
        yield from ((thread, position, now) for thread, position in since.items())

    def start_image(self, losses: int, *, exec_missed: bool, followed: bool) -> None:
        """Unless the image is `followed` from its start, an earlier loss may be why markers are missing."""
        if self.timer is not None and self.timer.reached_uikit:
            # An app cannot exec, so this is some later launch.
            self.current_timer(losses).stop()
            return
        self.timer, self.exec_missed = PhaseTimer(), exec_missed
        self.losses_at_exec = losses
        self.losses_applied = losses if followed else 0

    def current_timer(self, losses: int) -> PhaseTimer:
        """The timer, told of any loss since it was last used."""
        timer = self.timer or PhaseTimer()
        if losses != self.losses_applied:
            self.losses_applied = losses
            timer.lose_events()
        return timer


class LaunchDecoder:
    """Takes whole records in stream order and gives the phases of the bound process at any moment.

    A pid runs dyld twice, first as xpcproxy, and the launch is timed from its last exec. So until `settled`,
    the two dyld phases may be xpcproxy's, and the next exec takes them back.
    """

    def __init__(self) -> None:
        self._pid: int | None = None
        self._lives: dict[int, list[_Process]] = {}
        self._process_count = 0
        self._owners: dict[int, _Process] = {}
        self._losses = 0
        # Only records of the table's subclasses have a position. The audit keeps their threads and ids.
        self._position = 0
        self._audited_threads: list[NDArray[np.uint64]] = []
        self._audited_ids: list[NDArray[np.uint32]] = []
        self._audited_markers = 0

    def bind(self, pid: int) -> None:
        """Name the launched process, before or after its records."""
        self._pid = pid

    def note_loss(self) -> None:
        """Records were dropped between those fed so far and the next."""
        self._losses += 1

    def feed(self, records: bytes) -> None:
        view = view_records(records)
        debug_ids = view["debug_id"].copy()
        subclass_bits = _SUBCLASS_BITS.take(debug_ids >> 16)
        rows = (subclass_bits != 0).nonzero()[0]
        debug_ids = debug_ids.take(rows)
        if (room := AUDIT_RECORDS - self._position) > 0 and len(rows):
            self._audited_threads.append(view["thread_id"][rows[:room]])
            self._audited_ids.append(debug_ids[:room])
        followed = (subclass_bits.take(rows) & _CODE_BITS.take(debug_ids & 0xFFFF) != 0).nonzero()[0]
        self._follow((followed + self._position).tolist(), view.take(rows.take(followed)).tobytes())
        self._position += len(rows)

    @property
    def settled(self) -> bool:
        """The process has reached UIKit, so no value that it has now will change."""
        return self._timer().reached_uikit

    @property
    def complete(self) -> bool:
        """The first frame has ended."""
        return self._timer().complete

    def phases(self) -> dict[Phase, PhaseResult]:
        """All nine phases and the total."""
        app, certain = self._app()
        trusted = app is not None and certain and not app.exec_missed and app.losses_at_exec == self._losses
        timer = self._timer()
        return {phase: timer.result(phase, trusted) for phase in Phase}

    def audit(self) -> MappingAudit:
        attributed, unknown = 0, []
        for debug_id, count in self._count_ids(self._app()[0]):
            if debug_id in MARKERS_BY_ID:
                attributed += count
            elif debug_id >> 24 != _TRACE_CLASS:
                unknown.append((debug_id, count))
        unknown.sort(key=itemgetter(1), reverse=True)
        return MappingAudit(
            attributed=attributed,
            unattributed=self._audited_markers - attributed,
            unknown=sum(map(itemgetter(1), unknown)),
            unknown_ids=tuple(unknown[:AUDIT_UNKNOWN_IDS]),
            budget=AUDIT_RECORDS,
            cut_short=self._position > AUDIT_RECORDS,
            table_version=TABLE_VERSION,
            table_hash=TABLE_HASH,
        )

    def _count_ids(self, app: _Process | None) -> list[tuple[int, int]]:
        """Each id among the audited records of the app's threads with its count, in order of id."""
        if app is None or not app.handovers:
            return []
        threads, debug_ids = np.concatenate(self._audited_threads), np.concatenate(self._audited_ids)
        tenures = app.tenures(self._position)
        ids = np.concatenate(
            [debug_ids[start:end].compress(threads[start:end] == thread) for thread, start, end in tenures]
        )
        if not len(ids):
            return []
        ids.sort()
        lasts = [*(ids[1:] != ids[:-1]).nonzero()[0].tolist(), len(ids) - 1]
        return list(zip(ids.take(lasts).tolist(), map(sub, lasts, [-1, *lasts]), strict=True))

    def _follow(self, positions: list[int], records: bytes) -> None:
        for position, (ticks, first, second, third, fourth, thread, debug_id) in zip(
            positions, _RECORD_FIELDS.iter_unpack(records), strict=True
        ):
            if debug_id == _NEW_THREAD:
                self._hand_over(position, first, self._process(second, fourth, exec_copy=third != 0))
            elif debug_id == _THREAD_ENDED:
                self._hand_over(position, first, None)
            elif debug_id == _EXEC:
                if lives := self._lives.get(first):
                    on_own_thread = self._owners.get(thread) is lives[-1]
                    lives[-1].start_image(self._losses, exec_missed=False, followed=on_own_thread)
            elif debug_id == _EVENTS_LOST:
                self.note_loss()
            else:
                self._audited_markers += position < AUDIT_RECORDS
                if (process := self._owners.get(thread)) and not process.superseded:
                    marker = MARKERS_BY_ID[debug_id]
                    if marker.argument is None or marker.argument == first:
                        self._mark(process, marker, ticks)

    def _mark(self, process: _Process, marker: Marker, ticks: int) -> None:
        if process.timer is None or (marker is DYLD_START and process.current_timer(self._losses).past_dyld):
            process.start_image(self._losses, exec_missed=True, followed=marker is DYLD_START)
        process.current_timer(self._losses).mark(marker, ticks)

    def _process(self, pid: int, unique_id: int, *, exec_copy: bool) -> _Process | None:
        lives = self._lives.get(pid)
        # The thread that an exec makes goes on with the same life, whatever unique id it carries.
        if lives and (exec_copy or lives[-1].unique_id == unique_id):
            lives[-1].unique_id = unique_id
            return lives[-1]
        if self._process_count == MAX_PROCESSES:
            self.note_loss()
            return None
        if lives:
            lives[-1].superseded = True
        self._process_count += 1
        process = _Process(unique_id)
        self._lives.setdefault(pid, []).append(process)
        return process

    def _hand_over(self, position: int, thread: int, process: _Process | None) -> None:
        if self._owners.get(thread) is process:
            return
        audited = position < AUDIT_RECORDS
        if (previous := self._owners.pop(thread, None)) and audited:
            previous.handovers.append((position, thread, False))
        if process is None:
            return
        if len(self._owners) == MAX_LIVE_THREADS:
            self.note_loss()
            return
        self._owners[thread] = process
        if audited:
            process.handovers.append((position, thread, True))

    def _app(self) -> tuple[_Process | None, bool]:
        """The life of the bound pid that is the app, and whether that choice is beyond doubt."""
        lives = self._lives.get(self._pid, []) if self._pid is not None else []
        started = [(life, life.timer) for life in lives if life.timer is not None]
        apps = [(life, timer) for life, timer in started if timer.reached_uikit]
        if not started:
            return (lives[-1] if lives else None), False
        app, timer = (apps or started)[0]
        return app, len(apps or started) == 1 or timer.complete

    def _timer(self) -> PhaseTimer:
        app, _ = self._app()
        if app is not None and app.timer is not None:
            return app.current_timer(self._losses)
        unstarted = PhaseTimer()
        if self._losses:
            unstarted.lose_events()
        return unstarted
