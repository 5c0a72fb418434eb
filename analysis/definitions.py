"""Every statistic of a report's summary: its id, its unit and how it is computed."""

from perfowl.analysis.statistics.frame_definitions import FRAME_STATISTICS
from perfowl.protocol.metric import Metric, Rule
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import StatisticDefinition
from perfowl.protocol.sources import Source

FRAME_TIME = "ios.frame.time"
APP_CPU = "ios.process.cpu.per_core"
TOTAL_CPU = "ios.device.cpu.total"
FOOTPRINT = "ios.process.memory.footprint"
GRAPHICS_FPS = "ios.graphics.fps"
CPU_LEVELS = (60, 80)
STARTUP_IDS = tuple(metric.id for metric in METRICS if metric.source is Source.STARTUP)

_OF_READINGS = [
    ("cpu.app.avg", "%", f"mean of `{APP_CPU}`"),
    *((f"cpu.app.le_{level}", "%", f"share of `{APP_CPU}` at or under {level}") for level in CPU_LEVELS),
    ("cpu.total.avg", "%", f"mean of `{TOTAL_CPU}`"),
    ("memory.avg", "MiB", f"mean of `{FOOTPRINT}`"),
    ("memory.peak", "MiB", f"largest sample of `{FOOTPRINT}`"),
    ("memory.growth_per_hour", "MiB/h", "the footprint's trend within a process lifetime, with its interval"),
    ("network.kb_per_s", "KiB/s", "mean of send plus receive, paired by time; the app's, else the phone's"),
    ("network.kb_per_10min", "KiB", "`network.kb_per_s` times 600"),
    ("power.avg", "mW", "mean of `ios.battery.power`"),
    ("power.system.avg", "mW", "mean of `ios.battery.system_power`, which works on a cable"),
    ("graphics.fps.avg", "1/s", f"mean of `{GRAPHICS_FPS}`"),
    ("graphics.fps.median", "1/s", f"median of `{GRAPHICS_FPS}`"),
    *((m.id.removeprefix("ios."), m.unit, m.formula) for m in METRICS if m.source is Source.STARTUP),
    ("app.crashes", "count", "incidents of kind `crash` or `watchdog`"),
    ("app.jetsams", "count", "incidents of kind `jetsam`"),
]

STATISTICS = (*FRAME_STATISTICS, *(StatisticDefinition(*row) for row in _OF_READINGS))

_UNCONFIRMED = "PerfDog's {} by name; its formula is not confirmed"
_UNPAUSED = "Can exceed PerfDog's {}; compare with `perfdog.{}`"

# How a statistic relates to PerfDog's and Xcode's figures. A launch statistic relates as its metric does.
PEERS = {
    "fps.avg": "PerfDog's Avg(FPS)",
    "fps.var": "PerfDog's Var(FPS)",
    "fps.std": "PerfDog's Std(FPS)",
    "fps.min": "PerfDog's Min(FPS)",
    **{f"fps.ge_{level}": f"PerfDog's FPS>={level}" for level in (18, 25)},
    "fps.drop_per_hour": "PerfDog's Drop(FPS)",
    "fps.median": _UNCONFIRMED.format("Median(FPS)"),
    "fps.med_range": _UNCONFIRMED.format("MedRange(FPS)"),
    "fps.one_percent_low": _UNCONFIRMED.format("1%Low(FPS)"),
    "frame.time.avg": "PerfDog's Avg(FTime)",
    "frame.time.var": "PerfDog's Var(FTime)",
    "frame.time.std": "PerfDog's Std(FTime)",
    "frame.time.ge_100ms": "PerfDog's FTime>=100ms",
    "frame.time.delta_per_hour": "PerfDog's Delta(FTime)",
    "frame.smooth": "Shares only its name with PerfDog's Smooth",
    "frame.tiny_jank": _UNCONFIRMED.format("TinyJank"),
    "frame.tiny_jank_per_10min": _UNCONFIRMED.format("TinyJank(/10min)"),
    **{
        f"{family}.{name}": text.format(theirs, name)
        for family, text in (("frame", _UNPAUSED), ("perfdog", "PerfDog's {}"))
        for name, theirs in (
            ("jank", "Jank"),
            ("jank_per_10min", "Jank(/10min)"),
            ("big_jank", "BigJank"),
            ("big_jank_per_10min", "BigJank(/10min)"),
            ("stutter", "Stutter"),
        )
    },
    "cpu.app.avg": "PerfDog's Avg(AppCPU); Xcode's CPU gauge over the number of cores",
    **{f"cpu.app.le_{level}": f"PerfDog's AppCPU<={level}%" for level in CPU_LEVELS},
    "cpu.total.avg": "PerfDog's Avg(TotalCPU)",
    "memory.avg": "PerfDog's Avg(Memory); the mean of the quantity behind Xcode's Memory gauge",
    "memory.peak": "PerfDog's Peak(Memory); a spike between two samples is not seen",
    "network.kb_per_s": "PerfDog's (Recv+Send)[KB/s]",
    "network.kb_per_10min": "PerfDog's (Recv+Send)[KB/10min]",
    "power.avg": "PerfDog's Avg(Power)",
    "graphics.fps.avg": "The mean of the Core Animation FPS instrument",
    "graphics.fps.median": "The median of the Core Animation FPS instrument",
    **{m.id.removeprefix("ios."): m.peers for m in METRICS if m.source is Source.STARTUP and m.peers},
}


def counts_events(metric: Metric) -> bool:
    return metric.rule is Rule.EVENTS or (metric.source is Source.DISPLAY and metric.unit == "count")
