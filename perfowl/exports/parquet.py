"""The long table as one Parquet file, with the session's identity also in the file's metadata."""

from itertools import chain, islice
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from perfowl.api.session import Session
from perfowl.exports.publishing import Progress
from perfowl.exports.rows import COLUMNS, descriptions, identity, measurements

_GROUP_ROWS = 1 << 15
_NOT_TEXT = {
    "time_s": pa.float64(),
    "end_s": pa.float64(),
    "value": pa.float64(),
    "number": pa.int64(),
    "late": pa.bool_(),
}


def write(session: Session, out: Path, progress: Progress) -> None:
    metadata = {
        f"perfowl.{name}": text for name, text in identity(session.report).items() if text is not None
    }
    schema = pa.schema([(name, _NOT_TEXT.get(name, pa.string())) for name in COLUMNS], metadata)
    rows = chain(descriptions(session), chain.from_iterable(measurements(session, progress)))
    # Given a path, pyarrow would read it as a URI.
    with out.open("xb") as file, ParquetWriter(file, schema, compression="zstd") as writer:
        while group := list(islice(rows, _GROUP_ROWS)):
            columns = {name: list(map(attrgetter(name), group)) for name in COLUMNS}
            # pyarrow refuses an integer that a double would round.
            columns["value"] = [None if value is None else float(value) for value in columns["value"]]
            writer.write_table(pa.table(columns, schema))
