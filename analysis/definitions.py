"""Every statistic of a report's summary: its id, its unit and how it is computed."""

from perfowl.analysis.statistics.frame_definitions import FRAME_STATISTICS
from perfowl.protocol.metric import Metric, Rule
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import StatisticDefinition
from perfowl.protocol.sources import Source

FRAME_TIME = "ios.frame.time"
APP_STATE = "ios.app.state"
APP_CPU = "ios.process.cpu.per_core"
TOTAL_CPU = "ios.device.cpu.total"
FOOTPRINT = "ios.process.memory.footprint"
GRAPHICS_FPS = "ios.graphics.fps"
CPU_LEVELS = (60, 80)
STARTUP_IDS = tuple(metric.id for metric in METRICS if metric.source is Source.STARTUP)

_OF_READINGS = [
    ("cpu.app.avg", "%", f"mean of `{APP_CPU}`"),
    *((f"cpu.app.le_{level}", "%", f"share of its samples at or under {level}") for level in CPU_LEVELS),
    ("cpu.total.avg", "%", f"mean of `{TOTAL_CPU}`"),
    ("memory.avg", "MiB", f"mean of `{FOOTPRINT}`"),
    ("memory.peak", "MiB", "its largest sample"),
    ("memory.growth_per_hour", "MiB/h", "the footprint's trend within a process lifetime, with its interval"),
    ("network.kb_per_s", "KiB/s", "mean of send plus receive, paired by time; the app's, else the phone's"),
    ("network.kb_per_10min", "KiB", "that times 600"),
    ("power.avg", "mW", "mean of `ios.battery.power`"),
    ("power.system.avg", "mW", "mean of `ios.battery.system_power`, which works on a cable"),
    ("graphics.fps.avg", "1/s", f"mean of `{GRAPHICS_FPS}`"),
    ("graphics.fps.median", "1/s", "its median"),
    *((m.id.removeprefix("ios."), m.unit, m.formula) for m in METRICS if m.source is Source.STARTUP),
    ("app.crashes", "count", "incidents of kind `crash` or `watchdog`"),
    ("app.jetsams", "count", "incidents of kind `jetsam`"),
]

STATISTICS = (*FRAME_STATISTICS, *(StatisticDefinition(*row) for row in _OF_READINGS))


def counts_events(metric: Metric) -> bool:
    return metric.rule is Rule.EVENTS or (metric.source is Source.DISPLAY and metric.unit == "count")
