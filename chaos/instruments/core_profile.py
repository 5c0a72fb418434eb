"""coreprofilesessiontap: the kernel trace. Only one session on a phone can hold it."""

import msgspec

from perfowl.chaos.instruments import kernel_records as kernel
from perfowl.chaos.instruments.channel import SERVICES
from perfowl.chaos.instruments.framing import Kind
from perfowl.chaos.instruments.kernel_filler import RECORD_BYTES, Filler
from perfowl.chaos.instruments.kernel_records import Record
from perfowl.chaos.instruments.tap import FAILED, PeriodMs, Tap, control_message
from perfowl.chaos.phone.display import MAIN_DISPLAY, Frame
from perfowl.chaos.phone.launcher import Launch
from perfowl.chaos.phone.processes import Process
from perfowl.chaos.scenario import Fault, FaultKind

_BUSY = (
    "Failed to start the recording: _lockKPerf: could not lock kperf. Likely another session just started."
)
_SHORTEST_FLUSH_MS = 200
_TRACE_CLASS = 0x07
_DEFAULT_LOSS_NS = 10_000_000
# A full buffer is sent without waiting for the period. This is in host time, as the flood's rate is.
_FLOOD_FLUSH_S = 0.03


class Trigger(msgspec.Struct, frozen=True):
    debug_ids: list[int] = msgspec.field(default_factory=list, name="kdf2")
    uuid: str = ""


class Config(msgspec.Struct, frozen=True):
    triggers: list[Trigger] = msgspec.field(default_factory=list, name="tc")
    flush_ms: PeriodMs = msgspec.field(default=3000, name="ur")


