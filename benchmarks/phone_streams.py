"""Streams as the virtual iPhone sends them. Its encoders share nothing with those that the decoders were tuned on."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from perfowl.actors.activity_trace.actor import CONFIG as SIGNPOST_CONFIG
from perfowl.analysis.kernel import LAUNCH_FILTER
from perfowl.chaos.scenario import BUILT_IN
from tests.chaos.instruments.client import fault, run

_BUSY = (BUILT_IN / "busy.toml").read_text()


class Stream(msgspec.Struct, frozen=True):
    """A tap's data messages while the app was launched and ran."""

    pid: int
    messages: list[bytes]


def signposts(cache: Path, ios: str, seconds: int) -> Stream:
    toml = f'ios = "{ios}"\nspeed = 20\n{_BUSY}'
    return _cached(
        cache, f"signposts-{ios}-{seconds}", lambda: _tap(toml, "activitytracetap", SIGNPOST_CONFIG, seconds)
    )


def sysmontap(cache: Path, processes: int, columns: list[str]) -> Stream:
    toml = f"speed = 5\ndevice.processes = {processes}\napp.missing_row_rate = 0"
    config = {"ur": 1000, "sampleInterval": 10**9, "cpuUsage": True, "procAttrs": columns}
    return _cached(cache, f"sysmontap-{processes}-{len(columns)}", lambda: _tap(toml, "sysmontap", config, 4))


def kernel_trace(cache: Path, flood_mb: int) -> Stream:
    """About that much of other processes' records around the launch, without the stackshot."""
    toml = _BUSY + fault("kernel-flood", mb_per_s=flood_mb)
    config = {"tc": [{"tk": 3, "uuid": "U", "kdf2": set(LAUNCH_FILTER)}], "ur": 100}
    stream = _cached(cache, f"kernel-{flood_mb}", lambda: _tap(toml, "coreprofilesessiontap", config, 1))
    return Stream(stream.pid, stream.messages[1:])


def _tap(toml: str, channel: str, config: dict[str, object], seconds: int) -> Stream:
    async def story(client) -> Stream:
        tap = await client.tap(channel, config)
        pid = await client.launch()
        await client.play(seconds)
        return Stream(pid, [push for push in await tap.stop_tap() if isinstance(push, bytes)])

    with tempfile.TemporaryDirectory() as folder:
        return run(Path(folder), toml, story)[1]


def _cached(cache: Path, name: str, play: Callable[[], Stream]) -> Stream:
    """Where a stream begins depends on the host's pace, so it is kept, and its hash with it."""
    path = cache / "streams" / f"{name}.msgpack"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(msgspec.msgpack.encode(play()))
        unfinished.replace(path)
    return msgspec.msgpack.decode(path.read_bytes(), type=Stream)
