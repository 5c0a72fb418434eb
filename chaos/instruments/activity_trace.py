"""activitytracetap: frame signposts among everyone else's. The predicate and the target pid are ignored."""

import math
from types import MappingProxyType

import msgspec

from perfowl.chaos.instruments.channel import SERVICES
from perfowl.chaos.instruments.frame_signposts import SENDER, SUBSYSTEM, FrameSignposts
from perfowl.chaos.instruments.framing import Kind
from perfowl.chaos.instruments.signpost_words import SignpostWriter, Site
from perfowl.chaos.instruments.tap import PeriodMs, Tap, status_message
from perfowl.chaos.phone.display import Frame
from perfowl.chaos.phone.phone import FOREIGN_TEXTS
from perfowl.chaos.phone.processes import FOREIGN_MARK
from perfowl.chaos.scenario import Fault, FaultKind

_TIME_MAPPING = 0x90000005
_LOSS = 0x88000064
_LARGEST_MESSAGE_BYTES = 1 << 20


class Config(msgspec.Struct, frozen=True):
    """With neither flag, only logs are sent."""

    only_signposts: bool = msgspec.field(default=False, name="onlySignposts")
    signposts_and_logs: bool = msgspec.field(default=False, name="signpostsAndLogs")
    flush_ms: PeriodMs = msgspec.field(default=500, name="ur")


