"""Faults in what a phone sends give the right value or an honest null. Faults that do not meet share a run."""

import pytest

from tests.recording import fault, play
from tests.truth import (
    assert_frames_as_played,
    assert_launch_as_played,
    assert_no_sysmon_value_is_wrong,
    assert_sysmon_as_played,
    display_windows,
    foreground_spans,
)

NETWORK = "ios.process.network.recv_rate"
TRUE_NETWORK_RATE = 48 * 1024


def assert_no_network_rate_is_wrong(played):
    assert played.values(NETWORK) == pytest.approx(
        [TRUE_NETWORK_RATE] * len(played.values(NETWORK)), rel=1e-3
    )


def test_awkward_but_whole_data_gives_the_right_values(tmp_path):
    scenario = "\n".join(
        [
            "speed = 3",
            fault("cpu-spike", percent=350),
            fault("missing-row", at="3s", duration="2s"),
            fault("column-order", variant="labelled"),
            fault("number-types", variant="float"),
            fault("energy-idle"),
            fault("graphics-clamp"),
            fault("network-mixed-events"),
            fault("unknown-fields"),
            fault("unknown-selector"),
            fault("notification-burst"),
            fault("duplicate-frames"),
            fault("second-display"),
            fault("jank", at="2s"),
            fault("background", at="6s", duration="3s"),
            fault("battery-unsigned-wrap"),
            fault("battery-temperature-zero"),
            fault("thermal", level=2),
        ]
    )
    played = play(tmp_path, scenario, seconds=14)
    assert (played.status, played.report["incidents"]) == (0, [])
    assert_sysmon_as_played(played)
    assert set(played.values("ios.process.cpu.usage")) == {350}
    assert "row-absent" in played.null_reasons("ios.process.memory.footprint")
    assert_frames_as_played(played, foreground_spans(played))
    assert (played.summary["display.refresh_rate"], played.summary["ios.graphics.fps.max"]) == (120, 60)
    assert (played.summary["ios.foreground.fps.max"], played.summary["ios.frame.stall.total"]) == (120, 1)
    assert (set(played.values("ios.energy.total")), set(played.values("ios.thermal.state"))) == ({-10}, {2})
    assert played.values(NETWORK)
    assert_no_network_rate_is_wrong(played)
    assert set(played.values("ios.battery.current")) == {-450}
    assert (played.values("ios.battery.temperature"), played.ledger["ios.battery.temperature"]["reason"]) == (
        [],
        "not-reported",
    )


def test_wrong_or_absent_data_gives_nulls_with_reasons(tmp_path):
    scenario = "\n".join(
        [
            fault("column-order", variant="mislabelled"),
            fault("energy-empty"),
            fault("network-stuck", variant="zero"),
            fault("signpost-schema"),
            fault("battery-missing"),
            fault("kperf-busy"),
        ]
    )
    played = play(tmp_path, scenario, until=lambda s: any(p["source"] == "energy" for p in s["problems"]))
    told = {
        "ios.process.memory.footprint": ("prepared", "columns-mismatch"),
        "ios.device.memory.free": ("prepared", "columns-mismatch"),
        "ios.device.disk.read_rate": ("prepared", "columns-mismatch"),
        "ios.energy.total": ("unsupported", "no-data"),
        NETWORK: ("prepared", "counter-frozen"),
        "ios.foreground.fps": ("unsupported", "unsupported-schema"),
        "ios.battery.level": ("unsupported", "no-battery-entry"),
        "ios.startup.total": ("failed", "tap-failed"),
    }
    assert {m: (played.ledger[m]["preparationState"], played.ledger[m]["reason"]) for m in told} == told
    assert [
        m for m in told if played.ledger[m]["sampleCount"] or played.summary[f"{m}.mean"] is not None
    ] == []
    assert [
        played.summary[name] for name in ("fps.avg", "frame.jank", "memory.peak", "network.kb_per_s")
    ] == [None] * 4
    assert assert_no_sysmon_value_is_wrong(played) == {"ios.device.cpu.total", "ios.device.cpu.core"}
    assert [c["status"] for c in played.report["selfCheck"] if c["id"] == "columns"] == ["failed"]
    assert (played.status, played.report["dataCompleteness"]) == (3, "partial")
    assert len(played.truth("tap-start", channel="activity-trace")) == 1


@pytest.mark.parametrize("variant", ["frozen", "zero", "missing-pid", "other-pid", "nil"])
def test_a_network_gauge_that_sticks_mid_run_never_reads_as_no_traffic(tmp_path, variant):
    scenario = "speed = 2\n" + fault("network-stuck", at="7s", variant=variant)
    played = play(
        tmp_path, scenario, "--metrics", "ios.process.network.*", "--screenshots", "off", "--duration", "6.5s"
    )
    assert played.series[NETWORK][-1][1] is None
    assert played.values(NETWORK)
    assert_no_network_rate_is_wrong(played)


def test_losses_split_windows_and_make_the_session_partial(tmp_path):
    scenario = "\n".join(
        [
            "speed = 3",
            fault("signpost-loss", at="3s", duration="2.5s"),
            fault("kernel-loss"),
            fault("number-types", variant="negative"),
            fault("energy-empty", variant="keys"),
            fault("external-power", at="4s"),
        ]
    )
    played = play(tmp_path, scenario, seconds=10)
    assert played.status == 3
    assert {("display-performance", "signposts-lost"), ("startup", "events-lost")} <= played.problems
    assert len(display_windows(played)) == 2
    assert_frames_as_played(played)
    assert (played.summary["fps.min"], played.summary["frame.jank"], played.summary["startup.total"]) == (
        60,
        0,
        None,
    )
    for metric_id in ("ios.process.threads", "ios.process.context_switches"):
        assert min(played.values(metric_id)) > 0
    assert played.values("ios.energy.cpu") == []
    current = played.ledger["ios.battery.current"]
    assert (current["preparationState"], current["reason"], current["sampleCount"]) == (
        "not-applicable",
        "external-power",
        1,
    )
    assert (
        played.report["capabilityRevision"],
        played.ledger["ios.battery.system_power"]["sampleCount"],
    ) == (1, 2)


def test_slow_screenshots_delay_nothing_else_and_one_in_flight_is_only_missing(tmp_path):
    played = play(tmp_path, fault("slow-screenshot", delay="30s", size_mb=0.1), seconds=3)
    assert (
        played.status,
        played.report["screenshots"]["missing"],
        played.report["screenshots"]["taken"],
    ) == (0, 1, 0)
    assert_frames_as_played(played, foreground_spans(played))
    assert_launch_as_played(played)


def test_a_screenshot_over_the_librarys_limit_fails_only_screenshots(tmp_path):
    scenario = 'ios = "16.7"\n' + fault("slow-screenshot", delay="10ms", size_mb=31)
    played = play(tmp_path, scenario, until=lambda snapshot: snapshot["problems"] and snapshot["timeS"] > 2)
    assert (played.status, {source for source, _ in played.problems}) == (3, {"screenshots"})
    assert_frames_as_played(played, foreground_spans(played))
