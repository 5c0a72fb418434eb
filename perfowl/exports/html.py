"""The report as one file that works offline: the viewer, every frame and sample, and a strip of screenshots."""

import heapq
import tempfile
import zlib
from pathlib import Path
from typing import BinaryIO

import msgspec

from perfowl.api.session import Session
from perfowl.store.reader import Progress
from perfowl.viewer.history import History
from perfowl.viewer.overview import saved_overview
from perfowl.viewer.page import REPORT_SCRIPTS, build_page, bytes_block, json_block
from perfowl.viewer.parts import Part
from perfowl.viewer.strip import Shots, as_preview, by_worth

# Screenshots get what the measurements leave of the file's size, within these bounds. Measurements are never thinned.
FILE_BYTES = 24_000_000
STRIP_BYTES = (2_000_000, 12_000_000)
MOST_SCREENS = 900
_WORST_JANKS = 150


def write(session: Session, out: Path, progress: Progress) -> None:
    page, history = build_page(REPORT_SCRIPTS, connects=False), History(session.folder)
    log_bytes = history.progress()[1]
    # The strip counts as a tenth of the work.
    total = log_bytes + log_bytes // 10 + 1
    janks: list[tuple[int, int]] = []
    with out.open("wb") as file, tempfile.TemporaryFile(dir=out.parent) as spool:
        shots = Shots(spool)
        file.write(page.opening)
        file.write(
            bytes_block("overview", zlib.compress(msgspec.json.encode(saved_overview(session.report))))
        )
        number = 0
        while history.more:
            part = Part(history.read_stretch())
            file.write(bytes_block(f"part-{number}", part.pack(with_screens=False)))
            number += 1
            for screen in part.screens:
                if screen.stored:
                    shots.add(screen.time_s, screen.stored)
            janky = part.frames[part.frames["jank"] > 0][["interval_ticks", "time_ticks"]]
            janks = heapq.nlargest(_WORST_JANKS, [*janks, *janky.tolist()])
            # Or two stretches would be in memory while the next is read.
            del part, janky
            progress(history.progress()[0], total)
        moments_s = [incident.time_s for incident in session.report.incidents]
        moments_s += [ticks * session.tick_s for _, ticks in janks]
        least, most = STRIP_BYTES
        room_bytes = min(max(FILE_BYTES - file.tell() - len(page.closing), least), most)
        _write_strip(session, file, shots, moments_s, room_bytes)
        file.write(page.closing)
    progress(total, total)


def _write_strip(
    session: Session, file: BinaryIO, shots: Shots, moments_s: list[float], room_bytes: int
) -> None:
    """An unchanged screen is stored once, and shown at every time at which it was seen."""
    names: dict[str, str | None] = {}
    for index in by_worth(shots.times_s, moments_s):
        if (stored := shots.stored(index)).sha256 in names:
            continue
        name = f"screen-{len(names)}"
        picture = as_preview(session.attachment(stored))
        block = bytes_block(name, picture) if picture else b""
        if (room_bytes := room_bytes - len(block)) < 0 or len(names) == MOST_SCREENS:
            break
        file.write(block)
        names[stored.sha256] = name if picture else None
    # A still screen may be shown each second for days, so the list is kept only as its JSON.
    shown = bytearray()
    for index, time_s in enumerate(shots.times_s):
        if block_name := names.get(shots.stored(index).sha256):
            shown += b"," + msgspec.json.encode((time_s, block_name))
    file.write(json_block("screens", msgspec.Raw(b"[%b]" % bytes(shown[1:]))))
