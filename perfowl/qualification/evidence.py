"""What the judgements need of one step's saved session."""

import itertools
from pathlib import Path

import numpy as np

from perfowl.api.session import Session
from perfowl.checkup.findings import Finding
from perfowl.checkup.sources import source_findings
from perfowl.protocol.frames import FRAME_QUALITIES
from perfowl.protocol.registry import APP_STATE
from perfowl.protocol.report import Quality, Report
from perfowl.protocol.values import Value
from perfowl.qualification.signposts import Signposts, read_signposts
from perfowl.qualification.steps import AWAY, Step
from perfowl.store import layout
from perfowl.store.reader import SavedSession

_VALID = FRAME_QUALITIES.index(Quality.VALID)


class Trip(Value, frozen=True):
    """The app's known states in order, without repeats, and its frame intervals around its last time away."""

    states: list[str]
    intervals_while_away: int
    intervals_after: int


class Evidence(Value, frozen=True):
    report: Report
    signposts: Signposts
    sources: list[Finding]
    trip: Trip | None


def read_evidence(step: Step, folder: Path) -> Evidence:
    saved = SavedSession(folder)
    return Evidence(
        saved.report(),
        read_signposts(saved.messages(layout.RAW)),
        source_findings(saved) if step is Step.SCHEMA else [],
        _trip(Session(folder)) if step is Step.BACKGROUND else None,
    )


def _trip(session: Session) -> Trip:
    series = session.series(APP_STATE)
    known = [(time_s, state) for time_s, state in zip(series.time_s, series.value, strict=True) if state]
    changes = [next(same) for _, same in itertools.groupby(known, key=lambda change: change[1])]
    left_s = back_s = np.inf
    for (_, before), (time_s, state) in itertools.pairwise(changes):
        if state in AWAY and before not in AWAY:
            left_s, back_s = time_s, np.inf
        elif before in AWAY and state not in AWAY:
            back_s = time_s
    frames = session.frames()
    times_s = frames["time_ticks"][frames["quality"] == _VALID] * session.tick_s
    while_away = int(((times_s > left_s) & (times_s < back_s)).sum())
    return Trip([state for _, state in changes], while_away, int((times_s >= back_s).sum()))
