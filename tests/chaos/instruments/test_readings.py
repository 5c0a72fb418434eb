import hashlib
import io
import json

import pytest
from PIL import Image

from tests.chaos.instruments.client import APP, fault, run

ENERGY = "com.apple.xcode.debug-gauge-data-providers.Energy"
NETWORK = "com.apple.xcode.debug-gauge-data-providers.NetworkStatistics"


@pytest.fixture
def published(captures):
    return json.loads((captures / "published-samples.json").read_text())


def ask(folder, toml, channel, selector, *arguments, times=1):
    async def story(client):
        service, replies = await client.open(channel), []
        for _ in range(times):
            replies.append(await service.call(selector, *arguments))
            await client.play(0.1)
        return replies

    return run(folder, f"speed = 20\n{toml}", story)


def poll(folder, gauge, toml=""):
    async def story(client):
        service, pid, replies = await client.open(gauge), await client.launch(), []
        await service.call("startSamplingForPIDs:", {pid})
        for _ in range(3):
            await client.play(0.5)
            replies.append(await service.call("sampleAttributes:forPIDs:", {}, [pid]))
        return pid, replies

    client, (pid, replies) = run(folder, f"speed = 50\n{toml}", story)
    return client, [reply and reply.get(pid) for reply in replies]


def stream(folder, toml, channel, start, count):
    async def story(client):
        service = await client.open(channel)
        await service.call(*start)
        return [await service.pushes.get() for _ in range(count)]

    return run(folder, f"speed = 50\n{toml}", story)


def test_time_info_has_the_continuous_clock_only_from_ios_17(tmp_path):
    _, (old,) = ask(tmp_path, 'ios = "16.7"', "deviceinfo", "machTimeInfo")
    client, (new,) = ask(tmp_path, 'ios = "17.0"', "deviceinfo", "machTimeInfo")
    assert (old[1:], len(new)) == ([125, 3], 6)
    assert new[3] - new[0] == client.truth("power-on")[-1]["continuous_offset"] > 86_400 * 24_000_000


def test_a_captured_process_list_is_the_reply(tmp_path, captures):
    toml = f'[[replay]]\nchannel = "process-list"\nfile = "{captures}/go-ios/fragmentedmessage.bin"'
    assert len(ask(tmp_path, toml, "deviceinfo", "runningProcesses")[1][0]) == 349


def test_the_listing_has_the_app_and_its_plug_in(tmp_path):
    selector = "installedApplicationsMatching:registerUpdateToken:"
    _, (listing,) = ask(tmp_path, "", "device.applictionListing", selector, {}, "")
    assert [entry["Type"] for entry in listing if APP in entry["CFBundleIdentifier"]] == ["User", "PluginKit"]


@pytest.mark.parametrize(
    ("toml", "true_fps", "sent_fps"),
    [("display.fps = 30", 30, 30), (fault("graphics-clamp"), 120, 60), (fault("still-screen"), 0, 0)],
)
def test_graphics_fps_stops_at_60(tmp_path, toml, true_fps, sent_fps):
    client, samples = stream(tmp_path, toml, "graphics.opengl", ("startSamplingAtTimeInterval:", 0.0), 3)
    assert [sample["CoreAnimationFramesPerSecond"] for sample in samples[::2]] == [0, sent_fps]
    assert (client.truth("graphics")[2]["true_fps"], client.truth("graphics")[2]["sample"]) == (
        true_fps,
        samples[2],
    )


def test_samples_have_the_keys_that_real_phones_send(tmp_path, published):
    _, (graphics,) = stream(tmp_path, "", "graphics.opengl", ("startSamplingAtTimeInterval:", 0.0), 1)
    assert set(graphics) == set(published["graphics_new_keys_first_sample"]["value"])
    assert set(poll(tmp_path, ENERGY)[1][1]) == set(published["energy_with_display_keys"]["value"])
    assert set(poll(tmp_path, NETWORK)[1][1]) == set(published["network_gauge_two_polls"]["value"][0]["403"])


