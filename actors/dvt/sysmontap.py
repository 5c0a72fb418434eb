"""`sysmontap`: the app's row of the process table, and the system's rows. No other process's row leaves here."""

import time
from typing import Any

from perfowl.actors.archives import ArchiveError, SysmonRow, read_sysmon_rows
from perfowl.actors.dvt.lifecycle import Lifecycle
from perfowl.actors.instruments import SILENCE_S, Tap, integer, number, tap_error
from perfowl.actors.source import Feed
from perfowl.protocol.control import AppProcess
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.plan import CapturePlan
from perfowl.protocol.records import (
    COLUMNS_MISMATCH,
    PAGE_SIZE,
    ROW_ABSENT,
    Failure,
    Field,
    Limitation,
    PreparationState,
    Reading,
)
from perfowl.protocol.sources import Source

CHANNEL = "sysmontap"

# These come in a block of their own, not as columns.
_CPU_BLOCK = ("CPUCount", "CPU_TotalLoad", "PerCPUUsage")
# A row is the app's while these stay what they were in its first, which must bear the app's name.
_IDENTITY = ("uniqueID", "startAbsTime")
_NOT_OFFERED = Failure("not-offered", "The phone's sysmontap does not offer a column that some metrics need.")


class Sysmontap:
    def __init__(
        self,
        plan: CapturePlan,
        offered: dict[Source, list[str]],
        lifecycle: Lifecycle,
        constants: dict[str, Field],
    ) -> None:
        """An unknown name fails the whole tap, so only columns that the phone offers are asked for."""
        self._lifecycle = lifecycle
        self._page_size, self._cpu_count = constants[PAGE_SIZE], constants["CPUCount"]
        self._wanted = {source: plan.fields(source) for source in offered}
        self._wants_loads = any(name in _CPU_BLOCK for name in self._wanted[Source.SYSMON_SYSTEM])
        self._columns = {s: [name for name in self._wanted[s] if name in offered[s]] for s in offered}
        self.limitations = [
            Limitation(source, PreparationState.UNSUPPORTED, _NOT_OFFERED, metric_ids)
            for source in offered
            if (
                metric_ids := tuple(
                    metric.id
                    for metric in plan.metrics(source)
                    if not set(metric.fields) <= {*offered[source], *_CPU_BLOCK}
                )
            )
        ]
        process_offer = offered[Source.SYSMON_PROCESS]
        identity = [name for name in _IDENTITY if name in process_offer][:1]
        checks = ["name", *identity] if "name" in process_offer else identity
        measured = self._columns[Source.SYSMON_PROCESS]
        self._asked = {
            Source.SYSMON_PROCESS: ["pid", *(checks if measured else ()), *measured],
            Source.SYSMON_SYSTEM: self._columns[Source.SYSMON_SYSTEM],
        }

    async def run(self, tap: Tap, feed: Feed) -> None:
        self._feed = feed
        self._names = dict(self._asked)
        self._identity: tuple[int, tuple[object, ...]] | None = None
        self._cpu_primed = False
        self._absences = 0
        await tap.start(
            {
                "bm": 0,
                "ur": 1000,
                "sampleInterval": SECOND_NS,
                "cpuUsage": True,
                "procAttrs": self._asked[Source.SYSMON_PROCESS],
                "sysAttrs": self._asked[Source.SYSMON_SYSTEM],
            }
        )
        self._sampled_ns = time.monotonic_ns()
        feed.started()
        await tap.read(self._on_data, self._on_control, feed.stopping)

    def _on_control(self, message: dict[str, Any]) -> None:
        if integer(message.get("status")):
            raise tap_error(CHANNEL, message)
        if time.monotonic_ns() - self._sampled_ns > SILENCE_S * SECOND_NS:
            raise PerfowlError(
                "silent", f"The phone's sysmontap sent heartbeats and no rows for {SILENCE_S} s."
            )

    def _on_data(self, data: bytes) -> None:
        self._sampled_ns, process = time.monotonic_ns(), self._lifecycle.process
        try:
            rows = read_sysmon_rows(data, process.pid if process else None, loads=self._wants_loads)
        except ArchiveError as error:
            raise PerfowlError("bad-stream", f"A sysmontap sample could not be read: {error}") from error
        for row in rows:
            self._cpu_count = row.cpu_count or self._cpu_count
            if row.process_attributes:
                self._names[Source.SYSMON_PROCESS] = list(row.process_attributes)
            if row.system_attributes:
                self._names[Source.SYSMON_SYSTEM] = list(row.system_attributes)
        for row in rows:
            if self._wanted[Source.SYSMON_SYSTEM]:
                self._read_system(row)
            if row.has_processes and self._columns[Source.SYSMON_PROCESS] and self._lifecycle.ever_followed:
                fields, missing = self._app_fields(row, process) if process else ({}, "app-not-running")
                self._send(Source.SYSMON_PROCESS, row, fields, process.number if process else None, missing)

    def _app_fields(self, row: SysmonRow, process: AppProcess) -> tuple[dict[str, Field], str | None]:
        if row.process is None:
            self._absences += 1
            # One absence is usual for a live process.
            if row.dead or self._absences == 2:
                self._lifecycle.doubt()
            return {}, "app-not-running" if row.dead else ROW_ABSENT
        names, self._absences = self._names[Source.SYSMON_PROCESS], 0
        named = dict(zip(names, row.process, strict=False))
        name = named.get("name", self._lifecycle.app.executable)
        if (
            len(names) != len(row.process)
            or integer(named.get("pid")) != process.pid
            or not isinstance(name, str)
        ):
            return {}, COLUMNS_MISMATCH
        identity = (process.number, tuple(named.get(column) for column in _IDENTITY))
        # The kernel keeps only the beginning of a long name.
        has_name = bool(name) and self._lifecycle.app.executable.startswith(name.rstrip("\ufffd"))
        if has_name and (self._identity is None or self._identity[0] != process.number):
            self._identity = identity
        if identity != self._identity or not has_name:
            self._lifecycle.doubt()
            return {}, "pid-reused"
        fields: dict[str, Field] = {
            name: number(named.get(name)) for name in self._columns[Source.SYSMON_PROCESS]
        }
        return fields | {"CPUCount": self._cpu_count}, None

    def _read_system(self, row: SysmonRow) -> None:
        fields: dict[str, Field] = {}
        columns = self._columns[Source.SYSMON_SYSTEM]
        if row.system is not None and columns:
            names = self._names[Source.SYSMON_SYSTEM]
            if len(names) != len(row.system):
                self._send(Source.SYSMON_SYSTEM, row, {}, None, COLUMNS_MISMATCH)
                return
            named = dict(zip(names, row.system, strict=True))
            fields = {name: number(named.get(name)) for name in columns} | {PAGE_SIZE: self._page_size}
        if row.cpu_total is not None or row.cpu_cores is not None:
            cores = [float(load) for core in row.cpu_cores or () if (load := number(core)) is not None]
            whole = self._cpu_primed and len(cores) == len(row.cpu_cores or ())
            # A tap's first load covers no known time, and is often 0 or 100.
            fields["CPU_TotalLoad"] = number(row.cpu_total) if self._cpu_primed else None
            fields["PerCPUUsage"] = cores if whole else None
            fields["CPUCount"] = self._cpu_count
            self._cpu_primed = True
        if fields:
            self._send(Source.SYSMON_SYSTEM, row, fields, None, None)

    def _send(
        self,
        source: Source,
        row: SysmonRow,
        fields: dict[str, Field],
        process: int | None,
        missing: str | None,
    ) -> None:
        self._feed.read(Reading(source, self._sampled_ns, fields, integer(row.end_ticks), process, missing))
