"""A recording's report equals what the virtual iPhone played."""

import hashlib
import io
import json
import stat
from itertools import pairwise

import pytest
from PIL import Image

from perfowl.chaos.recorder import recorder
from perfowl.protocol.derived import ScreenshotShown
from perfowl.protocol.records import KernelRecords, TraceClock
from perfowl.protocol.registry import METRICS
from perfowl.store.reader import SavedSession, read_attachment
from tests.recording import fault, finish, has, phone_playing, play, recording, run_for, wait_for_snapshot
from tests.truth import (
    assert_frames_as_played,
    assert_launch_as_played,
    assert_sysmon_as_played,
    close_to,
    display_windows,
    foreground_spans,
)


@pytest.mark.parametrize("refresh_hz", [60, 120])
@pytest.mark.parametrize(
    ("ios", "route", "timebases"),
    [
        ("16.7", "usbmux", [[1, 1], [125, 3]]),
        ("17.5", "tunnel", [[125, 3], [1000, 19]]),
        ("18.5", "tunnel", [[625, 12], [125, 3]]),
        ("26.1", "tunnel", [[125, 3], [250, 7]]),
    ],
)
def test_the_report_equals_what_was_played(tmp_path, ios, route, timebases, refresh_hz):
    timebase = timebases[refresh_hz == 120]
    scenario = f"""
        ios = "{ios}"
        speed = 3
        timebase = {timebase}
        display = {{refresh_hz = {refresh_hz}, janks_per_minute = 90}}
        app = {{cpu_percent = 380, cpu_noise_percent = 150, memory_noise_mb = 9, missing_row_rate = 0.1}}
        launch = {{noise_percent = 20, absent = ["will_finish_launching"]}}
        {fault("jank", at="1s", duration="200ms")}
        {fault("background", at="2.5s", duration="1.5s")}
    """
    played = play(tmp_path, scenario, seconds=9)

    assert (played.status, played.report["dataCompleteness"], played.report["origin"]) == (
        0,
        "complete",
        "virtual",
    )
    assert (played.report["device"]["route"], played.timeline["timebase"]) == (route, timebase)
    assert display_windows(played) == foreground_spans(played)
    assert len(display_windows(played)) == 2
    assert_frames_as_played(played)
    assert played.summary["frame.big_jank"] >= 1
    offset, windows = played.truth("power-on")[0]["continuous_offset"], display_windows(played)
    late = [frame[1] - offset for line in played.truth("frames") for frame in line["frames"] if frame[4]]
    assert (
        played.summary["ios.frame.stall.total"] == sum(a <= time < b for time in late for a, b in windows) > 0
    )
    assert_sysmon_as_played(played)
    assert_launch_as_played(played)
    assert played.ledger["ios.startup.will_finish_launching"]["reason"] == "not-called"


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    with recording(folder, "default", "--label", "build=<b>7</b>") as (running, phone):
        wait_for_snapshot(
            running, has("ios.process.network.recv_rate", "ios.process.wakeups", "ios.energy.cpu")
        )
        run_for(running, 3)
        return finish(running, phone)


