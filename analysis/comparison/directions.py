"""Which statistics are compared unless others are asked for, and which way each is worse."""

from perfowl.analysis.definitions import STARTUP_IDS
from perfowl.protocol.verdicts import Direction

LAUNCH_PHASES = tuple(metric_id.removeprefix("ios.") for metric_id in STARTUP_IDS)
# Of a launch series only: 100% for a launch in which the app died.
LAUNCH_DEATHS = "startup.died"

# A comparison cannot pass while it cannot judge one of these that some run has.
ESSENTIAL = ("fps.avg", "frame.time.p95", "cpu.app.avg", "memory.peak", "startup.total", "app.crashes")

# Every statistic costs the others some power, so those that restate another are left out, as are counts
# that grow with the length of a run.
USUAL = (
    *("fps.avg", "fps.min", "fps.one_percent_low", "fps.drop_per_hour"),
    *("frame.time.p50", "frame.time.p95", "frame.time.p99", "frame.time.max"),
    *("frame.jank_per_10min", "frame.big_jank_per_10min", "frame.stutter"),
    *("cpu.app.avg", "cpu.total.avg", "ios.gpu.device_utilization.mean"),
    *("memory.avg", "memory.peak", "memory.growth_per_hour"),
    *("ios.process.threads.mean", "ios.process.mach_ports.mean", "ios.process.wakeups.mean"),
    *("ios.process.disk.write_rate.mean", "network.kb_per_s"),
    *("ios.energy.total.mean", "power.avg", "power.system.avg"),
    *LAUNCH_PHASES,
    *("app.crashes", "app.jetsams"),
)

# The first prefix that fits holds. Of all the rest, more is worse.
_BY_PREFIX = {
    **dict.fromkeys(("fps.var", "fps.std", "fps.drop_per_hour"), Direction.HIGHER),
    **dict.fromkeys(("fps.idle_seconds", "display.", "ios.display."), Direction.NEITHER),
    **dict.fromkeys(("ios.battery.level", "ios.battery.voltage", "ios.battery.charging"), Direction.NEITHER),
    **dict.fromkeys(("fps.", "graphics.", "ios.foreground.fps", "ios.graphics.fps"), Direction.LOWER),
    # A discharging current is negative.
    **dict.fromkeys(("cpu.app.le_", "ios.device.memory.free", "ios.battery.current"), Direction.LOWER),
}


def worse_direction(name: str) -> Direction:
    if name.endswith(".count"):
        return Direction.NEITHER
    return next((way for prefix, way in _BY_PREFIX.items() if name.startswith(prefix)), Direction.HIGHER)
