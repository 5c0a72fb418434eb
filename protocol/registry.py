"""The one table of metrics. Plans, ledgers, device requests, docs and tests all derive from it."""

import hashlib
from functools import partial

import msgspec

from perfowl.protocol.metric import Grade, Metric, Rule, Scope
from perfowl.protocol.sources import Source

APP_STATE = "ios.app.state"

_ANY_SIZE = (0.0, 2.0**63)
_PERCENT = (0.0, 100.0)
_RAM = (0.0, 2.0**38)
_SCORE = (-1e6, 1e6)


def _metric(
    source: Source,
    scope: Scope,
    name: str,
    unit: str,
    grade: str,
    formula: str,
    *fields: str,
    rule: Rule | None = None,
    bounds: tuple[float, float] = _ANY_SIZE,
    version: int = 1,
    peers: str | None = None,
) -> Metric:
    """`grade` is the evidence letter, followed by `d` where the value is derived."""
    return Metric(
        id=f"ios.{name}",
        unit=unit,
        scope=scope,
        source=source,
        grade=Grade(grade[0]),
        derived=grade.endswith("d"),
        formula=formula.format(*(f"`{field}`" for field in fields)),
        formula_version=version,
        rule=rule or (Rule.AS_SENT if fields else Rule.ANALYSED),
        fields=fields,
        bounds=bounds,
        peers=peers,
    )


_display = partial(_metric, Source.DISPLAY, Scope.DISPLAY)
_graphics = partial(_metric, Source.GRAPHICS, Scope.DEVICE)
_process = partial(_metric, Source.SYSMON_PROCESS, Scope.PROCESS)
_system = partial(_metric, Source.SYSMON_SYSTEM, Scope.DEVICE)
_network = partial(_metric, Source.PROCESS_NETWORK, Scope.PROCESS, rule=Rule.RATE)
_energy = partial(_metric, Source.ENERGY, Scope.PROCESS, bounds=_SCORE)
_battery = partial(_metric, Source.BATTERY, Scope.DEVICE)
_startup = partial(_metric, Source.STARTUP, Scope.PROCESS)
_lifecycle = partial(_metric, Source.LIFECYCLE, Scope.PROCESS)
_reports = partial(_metric, Source.CRASH_REPORTS, Scope.PROCESS, rule=Rule.EVENTS)

_RATE = "rise of {} over the time between two readings"
_PAGES = "{} times the phone's page size"
_JANK = "intervals in each second that are over {} ms and over twice the mean of the three before"
_OPTIONAL = "the `{}` callback, if the app has it"
_GAUGE = "A part of Xcode's Energy Impact gauge"

