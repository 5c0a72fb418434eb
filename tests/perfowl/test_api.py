"""The Python API, in both forms, with scenes, marks, notes and conditions."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from statistics import fmean

import numpy as np
import psutil
import pytest
import trio

import perfowl
from perfowl.chaos.recorder import PATIENCE_S
from perfowl.exports.rows import descriptions
from perfowl.verification import verify
from tests.recording import (
    fault,
    finish,
    has,
    phone_playing,
    recording,
    run_for,
    survivors_after_a_while,
    wait_for_snapshot,
)
from tests.recording import perfowl as command
from tests.truth import MIB, agrees, close_to, display_windows, expected_frame_statistics, recorded_values

FOOTPRINT = "ios.process.memory.footprint"


@pytest.fixture
def reach(monkeypatch):
    def point_at(phone):
        for name, value in phone.environment.items():
            monkeypatch.setenv(name, value)

    return point_at


def wait(recording, seconds):
    until_s = recording.next_snapshot().time_s + seconds
    while recording.next_snapshot().time_s < until_s:
        pass


def truth_of(phone, kind):
    return [line for line in phone.truth() if line["kind"] == kind]


def test_the_blocking_form_records_scenes_inside_a_program_that_runs_asyncio(tmp_path, reach):
    async def program(bundle_id):
        with perfowl.connect() as phone:
            assert bundle_id in [app.bundle_id for app in phone.apps()]
            phone.prepare(bundle_id, screenshots="off")
            with phone.record(
                out=tmp_path / "s", labels={"build": "7"}, condition="ThermalFair"
            ) as recording:
                for _ in range(2):
                    with recording.scene("feed", condition="slownetwork3ggood") as scene:
                        wait(recording, 5)
                        scene.outcome = "scrolled"
                with pytest.raises(KeyError), recording.scene("broken"):
                    recording.note("about to fail")
                    raise KeyError
                with pytest.raises(perfowl.InputError, match="try ThermalSerious"):
                    recording.begin_scene("hot", condition="ThermalSerius")
                with pytest.raises(perfowl.PerfowlError) as active:
                    phone.prepare("com.apple.Preferences")
            return recording, active.value.code

    with phone_playing(tmp_path, "speed = 4\napp.leak_mb_per_hour = 3600") as virtual:
        reach(virtual)
        recorded, refusal = asyncio.run(program(virtual.bundle_id))
        enabled, disabled = truth_of(virtual, "condition-enabled"), truth_of(virtual, "condition-disabled")
    session = recorded.session
    report = session.report
    assert (refusal, verify(recorded.folder).data_completeness, report.labels) == (
        "session-active",
        "complete",
        {"build": "7"},
    )
    assert [(s.name, s.repeat, s.outcome) for s in report.scenes] == [
        ("feed", 1, "scrolled"),
        ("feed", 2, "scrolled"),
        ("broken", 1, "error"),
    ]
    assert [note.text for note in session.notes()] == ["about to fail"]
    fair, slow = "ThermalFair", "SlowNetwork3GGood"
    assert [span.condition for span in report.conditions] == [fair, slow, fair, slow, fair]
    assert len(enabled) == len(disabled) == 5
    for scene, span in zip(report.scenes, report.conditions[1::2], strict=False):
        assert span.start_s <= scene.start_s < scene.end_s <= span.end_s

    pooled, series = session.scene("feed"), session.series(FOOTPRINT)
    inside = sum((series.time_s >= s.start_s) & (series.time_s < s.end_s) for s in report.scenes[:2]).astype(
        bool
    )
    assert (pooled.repeats, pooled.summary.keys()) == (2, report.summary.keys())
    assert pooled.summary["memory.avg"].value == close_to(np.nanmean(series.value[inside]) / MIB)
    growth = session.statistics["memory.growth_per_hour"]
    assert growth.confidence_interval[0] <= growth.value == pytest.approx(3600, rel=0.01)
    frames, cores = session.series("ios.frame.time"), session.series("ios.device.cpu.core")
    assert (np.isnan(frames.value) == (frames.reason != None)).all()  # noqa: E711
    assert np.nanmean(frames.value) == close_to(session.statistics["frame.time.avg"].value)
    assert (cores.value.shape, cores.reason[0]) == ((len(cores.time_s), 6), "warmup")
    # On a loaded host, the frames begin seconds into the session.
    # The ends fall between frames, where rounding cannot move one in or out.
    from_s = frames.time_s[0] + 1 + 1 / 120
    assert len(session.series("ios.frame.time", from_s, from_s + 1).value) == 60


async def test_the_trio_form_saves_when_cancelled_and_records_again(tmp_path):
    async with perfowl.connect_async(virtual="default") as phone:
        with trio.CancelScope() as scope:
            async with (
                phone.record(out=tmp_path / "one", screenshots="off") as first,
                first.scene("cut short"),
            ):
                await first.next_snapshot()
                scope.cancel()
                await trio.sleep_forever()
        await phone.prepare(metrics=["ios.app.*"], startup=False)
        async with phone.record(out=tmp_path / "two", duration="0.5s", screenshots="off") as second:
            with pytest.raises(perfowl.PerfowlError, match="has ended"):
                await first.note("too late")
            await second.wait()
            assert await second.next_snapshot() is None
    assert [scene.outcome for scene in first.session.scenes()] == ["error"]
    assert second.session.report.note_count == 0
    with pytest.raises(perfowl.InputError, match="did not record"):
        second.session.series(FOOTPRINT)
    assert [incident.kind for incident in second.session.incidents()] == ["killed"]
    assert (second.session.report.timeline.stop_cause, verify(first.folder).data_completeness) == (
        "duration",
        "complete",
    )


def test_rejections_reach_the_caller_as_errors_with_their_reasons(tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "file").touch()
    with pytest.raises(perfowl.InputError, match="absent"), perfowl.connect(virtual=tmp_path / "absent.toml"):
        pass
    reasons = []
    with perfowl.connect(virtual="default") as phone:
        for options in (
            {"out": tmp_path / "used"},
            {"metrics": "fsp"},
            {"launch": "warm"},
            {"durration": 1},
            {"launch": "attach"},
        ):
            with pytest.raises(perfowl.PerfowlError) as caught:
                phone.start(**{"out": tmp_path / "s", "screenshots": "off", "startup": False} | options)
            reasons.append(caught.value.code)
    assert reasons == ["folder-in-use", "unknown-metric", "bad-command", "bad-command", "app-not-running"]
    assert not (tmp_path / "s").exists()


def test_a_poisoned_session_raises_at_the_end_of_its_block(tmp_path):
    events = []
    with (
        perfowl.connect(virtual="default", on_event=events.append) as phone,
        pytest.raises(perfowl.PerfowlError, match="writer"),
        phone.record(out=tmp_path / "s", screenshots="off", startup=False) as recording,
        recording.scene("doomed"),
    ):
        os.kill(
            next(event.pid for event in events if getattr(event, "name", None) == "writer"), signal.SIGKILL
        )
        recording.wait()
    with pytest.raises(perfowl.PerfowlError, match="perfowl recover"):
        perfowl.open(tmp_path / "s")


SCRIPT = """
import sys, time, perfowl

