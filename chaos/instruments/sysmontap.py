"""sysmontap: a row for the system and a row for all processes, each period. A `pids` filter is ignored."""

from collections.abc import Mapping
from typing import Annotated

import msgspec

from perfowl.chaos.instruments.archive import Fixed, archive_like_before
from perfowl.chaos.instruments.channel import SERVICES
from perfowl.chaos.instruments.framing import Kind
from perfowl.chaos.instruments.tap import FAILED, PeriodMs, Tap
from perfowl.chaos.phone.processes import Process
from perfowl.chaos.phone.usage import Value
from perfowl.chaos.scenario import FaultKind

_ALWAYS, _NAMES, _PROCESSES, _SYSTEM, _CPU = 1, 2, 4, 8, 32
_FIRST_ROW_NS = 120_000_000
_SHORTEST_PERIOD_NS = 1_000_000
# A phone finishes its two rows at different moments, so a tap that flushes this often a period gets them apart.
_FLUSHES_THAT_PART_ROWS = 10
_COLUMNS_UNTIL_KILLED = 20
# These need an earlier row to differ from, so a process's first row has nulls.
_RATES = ("cpuUsage", "powerScore")
_COUNTERS = ("ctxSwitch", "intWakeups", "platIdleWakeups", "faults", "vmPageIns")

Row = dict[str, object]


class Config(msgspec.Struct, frozen=True):
    process_columns: list[str] = msgspec.field(default_factory=list, name="procAttrs")
    system_columns: list[str] = msgspec.field(default_factory=list, name="sysAttrs")
    cpu: bool = msgspec.field(default=False, name="cpuUsage")
    period_ns: Annotated[float, msgspec.Meta(ge=0, le=1e14)] = msgspec.field(
        default=1e9, name="sampleInterval"
    )
    flush_ms: PeriodMs = msgspec.field(default=1000, name="ur")


