"""The long table as one JSON object a line."""

from pathlib import Path

import msgspec
from msgspec.structs import astuple

from perfowl.api.session import Session
from perfowl.exports.rows import Row, descriptions, measurements
from perfowl.store.reader import Progress


def write(session: Session, out: Path, progress: Progress) -> None:
    encode_lines = msgspec.json.Encoder().encode_lines
    with out.open("xb") as file:
        # Readers take the columns from the first lines, which may come hours before the first jank.
        file.writelines(encode_lines([_with_every_key(row)]) for row in descriptions(session))
        file.writelines(map(encode_lines, measurements(session, progress)))


def _with_every_key(row: Row) -> dict[str, object]:
    return dict(zip(Row.__struct_encode_fields__, astuple(row), strict=True))