class CoreProfile(Tap[Config]):
    IDENTIFIER = SERVICES + "coreprofilesessiontap"
    NAME = "core-profile"
    config_type = Config

    def begin(self, config: Config) -> None:
        phone = self.phone
        self._pending: list[tuple[Record, Process | None]] = []
        self._captured_records: list[bytes] = []
        self._losses: list[range] = []
        self._filler: Filler | None = None
        self._flushed_ticks, self._filler_owed = self.clock.now, 0.0
        self._subclasses = {debug_id >> 16 & 0xFFFF for t in config.triggers for debug_id in t.debug_ids}
        self.control(
            "DTKTraceTapMessage", k=0, tc=len(config.triggers), cc=phone.scenario.device.cpu_count, tv=65536
        )
        if phone.kperf_locked or self.conditions.strikes(FaultKind.KPERF_BUSY, None):
            self.status(FAILED, _BUSY)
            self._say(k=7, sm={})
            return
        phone.kperf_locked = True
        self.running.callback(setattr, phone, "kperf_locked", False)
        self.push(Kind.DATA, kernel.stackshot(phone.processes.running.values()))
        self._say(k=1024)
        numbers = list(range(1, len(config.triggers) + 1))
        uuids = [trigger.uuid for trigger in config.triggers]
        self._say(k=7, sm={"triggerIDs": numbers, "triggerUUIDs": uuids, "actionIDs": numbers})
        self.flush_every(max(_SHORTEST_FLUSH_MS, config.flush_ms))
        if self.captured_data:
            self._begin_replay()
            return

        header = kernel.header_chunk(phone.processes.running.values(), round(self.clock.ticks_per_second))
        # A real trace opens with four records of no thread, stamped later than those that follow.
        later = self.clock.now + self.clock.ticks(ms=186)
        opening = [
            Record(later, debug_id, 0) for debug_id in (0x25000001, 0x25990000, 0x25990000, 0x25000002)
        ]
        self._send(header + b"".join(map(Record.encode, opening)))
        self.running.callback(phone.launcher.began.listen(self._trace_launch))
        self.running.callback(phone.fault_began.listen(self._begin_timed_loss))
        if self._admits(kernel.SWAP):
            self.running.callback(phone.display.watch(self._trace_frames))
        if phone.plans(FaultKind.KERNEL_FLOOD):
            threads = [p.main_thread for p in phone.processes.running.values() if p.pid and not p.app]
            self._filler = Filler(threads, self._admits)
            self.every(
                max(1, self.clock.ticks(seconds=_FLOOD_FLUSH_S * phone.scenario.speed)), self._flush_flood
            )

    def flush(self) -> bool:
        self.phone.display.catch_up()
        now = self.clock.now
        due = [
            record
            for record, owner in self._pending
            if record.ticks <= now
            and not (owner and owner.end_ticks is not None and owner.end_ticks < record.ticks)
            and not any(record.ticks in loss for loss in self._losses)
            and self._admits(record.debug_id)
        ]
        self._pending = [entry for entry in self._pending if entry[0].ticks > now]
        span, self._flushed_ticks = range(self._flushed_ticks + 1, now + 1), now
        if self.withholds_rows():
            return False
        due.sort(key=lambda record: record.ticks)
        if swaps := [record.ticks for record in due if record.debug_id == kernel.SWAP]:
            self.note("kernel-frames", frame_ticks=swaps)
        if self._filler and (count := self._filler_count(span)):
            self.note("kernel-filler", records=count)
            self._send(self._filler.mix(due, count, span))
            return True
        if due:
            self._send(b"".join(map(Record.encode, due)))
        return bool(due)

    def _flush_flood(self) -> None:
        if self.conditions.get(FaultKind.KERNEL_FLOOD):
            self.flush()
        else:
            self._flushed_ticks = self.clock.now

    def _filler_count(self, span: range) -> int:
        if not (flood := self.conditions.get(FaultKind.KERNEL_FLOOD)):
            return 0
        host_s = self.clock.seconds(len(span)) / self.phone.scenario.speed
        count, self._filler_owed = divmod(
            self._filler_owed + flood.mb_per_s * 2**20 * host_s / RECORD_BYTES, 1
        )
        return int(count)

    def _say(self, **plist: object) -> None:
        self.push(Kind.OBJECT, control_message("DTKTraceTapMessage", plist))

    def _send(self, chunk: bytes) -> None:
        self.push(Kind.DATA, chunk)
        self._say(k=6)

    def _admits(self, debug_id: int) -> bool:
        """The kernel's filter has one bit for a whole subclass, and always lets its own trace class by."""
        subclass = debug_id >> 16
        return subclass >> 8 == _TRACE_CLASS or bool({subclass, subclass | 0xFF, 0xFFFF} & self._subclasses)

    def _begin_replay(self) -> None:
        """A capture's header goes out now, and its records when the app is launched."""
        for header, records in map(kernel.split_header, self.captured_data):
            if header:
                self._send(header)
            if records:
                self._captured_records.append(records)

        def send_records(_: Launch) -> None:
            while self._captured_records and not self.withholds_rows():
                self._send(self._captured_records.pop(0))

        self.running.callback(self.phone.launcher.began.listen(send_records))

    def _trace_launch(self, launch: Launch) -> None:
        processes = self.phone.processes
        records = kernel.launch_records(launch, processes.system["launchd"].main_thread)
        self._pending += [(record, launch.process) for record in records]
        # SpringBoard draws meanwhile, and marks its frames as the app does.
        early = launch.end_ticks - launch.phase_ticks["initial_frame_rendering"] // 2
        self._pending.append(
            (Record(early, kernel.FRAME_END, processes.system["SpringBoard"].main_thread), None)
        )
        untimed = [fault for fault in self.conditions.all(FaultKind.KERNEL_LOSS) if fault.at_ns is None]
        if untimed and launch.process.app is processes.subject:
            end = next(r for r in records if r.debug_id == kernel.CALLBACKS["did_finish_launching"][1])
            self._lose(range(end.ticks, end.ticks + 1))

    def _trace_frames(self, frames: list[Frame]) -> None:
        thread = self.phone.processes.system["backboardd"].main_thread
        self._pending += [
            (Record(frame.present_ticks, kernel.SWAP, thread, kernel.numbers(frame.swap_id)), None)
            for frame in frames
            if frame.display == MAIN_DISPLAY
        ]

    def _begin_timed_loss(self, fault: Fault) -> None:
        if fault.kind is FaultKind.KERNEL_LOSS:
            length = self.clock.ticks(ns=fault.duration_ns or _DEFAULT_LOSS_NS)
            self._lose(range(self.clock.now, self.clock.now + length))

    def _lose(self, span: range) -> None:
        self.note("kernel-loss", from_ticks=span.start, to_ticks=span.stop)
        self._losses.append(span)
        self._pending.append((Record(span.stop, kernel.LOST_EVENTS, 0), None))
