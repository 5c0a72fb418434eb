import json

import pytest
from pycrashreport.crash_report import get_crash_report_from_buf
from pymobiledevice3.dtx import DTXNsError

from tests.chaos.instruments.client import APP, fault, refusal, run


def new_reports(client):
    old = client.truth("power-on")[0]["old_reports"]
    return {name: text.decode() for name, text in client.phone.crash_files().items() if name not in old}


def play(folder, toml, seconds=3):
    async def story(client):
        pid = await client.launch()
        await client.play(seconds)
        return pid

    return run(folder, f"speed = 100\n{toml}", story)


def test_a_launch_replaces_the_running_app_unless_told_not_to(tmp_path):
    async def story(client):
        control = await client.open("processcontrol")
        first = await control.call("processIdentifierForBundleIdentifier:", APP)
        kept, replaced = await client.launch(KillExisting=False), await client.launch(KillExisting=True)
        await control.call("sendSignal:toPid:", 9, replaced)
        return first, kept, replaced, await control.call("processIdentifierForBundleIdentifier:", APP)

    client, (first, kept, replaced, last) = run(tmp_path, "app.running = true", story)
    assert (kept, last) == (first, 0)
    assert [(end["pid"], end["cause"]) for end in client.truth("exit")] == [
        (first, "killed"),
        (replaced, "killed"),
    ]


def test_an_app_launched_suspended_starts_when_resumed(tmp_path):
    async def story(client):
        pid = await client.launch(StartSuspendedKey=True)
        assert client.truth("launch") == []
        await (await client.open("processcontrol")).call("resumePid:", pid)
        return pid

    client, pid = run(tmp_path, "", story)
    assert [launch["pid"] for launch in client.truth("launch")] == [pid]


def test_a_refused_launch_succeeds_on_retry(tmp_path):
    async def story(client):
        return (await refusal(DTXNsError, client.launch())).error.code, await client.launch()

    assert run(tmp_path, "app.pid = 500" + fault("launch-refused"), story)[1] == (2, 500)


def test_an_observed_apps_end_is_reported_with_its_signal(tmp_path):
    async def story(client):
        control = await client.open("processcontrol")
        pid = await client.launch(control)
        await control.call("startObservingPid:", pid)
        output = await control.pushes.get()
        await control.call("killPid:", pid)
        return pid, output, await control.pushes.get()

    _, (pid, output, end) = run(tmp_path, "speed = 20", story)
    assert (output[0], output[2]) == ("outputReceived:fromProcess:atTime:", pid)
    assert end == ("processWithPID:terminatedWithExitCode:orCrashingSignal:", pid, None, 9)


@pytest.mark.parametrize(
    ("ios", "states"),
    [
        (
            "18.5",
            ["Foreground Running", "Background Running", "Background Task Suspended", "Foreground Running"],
        ),
        ("26.1", ["Running", "Running", "Suspended", "Running"]),
    ],
)
def test_notifications_date_each_change_of_state(tmp_path, ios, states):
    async def story(client):
        channel = await client.open("mobilenotifications")
        await channel.call("setApplicationStateNotificationsEnabled:", True)
        await channel.call("setMemoryNotificationsEnabled:", True)
        pid = await client.launch()
        return pid, await channel.until(lambda push: push[0] == "memoryLevelNotification:")

    faults = fault("background", at=1, duration=2, suspend_after=1) + fault("memory-warning", at=4)
    client, (pid, pushes) = run(
        tmp_path, f'speed = 100\nios = "{ios}"{faults}{fault("notification-burst")}', story
    )
    *ours, warning = [event for _, event in pushes if event["pid"] == pid]
    assert [event["state_description"] for event in ours] == states
    assert [event["mach_absolute_time"] for event in ours] == [e["ticks"] for e in client.truth("app-state")]
    assert warning["mach_absolute_time"] - ours[0]["mach_absolute_time"] == 4 * 24_000_000
    assert [event for _, event in pushes].index(ours[0]) == 300