# fmt: off
METRICS: tuple[Metric, ...] = (
    _display("foreground.fps", "1/s", "S", "frames presented in a second; never 1000 over an interval",
             peers="PerfDog's FPS"),
    _display("frame.time", "ms", "S", "time between the presentations of two chained frames",
             peers="PerfDog's FTime"),
    _display("frame.time.p95", "ms", "Sd", "nearest-rank P95 of the last 10 s of intervals; needs 5"),
    _display("display.refresh_rate", "Hz", "S", "one second over the newest frame's refresh interval"),
    _display("frame.pacing_jitter", "ms", "Sd", "P95 minus the median of the last 10 s of intervals"),
    _display("frame.tiny_jank", "count", "Sd", _JANK.format(42)),
    _display("frame.jank", "count", "Sd", _JANK.format(84),
             peers="PerfDog's Jank, without its pause after each jank; `perfdog.jank` has the pause"),
    _display("frame.big_jank", "count", "Sd", _JANK.format(125),
             peers="PerfDog's BigJank, without its pause after each jank; see `perfdog.big_jank`"),
    _display("frame.stutter", "%", "Sd",
             "length of the janks that end in a second, over that second; at most 100",
             peers="PerfDog's Stutter, without its pause after each jank; see `perfdog.stutter`"),
    _display("frame.stall", "count", "S", "frames in each second that the render server itself filed as late",
             peers="Related to the hitches that Instruments shows, but a count and not a time"),

    _graphics("graphics.fps", "1/s", "A", "{}, which the phone caps at 60", "CoreAnimationFramesPerSecond",
              bounds=(0, 1000), peers="The Core Animation FPS instrument"),
    _graphics("gpu.device_utilization", "%", "A", "{}", "Device Utilization %", bounds=_PERCENT,
              peers="PerfDog's GPU Device"),
    _graphics("gpu.renderer_utilization", "%", "A", "{}", "Renderer Utilization %", bounds=_PERCENT,
              peers="PerfDog's GPU Render"),
    _graphics("gpu.tiler_utilization", "%", "A", "{}", "Tiler Utilization %", bounds=_PERCENT,
              peers="PerfDog's GPU Tiler"),
    _graphics("gpu.memory.in_use", "B", "A", "{}", "In use system memory", bounds=_RAM),
    _graphics("gpu.memory.allocated", "B", "A", "{}", "Alloc system memory", bounds=_RAM),
    _graphics("gpu.recovery_count", "count", "A", "{}, the driver's running total", "recoveryCount"),

    _process("process.cpu.usage", "% of one core", "A", "{}; over 100 when several cores work", "cpuUsage",
             bounds=(0, 12_800), peers="The same scale as Xcode's CPU gauge"),
    _process("process.cpu.per_core", "%", "Ad", "{} over {}", "cpuUsage", "CPUCount", rule=Rule.OVER_CPUS,
             bounds=(0, 200), peers="PerfDog's AppCPU"),
    _process("process.memory.footprint", "B", "A", "{}, the size that jetsam judges", "physFootprint",
             bounds=_RAM, peers="PerfDog's Memory, and the quantity behind Xcode's Memory gauge"),
    _process("process.memory.resident", "B", "A", "{}", "memResidentSize", bounds=_RAM,
             peers="PerfDog's Real Memory"),
    _process("process.memory.virtual", "B", "A", "{}", "memVirtualSize", peers="PerfDog's Virtual Memory"),
    _process("process.memory.anonymous", "B", "A", "{}", "memAnon", bounds=_RAM),
    _process("process.memory.compressed", "B", "A", "{}", "memCompressed", bounds=_RAM),
    _process("process.threads", "count", "A", "{}", "threadCount", bounds=(0, 1e5)),
    _process("process.mach_ports", "count", "A", "{}", "machPortCount", bounds=(0, 1e7)),
    _process("process.context_switches", "1/s", "Ad", _RATE, "ctxSwitch", rule=Rule.RATE,
             peers="PerfDog's CSwitch"),
    _process("process.wakeups", "1/s", "Bd", _RATE, "intWakeups", rule=Rule.RATE, peers="PerfDog's Wakeups"),
    _process("process.idle_wakeups", "1/s", "Ad", _RATE, "platIdleWakeups", rule=Rule.RATE),
    _process("process.page_ins", "1/s", "Ad", _RATE, "vmPageIns", rule=Rule.RATE),
    _process("process.page_faults", "1/s", "Bd", _RATE, "faults", rule=Rule.RATE),
    _process("process.disk.read_rate", "B/s", "Ad", _RATE, "diskBytesRead", rule=Rule.RATE),
    _process("process.disk.write_rate", "B/s", "Ad", _RATE, "diskBytesWritten", rule=Rule.RATE),

    _system("device.cpu.total", "%", "Ad", "{} over {}", "CPU_TotalLoad", "CPUCount", rule=Rule.OVER_CPUS,
            bounds=(0, 100.001), peers="PerfDog's TotalCPU"),
    _system("device.cpu.core", "% per core", "A", "{}, put in core order; its statistics pool the cores",
            "PerCPUUsage", rule=Rule.EACH_CPU, bounds=(0, 100.001)),
    _system("device.memory.free", "B", "Ad", _PAGES, "vmFreeCount", rule=Rule.PAGES, bounds=_RAM),
    _system("device.memory.used", "B", "Ad", "{} less {}, times the phone's page size", "vmUsedCount",
            "vmExtPageCount", rule=Rule.PAGES, bounds=_RAM),
    _system("device.memory.wired", "B", "Ad", _PAGES, "vmWireCount", rule=Rule.PAGES, bounds=_RAM),
    _system("device.memory.compressed", "B", "Ad", _PAGES, "vmCompressorPageCount", rule=Rule.PAGES,
            bounds=_RAM),
    _system("device.disk.read_rate", "B/s", "Ad", _RATE, "diskBytesRead", rule=Rule.RATE),
    _system("device.disk.write_rate", "B/s", "Ad", _RATE, "diskBytesWritten", rule=Rule.RATE),
    _system("device.network.recv_rate", "B/s", "Ad", _RATE + "; may include the recorder's own tunnel",
            "netBytesIn", rule=Rule.RATE),
    _system("device.network.send_rate", "B/s", "Ad", _RATE + "; may include the recorder's own tunnel",
            "netBytesOut", rule=Rule.RATE),

    _network("process.network.recv_rate", "B/s", "Ad", _RATE, "net.rx.bytes",
             peers="Xcode's Network gauge; PerfDog's Recv"),
    _network("process.network.send_rate", "B/s", "Ad", _RATE, "net.tx.bytes",
             peers="Xcode's Network gauge; PerfDog's Send"),
    _network("process.network.recv_packets", "1/s", "Ad", _RATE, "net.rx.packets"),
    _network("process.network.send_packets", "1/s", "Ad", _RATE, "net.tx.packets"),

    _energy("energy.total", "cost", "A", "{} as sent: the parts less 10, so an idle app reads -10",
            "energy.cost", peers="Xcode's Energy Impact gauge; PerfDog's Energy"),
    _energy("energy.cpu", "cost", "A", "{}", "energy.cpu.cost", peers=_GAUGE),
    _energy("energy.gpu", "cost", "A", "{}", "energy.gpu.cost", peers=_GAUGE),
    _energy("energy.network", "cost", "A", "{}", "energy.networking.cost", peers=_GAUGE),
    _energy("energy.location", "cost", "A", "{}", "energy.location.cost", peers=_GAUGE),
    _energy("energy.display", "cost", "A", "{}, which some phones never send", "energy.display.cost",
            peers=_GAUGE),
    _energy("energy.overhead", "cost", "A", "{}", "energy.overhead", peers=_GAUGE),
    _metric(Source.ENERGY, Scope.DEVICE, "thermal.state", "level", "B",
            "{}; read as 0 nominal to 3 critical, though only 0 has been published",
            "energy.thermalstate.cost", bounds=(0, 100)),

    _battery("battery.level", "%", "B", "{}", "CurrentCapacity", bounds=_PERCENT),
    _battery("battery.temperature", "°C", "A",
             "{} over 100; some phones send 0, which is taken as no reading",
             "Temperature", rule=Rule.HUNDREDTHS, bounds=(-40, 100), peers="PerfDog's BTemp"),
    _battery("battery.voltage", "mV", "A", "{}", "Voltage", bounds=(1000, 20_000), peers="PerfDog's Voltage"),
    _battery("battery.current", "mA", "A", "{} with its sign; only without external power", "InstantAmperage",
             rule=Rule.DISCHARGE_CURRENT, bounds=(-20_000, 20_000), peers="PerfDog's Current"),
    _battery("battery.power", "mW", "Ad", "minus {} times {} over 1000; only without external power",
             "InstantAmperage", "Voltage", rule=Rule.DISCHARGE_POWER, bounds=(0, 1e5),
             peers="PerfDog's Power"),
    _battery("battery.frame_energy", "mJ/frame", "Sd",
             "battery power, from {} and {}, over the FPS of the next second to end; null at 0 FPS",
             "InstantAmperage", "Voltage", rule=Rule.DISCHARGE_POWER, bounds=(0, 1e5),
             peers="PerfDog's FPower"),
    _battery("battery.system_power", "mW", "B", "{}, which holds on a cable too; not every phone has it",
             "PowerTelemetryData.SystemLoad", bounds=(0, 1e5)),
    _battery("battery.charging", "flag", "B", "{}; a full phone on a cable is not charging", "IsCharging",
             bounds=(0, 1)),

    _startup("startup.system_interface_init", "ms", "A", "dyld's start after the last exec, to libSystem's"),
    _startup("startup.static_runtime_init", "ms", "A", "libSystem's start to the end of static initialisers"),
    _startup("startup.uikit_init", "ms", "A", "UIKit's initialisation"),
    _startup("startup.scene_creation", "ms", "A", "the gaps around the four callbacks, added up"),
    _startup("startup.will_finish_launching", "ms", "B", _OPTIONAL.format("willFinishLaunching")),
    _startup("startup.did_finish_launching", "ms", "A", "the `didFinishLaunching` callback"),
    _startup("startup.scene_will_connect", "ms", "B", _OPTIONAL.format("scene:willConnectToSession")),
    _startup("startup.scene_will_enter_foreground", "ms", "B", _OPTIONAL.format("sceneWillEnterForeground")),
    _startup("startup.initial_frame_rendering", "ms", "A",
             "the end of scene creation to the first frame's end"),
    _startup("startup.total", "ms", "A",
             "the first phase's start to the first frame's end; not a tenth phase",
             peers="The phases follow the App Launch template of Instruments, without process creation"),

    _lifecycle("app.state", "state", "A", "foreground, background, suspended or not-running"),
    _lifecycle("app.memory_warnings", "count", "B", "memory notifications for the app or the whole system",
               "memoryWarnings", rule=Rule.EVENTS),
    _lifecycle("app.exits", "count", "B", "ends of the app's process, for any reason", "exits",
               rule=Rule.EVENTS),

    _reports("app.crashes", "count", "B", "new crash reports of the app, watchdog kills included", "crashes"),
    _reports("app.jetsams", "count", "A", "new jetsam reports whose victim is the app", "jetsams"),
    _reports("app.resource_reports", "count", "A", "new reports of the app's wakeups, CPU use or disk writes",
             "resourceReports"),
)
# fmt: on