class ActivityTrace(Tap[Config]):
    IDENTIFIER = SERVICES + "activitytracetap"
    NAME = "activity-trace"
    config_type = Config

    def begin(self, config: Config) -> None:
        phone, scenario = self.phone, self.phone.scenario
        self.control("DTActivityTraceTapMessage", k=0)
        self.push(Kind.OBJECT, self.captured_controls.get("DTTapStatusMessage") or self._time_mapping())
        self.flush_every(config.flush_ms)
        if self.captured_data:
            self.send_captured_data()
            return

        self._writer = SignpostWriter(
            with_process_path=scenario.ios_version >= (17,), reset_depth=scenario.signposts.reset_depth
        )
        self.push(Kind.DATA, self._writer.take())
        signposts = config.only_signposts or config.signposts_and_logs
        self._foreign = [
            (site, event)
            for site, event in self._foreign_sites()
            if (signposts if site.name else not config.only_signposts)
        ]
        self._start_ticks, self._foreign_count, self._resets = self.clock.now, 0, 0
        self._frames: dict[str, list[Frame]] = {}
        if signposts:
            server = phone.processes.system["backboardd"]
            self._shape = FrameSignposts(self._writer, scenario.ios_version, server, self.clock.continuous)
            self.running.callback(phone.display.watch(self._write_frames))
            for feed in (phone.fault_began, phone.fault_ended):
                self.running.callback(feed.listen(self._flush_around_loss))
            self.running.callback(phone.count_signpost_tap, -1)
            phone.count_signpost_tap(+1)

    def heart_ticks(self) -> int:
        return self.clock.now + self.clock.continuous_offset

    def flush(self) -> bool:
        if self.captured_data:
            return False
        self.phone.display.catch_up()
        self._write_foreign(self.clock.now)
        batches, self._frames = self._frames, {}
        self._note_truth(batches)
        words = self._writer.take()
        start = 0
        while start < len(words):
            end = _inside_a_value(words, start + min(len(words) // 4 * 2, _LARGEST_MESSAGE_BYTES))
            self.push(Kind.DATA, words[start:end])
            start = end
        if lost := batches.get("frames-lost"):
            self.status(
                _LOSS, f"{len(lost)} log/signpost messages lost due to high rates in live mode recording."
            )
        return bool(words)

    def _flush_around_loss(self, fault: Fault) -> None:
        """This puts the notice where the gap is."""
        if fault.kind is FaultKind.SIGNPOST_LOSS:
            self.flush()

    def _write_frames(self, frames: list[Frame]) -> None:
        if self.withholds_rows():
            self._frames.setdefault("frames-withheld", []).extend(frames)
            return
        if self.conditions.get(FaultKind.SIGNPOST_LOSS):
            self._frames.setdefault("frames-lost", []).extend(frames)
            return
        schema_fault = self.conditions.variant(FaultKind.SIGNPOST_SCHEMA)
        twice = self.conditions.get(FaultKind.DUPLICATE_FRAMES)
        self._frames.setdefault("frames-unreadable" if schema_fault else "frames", []).extend(frames)
        for frame in frames:
            self._write_foreign(frame.present_ticks)
            self._shape.write(frame, frame.late, schema_fault)
            if twice:
                self._shape.write(frame, False, schema_fault)

    def _write_foreign(self, until_ticks: int) -> None:
        clock, rate = self.clock, self.phone.scenario.signposts.foreign_per_second
        due = math.floor(clock.seconds(until_ticks - self._start_ticks) * rate)
        if self._foreign_count < due and self.withholds_rows():
            self._foreign_count = due
        while self._foreign_count < due:
            count = self._foreign_count = self._foreign_count + 1
            ticks = clock.continuous(self._start_ticks + int(count / rate * clock.ticks_per_second))
            site, event = self._foreign[count % len(self._foreign)]
            arguments = FOREIGN_TEXTS[count // len(self._foreign) % len(FOREIGN_TEXTS)], count, count / 8
            # Each comes from a new thread, which deepens the stack towards the next reset.
            self._writer.write(site, event, ticks, 0x1000000 + count, count, arguments)

    def _foreign_sites(self) -> list[tuple[Site, str]]:
        """Three of these each share two of a frame's subsystem, category and name."""
        path = f"/usr/libexec/{FOREIGN_MARK}Sync"
        text = f"{FOREIGN_MARK} sent %{{public, name=text}}s, item %{{name=item}}llu, in %f ms"
        sites = [
            ("org.bystander.sync", "Upload", f"{FOREIGN_MARK}Upload", "Begin"),
            ("org.bystander.sync", "Upload", None, "Default"),
            ("org.bystander.sync", "IOMFBServer", "FrameLifetime", "Event"),
            (SUBSYSTEM, "Transaction", "FrameLifetime", "Event"),
            (SUBSYSTEM, "IOMFBServer", "DisplayPower", "Event"),
        ]
        return [
            (
                Site(29, path, SENDER if subsystem == SUBSYSTEM else path, subsystem, category, name, text),
                event,
            )
            for subsystem, category, name, event in sites
        ]

    def _note_truth(self, batches: dict[str, list[Frame]]) -> None:
        if not self.phone.truth.enabled:
            return
        continuous = self.clock.continuous
        for kind, frames in batches.items():
            rows = [
                (
                    f.display,
                    continuous(f.present_ticks),
                    continuous(f.previous_ticks),
                    f.refresh_ticks,
                    f.late,
                )
                for f in frames
            ]
            self.note(kind, frames=rows)
        if self._writer.resets > self._resets:
            self._resets = self._writer.resets
            self.note("stream-reset", total=self._resets)

    def _time_mapping(self) -> bytes:
        now, (numer, denom) = self.clock.now, self.phone.scenario.timebase
        readings = {
            "MachContinuousTime": now + self.clock.continuous_offset,
            "MachAbsoluteTime": now,
            "MachTimebaseDenominator": denom,
            "TimeIntervalSince1970": self.clock.unix(now),
            "MachTimebaseNumerator": numer,
        }
        info = {f"DTActivityTraceTapDevice{name}Key": value for name, value in readings.items()}
        return status_message(_TIME_MAPPING, now, "Time Mapping", info=MappingProxyType(info))


def _inside_a_value(words: bytes, offset: int) -> int:
    """The first place from `offset` that follows a word with more of its value to come, or the end."""
    while offset < len(words) and words[offset - 1] >> 6 != 0b10:
        offset += 2
    return min(offset, len(words))
