"""The long table as one Parquet file, with the session's identity also in the file's metadata."""

from collections.abc import Iterator
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from perfowl.api.session import Session
from perfowl.exports.rows import COLUMNS, Row, descriptions, identity, measurements
from perfowl.store.reader import Progress

# Rows are turned into columns a few at a time, since as Python's objects they take far more memory.
_BATCH_ROWS, _GROUP_BATCHES = 2048, 16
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
    batches = _batches(
        chain(descriptions(session), chain.from_iterable(measurements(session, progress))), schema
    )
    # Given a path, pyarrow would read it as a URI.
    with out.open("xb") as file, ParquetWriter(file, schema, compression="zstd") as writer:
        while group := list(islice(batches, _GROUP_BATCHES)):
            writer.write_table(pa.Table.from_batches(group))
            group.clear()


def _batches(rows: Iterator[Row], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    while batch := list(islice(rows, _BATCH_ROWS)):
        columns = {name: list(map(attrgetter(name), batch)) for name in COLUMNS}
        # pyarrow refuses an integer that a double would round.
        columns["value"] = [None if value is None else float(value) for value in columns["value"]]
        yield pa.RecordBatch.from_pydict(columns, schema)