def test_the_process_list_marks_the_app_only_while_it_is_in_front(tmp_path):
    async def in_front(info):
        return [
            entry["name"] for entry in await info.call("runningProcesses") if "foregroundRunning" in entry
        ]

    async def story(client):
        info = await client.open("deviceinfo")
        await client.launch()
        await client.play(0.2)
        behind = await in_front(info)
        await client.launch(KillExisting=False)
        return behind, await in_front(info)

    _, lists = run(tmp_path, "speed = 20" + fault("background", at=0.1), story)
    assert lists == (["SpringBoard"], ["SpringBoard", "Aviary"])


@pytest.mark.parametrize(
    ("kind", "signal", "namespace"), [("crash", 11, "SIGNAL"), ("watchdog", 9, "FRONTBOARD")]
)
def test_a_crash_leaves_a_report_after_its_delay(tmp_path, kind, signal, namespace):
    client, pid = play(tmp_path, fault(f"app-{kind}", at=1, report_after=1.5))
    ((name, text),) = new_reports(client).items()
    report, body = get_crash_report_from_buf(text, name), json.loads(text.partition("\n")[2])
    assert (report.name, report.bug_type_str, report.frames[1].symbol) == ("Aviary", "309", "main")
    assert (body["pid"], body["termination"]["namespace"]) == (pid, namespace)
    (end,), (arrival,) = client.truth("exit"), client.truth("report")
    assert (end["signal"], arrival["ticks"] - end["ticks"]) == (signal, 36_000_000)


@pytest.mark.parametrize("kind", ["app-jetsam", "other-jetsam"])
def test_a_jetsam_report_lists_everyone_and_gives_the_victim_a_reason(tmp_path, kind):
    client, pid = play(tmp_path, fault(kind, at=1))
    ((name, text),) = new_reports(client).items()
    assert (name[:12], get_crash_report_from_buf(text, name).bug_type_str) == ("JetsamEvent-", "298")
    entries = {entry["pid"]: entry for entry in json.loads(text.partition("\n")[2])["processes"]}
    assert entries[pid]["rpages"] * 16384 == 200 << 20
    assert [key == pid for key, entry in entries.items() if "reason" in entry] == [kind == "app-jetsam"]
    assert len(client.truth("exit")) == (kind == "app-jetsam")


@pytest.mark.parametrize(
    ("variant", "bug_type"), [("wakeups", "142"), ("cpu", "202"), ("disk-writes", "145")]
)
def test_a_resource_report_leaves_the_app_running(tmp_path, variant, bug_type):
    client, pid = play(tmp_path, fault("resource-report", variant=variant))
    ((name, text),) = new_reports(client).items()
    assert get_crash_report_from_buf(text, name).bug_type_str == bug_type
    assert client.phone.processes.of_subject().pid == pid


def test_an_exit_or_an_unreported_crash_leaves_no_report(tmp_path):
    faults = fault("app-exit", at=1, duration=0.5, exit_code=3) + fault("app-crash", at=2, report=False)
    client, pid = play(tmp_path, faults, seconds=5)
    ends = [(end["pid"] == pid, end["exit_code"], end["signal"]) for end in client.truth("exit")]
    assert (ends, new_reports(client)) == ([(True, 3, None), (False, None, 11)], {})


def test_overlapping_unplugs_are_one_spell_off_the_cable(tmp_path):
    async def story(client):
        clock, changes = client.phone.clock, []
        client.phone.on_plug(lambda plugged: changes.append((plugged, clock.now)))
        await client.launch()
        await client.play(5)
        return [
            (plugged, clock.seconds(ticks - client.truth("launch")[0]["ticks"])) for plugged, ticks in changes
        ]

    toml = "speed = 100" + fault("unplug", at=1, duration=2) + fault("unplug", at=2, duration=2)
    assert run(tmp_path, toml, story)[1] == [(False, 1), (True, 4)]
