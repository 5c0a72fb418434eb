import asyncio

import pytest

from perfowl.chaos.phone.played import frames_drawn
from tests.chaos.instruments import test_activity_trace as signposts
from tests.chaos.instruments import test_core_profile as kernel
from tests.chaos.instruments.client import fault, rows, run
from tests.chaos.instruments.test_sysmontap import CONFIG

FAST = "speed = 50\napp.running = true\ndevice.processes = 8\n"
END = {"k": 5}


async def received(tap):
    """All that was sent before now: a reply queues behind it."""
    await tap.call("setConfig:", CONFIG)
    return [tap.pushes.get_nowait() for _ in range(tap.pushes.qsize())]


def samples(pushes):
    return [row["EndMachAbsTime"] for row in rows(pushes) if "Processes" in row]


def stopped(folder, kind, **keys):
    async def story(client):
        tap = await client.tap(
            "sysmontap", CONFIG | {"sampleInterval": 10**8, "ur": 500 if kind == "tap-endless" else 3_600_000}
        )
        await client.play(1)
        await tap.call("stop")
        await client.play(3)
        return await received(tap)

    client, pushes = run(folder, FAST + fault(kind, variant="sysmontap", **keys), story)
    return client, pushes, [line["ticks"] for line in client.truth("sysmon")], client.truth("tap-stop")[0]


def test_a_late_end_brings_the_last_data_after_its_delay(tmp_path):
    client, pushes, taken, stop = stopped(tmp_path, "tap-late-end", delay=2)
    assert (samples(pushes), END in pushes, stop["tail"]) == (taken, True, "tap-late-end")
    assert client.truth("tap-late-end")[0]["ticks"] - stop["ticks"] == 48_000_000


def test_nothing_of_a_late_end_comes_early(tmp_path):
    _, pushes, taken, _ = stopped(tmp_path, "tap-late-end", delay="10h")
    assert (samples(pushes), END in pushes) == (taken[:1], False)


def test_an_endless_tap_streams_on_after_stop(tmp_path):
    _, pushes, _, stop = stopped(tmp_path, "tap-endless")
    assert samples(pushes)[-1] > stop["ticks"] + 48_000_000
    assert END not in pushes and not stop["confirmed"]


def test_a_silent_end_loses_the_flush(tmp_path):
    _, pushes, taken, stop = stopped(tmp_path, "tap-silent-end")
    assert (samples(pushes), END in pushes) == (taken[:1], False)
    assert len(taken) > 5 and taken[-1] <= stop["ticks"]


def test_a_tap_without_rows_sends_heartbeats_and_spares_other_channels(tmp_path):
    async def story(client):
        taps = await client.tap("sysmontap", CONFIG), await client.tap("activitytracetap", signposts.CONFIG)
        await client.play(3)
        return [await tap.stop_tap() for tap in taps]

    client, (sysmon, trace) = run(tmp_path, FAST + fault("tap-no-rows", variant="sysmontap"), story)
    assert rows(sysmon) == client.truth("sysmon") == []
    assert any("heart" in push for push in sysmon) and client.truth("sysmon-withheld")
    assert signposts.frames_in(trace)


def test_an_exhausted_tap_is_acknowledged_and_silent_until_a_reboot(tmp_path):
    async def story(client):
        sent = []
        for _ in range(2):
            for _ in range(2):
                tap = await client.tap("sysmontap", CONFIG)
                await client.play(2)
                sent.append(await tap.stop_tap())
            if client.phone.clock.boot == 1:
                client.start_app()
                await client.until_fault_ends()
        return sent

    toml = "speed = 50" + fault("tap-exhausted", count=1) + fault("reboot", at=0, duration=1)
    _, sent = run(tmp_path, toml, story)
    assert [bool(rows(pushes)) for pushes in sent] == [True, False, True, False]
    assert sent[1] == [{"k": 0, "tv": 65536}, END]