def test_energy_totals_ten_less_than_its_parts(tmp_path):
    _, (first, second, _) = poll(tmp_path, ENERGY, fault("thermal", level=3))
    parts = [second[f"energy.{part}.cost"] for part in ("cpu", "gpu", "networking", "location", "display")]
    assert (second["energy.cost"], second["energy.thermalstate.cost"]) == (sum(parts) - 10, 3)
    assert "energy.cpu.cost" not in first
    assert poll(tmp_path, ENERGY, fault("energy-idle"))[1][2]["energy.cost"] == -10
    assert poll(tmp_path, ENERGY, fault("energy-empty"))[1] == [{}, {}, {}]
    assert not any(
        "cost" in key for key in poll(tmp_path, ENERGY, fault("energy-empty", variant="keys"))[1][2]
    )


def test_network_replies_lag_by_one_poll(tmp_path):
    client, (leftover, *replies) = poll(tmp_path, NETWORK)
    polls = [
        call["ticks"] for call in client.truth("call") if call["selector"].startswith("sampleAttributes")
    ]
    born = client.truth("launch")[0]["ticks"]
    assert leftover is None
    for reply, ticks in zip(replies, polls, strict=False):
        assert reply["net.rx.bytes"] == pytest.approx((ticks - born) / 24e6 * 48 * 1024, abs=1)
        assert reply["time"].utc.timestamp() == pytest.approx(client.phone.clock.unix(ticks), abs=1e-5)


@pytest.mark.parametrize("variant", ["frozen", "zero", "missing-pid", "other-pid", "nil"])
def test_a_stuck_network_gauge_shows_no_traffic(tmp_path, variant):
    _, (_, *replies) = poll(tmp_path, NETWORK, fault("network-stuck", variant=variant))
    totals = [reply["net.bytes"] for reply in replies if reply]
    assert (len(totals), len(set(totals))) == ((2, 1) if variant in ("frozen", "zero") else (0, 0))


def test_mixed_network_events_have_nulls_and_unknown_serials(tmp_path):
    _, events = stream(tmp_path, fault("network-mixed-events"), "networking", ("startMonitoring",), 7)
    known = {fields[6] for kind, fields in events if kind == 1}
    updates = [(fields[9] in known, None in fields) for kind, fields in events if kind == 2]
    assert updates == [(True, False), (True, True), (False, True)]


@pytest.mark.parametrize(
    ("toml", "pictures"), [("", 2), ("screenshots.changes = false", 1), (fault("still-screen"), 1)]
)
def test_screenshots_change_with_the_screen(tmp_path, toml, pictures):
    client, shots = ask(tmp_path, toml, "screenshot", "takeScreenshot", times=2)
    assert len({Image.open(io.BytesIO(shot)).tobytes() for shot in shots}) == pictures
    assert [hashlib.sha256(shot).hexdigest() for shot in shots] == [
        e["sha256"] for e in client.truth("screenshot")
    ]


def test_a_large_screenshot_arrives_whole(tmp_path):
    _, (shot,) = ask(tmp_path, fault("slow-screenshot", size_mb=3), "screenshot", "takeScreenshot")
    assert 3 << 20 < len(shot) < 3.1 * 2**20
    assert len(Image.open(io.BytesIO(shot)).tobytes()) == 590 * 1278 * 3


def test_the_battery_refreshes_every_20_seconds_and_at_a_change_of_supply(tmp_path):
    async def story(client):
        before = client.phone.battery_registry()
        await client.launch()
        await client.play(50)
        return before, client.phone.battery_registry()

    faults = (
        fault("external-power", at=5) + fault("battery-unsigned-wrap") + fault("battery-temperature-zero")
    )
    client, (before, after) = run(tmp_path, "speed = 500\nbattery.level_percent = 1" + faults, story)
    assert (before["InstantAmperage"], before["Temperature"], before["IsCharging"]) == (2**64 - 450, 0, False)
    assert (after["InstantAmperage"], after["ExternalConnected"], after["IsCharging"]) == (900, True, True)
    reading, changed = client.truth("battery")[1], client.truth("fault")[-1]["ticks"]
    assert (reading["update_ticks"] - changed) % (20 * 24_000_000) == 0
    assert 0 <= reading["ticks"] - reading["update_ticks"] < 20 * 24_000_000


def test_the_battery_can_have_no_entry(tmp_path):
    async def story(client):
        return client.phone.battery_registry()

    assert run(tmp_path, fault("battery-missing"), story)[1] is None
