"""The long table as one JSON object a line."""

from pathlib import Path

import msgspec

from perfowl.api.session import Session
from perfowl.exports.publishing import Progress
from perfowl.exports.rows import descriptions, measurements


def write(session: Session, out: Path, progress: Progress) -> None:
    encode_lines = msgspec.json.Encoder().encode_lines
    with out.open("xb") as file:
        file.writelines(encode_lines([row]) for row in descriptions(session))
        file.writelines(map(encode_lines, measurements(session, progress)))
