"""Lengths of time as people type them."""

import re
from datetime import timedelta
from fractions import Fraction

from perfowl.protocol.errors import InputError

SECOND_NS = 1_000_000_000
LONGEST_NS = 366 * 86_400 * SECOND_NS
LONGEST_TEXT = 100

_UNIT_NS = {
    spelling: nanoseconds
    for spellings, nanoseconds in [
        ("ms msec msecs millisecond milliseconds", SECOND_NS // 1000),
        ("s sec secs second seconds", SECOND_NS),
        ("m min mins minute minutes", 60 * SECOND_NS),
        ("h hr hrs hour hours", 3600 * SECOND_NS),
        ("d day days", 86_400 * SECOND_NS),
    ]
    for spelling in spellings.split()
}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15}"
_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
_CLOCK = re.compile(r"([0-9]{1,4}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]{1,9})?)")


def parse_duration_ns(text: str) -> int:
    """Read `90s`, `1.5h`, `1h30m`, `2 min` or `1:30:00`. A bare number is seconds."""
    if len(text) > LONGEST_TEXT:
        raise InputError(
            "bad-duration",
            f"A length of time has at most {LONGEST_TEXT} characters, not {len(text)}; write it like 90s or 1h30m.",
        )
    typed = text.strip().lower()
    if re.fullmatch(_NUMBER, typed):
        parts = [(typed, "s")]
    elif clock := _CLOCK.fullmatch(typed):
        parts = list(zip(clock.groups(), "hms", strict=True))
    else:
        parts = [] if _PART.sub("", typed) else _PART.findall(typed)
    if not parts or any(unit not in _UNIT_NS for _, unit in parts):
        raise InputError(
            "bad-duration", f"{text!r} is not a length of time; write it like 90s, 1.5h or 1h30m."
        )
    total_ns = round(sum(Fraction(number) * _UNIT_NS[unit] for number, unit in parts))
    if total_ns > LONGEST_NS:
        raise InputError(
            "bad-duration", f"{text!r} is longer than the limit of 366 days; give a shorter time."
        )
    return total_ns


def parse_seconds(given: str | float | timedelta | None) -> float | None:
    """A length that must be more than nothing, as typed or as a program would give it."""
    if given is None:
        return None
    if isinstance(given, timedelta):
        given = given.total_seconds()
    if length_ns := parse_duration_ns(given if isinstance(given, str) else f"{given:.9f}"):
        return length_ns / SECOND_NS
    raise InputError("bad-duration", f"{given!r} is no time at all; give a length such as 90s.")
