"""A source that fails is restarted with an honest gap. A writer or report actor that fails poisons the session."""

import json
import os
import signal

import pytest

from perfowl.protocol.errors import PerfowlError
from perfowl.verification import verify
from tests.recording import fault, finish, has, perfowl, recording, run_for, wait_for_snapshot
from tests.truth import assert_frames_as_played, assert_no_sysmon_value_is_wrong, display_windows

FLOWING = has("ios.foreground.fps", "ios.process.context_switches")


def manifest(folder):
    return json.loads((folder / "manifest.json").read_bytes())


def restarted(running, actor):
    running.wait_for("actor_started", name=actor, epoch=2)
    run_for(running, 2)
    wait_for_snapshot(running, FLOWING)
    run_for(running, 3)


@pytest.mark.parametrize(
    ("actor", "number", "hurt", "unhurt"),
    [
        ("activity-trace", signal.SIGKILL, "ios.frame.time", "ios.process.memory.footprint"),
        ("activity-trace", signal.SIGSTOP, "ios.frame.time", "ios.process.memory.footprint"),
        ("dvt", signal.SIGKILL, "ios.process.memory.footprint", "ios.battery.level"),
        ("link", signal.SIGKILL, "ios.frame.time", "ios.startup.total"),
    ],
)
def test_a_dead_or_hung_actor_comes_back_under_a_new_epoch(tmp_path, actor, number, hurt, unhurt):
    with recording(tmp_path, "speed = 2\napp.missing_row_rate = 0") as (running, phone):
        wait_for_snapshot(running, FLOWING)
        run_for(running, 5)
        os.kill(running.pid(actor), number)
        restarted(running, actor)
        played = finish(running, phone)
    assert (played.status, played.report["dataCompleteness"], played.report["incidents"]) == (
        3,
        "partial",
        [],
    )
    assert [window["sourceEpoch"] for window in played.ledger[hurt]["coverage"]] == [1, 2]
    assert (played.ledger[hurt]["valueQuality"], played.ledger[hurt]["collectionState"]) == (
        "degraded",
        "stopped",
    )
    assert (played.ledger[unhurt]["windowCount"], played.ledger[unhurt]["valueQuality"]) == (1, "valid")
    assert len(played.truth("launch")) == len(played.truth("tap-start", channel="core-profile")) == 1
    assert_frames_as_played(played)
    assert_no_sysmon_value_is_wrong(played)
    assert played.summary["fps.min"] == 60


@pytest.mark.parametrize("ios", ["16.7", "26.1"])
def test_a_replugged_phone_resumes_and_a_crash_in_the_gap_is_still_found(tmp_path, ios):
    scenario = f"""
        ios = "{ios}"
        speed = 2
        {fault("unplug", at="6s", duration="4s")}
        {fault("app-crash", at="7s", duration="1s")}
    """
    with recording(tmp_path, scenario) as (running, phone):
        restarted(running, "dvt")
        running.wait_for("incident", incidentKind="crash")
        played = finish(running, phone)
    [unplug], [replug] = played.truth("fault", fault="unplug"), played.truth("fault-end", fault="unplug")
    first, second = display_windows(played)
    assert first[1] <= unplug["ticks"] < replug["ticks"] <= second[0]
    assert_frames_as_played(played)
    assert_no_sysmon_value_is_wrong(played)
    [incident], [death] = played.report["incidents"], played.truth("exit")
    assert (played.status, incident["kind"], incident["pid"]) == (3, "crash", death["pid"])
    assert played.absolute(incident["timeS"]) == pytest.approx(death["ticks"], abs=24_000_000)


def test_a_stop_while_the_phone_is_away_still_saves(tmp_path):
    with recording(tmp_path, "speed = 3\n" + fault("unplug", at="15s")) as (running, phone):
        running.wait_for("diagnostic", reason="no-device")
        played = finish(running, phone)
    assert (played.status, played.ledger["ios.frame.time"]["collectionState"]) == (3, "failed")
    assert (played.summary["fps.min"], played.summary["memory.peak"]) == (60, 200)


