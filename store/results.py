"""The files that come of the analysis: the derived log and the final report."""

from pathlib import Path

import msgspec

from perfowl.protocol.barriers import ReportFinished
from perfowl.protocol.codec import encode
from perfowl.protocol.derived import Derived, Samples
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.report import LiveReport, Report, Snapshot
from perfowl.store import layout
from perfowl.store.files import pretty_json, publish
from perfowl.store.log import Log


class Results:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._log = Log(root, layout.DERIVED)
        self.freeze = self._log.freeze

    @property
    def full(self) -> bool:
        return self._log.full

    def append(self, record: Derived) -> None:
        topic = record.source if isinstance(record, Samples) else str(record.__struct_config__.tag)
        self._log.append(topic, max(round(record.time_s * SECOND_NS), 0), encode(record))

    def finish(self, metrics_watermark: int, report: Report, snapshot: Snapshot) -> ReportFinished:
        named = [
            self._log.finish(),
            publish(self._root, layout.LIVE, msgspec.json.encode(LiveReport(snapshot, report.summary))),
            publish(self._root, layout.FINAL, pretty_json(report)),
        ]
        return ReportFinished(
            metrics_watermark=metrics_watermark,
            report_watermark=report.final_sequence,
            data_completeness=report.data_completeness,
            algorithm_versions=report.algorithm_versions,
            named=named,
            indexed=self._log.closed,
        )
