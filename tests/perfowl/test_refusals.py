"""What cannot be recorded is refused in one sentence that has the remedy, and nothing is left behind."""

import json

import pytest

from tests.recording import fault, perfowl, phone_playing, recording


def assert_refused(result, status, reason, remedy):
    last = json.loads(result.stdout.splitlines()[-1])
    assert (result.returncode, last["reason"]) == (status, reason), result.stderr
    assert last["kind"] == ("control_rejected" if status == 2 else "error")
    assert result.stderr.splitlines() == [f"perfowl: {last['message']}"]
    assert remedy in last["message"]


@pytest.mark.parametrize(
    ("ios", "device", "reason", "remedy"),
    [
        ("17.5", "attached = false", "no-device", "plug one in"),
        ("16.7", "trusted = false", "untrusted", "Trust"),
        ("16.7", "locked = true", "locked", "unlock"),
        ("18.5", "locked = true", "locked", "unlock"),
        ("16.7", "developer_image = false", "no-developer-image", "mounter auto-mount"),
        ("18.5", "developer_image = false", "no-developer-image", "mounter auto-mount"),
        ("18.5", "developer_mode = false", "developer-mode-off", "Settings"),
        ("17.2", "", "needs-tunneld", "--tunneld"),
    ],
)
def test_a_phone_that_cannot_be_used_is_status_1(tmp_path, ios, device, reason, remedy):
    with phone_playing(tmp_path, f'ios = "{ios}"\n[device]\n{device}') as phone:
        result = perfowl(
            tmp_path, "record", phone.bundle_id, "--json", "--out", "s", environment=phone.environment
        )
        assert_refused(result, 1, reason, remedy)
        assert not (tmp_path / "s").exists()


def test_no_usbmuxd_is_status_1(tmp_path):
    assert_refused(
        perfowl(tmp_path, "record", "com.example.app", "--json"), 1, "no-device", "USBMUXD_SOCKET_ADDRESS"
    )
    assert not (tmp_path / "perfowl-sessions").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "reason", "remedy"),
    [
        (["com.example.aviery"], 2, "unknown-app", "try com.example.aviary"),
        (["com.example.aviary", "--launch", "attach"], 1, "app-not-running", "open it"),
        (["com.example.aviary", "--udid", "0000"], 1, "no-device", "perfowl devices"),
    ],
)
def test_a_wrong_choice_launches_nothing_and_makes_no_folder(tmp_path, arguments, status, reason, remedy):
    with phone_playing(tmp_path, "") as phone:
        result = perfowl(
            tmp_path, "record", *arguments, "--json", "--out", "s", environment=phone.environment
        )
        assert_refused(result, status, reason, remedy)
        assert [line for line in phone.truth() if line["kind"] in ("launch", "tap-start")] == []
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize(
    ("arguments", "reason", "remedy"),
    [
        (["--metrics", "ios.frame.tim"], "unknown-metric", "try ios.frame.time"),
        (["--duration", "4 fortnights"], "bad-duration", "1h30m"),
        (["--duration", "0"], "bad-duration", "90s"),
        (["--compare-frames", "21s"], "bad-duration", "20s"),
        (["--label", "nightly"], "bad-label", "KEY=VALUE"),
        (["--label", "a=1", "--label", "a=2"], "bad-label", "once"),
        (["--virtual", "bad.toml"], "bad-scenario", "refresh_hz"),
        (["--virtual", "absent.toml"], "bad-scenario", "absent.toml"),
        (["--out", "used"], "folder-in-use", "--out"),
        (["--out", "bad.toml/below"], "folder-unwritable", "--out"),
        (["--out", "bad.toml"], "folder-unwritable", "--out"),
        (["--tunneld", "localhost"], "bad-address", "HOST:PORT"),
    ],
)
def test_wrong_input_is_status_2_before_any_process_starts(tmp_path, arguments, reason, remedy):
    (tmp_path / "bad.toml").write_text("[display]\nrefresh_hz = -1\n")
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "notes.txt").write_text("mine")
    result = perfowl(tmp_path, "record", "com.example.app", "--json", *arguments)
    assert_refused(result, 2, reason, remedy)
    hello, rejection = map(json.loads, result.stdout.splitlines())
    assert (hello["kind"], rejection["unknownMetricIDs"]) == (
        "hello",
        arguments[1:] if "--metrics" in arguments else [],
    )
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["bad.toml", "notes.txt", "used"]


def test_the_folder_of_a_running_session_is_refused_by_every_command(tmp_path):
    with recording(tmp_path, "") as (running, phone):
        second = perfowl(
            tmp_path,
            "record",
            phone.bundle_id,
            "--json",
            "--out",
            running.folder,
            environment=phone.environment,
        )
        assert_refused(second, 2, "folder-in-use", "--out")
        for arguments in (["show"], ["verify"], ["recover", "--out", "new"]):
            result = perfowl(tmp_path, *arguments, running.folder)
            assert (result.returncode, "still recording" in result.stderr) == (1, True)
        running.process.terminate()
        assert running.wait() == 0


def test_a_launch_that_is_always_refused_is_not_saved(tmp_path):
    with phone_playing(tmp_path, fault("launch-refused", count=99)) as phone:
        result = perfowl(
            tmp_path, "record", phone.bundle_id, "--json", "--out", "s", environment=phone.environment
        )
    assert_refused(result, 1, "launch-refused", "unlock")
    assert json.loads((tmp_path / "s" / "manifest.json").read_bytes())["state"] == "failed"
    assert not (tmp_path / "s" / "report-seal.json").exists()
