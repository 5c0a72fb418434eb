"""One process's part of the two messages that list them all: a sysmontap sample and `runningProcesses`."""

import math
from itertools import chain

import msgspec

from perfowl.actors.archives.binary_plist import ArchiveError
from perfowl.actors.archives.keyed import KeyedArchive


class SysmonRow(msgspec.Struct, frozen=True):
    """One row of a sysmontap sample. Whatever the row does not carry is None.

    Times are mach absolute ticks. Only a tap's first rows name the attributes, which give the order of
    `process` and `system`. A live process can be left out of a row, so only `dead` says that it has ended.
    `cpu_total` is the sum over the cores, and `cpu_cores` is in the phone's order, last core first.
    """

    start_ticks: int | None
    end_ticks: int | None
    process_attributes: tuple[str, ...] | None
    system_attributes: tuple[str, ...] | None
    has_processes: bool
    process: list[object] | None
    dead: bool
    system: list[object] | None
    cpu_count: int | None
    cpu_total: float | None
    cpu_cores: list[float | None] | None


def read_sysmon_rows(data: bytes, pid: int | None, *, loads: bool = True) -> list[SysmonRow]:
    """The rows of one sysmontap data message, with the values of that process alone.

    The CPUs' loads take as long to read as the rest, and are left out without `loads`.
    """
    archive = KeyedArchive(data)
    return [_read_row(archive, archive.mapping(row), pid, loads) for row in archive.members(archive.root)]


def find_process(data: bytes, pid: int) -> dict[str, object] | None:
    """That process's entry in a `runningProcesses` reply, with dates as Unix seconds."""
    archive = KeyedArchive(data)
    entries = archive.member_array(archive.root)
    matches = archive.objects_equal_to(pid)
    if not len(matches) or not len(entries):
        return None
    # Archivers number objects depth first, so an entry is most likely the last one numbered before its pid.
    likely = entries.take(entries.searchsorted(matches) - 1)
    pid_objects = set(matches.tolist())
    for entry in chain(likely.tolist(), entries.tolist()):
        fields = archive.mapping(entry)
        if fields.get("pid") in pid_objects:
            return {str(key): archive.value(uid) for key, uid in fields.items()}
    return None


def _read_row(archive: KeyedArchive, row: dict[object, int], pid: int | None, loads: bool) -> SysmonRow:
    def value(key: str) -> object:
        return archive.value(row[key]) if key in row else None

    def present(key: str) -> bool:
        return key in row and not archive.is_null(row[key])

    has_processes = present("Processes")
    process = archive.under_number(row["Processes"], pid) if has_processes and pid is not None else None
    cores = archive.members(row["PerCPUUsage"]) if loads and present("PerCPUUsage") else None
    return SysmonRow(
        start_ticks=_whole(value("StartMachAbsTime"), "StartMachAbsTime"),
        end_ticks=_whole(value("EndMachAbsTime"), "EndMachAbsTime"),
        process_attributes=_names(value("ProcessesAttributes"), "ProcessesAttributes"),
        system_attributes=_names(value("SystemAttributes"), "SystemAttributes"),
        has_processes=has_processes,
        process=None if process is None else _list(archive.value(process), "Processes"),
        dead=pid is not None and present("DeadProcesses") and archive.holds_number(row["DeadProcesses"], pid),
        system=_list(value("System"), "System"),
        cpu_count=_whole(value("CPUCount"), "CPUCount"),
        cpu_total=_total_load(archive, row["SystemCPUUsage"])
        if loads and present("SystemCPUUsage")
        else None,
        cpu_cores=None if cores is None else [_total_load(archive, core) for core in cores],
    )


def _total_load(archive: KeyedArchive, usage: int) -> float | None:
    uid = archive.mapping(usage).get("CPU_TotalLoad")
    load = None if uid is None else archive.value(uid)
    if load is None:
        return None
    if not isinstance(load, int | float):
        raise _wrong_type("CPU_TotalLoad", "a number")
    return float(load) if math.isfinite(load) else None


def _whole(value: object, key: str) -> int | None:
    # Some phones send every number as a real.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or (isinstance(value, int) and 0 <= value < 1 << 63):
        return value
    raise _wrong_type(key, "a whole number")


def _list(value: object, key: str) -> list[object] | None:
    if value is None or isinstance(value, list):
        return value
    raise _wrong_type(key, "a list of values")


def _names(value: object, key: str) -> tuple[str, ...] | None:
    if value is None:
        return None
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return tuple(value)
    raise _wrong_type(key, "a list of names")


def _wrong_type(key: str, expected: str) -> ArchiveError:
    return ArchiveError(f"{key} in a sysmontap row does not hold {expected}.")