@pytest.mark.parametrize("actor", ["writer", "report"])
def test_killing_the_writer_or_the_report_actor_never_yields_a_seal(tmp_path, actor):
    with recording(tmp_path, "") as (running, _):
        wait_for_snapshot(running, FLOWING)
        os.kill(running.pid(actor), signal.SIGKILL)
        running.process.terminate()
        assert running.wait() == 1
        errors = running.errors
    folder, recovered = running.folder, tmp_path / "session-recovered"
    assert (running.of_kind("report_sealed"), running.of_kind("session_saved")) == ([], [])
    assert (manifest(folder)["state"], (folder / "report-seal.json").exists()) == ("failed", False)
    assert actor in manifest(folder)["failure"]["sentence"]
    with pytest.raises(PerfowlError, match="not saved"):
        verify(folder)
    assert (len(errors.splitlines()), str(recovered) in errors) == (1, True)
    assert verify(recovered).data_completeness == "partial"


def test_a_timed_run_goes_on_after_poison_in_linked_parts_until_it_is_repeated(tmp_path):
    with recording(tmp_path, "", "--duration", "1h") as (running, phone):
        for part in (1, 2, 3):
            running.until(lambda part=part: len(running.of_kind("recording")) == part)
            wait_for_snapshot(running, FLOWING)
            os.kill(running.pid("writer"), signal.SIGKILL)
        assert running.wait() == 1
        errors, launches = running.errors, [line for line in phone.truth() if line["kind"] == "launch"]
    parts = [tmp_path / f"session{suffix}-recovered" for suffix in ("", "-part2", "-part3")]
    assert [str(part) in errors for part in parts] == [True] * 3
    ids = [verify(part).session_id for part in parts]
    assert [manifest(part)["previousSessionID"] for part in parts] == [None, *ids[:2]]
    planned = [event["plannedS"] for event in running.of_kind("recording")]
    assert (len(launches), 3600 == planned[0] > planned[1] > planned[2] > 3400) == (1, True)


def test_the_part_after_a_poisoning_is_saved_and_the_run_still_fails(tmp_path):
    with recording(tmp_path, "", "--duration", "1h") as (running, _):
        os.kill(running.pid("report"), signal.SIGKILL)
        running.until(lambda: len(running.of_kind("recording")) == 2)
        wait_for_snapshot(running, FLOWING)
        running.process.terminate()
        assert running.wait() == 1
    [saved] = running.of_kind("session_saved")
    assert (saved["folder"], verify(tmp_path / "session-part2").data_completeness) == (
        str(tmp_path / "session-part2"),
        "complete",
    )


def test_an_interrupted_session_says_how_to_recover_it_and_recovers(tmp_path):
    with recording(tmp_path, "speed = 3") as (running, _):
        run_for(running, 12)
        running.process.kill()
    shown = perfowl(tmp_path, "show", running.folder)
    assert (shown.returncode, f"perfowl recover {running.folder} --out" in shown.stderr) == (1, True)
    result = perfowl(tmp_path, "recover", running.folder, "--out", "new", "--json")
    recovery = json.loads(result.stdout)
    assert (result.returncode, recovery["recordCount"] >= recovery["checkpointedCount"] > 1) == (0, True)
    report = json.loads(perfowl(tmp_path, "show", "new", "--json").stdout)
    assert (report["dataCompleteness"], report["timeline"]["stopCause"]) == ("partial", "interrupted")
    assert (report["summary"]["fps.min"]["value"], report["summary"]["startup.total"]["value"]) == (
        60,
        223.75,
    )
    assert perfowl(tmp_path, "verify", "new").returncode == 0


LOW_DISK = """
import os

def statvfs(path, real=os.statvfs):
    found = list(real(path))
    with open({free!r}) as file:
        found[4] = int(file.read()) * 2**20 // found[1]
    return os.statvfs_result(found)

os.statvfs = statvfs
"""


def test_low_space_ends_screenshots_first_and_then_seals(tmp_path):
    hooks, free = tmp_path / "hooks", tmp_path / "free"
    hooks.mkdir()
    (hooks / "sitecustomize.py").write_text(LOW_DISK.format(free=str(free)))

    def leave(mebibytes):
        free.with_suffix(".new").write_text(str(mebibytes))
        free.with_suffix(".new").replace(free)

    leave(10)
    refused = perfowl(
        tmp_path, "record", "--virtual", "default", "--out", "s", environment={"PYTHONPATH": str(hooks)}
    )
    assert (refused.returncode, "free some space" in refused.stderr, (tmp_path / "s").exists()) == (
        1,
        True,
        False,
    )

    leave(300)
    with recording(tmp_path, "", "--duration", "4h", environment={"PYTHONPATH": str(hooks)}) as (
        running,
        phone,
    ):
        assert len(running.of_kind("diagnostic", reason="disk-low")) == 1
        wait_for_snapshot(running, lambda snapshot: snapshot["screenshotCount"])
        leave(200)
        wait_for_snapshot(running, lambda snapshot: snapshot["problems"])
        run_for(running, 2.5)
        leave(50)
        running.wait()
        played = finish(running, phone)
    assert (played.status, played.timeline["stopCause"], played.problems) == (
        3,
        "disk-full",
        {("screenshots", "disk-low")},
    )
    assert played.truth("screenshot")[-1]["ticks"] < played.cutoff_ticks - 48_000_000


