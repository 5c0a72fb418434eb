"""The export formats, by name and by file suffix. Each name is also that of the module that writes it."""

from enum import StrEnum
from pathlib import Path

from perfowl.protocol.errors import InputError


class Format(StrEnum):
    HTML = "html"
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"
    PERFETTO = "perfetto"
    SCREENSHOTS = "screenshots"
    ZIP = "zip"


_BY_SUFFIX = {
    ".html": Format.HTML,
    ".htm": Format.HTML,
    ".csv": Format.CSV,
    ".jsonl": Format.JSONL,
    ".ndjson": Format.JSONL,
    ".parquet": Format.PARQUET,
    ".pftrace": Format.PERFETTO,
    ".perfetto-trace": Format.PERFETTO,
    ".zip": Format.ZIP,
}


def format_of(out: Path) -> Format:
    if found := _BY_SUFFIX.get(out.suffix.lower()):
        return found
    raise InputError(
        "unknown-format", f"The name {out} does not tell the format; add --format {'|'.join(Format)}."
    )