BY_ID = {metric.id: metric for metric in METRICS}

# Where on the phone each source's metrics come from.
CHANNELS = {
    Source.DISPLAY: "Core Animation's frame signposts, through the activity trace. One for each frame",
    Source.GRAPHICS: "The `graphics.opengl` channel of Instruments",
    Source.SYSMON_PROCESS: "The app's row in `sysmontap`, once a second",
    Source.SYSMON_SYSTEM: "The system rows of `sysmontap`, once a second",
    Source.PROCESS_NETWORK: "Xcode's NetworkStatistics gauge, polled once a second",
    Source.ENERGY: "Xcode's Energy gauge, polled once a second. A cost is a score with no physical unit",
    Source.BATTERY: "`IOPMPowerSource`, polled through the diagnostics relay",
    Source.STARTUP: "The kernel trace of a launch. A phase that was not seen from start to end is null",
    Source.LIFECYCLE: "The notification and process-control channels of Instruments",
    Source.CRASH_REPORTS: "The phone's folder of crash reports, polled while recording",
}


def contracts_hash() -> str:
    """Changes when what a metric means changes, and not when its description does."""
    contracts = [
        (m.id, m.unit, m.scope, m.source, m.formula_version, m.rule, m.fields, m.bounds) for m in METRICS
    ]
    return hashlib.sha256(msgspec.json.encode(contracts)).hexdigest()
