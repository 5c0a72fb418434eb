"""What a fast feed hides: a recording checkpoints each second, which ends a chunk and in time a segment.

This times the store's own part of a stop, closing the logs and sealing, with a real run's numbers of both.
"""

import time
from pathlib import Path

from perfowl.protocol.barriers import ReportFinished
from perfowl.protocol.plan import make_plan
from perfowl.protocol.report import Completeness
from perfowl.protocol.sources import Actor
from perfowl.store import layout
from perfowl.store.files import publish
from perfowl.store.folder import claim_folder
from perfowl.store.log import Log
from perfowl.store.seal import WRITER_SEAL, publish_seal


def closing_ms(folder: Path, segments: int, chunks: int) -> float:
    """Each data folder gets that many segments, and the open one of each log that many chunks."""
    named = [claim_folder(folder, make_plan())]
    named += [publish(folder, path, b"{}") for path in (layout.LIVE, layout.CHECKPOINT, layout.FINAL)]
    logs = {name: Log(folder, name) for name in layout.DATA_FOLDERS}
    for name, log in logs.items():
        for _ in range(segments - 1):
            log.append(Actor.DVT, 0, b"{}")
            log.freeze(final=True)()
        # A pack of attachments has no chunks, and a scene ends far less often than a second.
        for _ in range(chunks if name in (layout.RAW, layout.DERIVED) else 1):
            for topic in Actor:
                log.append(topic, 0, b"{}")
            make_durable = log.freeze()
        make_durable()

    began = time.perf_counter()
    named += [log.finish() for log in logs.values()]
    closed = [file for log in logs.values() for file in log.closed]
    publish_seal(
        folder, "", 0, ReportFinished(0, 0, Completeness.COMPLETE, {}, [], []), named, closed, WRITER_SEAL
    )
    return 1000 * (time.perf_counter() - began)