@pytest.mark.parametrize(
    ("ios", "interruption"),
    [
        ("18.5", fault("reboot", at="6s", duration="2s", relaunch_after="0.5s")),
        ("16.7", fault("sleep", at="6s", duration="4s")),
    ],
    ids=["reboot", "sleep"],
)
def test_a_phone_that_reboots_or_sleeps_resumes_on_one_timeline_with_a_gap(tmp_path, ios, interruption):
    with recording(tmp_path, f'ios = "{ios}"\nspeed = 2\n{interruption}') as (running, phone):
        wait_for_snapshot(running, lambda snapshot: snapshot["timeS"] > 12 and FLOWING(snapshot))
        run_for(running, 5)
        played = finish(running, phone)
    [began], [ended] = played.truth("fault"), played.truth("fault-end")
    away_s = float((ended["world_ticks"] - began["world_ticks"]) * played.timebase) / 1e9
    for metric_id in ("ios.frame.time", "ios.process.context_switches"):
        windows = played.ledger[metric_id]["coverage"]
        assert windows[-1]["startS"] - windows[0]["endS"] > 0.9 * away_s, metric_id
    assert (played.summary["frame.time.max"], played.summary["fps.min"]) == (pytest.approx(1000 / 60), 60)
    rates = played.values("ios.process.context_switches")
    assert max(rates) < 1.1 * min(rates)


@pytest.mark.parametrize("length_s", [12, 45])
def test_a_frame_stream_that_falls_mute_is_a_gap_and_not_a_still_screen(tmp_path, length_s):
    scenario = "speed = 6\n" + fault("tap-no-rows", variant="activity-trace", at="6s")
    with recording(tmp_path, scenario) as (running, phone):
        run_for(running, length_s)
        played = finish(running, phone)
    assert (played.status, played.summary["fps.min"], played.summary["fps.idle_seconds"]) == (3, 60, 0)
    assert [problem["reason"] for problem in played.report["problems"]] == ["frames-stopped"]


def test_a_narrow_plan_reads_the_process_list_seldom_and_still_follows_a_relaunch(tmp_path):
    footprint = "ios.process.memory.footprint"
    arguments = ("--metrics", footprint, "--screenshots", "off")
    with recording(
        tmp_path, "app.memory_noise_mb = 3\n" + fault("app-crash", at=7, duration=1), *arguments
    ) as (running, phone):
        running.wait_for("incident")
        run_for(running, 3)
        wait_for_snapshot(running, has(footprint))
        played = finish(running, phone)
    assert (played.status, played.report["lifetimeCount"]) == (0, 2)
    assert_no_sysmon_value_is_wrong(played)
    # A poll of the list has a clock mapping on each side. Any other mapping is a poll that did without it.
    calls = "".join(call["selector"][0] for call in played.truth("call", channel="device-info"))
    assert "rmmmm" in calls


def test_a_sysmontap_that_fell_silent_comes_back_while_its_neighbours_go_on(tmp_path):
    scenario = fault("tap-no-rows", variant="sysmontap", at=2, duration=7)
    with recording(tmp_path, scenario, "--screenshots", "off") as (running, phone):
        running.wait_for("diagnostic", reason="silent")
        # A snapshot goes on showing a source's last value for ten seconds.
        wait_for_snapshot(running, lambda snapshot: snapshot["timeS"] > 14 and FLOWING(snapshot))
        played = finish(running, phone)
    assert played.ledger["ios.process.context_switches"]["coverage"][-1]["endS"] > 9
    assert (played.status, played.ledger["ios.graphics.fps"]["windowCount"]) == (3, 1)
