"""Checkpoint and seal requests, which travel among the entries from the writer to the report actor."""

from perfowl.protocol.report import Completeness
from perfowl.protocol.values import Message, Value


class FileState(Value, frozen=True):
    """The bytes that a file's owner has written to it. `path` is relative to the session folder."""

    path: str
    length: int
    sha256: str


class WrittenFile(Value, frozen=True):
    """A finished file, with what shows that it was replaced or changed without reading it."""

    state: FileState
    inode: int
    modified_ns: int


class Barrier(Message, frozen=True):
    sequence: int
    final: bool


class BarrierPassed(Message, frozen=True):
    """The derived log is durable up to the barrier. These are its index and its open segment."""

    sequence: int
    files: list[FileState]


class ReportFinished(Message, frozen=True):
    """The final report is durable. The seal names `named`; the derived index names `indexed`."""

    metrics_watermark: int
    report_watermark: int
    data_completeness: Completeness
    algorithm_versions: dict[str, str]
    named: list[WrittenFile]
    indexed: list[WrittenFile]
