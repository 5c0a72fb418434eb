"""Figures and names as short text."""

import contextlib
from typing import TextIO

_BARS = "▁▂▃▄▅▆▇█"


def printable(text: str) -> str:
    """A name from a phone or a user must not be able to move the cursor or start a new line."""
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def say(line: str, stream: TextIO | None = None) -> None:
    """A reader who has left, or a closed terminal, is no reason to fail a recording."""
    with contextlib.suppress(OSError):
        print(printable(line), file=stream, flush=True)


def figure(value: float) -> str:
    if isinstance(value, int) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def size(byte_count: float) -> str:
    for unit, step in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if abs(byte_count) >= step:
            return f"{byte_count / step:.1f} {unit}"
    return f"{byte_count:.0f} B"


def quantity(value: float, unit: str) -> str:
    if unit in ("B", "B/s"):
        return size(value) + unit[1:]
    if unit in ("count", "flag", "level", "cost", ""):
        return figure(value)
    return f"{figure(value)}{'%' if unit == '%' else '/s' if unit == '1/s' else f' {unit}'}"


def clock(seconds: float) -> str:
    minutes, second = divmod(max(int(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def sparkline(values: list[float | None]) -> str:
    """From zero to the largest value. A missing value is a blank, not a low bar."""
    top = max((value for value in values if value is not None), default=0) or 1
    return "".join(" " if v is None else _BARS[round(max(v, 0) / top * (len(_BARS) - 1))] for v in values)