with perfowl.connect() as phone, phone.record("com.example.aviary", out="s", condition="ThermalFair") as recording:
    with recording.scene("feed"):
        recording.next_snapshot()
        print("recording", flush=True)
        if sys.stdin.readline():
            raise RuntimeError("the test failed")
"""


@pytest.mark.parametrize("ending", ["an exception", signal.SIGINT, signal.SIGKILL])
def test_however_a_script_with_no_main_guard_ends_its_session_is_saved(tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        phone_playing(tmp_path, "") as phone,
        subprocess.Popen(
            [sys.executable, "script.py"],
            cwd=tmp_path,
            env=os.environ | phone.environment,
            start_new_session=True,
            **pipes,
        ) as script,
    ):
        assert script.stdout.readline() == b"recording\n"
        family = psutil.Process(script.pid).children(recursive=True)
        if ending == "an exception":
            script.stdin.write(b"now\n")
            script.stdin.flush()
        else:
            os.killpg(script.pid, ending)
        script.wait(PATIENCE_S)
        last_words = script.stderr.read().splitlines()[-1:]
        assert survivors_after_a_while(family) == []
        assert len(truth_of(phone, "condition-enabled")) == len(truth_of(phone, "condition-disabled")) == 1
    expected = {
        "an exception": [b"RuntimeError: the test failed"],
        signal.SIGINT: [b"KeyboardInterrupt"],
        signal.SIGKILL: [],
    }
    assert (last_words, verify(tmp_path / "s").data_completeness) == (expected[ending], "complete")
    assert [scene.name for scene in perfowl.open(tmp_path / "s").scenes()] == ["feed"]


def test_marks_from_another_process_cut_scenes_that_equal_what_was_played(tmp_path):
    scenario = "speed = 3\ndisplay.janks_per_minute = 120\napp.memory_noise_mb = 9\n"
    with recording(tmp_path, scenario, "--screenshots", "off") as (running, phone):
        wait_for_snapshot(running, has("ios.foreground.fps"))
        for arguments in (
            ["feed"],
            ["search", "--condition", "SlowNetwork3GGood"],
            ["feed"],
            ["--end"],
            ["bye", "--note"],
        ):
            assert command(tmp_path, "mark", running.folder, *arguments).returncode == 0
            run_for(running, 2)
        played = finish(running, phone)
    assert command(tmp_path, "mark", played.folder, "late").returncode == 1
    scenes, [window] = played.report["scenes"], display_windows(played)
    assert [scene["name"] for scene in scenes] == ["feed", "search", "feed"]
    footprints = recorded_values(played, FOOTPRINT)
    for scene in scenes:
        start, end = played.absolute(scene["startS"]), played.absolute(scene["endS"])
        # A scene's first interval began before it, so the reference is given the frame before.
        offset = played.truth("power-on")[0]["continuous_offset"]
        times = [frame[1] - offset for line in played.truth("frames") for frame in line["frames"]]
        expected = expected_frame_statistics(played, [(max(t for t in times if window[0] <= t < start), end)])
        for name in ("frame.time.avg", "frame.time.p95", "frame.time.max", "fps.one_percent_low"):
            assert agrees(scene["summary"][name]["value"], expected[name]), name
        inside = [value / MIB for ticks, value in footprints.items() if start <= ticks < end]
        assert scene["summary"]["memory.avg"]["value"] == close_to(fmean(inside))
        assert scene["summary"]["frame.time.avg"]["coveredSeconds"] == close_to(
            scene["endS"] - scene["startS"]
        )
    assert "feed" in {name for snapshot in played.of_kind("snapshot") for name in snapshot["scenes"]}
    assert "2 repeats" in command(tmp_path, "show", played.folder).stdout


def test_a_condition_comes_back_with_a_restarted_dvt_and_its_gap_is_on_the_timeline(tmp_path):
    with recording(tmp_path, "", "--condition", "ThermalSerious", "--screenshots", "off") as (running, phone):
        wait_for_snapshot(running, has("ios.thermal.state"))
        os.kill(running.pid("dvt"), signal.SIGKILL)
        running.wait_for("actor_started", name="dvt", epoch=2)
        run_for(running, 1)
        wait_for_snapshot(running, has("ios.thermal.state"))
        played = finish(running, phone)
    first, second = played.report["conditions"]
    assert (first["endS"] < second["startS"], set(played.values("ios.thermal.state"))) == (True, {2})
    assert len(played.truth("condition-enabled")) == len(played.truth("condition-disabled")) == 2


def test_a_launch_series_uses_one_set_of_connections_and_lists_every_launch(tmp_path):
    scenario = "\n".join(
        [
            "speed = 4\nlaunch.noise_percent = 20",
            fault("kperf-busy", count=1),
            fault("launch-stall", count=1, delay="10s"),
            fault("app-crash", at="1s", report=False),
        ]
    )
    with phone_playing(tmp_path, scenario) as phone:
        arguments = ["launches", phone.bundle_id, "--count", 6, "--pause", "0", "--out", "s"]
        result = command(tmp_path, *arguments, environment=phone.environment)
        totals = [line["total_ticks"] * 125 / 3e6 for line in truth_of(phone, "launch")]
        connections = len(truth_of(phone, "instruments-connection"))
    report = json.loads((tmp_path / "s" / "report-final.json").read_bytes())
    launches = report["series"]["launches"]
    assert (result.returncode, connections, verify(tmp_path / "s").data_completeness) == (0, 2, "complete")
    assert [(launch["warmup"], launch["failure"] and launch["failure"]["reason"]) for launch in launches] == [
        (True, "tap-failed"),
        (False, "app-died"),
        *[(False, None)] * 5,
    ]
    assert [launch["total"]["durationMs"] for launch in launches[2:]] == close_to(totals[1:])
    assert {len(launch["phases"]) for launch in launches} == {9}
    rows = [row for row in descriptions(perfowl.Session(tmp_path / "s")) if row.kind == "launch"]
    assert [row.reason for row in rows[:2]] == ["tap-failed", "app-died"]
    assert [row.value for row in rows[2:]] == close_to(totals[1:])
    assert report["summary"]["startup.total"]["value"] == close_to(sorted(totals[1:])[2])
    assert (report["series"]["p90"]["startup.total"]["value"], report["series"]["failed"]) == (
        close_to(max(totals[1:])),
        1,
    )
    assert [incident["kind"] for incident in report["incidents"]] == ["crash", *["killed"] * 4]
