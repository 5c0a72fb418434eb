"""The checker can fail. Each test breaks the recorder from outside, in its own processes alone."""

import threading

from perfowl.chaos.campaign.audit import Invariant
from perfowl.chaos.campaign.rounds import try_schedule
from perfowl.chaos.campaign.schedule import Schedule, StopBy
from perfowl.chaos.campaign.tally import Tally
from perfowl.chaos.scenario import Display, Duration, Fault, FaultKind, Scenario, Screenshots

NO_SYNC_OF_THE_RAW_LOG = """
from perfowl.store import files
real_sync = files.AppendFile.sync
def sync(self):
    if self.path.startswith("raw/0") and self._synced_length is not None:
        self._synced_length = self._length
    real_sync(self)
files.AppendFile.sync = sync
"""

REPORT_MISSES_THE_LAST_RECORD = """
import sys
if "perfowl.actors.template" in sys.orig_argv or "perfowl.actors.process" in sys.orig_argv:
    from perfowl.analysis.session import Analysis
    real_consume = Analysis.consume
    def consume(self, entry):
        if getattr(entry.record, "actor", None) != "supervisor":
            real_consume(self, entry)
    Analysis.consume = consume
"""

NO_WATERMARK_CHECK = """
from perfowl.store import seal
seal.Watermarks.__ne__ = lambda self, other: False
"""

FRAMES_JOIN_ACROSS_A_GAP = """
from perfowl.analysis.display import chain, runs
real_link = chain.Chain.link
def link(self, frames, offset):
    rows = real_link(self, frames, offset)
    rows["link"][rows["link"] == chain.Link.HOLE] = chain.Link.CHAINED
    return rows
chain.Chain.link = link
runs.Runs.interrupt = lambda self, loss: None
"""


def phone(*faults):
    return Scenario(
        ios="16.7",
        display=Display(janks_per_minute=120),
        screenshots=Screenshots(width=64, height=64),
        faults=faults,
    )


def verdict_on(mutation, tmp_path, schedule=None):
    schedule = schedule or Schedule(phone(), duration_s=0.2, arguments=("--no-startup",))
    return try_schedule(schedule, tmp_path / "kept", threading.Event(), mutation)


def broken(verdict):
    return {violation.invariant for violation in verdict.violations}


def test_a_removed_sync_is_caught_and_reported_with_its_files(tmp_path, capsys):
    verdict = verdict_on(NO_SYNC_OF_THE_RAW_LOG, tmp_path)
    assert broken(verdict) == {Invariant.DURABLE}
    assert (verdict.kept / "sessions/session/manifest.json").is_file()
    assert (verdict.kept / "truth.jsonl").is_file()

    tally = Tally()
    tally.add(verdict)
    printed = capsys.readouterr().out
    assert not tally.passed
    assert all(str(part) in printed for part in (Invariant.DURABLE, verdict.kept, *verdict.schedule))


def test_the_watermark_check_refuses_a_report_that_missed_a_record(tmp_path):
    verdict = verdict_on(REPORT_MISSES_THE_LAST_RECORD, tmp_path)
    assert verdict.outcome == "recovered"
    assert broken(verdict) == {Invariant.KEPT}


def test_a_skipped_watermark_check_is_caught(tmp_path):
    verdict = verdict_on(REPORT_MISSES_THE_LAST_RECORD + NO_WATERMARK_CHECK, tmp_path)
    assert verdict.outcome in ("complete", "partial")
    assert Invariant.VERIFIES in broken(verdict)


def test_an_interval_across_a_gap_is_caught(tmp_path):
    # On a busy host the first may be over before the app is known to be in front.
    losses = [Fault(FaultKind.SIGNPOST_LOSS, Duration(ms * 10**6), Duration(3 * 10**8)) for ms in (600, 3000)]
    schedule = Schedule(phone(*losses), StopBy.SIGTERM, duration_s=None, arguments=("--no-startup",))
    assert Invariant.TRUE in broken(verdict_on(FRAMES_JOIN_ACROSS_A_GAP, tmp_path, schedule))