@pytest.mark.parametrize("toml", [fault("early-close"), fault("tap-exhausted", variant="close", count=0)])
def test_a_connection_closes_after_the_acknowledgement_and_before_any_row(tmp_path, toml):
    async def story(client):
        connection = await client.connect()
        tap = await client.open("sysmontap", connection)
        await tap.call("setConfig:", CONFIG)
        await asyncio.gather(tap.call("start"), return_exceptions=True)
        await connection.wait_disconnected()

    client, _ = run(tmp_path, FAST + toml, story)
    (struck,), (closed,) = client.truth("fault-struck"), client.truth("instruments-closed")
    assert (closed["reason"], closed["unsent_bytes"], client.truth("sysmon")) == (struck["fault"], 0, [])


def test_a_cancelled_channel_leaves_its_connection_working(tmp_path, caplog):
    async def story(client):
        connection = await client.connect()
        await client.tap("sysmontap", CONFIG, connection)
        await client.play(2)
        return await (await client.open("deviceinfo", connection)).call("machTimeInfo")

    client, answer = run(tmp_path, FAST + fault("early-close", variant="channel"), story)
    assert answer[1:3] == [125, 3] and client.truth("sysmon") == client.truth("sysmon-withheld") == []
    assert [record.levelname for record in caplog.records if "cancellation" in record.message] == ["WARNING"]


def test_a_flood_has_its_rate_and_leaves_a_stalled_launch_readable(tmp_path):
    toml = fault("kernel-flood", mb_per_s=2) + fault("launch-stall", delay="500ms")
    client, pid, _, _, events = kernel.trace(tmp_path, toml)
    (launch,), (start,), (stop,) = map(client.truth, ["launch", "tap-start", "tap-stop"])
    assert kernel.phases_of(events, pid) == launch["phase_ticks"]
    assert launch["phase_ticks"]["did_finish_launching"] == 24_000 * 600.5
    filler = sum(line["records"] for line in client.truth("kernel-filler"))
    assert filler == pytest.approx((stop["ticks"] - start["ticks"]) / 24e6 / 20 * (2 << 20) / 64, abs=1)
    times = [event.timestamp for event in events[4:]]
    assert times == sorted(times) and filler < len(times) < filler + 200
    assert {event.debugid >> 24 for event in events[4:]} == {0x07, 0x1F, 0x2B, 0x31}


@pytest.mark.parametrize(
    "display", ["janks_per_minute = 120", "frame_times_ms = [16, 90, 20], frames_after = 1"]
)
def test_the_frames_drawn_are_those_that_a_tap_sees_or_is_denied(tmp_path, display):
    async def story(client):
        tap = await client.tap("activitytracetap", signposts.CONFIG)
        await client.launch()
        await client.play(4)
        return signposts.frames_in(await tap.stop_tap())

    kinds = ["still-screen", "second-display", "sleep", "graphics-clamp", "tap-no-rows"]
    faults = "".join(fault(kind, at=1.5 + index / 3, duration=0.5) for index, kind in enumerate(kinds))
    client, seen = run(tmp_path, f"speed = 50\ndisplay = {{{display}}}\n{faults}", story)
    (start,), (stop,) = client.truth("tap-start"), client.truth("tap-stop")
    withheld = [frame for line in client.truth("frames-withheld") for frame in line["frames"]]
    drawn = frames_drawn(client.truth("display-plan"), start["world_ticks"] + 1, stop["world_ticks"])
    assert seen and bool(withheld) == display.startswith("janks")
    assert sorted((f.display, f.continuous) for f in drawn) == sorted(
        tuple(f[:2]) for f in [*seen, *withheld]
    )


def test_frames_are_drawn_with_no_one_watching(tmp_path):
    client, _ = run(tmp_path, FAST + fault("still-screen", at=1, duration=1), lambda client: client.play(3))
    start = client.truth("power-on")[0]["world_ticks"]
    drawn = frames_drawn(client.truth("display-plan"), start + 12_000_000, start + 72_000_000)
    assert len(drawn) == 31 + 60
