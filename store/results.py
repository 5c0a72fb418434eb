"""The files that come of the analysis: the derived logs and the final report."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from perfowl.protocol.barriers import FileState, ReportFinished
from perfowl.protocol.codec import CodecError, Decoder, encode
from perfowl.protocol.derived import Derived, PoolUpdated, Samples, SceneClosed
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.report import LiveReport, Report, Snapshot
from perfowl.protocol.sources import Source
from perfowl.protocol.values import Message
from perfowl.store import layout
from perfowl.store.files import publish
from perfowl.store.final_report import FinalReport
from perfowl.store.log import Log
from perfowl.store.reader import DamagedError, SavedSession

D = TypeVar("D", bound=Message)

DERIVED_FOLDERS = (layout.DERIVED, layout.SCENES)

_decode: Decoder[Derived] = Decoder(Derived)


def folder_of(kind: type[Message]) -> str:
    return layout.SCENES if kind in (SceneClosed, PoolUpdated) else layout.DERIVED


def _topic(kind: type[Message]) -> str:
    return str(kind.__struct_config__.tag)


class Results:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._logs = {folder: Log(root, folder) for folder in DERIVED_FOLDERS}
        self._final = FinalReport()

    @property
    def full(self) -> bool:
        return any(log.full for log in self._logs.values())

    def append(self, record: Derived) -> None:
        """The topic of samples is their source, and that of any other record its kind."""
        topic = record.source if isinstance(record, Samples) else _topic(type(record))
        self._logs[folder_of(type(record))].append(topic, round(record.time_s * SECOND_NS), encode(record))
        if isinstance(record, SceneClosed):
            self._final.prepare(record.scene)

    def freeze(self) -> Callable[[], list[FileState]]:
        """As `Segments.freeze`."""
        slow_parts = [log.freeze() for log in self._logs.values()]
        return lambda: [state for make_durable in slow_parts for state in make_durable()]

    def finish(self, metrics_watermark: int, report: Report, snapshot: Snapshot) -> ReportFinished:
        named = [
            *(log.finish() for log in self._logs.values()),
            publish(self._root, layout.LIVE, msgspec.json.encode(LiveReport(snapshot, report.summary))),
            publish(self._root, layout.FINAL, self._final.pieces(report)),
        ]
        return ReportFinished(
            metrics_watermark=metrics_watermark,
            report_watermark=report.final_sequence,
            data_completeness=report.data_completeness,
            algorithm_versions=report.algorithm_versions,
            named=named,
            indexed=[file for log in self._logs.values() for file in log.closed],
        )


def read_derived(
    session: SavedSession,
    kind: type[D],
    *,
    source: Source | None = None,
    mentioning: str = "",
    segment: FileState | None = None,
) -> Iterator[D]:
    """The records of one kind, or with `Message` all but the scenes. Only those `mentioning` a text are decoded."""
    topics = None if kind is Message else set(Source) if kind is Samples else {_topic(kind)}
    folder, needle = folder_of(kind), mentioning.encode()
    for message in session.messages(folder, {source} if source else topics, segment):
        try:
            if needle in message and isinstance(record := _decode(message), kind):
                yield record
        except CodecError as error:
            raise DamagedError(
                session.root, folder, f"holds a record that cannot be read ({error})"
            ) from error
