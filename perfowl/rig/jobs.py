"""What a rig asks of a host, and what comes back. These cross the network as they are."""

from typing import Protocol

from msgspec import field

from perfowl.protocol import commands, judgement
from perfowl.protocol.device import Origin
from perfowl.protocol.errors import stopped_early
from perfowl.protocol.report import Completeness, Statistic
from perfowl.protocol.status import Status
from perfowl.protocol.values import Failure, Message, Value
from perfowl.supervisor.crew import Emit

# The statistics that stand for a session in the summary.
HEADLINE = {
    "fps.avg": "FPS",
    "fps.one_percent_low": "1% low",
    "cpu.app.avg": "App CPU",
    "memory.peak": "Peak memory",
}


class Phone(Value, frozen=True):
    udid: str
    model: str | None
    ios: str | None


class Job(Value, frozen=True, kw_only=True):
    """One session on one phone. `folder` is relative to the run's, and `budget` is a budget file's content."""

    name: str
    phone: Phone
    repeat: int
    repeats: int
    folder: str
    prepare: commands.Prepare
    start: commands.Start
    wait_s: float
    stagger_s: float
    tunneld: str | None
    workload: tuple[str, ...] | None
    budget: bytes | None


class Check(Value, frozen=True):
    """One budget's verdict."""

    name: str
    outcome: judgement.Outcome
    sentence: str


class Saved(Value, frozen=True, kw_only=True):
    """`folder` is on the host that recorded it. `report` is the HTML file, relative to the summary."""

    folder: str
    session_id: str
    origin: Origin
    data_completeness: Completeness
    seconds: float | None
    headline: dict[str, Statistic]
    report: str | None


class Outcome(Value, frozen=True, kw_only=True):
    """A poisoned job may have saved several parts. A cause need not be a failure: an app's crash is none."""

    status: Status
    causes: list[Failure] = field(default_factory=list)
    sessions: list[Saved] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    host: str | None = None


class Result(Message, frozen=True, kw_only=True, tag="job_finished"):
    """A phone that never appeared has a result too, with no repeat."""

    device_name: str
    udid: str | None
    model: str | None
    ios: str | None
    repeat: int | None
    outcome: Outcome


def failed(reason: str, sentence: str) -> Outcome:
    return Outcome(status=Status.FAILED, causes=[Failure(reason, sentence)])


NOT_STARTED = failed(stopped_early().code, stopped_early().sentence)


class Site(Protocol):
    """Where jobs run: this host, or a cluster."""

    async def phones(self) -> list[Phone]:
        """Those attached now. It raises `PerfowlError` if it cannot look."""

    async def record(self, job: Job, emit: Emit) -> Outcome: ...

    def stop(self, cause: str) -> None:
        """Stops every job, and refuses any more."""
