"""Reads the parts of large NSKeyedArchives that we need, and leaves every other process's row undecoded."""

from perfowl.actors.archives.binary_plist import ArchiveError
from perfowl.actors.archives.processes import SysmonRow, find_process, read_sysmon_rows

__all__ = ["ArchiveError", "SysmonRow", "find_process", "read_sysmon_rows"]
