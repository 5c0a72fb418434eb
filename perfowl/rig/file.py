"""The rig file: which phones to record, and how."""

import fnmatch
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from perfowl.protocol import commands
from perfowl.protocol.device import parse_tunneld, same_id
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import InputError
from perfowl.protocol.plan import LaunchMode, ScreenshotMode
from perfowl.protocol.toml_files import Duration, Table, read_toml
from perfowl.rig.jobs import Phone

MOST_PHONES = 128
MOST_REPEATS = 1000

Word = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]*[^\x00-\x20][^\x00-\x1f]*\Z", max_length=200)]
Argument = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z", max_length=commands.LONGEST_TEXT)]
# A decimal is refused, since 1.10 would be kept as 1.1.
Labels = Annotated[dict[commands.Name, commands.Text | int | bool], Meta(max_length=commands.MOST_LABELS)]


class Entry(Table, frozen=True):
    """A `[[device]]`. On a virtual phone, `udid`, `model` and `ios` replace the scenario's."""

    all: bool = False
    udid: Word | None = None
    model: Word | None = None
    ios: Word | None = None
    virtual: Argument | None = None
    count: Annotated[int, Meta(ge=1, le=MOST_PHONES)] = 1
    name: Word | None = None
    app: Word | None = None
    labels: Labels = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.all == any((self.udid, self.model, self.ios, self.virtual)):
            raise ValueError(
                "a device takes `all = true` alone, or any of `udid`, `model`, `ios` and `virtual`"
            )
        if self.count > 1 and self.is_one_phone:
            raise ValueError("`count` is more than 1, and a `udid` is one phone's")

    @property
    def is_one_phone(self) -> bool:
        return self.udid is not None and not re.search(r"[*?\[]", self.udid)

    def matches(self, phone: Phone) -> bool:
        """`17` stands for every 17.x."""
        return (
            _fits(same_id(phone.udid), self.udid and same_id(self.udid))
            and _fits(phone.model, self.model)
            and (_fits(phone.ios, self.ios) or _fits(phone.ios, f"{(self.ios or '').strip()}.*"))
        )

    def describe(self) -> str:
        asked = {"udid": self.udid, "model": self.model, "ios": self.ios, "virtual": self.virtual}
        return " and ".join(f"{key} {value}" for key, value in asked.items() if value) or "all"


def _fits(value: str | None, pattern: str | None) -> bool:
    return pattern is None or (
        value is not None and fnmatch.fnmatchcase(value.lower(), pattern.strip().lower())
    )


class RigFile(Table, frozen=True):
    duration_ns: Duration | None = None
    app: Word | None = None
    repeats: Annotated[int, Meta(ge=1, le=MOST_REPEATS)] = 1
    labels: Labels = msgspec.field(default_factory=dict)
    budget: Argument | None = None
    workload: Annotated[tuple[Argument, ...], Meta(min_length=1, max_length=1000)] | None = None
    wait_ns: Duration = Duration(120 * SECOND_NS)
    stagger_ns: Duration = Duration(SECOND_NS)
    launch: LaunchMode = LaunchMode.COLD
    startup: bool = True
    screenshots: ScreenshotMode = ScreenshotMode.PREVIEW
    metrics: Annotated[tuple[Word, ...], Meta(max_length=1000)] = ()
    on_exit: commands.OnExit = commands.OnExit.WAIT
    condition: Word | None = None
    tunneld: Word | None = None
    entries: Annotated[tuple[Entry, ...], Meta(max_length=MOST_PHONES)] = msgspec.field(
        default=(), name="device"
    )

    def prepare(self, entry: Entry) -> commands.Prepare:
        app = entry.app or self.app
        return commands.Prepare(
            bundle_id=app and app.strip(),
            metrics=self.metrics,
            launch=self.launch,
            startup=self.startup,
            screenshots=self.screenshots,
        )

    def start(self, entry: Entry) -> commands.Start:
        labels = {**self.labels, **entry.labels}
        return commands.Start(
            duration_s=self.duration_ns / SECOND_NS if self.duration_ns else None,
            labels={k: v if isinstance(v, str) else str(v).lower() for k, v in labels.items()},
            on_exit=self.on_exit,
            condition=self.condition,
        )


def load_rig(path: Path) -> RigFile:
    def refuse(cause: str, remedy: str) -> InputError:
        return InputError("bad-rig", f"The rig file {path} cannot be run: {cause}; {remedy}.")

    rig = read_toml(path, RigFile, refuse)
    if not rig.entries:
        raise refuse("it selects no phone", "add a [[device]] table, with `all = true` for every phone")
    if sum(entry.count for entry in rig.entries) > MOST_PHONES:
        raise refuse(f"it asks for more than the limit of {MOST_PHONES} phones", "split it")
    for key, length_ns in (("duration", rig.duration_ns), ("wait", rig.wait_ns)):
        if length_ns == 0:
            raise refuse(f"`{key}` is no time at all", 'give a length such as "90s"')
    if rig.repeats > 1 and not (rig.duration_ns or rig.workload):
        raise refuse("nothing would end the first of its repeats", "add a `duration` or a `workload`")
    listed = [same_id(entry.udid) for entry in rig.entries if entry.udid and entry.is_one_phone]
    if twice := next((udid for udid in listed if listed.count(udid) > 1), None):
        raise refuse(f"it lists the phone {twice} twice", "remove one of the two")
    if rig.tunneld:
        parse_tunneld(rig.tunneld)
    for entry in rig.entries:
        commands.checked(rig.start(entry))
    rig.prepare(rig.entries[0]).plan()
    return rig


def as_written(rig: RigFile) -> object:
    """Every key with its value or its default. Lengths of time are in seconds."""
    return msgspec.to_builtins(rig, enc_hook=lambda length_ns: length_ns / SECOND_NS, order="deterministic")
