"""What a virtual iPhone is to play: the scenario file's keys, and its reader."""

import hashlib
import re
import struct
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from perfowl.chaos.scenario_faults import Fault as Fault
from perfowl.chaos.scenario_faults import FaultKind as FaultKind
from perfowl.chaos.scenario_values import (
    Amount,
    Callback,
    Count,
    CpuPercent,
    Hertz,
    Megabytes,
    Milliseconds,
    Name,
    Signed,
    Table,
    Ticks,
    TimebasePart,
    Word,
)
from perfowl.chaos.scenario_values import Duration as Duration
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import InputError
from perfowl.protocol.toml_files import read_bounded, read_toml

BUILT_IN = Path(__file__).with_name("scenarios")
LARGEST_FILE_BYTES = 16 << 20
LARGEST_CAPTURE_BYTES = 24 << 20


class Device(Table, frozen=True):
    udid: Word = ""
    model: Word = "iPhone15,2"
    name: Name = "Virtual iPhone"
    cpu_count: Annotated[int, Meta(ge=1, le=64)] = 6
    page_size: Literal[4096, 16384, 65536] = 16384
    processes: Annotated[int, Meta(ge=8, le=5000)] = 60
    cpu_percent: CpuPercent = 42.0
    gpu_percent: Annotated[int, Meta(ge=0, le=100)] = 27
    attached: bool = True
    trusted: bool = True
    locked: bool = False
    wifi_only: bool = False
    developer_mode: bool = True
    developer_image: bool = True


class Clocks(Table, frozen=True):
    absolute_ticks: Ticks = 3_600_000_000_000
    continuous_ticks: Ticks | None = None
    unix_time: Annotated[float, Meta(ge=1e9, le=1e10)] | None = None


class Display(Table, frozen=True):
    refresh_hz: Hertz = 60.0
    fps: Annotated[float, Meta(ge=0.1, le=1000)] | None = None
    janks_per_minute: Annotated[float, Meta(ge=0, le=600)] = 0.0
    frame_times_ms: tuple[Milliseconds, ...] | None = None
    frames_after_ns: Duration | None = None


class App(Table, frozen=True):
    bundle_id: Word = "com.example.aviary"
    name: Name = "Aviary"
    executable: Name = "Aviary"
    version: Name = "1.0"
    running: bool = False
    pid: Annotated[int, Meta(ge=2, le=99_999)] | None = None
    memory_mb: Amount = 200.0
    memory_noise_mb: Amount = 0.0
    leak_mb_per_hour: Signed = 0.0
    cpu_percent: CpuPercent = 35.0
    cpu_noise_percent: CpuPercent = 0.0
    threads: Count = 18
    disk_read_kb_per_s: Amount = 96.0
    disk_write_kb_per_s: Amount = 24.0
    recv_kb_per_s: Amount = 48.0
    send_kb_per_s: Amount = 6.0
    missing_row_rate: Annotated[float, Meta(ge=0, le=1)] = 1 / 30


class Battery(Table, frozen=True):
    level_percent: Annotated[int, Meta(ge=0, le=100)] = 82
    temperature_c: Annotated[float, Meta(ge=-40, le=100)] = 31.5
    voltage_mv: Annotated[int, Meta(ge=1000, le=20_000)] = 4120
    discharge_ma: Count = 450
    charge_ma: Count = 900
    external_power: bool = False
    system_load: bool = True
    refresh_ns: Duration = Duration(20 * SECOND_NS)


class Launch(Table, frozen=True):
    system_interface_init_ms: Milliseconds = 31.25
    static_runtime_init_ms: Milliseconds = 14.5
    uikit_init_ms: Milliseconds = 35.75
    scene_creation_ms: Milliseconds = 4.0
    will_finish_launching_ms: Milliseconds = 2.25
    did_finish_launching_ms: Milliseconds = 100.5
    scene_will_connect_ms: Milliseconds = 12.125
    scene_will_enter_foreground_ms: Milliseconds = 1.5
    initial_frame_rendering_ms: Milliseconds = 21.875
    noise_percent: Annotated[float, Meta(ge=0, le=90)] = 0.0
    absent: tuple[Callback, ...] = ()


class Signposts(Table, frozen=True):
    foreign_per_second: Annotated[float, Meta(ge=0, le=100_000)] = 20.0
    reset_depth: Annotated[int, Meta(ge=64, le=1_000_000)] = 5000


