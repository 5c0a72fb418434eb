"""The long table as one CSV file, in which no text can become a spreadsheet's formula."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from msgspec.structs import astuple

from perfowl.api.session import Session
from perfowl.exports.rows import COLUMNS, descriptions, measurements
from perfowl.store.reader import Progress

# A spreadsheet that is set to another separator also starts a cell after a semicolon, a tab or a line end.
# An apostrophe that is already there gets one too, so that the original can be told.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?='|[^\S\t\r\n]*+"*+[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def open_sheet(path: Path) -> TextIO:
    """Without the byte order mark, Excel reads UTF-8 in the system's code page."""
    return path.open("x", encoding="utf-8-sig", newline="")


def inert(cells: Iterable[object]) -> list[object]:
    return [_FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell for cell in cells]


def write(session: Session, out: Path, progress: Progress) -> None:
    with open_sheet(out) as file:
        sheet = csv.writer(file)
        sheet.writerow(COLUMNS)
        sheet.writerows(inert(astuple(row)) for row in descriptions(session))
        for batch in measurements(session, progress):
            sheet.writerows(map(astuple, batch))
