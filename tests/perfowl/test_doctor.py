"""`perfowl doctor` against the virtual iPhone. No test may let pymobiledevice3 download an image."""

import json
import os
import pty
import subprocess

import pytest

from perfowl.chaos.recorder import COMMAND, PATIENCE_S
from perfowl.checkup.findings import Health
from perfowl.checkup.space import check_disk
from perfowl.protocol.sources import Source
from perfowl.supervisor import disk
from tests.recording import fault, perfowl, phone_playing

ACCESS = ["usbmuxd", "phone", "trust", "lock", "developer-mode", "developer-image", "tunnel"]
CHECKS = [*ACCESS, "instruments", *Source, "disk"]
NO_IMAGE = 'ios = "16.7"\nspeed = 4\n[device]\ndeveloper_image = false\n'


def doctor(tmp_path, phone, *arguments):
    environment = (phone.environment if phone else {}) | {"TMPDIR": str(tmp_path)}
    result = perfowl(
        tmp_path, "doctor", "--json", *arguments, environment=environment, stdin=subprocess.DEVNULL
    )
    assert result.stdout, result.stderr
    checkup = json.loads(result.stdout)
    assert [finding["check"] for finding in checkup["findings"]] == CHECKS
    assert result.returncode == (0 if checkup["ready"] else 1)
    return checkup["ready"], {finding["check"]: finding for finding in checkup["findings"]}


def having(findings, health):
    return {check: finding["reason"] for check, finding in findings.items() if finding["health"] == health}


def logged(phone, *kinds):
    return [line for line in phone.truth() if line["kind"] in kinds]


def test_a_healthy_phone_has_every_source_sampled_and_is_left_as_it_was(tmp_path):
    with phone_playing(tmp_path, 'ios = "18.5"\n[app]\nrunning = true') as phone:
        ready, findings = doctor(tmp_path, phone, phone.bundle_id)
        assert (ready, list(having(findings, "ok"))) == (True, CHECKS)
        assert logged(phone, "launch", "exit") == []
        taps = {line["channel"] for line in logged(phone, "tap-start")}
        assert taps == {"sysmontap", "activity-trace", "core-profile"}
        for kind in ("graphics", "energy", "network", "battery", "screenshot"):
            assert logged(phone, kind)
    assert [path.name for path in tmp_path.iterdir()] == ["scenario.toml"]


def test_each_faulty_source_is_named_and_the_rest_are_still_tried(tmp_path):
    faults = fault("kperf-busy") + fault("signpost-schema") + fault("battery-missing")
    with phone_playing(tmp_path, f'ios = "16.7"\nspeed = 4\n{faults}') as phone:
        ready, findings = doctor(tmp_path, phone)
        assert logged(phone, "launch") == []
    assert not ready
    assert having(findings, "failed") == {
        "display-performance": "unsupported-schema",
        "startup": "kperf-busy",
    }
    assert having(findings, "warning") == {
        "battery": "no-battery-entry",
        **dict.fromkeys(("sysmon-process", "process-network", "energy"), "app-not-running"),
    }
    assert "--no-startup" in findings["startup"]["sentence"]


@pytest.mark.parametrize(
    ("scenario", "check", "reason", "remedy"),
    [
        ("[device]\ntrusted = false", "trust", "untrusted", "Trust"),
        ("[device]\nlocked = true", "lock", "locked", "unlock"),
        ("[device]\ndeveloper_mode = false", "developer-mode", "developer-mode-off", "Settings"),
        ('ios = "17.2"', "tunnel", "needs-tunneld", "--tunneld"),
    ],
)
def test_what_depends_on_a_failed_check_is_not_checked(tmp_path, scenario, check, reason, remedy):
    with phone_playing(tmp_path, scenario) as phone:
        ready, findings = doctor(tmp_path, phone)
    assert (ready, having(findings, "failed")) == (False, {check: reason})
    assert remedy in findings[check]["sentence"]
    assert list(having(findings, "not-checked")) == CHECKS[CHECKS.index(check) + 1 : -1]


def test_without_usbmuxd_the_disk_is_still_checked(tmp_path):
    (tmp_path / "file").touch()
    _, findings = doctor(tmp_path, None, "--out", "file")
    assert having(findings, "failed") == {"usbmuxd": "no-device", "disk": "folder-unwritable"}


@pytest.mark.parametrize(
    ("level", "health", "reason"),
    [("LOW_BYTES", Health.WARNING, "disk-low"), ("CRITICAL_BYTES", Health.FAILED, "disk-full")],
)
def test_little_space_warns_and_none_fails(tmp_path, monkeypatch, level, health, reason):
    monkeypatch.setattr(disk, level, 1 << 62)
    finding = check_disk(tmp_path)
    assert (finding.health, finding.reason) == (health, reason)


def test_a_given_image_is_mounted_and_the_checks_go_on(tmp_path):
    (tmp_path / "image.dmg").write_bytes(bytes(5000))
    (tmp_path / "image.dmg.signature").write_bytes(b"signature")
    with phone_playing(tmp_path, NO_IMAGE) as phone:
        ready, findings = doctor(tmp_path, phone, "--image", "image.dmg")
        assert [line["size_bytes"] for line in logged(phone, "image-mounted")] == [5000]
    assert (ready, findings["instruments"]["health"]) == (True, "ok")


def test_the_offer_to_mount_is_made_on_a_terminal_and_can_be_declined(tmp_path):
    ours, theirs = pty.openpty()
    with phone_playing(tmp_path, NO_IMAGE) as phone, open(ours, "r+b", 0) as terminal:  # noqa: PTH123
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen(
            [*COMMAND, "doctor"], env=os.environ | phone.environment, cwd=tmp_path, **streams
        ) as process:
            os.close(theirs)
            terminal.write(b"n\n")
            shown = b""
            while b"Not ready" not in shown:
                shown += terminal.read(1 << 16)
            assert process.wait(PATIENCE_S) == 1
        assert b"[y/N]" in shown
        assert logged(phone, "image-mounted") == []


@pytest.mark.parametrize("arguments", [["--image", "absent.dmg"], ["--tunneld", "localhost"]])
def test_wrong_input_is_status_2(tmp_path, arguments):
    result = perfowl(tmp_path, "doctor", *arguments)
    assert (result.returncode, result.stdout, arguments[1] in result.stderr) == (2, "", True)