class Screenshots(Table, frozen=True):
    width: Annotated[int, Meta(ge=64, le=4096)] = 590
    height: Annotated[int, Meta(ge=64, le=4096)] = 1278
    size_mb: Megabytes = 0.0
    delay_ns: Duration = Duration(SECOND_NS // 20)
    changes: bool = True


class Replay(Table, frozen=True):
    channel: Literal["activity-trace", "core-profile", "sysmontap", "process-list", "screenshot"]
    file: Annotated[str, Meta(pattern=r"\A[^\x00]+\Z")]

    def payload(self) -> bytes:
        """The file's bytes, less the framing if it is one DTX message."""
        content = read_bounded(Path(self.file), LARGEST_CAPTURE_BYTES)
        if not content.startswith(b"\x79\x5b\x3d\x1f"):
            return content
        try:
            count, size = struct.unpack_from("<HI", content, 10)
            # The first of several fragments is a header alone.
            offset, body = (32 if count > 1 else 0), bytearray()
            for _ in range(max(1, count - 1)):
                (length,) = struct.unpack_from("<I", content, offset + 12)
                body += content[offset + 32 : offset + 32 + length]
                offset += 32 + length
            kind, aux_size = struct.unpack_from("<B3xI", body)
        except struct.error:
            raise ValueError("its DTX message is cut short") from None
        if len(body) != size or offset != len(content):
            raise ValueError("it is not exactly one whole DTX message")
        if kind == 7:
            raise ValueError("its DTX message is compressed, and only the decompressed payload can be played")
        return bytes(body[16 + aux_size :])


class Scenario(Table, frozen=True):
    ios: str = "17.5"
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 1
    speed: Annotated[float, Meta(ge=0.001, le=1000)] = 1.0
    timebase: tuple[TimebasePart, TimebasePart] = (125, 3)
    device: Device = Device()
    clock: Clocks = Clocks()
    display: Display = Display()
    app: App = App()
    battery: Battery = Battery()
    launch: Launch = Launch()
    signposts: Signposts = Signposts()
    screenshots: Screenshots = Screenshots()
    faults: tuple[Fault, ...] = msgspec.field(default=(), name="fault")
    replays: tuple[Replay, ...] = msgspec.field(default=(), name="replay")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9]{2}(\.[0-9]{1,2}){0,2}", self.ios) or self.ios_version < (15,):
            raise ValueError(f'`ios` is {self.ios!r}, not a version from 15.0 on such as "17.5"')
        if not 0.1 <= self.timebase[0] / self.timebase[1] <= 10_000:
            raise ValueError("`timebase` must give a tick of 0.1 to 10,000 ns, as [125, 3] does")
        if (self.clock.continuous_ticks or 2**63) < self.clock.absolute_ticks:
            raise ValueError("`clock.continuous_ticks` cannot be less than `clock.absolute_ticks`")
        if self.battery.refresh_ns < SECOND_NS // 1000:
            raise ValueError("`battery.refresh` must be at least 1ms")
        if not self.device.udid:
            udid = "00008120-" + hashlib.sha256(b"%d" % self.seed).hexdigest()[:16].upper()
            msgspec.structs.force_setattr(self, "device", msgspec.structs.replace(self.device, udid=udid))

    @property
    def ios_version(self) -> tuple[int, ...]:
        """At least the major and the minor number."""
        numbers = tuple(int(part) for part in self.ios.split("."))
        return numbers if len(numbers) > 1 else (*numbers, 0)

    @property
    def needs_tunneld(self) -> bool:
        return (17,) <= self.ios_version < (17, 4)


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_scenario(name_or_path: str) -> Scenario:
    """Read a built-in scenario by its name, or a TOML file."""
    names = built_in_names()
    path = BUILT_IN / f"{name_or_path}.toml" if name_or_path in names else Path(name_or_path)

    def refuse(cause: object, remedy: str) -> InputError:
        return InputError("bad-scenario", f"The scenario {name_or_path} cannot be played: {cause}; {remedy}.")

    unreadable = f"name a TOML file or a built-in scenario ({', '.join(names)})"
    scenario = read_toml(path, Scenario, refuse, unreadable=unreadable, limit_bytes=LARGEST_FILE_BYTES)
    replays = []
    for index, written in enumerate(scenario.replays):
        replay = Replay(written.channel, str(path.absolute().parent / written.file))
        try:
            replay.payload()
        except ValueError as error:
            cause = f"`replay[{index}].file` is {replay.file}, and {error}"
            raise refuse(cause, "name a capture, relative to the scenario file") from None
        replays.append(replay)
    return msgspec.structs.replace(scenario, replays=tuple(replays))