class Sysmontap(Tap[Config]):
    IDENTIFIER = SERVICES + "sysmontap"
    NAME = "sysmontap"
    config_type = Config

    def begin(self, config: Config) -> None:
        self._wanted = config
        self._rows: list[Row] = []
        if problem := self._problem(config):
            self.status(FAILED, problem)
            return
        self.control("DTSysmonTapMessage", k=0, tv=65536)
        self._kill_if_too_wide(config)
        self.send_captured_data()
        if self.captured_data or self.connection.sysmon_stopped:
            self.flush_every(config.flush_ms)
            return
        self._samples = 0
        self._period_ticks = self.clock.ticks(ns=max(_SHORTEST_PERIOD_NS, int(config.period_ns)))
        self._process_start = self._system_start = self.clock.now
        self._seen: set[Process] = set()
        self._alive: set[Process] = set()
        self._idle_rows: dict[tuple[Process, object], Fixed] = {}
        self._process_columns, self._system_columns = config.process_columns, config.system_columns
        if self.conditions.variant(FaultKind.COLUMN_ORDER) == "labelled":
            self._process_columns = _rotated(self._process_columns)
            self._system_columns = _rotated(self._system_columns)
        self.running.callback(self.clock.after(_FIRST_ROW_NS, self._first_sample).cancel)
        # Once stopped, sampling does not start again on this connection.
        self.running.callback(setattr, self.connection, "sysmon_stopped", True)

    def flush(self) -> bool:
        rows, self._rows = self._rows, []
        if self._wanted.flush_ms * 1e6 * _FLUSHES_THAT_PART_ROWS <= self._wanted.period_ns:
            for row in rows:
                self.push(Kind.DATA, archive_like_before([row]))
        elif rows:
            self.push(Kind.DATA, archive_like_before(rows))
        return bool(rows)

    def _problem(self, config: Config) -> str | None:
        usage = self.phone.usage
        unknown = {*config.process_columns} - {*usage.process_values(self.phone.processes.system["launchd"])}
        unknown |= {*config.system_columns} - {*usage.system_values()}
        if unknown:
            return f"Unrecognized attributes: {', '.join(sorted(unknown))}"
        if config.process_columns and "pid" not in config.process_columns:
            return "The process attributes must include pid"
        return None

    def _kill_if_too_wide(self, config: Config) -> None:
        for fault in self.conditions.all(FaultKind.INSTRUMENTS_KILLED):
            limit = _COLUMNS_UNTIL_KILLED if fault.count is None else fault.count
            if fault.variant == "columns" and len(config.process_columns) > limit:
                self.note_struck(fault)
                self.clock.after(0, lambda: self.phone.instruments_killed.tell("killed"))

    def _first_sample(self) -> None:
        self._sample()
        self.flush()
        self.every(self._period_ticks, self._sample)
        self.flush_every(self._wanted.flush_ms)

    def _sample(self) -> None:
        if self.withholds_rows():
            self.note("sysmon-withheld", period_ticks=self._period_ticks)
            self._process_start = self._system_start = self.clock.now
            return
        truth: Row = {"app": None, "app_row_sent": False, "system": None, "cores": None, "cpu_junk": False}
        rows = [self._process_row(truth)] if self._process_columns else []
        # The first message has the processes alone. After it, the two rows come in either order.
        if self._samples and (self._system_columns or self._wanted.cpu):
            rows.insert(self._samples % 3 == 0, self._system_row(truth))
        self.note("sysmon", period_ticks=self._period_ticks, **truth)
        self._rows += [row | self.unknown_fields() for row in rows]
        self._samples += 1

    def _process_row(self, truth: Row) -> Row:
        running, subject = self.phone.processes.running, self.phone.processes.of_subject()
        types = self.conditions.variant(FaultKind.NUMBER_TYPES)
        as_floats = types == "float" and self._samples % 2 == 1
        mislabelled = self.conditions.variant(FaultKind.COLUMN_ORDER) == "mislabelled"
        idle_rows: dict[tuple[Process, object], Fixed] = {}
        entries: dict[float, object] = {}
        for pid, process in running.items():
            key, first = float(pid) if as_floats else pid, process not in self._seen
            if process is not subject:
                form = process, (first, as_floats, mislabelled)
                entries[key] = idle_rows[form] = self._idle_rows.get(form) or Fixed(
                    self._cells(self._values(process), self._process_columns)
                )
                self._seen.add(process)
                continue
            values = truth["app"] = self._values(process)
            if not self._row_goes_missing():
                if types == "negative" and self._samples % 3 == 2:
                    values = values | dict.fromkeys(_COUNTERS, -82)
                entries[key] = self._cells(values, self._process_columns)
                truth["app_row_sent"] = True
                self._seen.add(process)
        self._idle_rows = idle_rows

        row = self._stamp(_PROCESSES, self._process_start) | {"Processes": entries}
        self._process_start = self.clock.now
        if not self._samples:
            row |= {"Type": _ALWAYS | _NAMES | _PROCESSES, "ProcessesAttributes": self._process_columns}
        alive = set(running.values())
        if dead := self._alive - alive:
            row["DeadProcesses"] = sorted(process.pid for process in dead)
        self._alive, self._seen = alive, self._seen & alive
        return row

    def _system_row(self, truth: Row) -> Row:
        first, bits, row = self._samples == 1, 0, Row()
        if self._system_columns:
            values = truth["system"] = self.phone.usage.system_values()
            bits, row["System"] = _SYSTEM, self._cells(values, self._system_columns)
            if first:
                bits, row["SystemAttributes"] = bits | _NAMES, self._system_columns
        if self._wanted.cpu:
            cores = truth["cores"] = self.phone.usage.core_percents()
            truth["cpu_junk"] = first
            sent = [100.0] * len(cores) if first else cores
            bits |= _CPU
            row |= {
                "CPUCount": len(cores),
                "EnabledCPUs": len(cores) - (self._samples % 5 == 0 and len(cores) > 1),
                "PerCPUUsage": [_load(percent) for percent in reversed(sent)],
                "SystemCPUUsage": _load(sum(sent)),
            }
        row |= self._stamp(bits, self._system_start)
        self._system_start = self.clock.now
        return row

    def _row_goes_missing(self) -> bool:
        rate = self.phone.scenario.app.missing_row_rate
        by_chance = self.clock.dice("missing row", self._samples).random() < rate
        return by_chance or bool(self.conditions.get(FaultKind.MISSING_ROW))

    def _values(self, process: Process) -> dict[str, Value]:
        values = self.phone.usage.process_values(process)
        return values if process in self._seen else values | dict.fromkeys(_RATES)

    def _cells(self, values: Mapping[str, Value], columns: list[str]) -> list[Value]:
        if self.conditions.variant(FaultKind.COLUMN_ORDER) == "mislabelled":
            columns = _rotated(columns)
        cells = [values[name] for name in columns]
        if self.conditions.variant(FaultKind.NUMBER_TYPES) == "float":
            wanted = float if self._samples % 2 else int
            cells = [wanted(c) if isinstance(c, int | float) and wanted(c) == c else c for c in cells]
        return cells

    def _stamp(self, bits: int, start_ticks: int) -> Row:
        return {"Type": _ALWAYS | bits, "StartMachAbsTime": start_ticks, "EndMachAbsTime": self.clock.now}


def _load(percent: float) -> dict[str, float]:
    return {"CPU_NiceLoad": 0.0, "CPU_SystemLoad": -1.0, "CPU_TotalLoad": percent, "CPU_UserLoad": -1.0}


def _rotated(columns: list[str]) -> list[str]:
    return columns[1:] + columns[:1]