@pytest.mark.xdist_group("default")
class TestTheDefaultScenario:
    def test_every_metric_has_samples_and_each_is_what_was_played(self, default):
        assert [row["metricID"] for row in default.report["coverage"]] == [metric.id for metric in METRICS]
        assert [m for m, row in default.ledger.items() if not row["sampleCount"]] == []
        checked = assert_sysmon_as_played(default)

        def expect(metric_id, values):
            recorded = default.values(metric_id)
            assert recorded == close_to(values[: len(recorded)]), metric_id
            # One sample may have been taken after the cutoff.
            assert len(values) - len(recorded) <= 1, metric_id
            checked.add(metric_id)

        for metric_id, key in {
            "ios.graphics.fps": "CoreAnimationFramesPerSecond",
            "ios.gpu.device_utilization": "Device Utilization %",
            "ios.gpu.renderer_utilization": "Renderer Utilization %",
            "ios.gpu.tiler_utilization": "Tiler Utilization %",
            "ios.gpu.memory.in_use": "In use system memory",
            "ios.gpu.memory.allocated": "Alloc system memory",
            "ios.gpu.recovery_count": "recoveryCount",
        }.items():
            expect(metric_id, [line["sample"][key] for line in default.truth("graphics", first=False)])
        for metric_id, key in {
            "ios.energy.total": "cost",
            "ios.energy.cpu": "cpu.cost",
            "ios.energy.gpu": "gpu.cost",
            "ios.energy.network": "networking.cost",
            "ios.energy.location": "location.cost",
            "ios.energy.display": "display.cost",
            "ios.energy.overhead": "overhead",
            "ios.thermal.state": "thermalstate.cost",
        }.items():
            expect(
                metric_id, [line["sample"][f"energy.{key}"] for line in default.truth("energy", first=False)]
            )
        polls = default.truth("network", pid=default.report["launch"]["pid"])
        for name, key in {
            "recv_rate": "net.rx.bytes",
            "send_rate": "net.tx.bytes",
            "recv_packets": "net.rx.packets",
            "send_packets": "net.tx.packets",
        }.items():
            rates = [
                (b["totals"][key] - a["totals"][key]) / (b["unix_time"] - a["unix_time"])
                for a, b in pairwise(polls)
            ]
            recorded = default.values(f"ios.process.network.{name}")
            # The gauge's clock is a float of seconds, good to a fraction of a microsecond.
            assert recorded == pytest.approx(rates[: len(recorded)], rel=1e-5)
            checked.add(f"ios.process.network.{name}")

        gauge = list({line["update_time"]: line for line in default.truth("battery")}.values())
        power = [-line["current_ma"] * line["voltage_mv"] / 1000 for line in gauge]
        expect("ios.battery.power", power)
        for name, key in {
            "level": "level_percent",
            "temperature": "temperature_c",
            "voltage": "voltage_mv",
            "current": "current_ma",
            "system_power": "system_load_mw",
            "charging": "charging",
        }.items():
            expect(f"ios.battery.{name}", [float(line[key]) for line in gauge])
        expect("ios.battery.frame_energy", [milliwatts / 60 for milliwatts in power])

        assert_frames_as_played(default, foreground_spans(default))
        steady = {
            "ios.foreground.fps": 60,
            "ios.frame.time.p95": 1000 / 60,
            "ios.display.refresh_rate": 60,
            **{
                f"ios.frame.{name}": 0
                for name in ("pacing_jitter", "tiny_jank", "jank", "big_jank", "stutter", "stall")
            },
            **{
                f"ios.app.{name}": 0
                for name in ("memory_warnings", "exits", "crashes", "jetsams", "resource_reports")
            },
        }
        for metric_id, value in steady.items():
            expect(metric_id, [value] * len(default.values(metric_id)))
        assert default.summary["ios.frame.time.mean"] == close_to(1000 / 60)
        assert set(default.values("ios.app.state")) == {"foreground"}
        assert_launch_as_played(default)
        checked |= {"ios.frame.time", "ios.app.state", *(m.id for m in METRICS if m.source == "startup")}
        assert checked == {metric.id for metric in METRICS}

    def test_it_is_complete_without_incident_and_passes_its_self_checks(self, default):
        assert (default.status, default.report["problems"], default.report["incidents"]) == (0, [], [])
        assert [check["id"] for check in default.report["selfCheck"] if check["status"] == "failed"] == []
        assert default.report["headline"] == f"{len(METRICS)} requested, {len(METRICS)} prepared"
        assert default.report["labels"] == {"build": "<b>7</b>"}
        nulls = {name: s["reason"] for name, s in default.report["summary"].items() if s["value"] is None}
        assert all(nulls.values())

    def test_a_cold_launch_starts_the_kernel_trace_once_and_launches_once(self, default):
        assert len(default.truth("tap-start", channel="core-profile")) == len(default.truth("launch")) == 1
        [trace_start], [launch] = default.truth("tap-start", channel="core-profile"), default.truth("launch")
        [trace_stop] = default.truth("tap-stop", channel="core-profile")
        assert trace_start["ticks"] < launch["ticks"] < trace_stop["ticks"] < default.cutoff_ticks
        counts = {
            key: default.report["launch"][key]
            for key in ("launchCount", "coreProfileStarts", "coreProfileRestarts")
        }
        assert counts == {"launchCount": 1, "coreProfileStarts": 1, "coreProfileRestarts": 0}
        assert len(default.truth("instruments-connection")) == 4

    def test_the_events_come_in_order_from_seven_processes(self, default):
        kinds = [
            e["kind"] for e in default.events if e["kind"] not in ("snapshot", "actor_started", "diagnostic")
        ]
        assert kinds == [
            *("hello", "app_ready", "start_accepted", "launch_requested", "launch_acknowledged"),
            *("attached", "recording", "stopping", "report_sealed", "session_saved"),
        ]
        actors = {event["name"]: event["pid"] for event in default.of_kind("actor_started")}
        assert sorted(actors) == [
            "activity-trace",
            "core-profile",
            "dvt",
            "link",
            "report",
            "screenshots",
            "writer",
        ]
        assert len(set(actors.values())) == 7
        snapshots = default.of_kind("snapshot")
        assert [snapshot["revision"] for snapshot in snapshots] == list(range(1, len(snapshots) + 1))

    def test_a_steady_stream_shows_a_steady_live_fps(self, default):
        shown = {
            snapshot["metrics"]["ios.foreground.fps"]["value"] for snapshot in default.of_kind("snapshot")
        }
        assert shown - {None} == {60}

    def test_the_folder_is_owner_only_and_its_plan_has_the_stated_hash(self, default):
        paths = [default.folder, *default.folder.rglob("*")]
        assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
        plan = json.loads((default.folder / "capture-plan.json").read_bytes())
        canonical = json.dumps(plan, sort_keys=True, separators=(",", ":")).encode()
        assert hashlib.sha256(canonical).hexdigest() == default.report["capturePlanHash"]
        manifest = json.loads((default.folder / "manifest.json").read_bytes())
        assert (manifest["state"], set(manifest["watermarks"].values())) == (
            "saved",
            {default.report["finalSequence"]},
        )

    def test_previews_are_small_jpegs(self, default):
        shown = [
            record.stored
            for record in default.derived
            if isinstance(record, ScreenshotShown) and record.stored
        ]
        pictures = [Image.open(io.BytesIO(read_attachment(default.folder, stored))) for stored in shown]
        assert {(picture.format, picture.size) for picture in pictures} == {("JPEG", (295, 639))}


