"""A folder of screenshots named by their time, with the originals around incidents, and an index of them."""

import csv
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from perfowl.api.session import Session
from perfowl.exports.csv import inert, open_sheet
from perfowl.protocol.records import Stored
from perfowl.store.reader import Progress

INDEX = "index.csv"


def write(session: Session, out: Path, progress: Progress) -> None:
    report = session.report
    out.mkdir(0o700)
    with open_sheet(out / INDEX) as file:
        index = csv.writer(file)
        index.writerow(("time_s", "file", "reason", "incident", "origin", "data_completeness"))
        for entry in _save_all(session, out, progress):
            index.writerow(inert((*entry, report.origin, report.data_completeness)))


def _save_all(
    session: Session, out: Path, progress: Progress
) -> Iterator[tuple[float, str | None, str | None, int | None]]:
    """A screen that did not change is listed again under its first file."""
    counts, last, name = session.report.screenshots, None, None
    for done, shown in enumerate(session.screenshots(), 1):
        if shown.stored and shown.stored != last:
            last, name = shown.stored, _save(session, shown.stored, out, _time_name(shown.time_s))
        yield shown.time_s, name if shown.stored else None, shown.reason, None
        progress(done, counts.taken + counts.missing)
    for incident in session.incidents():
        for original in incident.screenshots:
            stem = f"{_time_name(original.time_s)}-incident-{incident.number}"
            yield original.time_s, _save(session, original.stored, out, stem), None, incident.number


def _time_name(time_s: float) -> str:
    minutes, milliseconds = divmod(max(round(time_s * 1000), 0), 60_000)
    return f"{minutes // 60:02}h{minutes % 60:02}m{milliseconds / 1000:06.3f}s"


def _save(session: Session, stored: Stored, out: Path, stem: str) -> str:
    suffix = ".png" if stored.name.endswith(".png") else ".jpg"
    names = (f"{stem}_{number}{suffix}" if number > 1 else stem + suffix for number in count(1))
    name = next(name for name in names if not (out / name).exists())
    (out / name).write_bytes(session.attachment(stored))
    return name
