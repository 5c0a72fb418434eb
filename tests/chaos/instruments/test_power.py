import itertools

import pytest

from tests.chaos.instruments.client import fault, rows, run
from tests.chaos.instruments.test_sysmontap import CONFIG

SECOND = 24_000_000


def leads(time_info):
    """How far continuous time and wall time are ahead of absolute time, in seconds."""
    absolute, _, _, continuous, unix, _ = time_info
    return (continuous - absolute) / SECOND, unix - absolute / SECOND


def test_sleep_pauses_absolute_time_and_answers_on_waking(tmp_path):
    async def story(client):
        info, tap = await client.open("deviceinfo"), await client.tap("sysmontap", CONFIG)
        before = await info.call("machTimeInfo")
        client.start_app()
        after = await info.call("machTimeInfo")
        await client.play(2)
        return before, after, rows(await tap.stop_tap())

    toml = "speed = 50" + fault("sleep", at=0, duration=5) + fault("app-exit", at=1)
    client, (before, after, sent) = run(tmp_path, toml, story)
    assert leads(after) == pytest.approx([lead + 5 for lead in leads(before)], abs=1e-3)
    (asleep, exiting), (awake,) = client.truth("fault"), client.truth("fault-end")
    assert (awake["ticks"], awake["world_ticks"]) == (asleep["ticks"], asleep["world_ticks"] + 5 * SECOND)
    assert exiting["world_ticks"] == awake["world_ticks"]
    states = [line["state"] for line in client.truth("app-state")]
    assert states == ["foreground", "background", "suspended", "foreground", "terminated"]
    ends = [row["EndMachAbsTime"] for row in sent if "Processes" in row]
    assert {b - a for a, b in itertools.pairwise(ends)} == {SECOND}


def test_a_clock_step_moves_wall_time_and_graphics_timestamps_alone(tmp_path):
    async def story(client):
        info, graphics = await client.open("deviceinfo"), await client.open("graphics.opengl")
        await graphics.call("startSamplingAtTimeInterval:", 0)
        before = await info.call("machTimeInfo")
        client.start_app()
        await graphics.until(lambda sample: sample["XRVideoCardRunTimeStamp"] < 0)
        return before, await info.call("machTimeInfo")

    _, (before, after) = run(tmp_path, "speed = 50" + fault("clock-step", at=0, seconds=-7200), story)
    assert leads(after) == pytest.approx([leads(before)[0], leads(before)[1] - 7200], abs=1e-3)


def test_a_reboot_starts_clocks_and_pids_again_and_tells_no_one(tmp_path):
    async def story(client):
        connection = await client.connect()
        info, control = (
            await client.open("deviceinfo", connection),
            await client.open("processcontrol", connection),
        )
        before = await info.call("machTimeInfo")
        await control.call("startObservingPid:", 30)
        client.start_app()
        while client.phone.clock.boot == 1:
            await client.until_fault_ends()
        await connection.wait_disconnected()
        await client.play(3)
        return before, await (await client.open("deviceinfo")).call("machTimeInfo"), control.pushes.qsize()

    toml = "speed = 50\ndisplay.janks_per_minute = 60" + fault("reboot", duration=4, relaunch_after=1)
    toml += fault("sleep", at=0.5, duration=1) + fault("thermal", at=6)
    client, (before, after, pushed) = run(tmp_path, toml, story)
    (boot,), (first, second) = client.truth("boot"), client.truth("launch")
    assert (boot["boot"], boot["ticks"], boot["continuous"]) == (2, 5 * SECOND, 5 * SECOND)
    assert boot["world_ticks"] == first["world_ticks"] + 5 * SECOND
    assert after[0] == after[3] < before[0]
    assert after[4] - before[4] == pytest.approx(
        (boot["world_ticks"] + after[0] - boot["ticks"] - before[0]) / SECOND
    )
    assert (second["pid"], second["boot"], second["ticks"]) == (first["pid"], 2, 6 * SECOND)
    assert ([line["cause"] for line in client.truth("exit")], client.truth("report"), pushed) == (
        ["reboot"],
        [],
        0,
    )
    assert client.truth("fault")[-1]["world_ticks"] == first["world_ticks"] + 6 * SECOND
