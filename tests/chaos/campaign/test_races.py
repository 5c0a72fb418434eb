"""Races that campaigns have found, forced from outside so that they happen every time."""

import threading

from perfowl.chaos.campaign.rounds import try_schedule
from perfowl.chaos.campaign.schedule import Schedule
from perfowl.chaos.scenario import Scenario

A_SNAPSHOT_FALLS_DUE_AT_THE_LAST_BARRIER = """
import trio
from perfowl.actors import report
report.SNAPSHOT_SPACING_S = report.LIVE_REPORT_SPACING_S = 0
report._content = lambda snapshot: object()
real_consume = report.ReportActor._consume
async def consume(self):
    real_receive = self._writer.receive
    async def receive():
        message = await real_receive()
        if getattr(message, "final", False):
            await trio.sleep(0.1)
            self._changed.set()
        return message
    self._writer.receive = receive
    await real_consume(self)
report.ReportActor._consume = consume
"""


def test_no_snapshot_replaces_the_live_report_once_it_is_final(tmp_path):
    schedule = Schedule(Scenario(ios="16.7"), duration_s=0.2, arguments=("--no-startup",))
    verdict = try_schedule(
        schedule, tmp_path / "kept", threading.Event(), A_SNAPSHOT_FALLS_DUE_AT_THE_LAST_BARRIER
    )
    assert verdict.violations == []
    assert verdict.outcome in ("complete", "partial")
