"""The writer's two statements: the checkpoint, of what is durable, and the seal, of what is final."""

from collections.abc import Iterable
from pathlib import Path

from perfowl.protocol.barriers import FileState, ReportFinished, WrittenFile
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.report import Completeness
from perfowl.protocol.values import Value
from perfowl.store import layout
from perfowl.store.files import check_untouched, pretty_json, publish

# These are the bytes that the live writer committed, or that a recovery rebuilt from such bytes.
WRITER_SEAL = "writer-seal.v1"
RECOVERY_SEAL = "recovery-seal.v1"


class Checkpoint(Value, frozen=True):
    """`files` are the three indexes and the open segments, each as far as it is durable."""

    format_version: int
    session_id: str
    sequence: int
    files: list[FileState]


class Watermarks(Value, frozen=True):
    writer: int
    metrics: int
    report: int


class Seal(Value, frozen=True):
    format_version: int
    session_id: str
    integrity_mode: str
    final_sequence: int
    watermarks: Watermarks
    data_completeness: Completeness
    algorithm_versions: dict[str, str]
    files: list[FileState]


class SealRefusedError(PerfowlError):
    def __init__(self, cause: str) -> None:
        super().__init__("seal-refused", f"The seal was refused: {cause}.")


def publish_checkpoint(root: Path, session_id: str, sequence: int, files: list[FileState]) -> WrittenFile:
    checkpoint = Checkpoint(layout.FORMAT_VERSION, session_id, sequence, files)
    return publish(root, layout.CHECKPOINT, pretty_json(checkpoint))


def publish_seal(
    root: Path,
    session_id: str,
    sequence: int,
    report: ReportFinished,
    named: Iterable[WrittenFile],
    indexed: Iterable[WrittenFile],
    integrity_mode: str,
) -> tuple[Seal, str]:
    """Seal the writer's files and the report actor's. This looks at each file, and reads none.

    Returns the seal and its hash.
    """
    watermarks = Watermarks(sequence, report.metrics_watermark, report.report_watermark)
    if watermarks != Watermarks(sequence, sequence, sequence):
        raise SealRefusedError(
            f"the writer is at record {sequence}, the metrics at {watermarks.metrics} "
            f"and the report at {watermarks.report}"
        )
    files = sorted([*named, *report.named], key=lambda file: file.state.path)
    if absent := set(layout.SEALED) - {file.state.path for file in files}:
        raise SealRefusedError(f"{min(absent)} was never written")
    for file in (*files, *indexed, *report.indexed):
        check_untouched(root, file)
    seal = Seal(
        format_version=layout.FORMAT_VERSION,
        session_id=session_id,
        integrity_mode=integrity_mode,
        final_sequence=sequence,
        watermarks=watermarks,
        data_completeness=report.data_completeness,
        algorithm_versions=report.algorithm_versions,
        files=[file.state for file in files],
    )
    return seal, publish(root, layout.SEAL, pretty_json(seal)).state.sha256
