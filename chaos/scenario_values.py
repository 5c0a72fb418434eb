"""The kinds of value in a scenario file, each with its range."""

from typing import Annotated, Literal

from msgspec import Meta

from perfowl.protocol.toml_files import Duration as Duration
from perfowl.protocol.toml_files import Table as Table

Name = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f/]+\Z", max_length=200)]
Word = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9.,_-]*\Z", max_length=200)]
Amount = Annotated[float, Meta(ge=0, le=1_000_000)]
Signed = Annotated[float, Meta(ge=-1_000_000, le=1_000_000)]
CpuPercent = Annotated[float, Meta(ge=0, le=6400)]
Count = Annotated[int, Meta(ge=0, le=10_000)]
Hertz = Annotated[float, Meta(ge=10, le=1000)]
Milliseconds = Annotated[float, Meta(ge=0.01, le=3_600_000)]
Megabytes = Annotated[float, Meta(ge=0, le=100)]
Ticks = Annotated[int, Meta(ge=10**10, le=2**56)]
TimebasePart = Annotated[int, Meta(ge=1, le=2**32 - 1)]
Callback = Literal["will_finish_launching", "scene_will_connect", "scene_will_enter_foreground"]
