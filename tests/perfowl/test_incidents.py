"""The app is followed through death and relaunch, and each incident is told for what it was."""

import pytest

from perfowl.protocol.records import Stored
from perfowl.store.reader import read_attachment
from tests.recording import Played, fault, finish, has, play, recording, run_for, wait_for_snapshot
from tests.truth import (
    MIB,
    assert_frames_as_played,
    assert_no_sysmon_value_is_wrong,
    display_windows,
    foreground_spans,
)

FOOTPRINT = "ios.process.memory.footprint"


@pytest.mark.parametrize(("ios", "pid"), [("16.7", "same"), ("18.5", "reused"), ("26.1", "new")])
def test_each_kind_of_incident_is_told_apart_across_relaunches(tmp_path, ios, pid):
    again = {"duration": "3s", "pid": pid}
    scenario = f"""
        ios = "{ios}"
        speed = 4
        app = {{running = false, leak_mb_per_hour = 3600, missing_row_rate = 0}}
        {fault("other-jetsam", at="1s")}
        {fault("resource-report", at="2s")}
        {fault("memory-warning", at="3s")}
        {fault("app-crash", at="9s", **again)}
        {fault("app-jetsam", at="16s", **again)}
        {fault("app-watchdog", at="23s", **again)}
        {fault("app-exit", at="30s", exit_code=7)}
    """
    with recording(tmp_path, scenario) as (running, phone):
        running.wait_for("incident", incidentKind="exit")
        run_for(running, 10)
        played = finish(running, phone)

    incidents, exits = played.report["incidents"], played.truth("exit")
    assert [incident["kind"] for incident in incidents] == ["resource", "crash", "jetsam", "watchdog", "exit"]
    deaths = incidents[1:]
    assert [(played.absolute(i["timeS"]), i["pid"], i["signal"], i["exitCode"]) for i in deaths] == [
        (line["ticks"], line["pid"], line["signal"], line["exit_code"]) for line in exits
    ]
    assert all(200 * MIB < incident["lastFootprintBytes"] < 210 * MIB for incident in deaths)
    for incident in incidents[:4]:
        assert b"Aviary" in read_attachment(played.folder, Stored(**incident["reportFile"]))
    originals = {line["sha256"] for line in played.truth("screenshot")}
    for incident in deaths:
        times = [screenshot["timeS"] for screenshot in incident["screenshots"]]
        assert min(times) < incident["timeS"] < max(times)
        assert {screenshot["stored"]["sha256"] for screenshot in incident["screenshots"]} <= originals
    counts = {
        "app.crashes": 2,
        "app.jetsams": 1,
        "ios.app.exits.total": 4,
        "ios.app.memory_warnings.total": 1,
    }
    counts |= {"ios.app.crashes.total": 2, "ios.app.jetsams.total": 1, "ios.app.resource_reports.total": 1}
    assert {name: played.summary[name] for name in counts} == counts

    assert (played.status, played.report["dataCompleteness"]) == (0, "complete")
    assert display_windows(played) == foreground_spans(played)
    assert_frames_as_played(played)
    assert FOOTPRINT in assert_no_sysmon_value_is_wrong(played)
    assert played.ledger[FOOTPRINT]["windowCount"] == 4
    after_death = [
        (value, why) for time_s, value, why in played.series[FOOTPRINT] if time_s > deaths[-1]["timeS"]
    ]
    assert {value for value, _ in after_death} == {None}
    assert after_death[-1][1] == "app-not-running"


def test_a_death_by_signal_is_a_crash_even_if_no_report_ever_comes(tmp_path):
    with recording(tmp_path, fault("app-crash", at="50ms", signal=6, report=False)) as (running, phone):
        running.wait_for("incident")
        run_for(running, 0.5)
        played = finish(running, phone)
    [incident] = played.report["incidents"]
    assert (incident["kind"], incident["reason"], incident["reportFile"]) == ("crash", "SIGABRT", None)
    assert (played.status, played.summary["app.crashes"], played.summary["startup.total"]) == (0, 1, None)


def test_on_exit_relaunch_starts_the_app_again_and_never_the_kernel_trace(tmp_path):
    with recording(tmp_path, fault("app-crash", at="1s"), "--on-exit", "relaunch") as (running, phone):
        running.wait_for("incident")
        wait_for_snapshot(
            running, lambda snapshot: snapshot["metrics"]["ios.app.state"]["value"] == "not-running"
        )
        wait_for_snapshot(running, has("ios.process.cpu.usage", "ios.foreground.fps"))
        played = finish(running, phone)
    assert (len(played.truth("launch")), len(played.truth("tap-start", channel="core-profile"))) == (2, 1)
    assert [incident["kind"] for incident in played.report["incidents"]] == ["crash"]
    assert display_windows(played) == foreground_spans(played)


def test_on_exit_stop_saves_the_session_with_the_crash_and_its_report(tmp_path):
    with recording(tmp_path, fault("app-crash", at="1s"), "--on-exit", "stop") as (running, phone):
        played = Played(running.wait(), running, phone.truth())
    [incident] = played.report["incidents"]
    assert (played.status, played.timeline["stopCause"], incident["kind"]) == (0, "app-exit", "crash")
    assert incident["reportFile"]["name"].endswith(".ips")


def test_a_refused_launch_is_tried_again_and_still_launches_once(tmp_path):
    played = play(tmp_path, fault("launch-refused", count=2), until=has("ios.startup.total"))
    assert (len(played.truth("launch-refused")), len(played.truth("launch"))) == (2, 1)
    assert (played.status, played.summary["startup.total"]) == (0, 223.75)