def test_nothing_of_another_app_reaches_the_session(tmp_path):
    scenario = f"""
        signposts = {{foreign_per_second = 500}}
        {fault("other-jetsam", at="0.5s", report_after="0.1s")}
        {fault("app-jetsam", at="1.5s", report_after="0.1s", pid="reused")}
    """
    with recording(tmp_path, scenario) as (running, phone):
        running.wait_for("incident", incidentKind="jetsam")
        run_for(running, 1.5)
        played = finish(running, phone)
    power_on, session = played.truth("power-on")[0], SavedSession(played.folder)
    everything = [path.read_bytes() for path in played.folder.rglob("*") if path.is_file()]
    everything += [*session.messages("raw"), *session.messages("derived"), json.dumps(played.events).encode()]
    haystack = b"\n".join(everything).lower()
    needles = [power_on["foreign_mark"], *power_on["foreign_texts"], "SpringBoard", "xpcproxy"]
    assert [needle for needle in needles if needle.lower().encode() in haystack] == []
    assert b"aviary" in haystack
    assert [incident["kind"] for incident in played.report["incidents"]] == ["jetsam"]


def test_scripted_frames_are_counted_whole_and_a_still_screen_falls_to_zero(tmp_path):
    def idle(snapshot):
        return snapshot["metrics"]["ios.foreground.fps"] == {"value": 0, "quality": "candidate-idle"}

    scenario = f"display.frame_times_ms = {[10] * 4 + [100] + [10] * 4 + [1000] + [10] * 90}"
    with recording(tmp_path, scenario + "\nscreenshots.changes = false") as (running, phone):
        running.until(lambda: any(s["jankCount"] == 2 for s in running.of_kind("snapshot")))
        wait_for_snapshot(running, idle)
        run_for(running, 1.5)
        played = finish(running, phone)
    assert played.report["summary"]["frame.time.avg"]["sampleCount"] == 100
    exact = {
        "frame.time.max": 1000,
        "frame.time.p50": 10,
        "frame.jank": 2,
        "frame.big_jank": 1,
        "fps.one_percent_low": 1,
    }
    assert {name: played.summary[name] for name in exact} == exact
    assert played.summary["fps.min"] == 0 < played.summary["fps.idle_seconds"]
    assert_frames_as_played(played, foreground_spans(played))
    assert played.report["screenshots"]["stored"] == 1 < played.report["screenshots"]["unchanged"]


def test_no_startup_never_starts_the_kernel_trace_and_full_keeps_every_original(tmp_path):
    played = play(
        tmp_path, "", "--no-startup", "--screenshots", "full", until=lambda s: s["screenshotCount"] >= 2
    )
    assert (
        played.truth("channel", channel="core-profile")
        == played.of_kind("actor_started", name="core-profile")
        == []
    )
    assert (played.status, played.report["launch"]["coreProfileStarts"], len(played.truth("launch"))) == (
        0,
        0,
        1,
    )
    rows = [row for row in played.ledger.values() if row["sourceIDs"] == ["startup"]]
    assert {(row["preparationState"], row["reason"]) for row in rows} == {
        ("not-applicable", "startup-disabled")
    }
    kept = [
        record.stored.sha256
        for record in played.derived
        if isinstance(record, ScreenshotShown) and record.stored
    ]
    assert kept == [line["sha256"] for line in played.truth("screenshot")][: max(len(kept), 2)]


def test_a_narrow_plan_asks_the_phone_for_no_more_than_it_needs(tmp_path):
    footprint = "ios.process.memory.footprint"
    arguments = ["--metrics", footprint, "--metrics", "ios.device.cpu.t*", "--screenshots", "off"]
    with recording(tmp_path, "speed = 3", *arguments) as (running, phone):
        wait_for_snapshot(running, has(footprint, "ios.device.cpu.total"))
        run_for(running, 1)
        played = finish(running, phone)
    [config] = played.truth("call", channel="sysmontap", selector="setConfig:")[0]["arguments"]
    assert (config["procAttrs"], config["sysAttrs"]) == (["pid", "name", "uniqueID", "physFootprint"], [])
    assert len(played.truth("instruments-connection")) == 1
    assert {m for m, row in played.ledger.items() if row["sampleCount"]} == {
        footprint,
        "ios.device.cpu.total",
    }
    assert (played.status, played.summary["memory.peak"]) == (0, 200)
    assert (
        played.report["summary"]["fps.avg"]["reason"]
        == played.ledger["ios.gpu.memory.in_use"]["reason"]
        == "not-requested"
    )


@pytest.mark.parametrize(
    ("mode", "launches", "startup_reason", "incidents"),
    [
        ("cold", 1, None, ["killed"]),
        ("normal", 0, "already-running", []),
        ("attach", 0, "no-traced-launch", []),
    ],
)
def test_only_a_cold_launch_replaces_a_running_app(tmp_path, mode, launches, startup_reason, incidents):
    played = play(tmp_path, "speed = 3\napp.running = true", "--launch", mode, seconds=4)
    assert len(played.truth("launch")) == len(played.truth("exit")) == launches
    assert played.ledger["ios.startup.total"]["reason"] == startup_reason
    assert [incident["kind"] for incident in played.report["incidents"]] == incidents
    assert (played.status, played.summary["app.crashes"], played.summary["memory.peak"]) == (0, 0, 200)
    assert_frames_as_played(played)


def test_ios_17_2_is_recorded_through_a_tunneld(tmp_path):
    with (
        phone_playing(tmp_path, 'ios = "17.2"\nspeed = 3', tunneld=True) as phone,
        recorder(phone, tmp_path / "session", ["--tunneld", phone.tunneld]) as running,
    ):
        running.wait_for("recording")
        run_for(running, 5)
        played = finish(running, phone)
    assert (played.status, played.report["device"]["route"], played.report["origin"]) == (
        0,
        "tunneld",
        "virtual",
    )
    assert_frames_as_played(played, foreground_spans(played))
    assert_sysmon_as_played(played)


def test_compare_frames_extends_the_one_kernel_trace_and_agrees(tmp_path):
    played = play(tmp_path, "", "--compare-frames", "2s", seconds=3)
    [check] = [check for check in played.report["selfCheck"] if check["level"] == "L4"]
    assert (check["status"], len(played.truth("tap-start", channel="core-profile"))) == ("passed", 1)
    assert sum(len(line["frame_ticks"]) for line in played.truth("kernel-frames")) >= 110
    assert_launch_as_played(played)


def test_real_captures_decode_through_the_recorder(tmp_path, captures):
    """The daemon's launch in the kernel chunk stands for the app's."""

    def replay(channel, name):
        return f'[[replay]]\nchannel = "{channel}"\nfile = "{captures / "go-ios" / name}"\n'

    scenario = "app.pid = 312\n" + replay("core-profile", "instruments-metrics-dtx.decompressed.bin")
    for name in (
        "dtactivitytapmessage",
        "dttapstatusmessage",
        "unknown-d-h-h-message",
        "DTTapHeartbeatMessage",
        "dttapmessage",
    ):
        scenario += replay("activity-trace", f"{name}.bin")
    played = play(tmp_path, scenario, seconds=2)

    assert sum(len(record.packed) for record in played.records(KernelRecords)) == 1966 * 64
    [mapping] = played.records(TraceClock)
    assert (mapping.ticks, mapping.continuous_ticks) == (28483226158831, 86049763493672)
    assert (mapping.timebase, mapping.unix_s) == ((125, 3), 1650826866.105329)
    assert played.ledger["ios.frame.time"]["collectionState"] == "stopped"
    assert (played.summary["fps.avg"], played.report["summary"]["fps.avg"]["reason"]) == (
        None,
        "no-frames-seen",
    )
    assert played.report["launch"]["mappingAudit"]["attributed"] > 0
    assert (played.summary["startup.uikit_init"], played.summary["startup.total"]) == (None, None)


def test_the_real_fragmented_process_list_identifies_an_app_through_the_recorder(tmp_path, captures):
    scenario = f"""
        app = {{running = true, executable = "MobileMail", pid = 342}}
        [[replay]]
        channel = "process-list"
        file = "{captures / "go-ios" / "fragmentedmessage.bin"}"
    """
    with recording(tmp_path, scenario, "--launch", "attach") as (running, phone):
        run_for(running, 1)
        played = finish(running, phone)
    assert played.of_kind("attached")[0]["pid"] == 342
    assert set(played.values("ios.app.state")) == {"foreground"}
