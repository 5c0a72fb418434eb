"""The rig file, selection, staggering, the lock and the disk guard, with no phone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from perfowl.commands.rig_phones import rig_scenarios
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.plan import make_plan
from perfowl.protocol.status import Status
from perfowl.rig import host
from perfowl.rig.file import Entry, load_rig
from perfowl.rig.jobs import Outcome, Phone
from perfowl.rig.night import Night
from perfowl.rig.workload import check_program
from perfowl.supervisor import disk, phone_lock

EXAMPLES = Path(__file__).parents[3] / "examples" / "rig"
ALL = "\n[[device]]\nall = true\n"
PHONES = [Phone("0-A", "iPhone15,2", "17.5"), Phone("0-B", "iPhone12,1", "16.7.2"), Phone("0-C", None, None)]


def load(tmp_path, text):
    (tmp_path / "rig.toml").write_bytes(text.encode())
    return load_rig(tmp_path / "rig.toml")


def test_a_file_saved_on_windows_reads_as_a_clean_one(tmp_path):
    text = (EXAMPLES / "lab.toml").read_text()
    saved = "\ufeff" + text.replace("\n", "\r\n").replace('"2h"', '"120 min"')
    assert load(tmp_path, saved) == load_rig(EXAMPLES / "lab.toml")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('duration = "4h"', "no phone"),
        ('duraton = "4h"' + ALL, "`duration`"),
        ("duration = 0" + ALL, "no time"),
        ('workload = "./run.sh --fast"' + ALL, "workload"),
        ("repeats = 2" + ALL, "repeats"),
        ("labels.version = 1.10" + ALL, "labels"),
        ('metrics = ["ios.nothing"]' + ALL, "ios.nothing"),
        ("[[device]]\nios = 17.10", "quotes"),
        ('[[device]]\nname = "a"', "device[0]"),
        ('[[device]]\nudid = "a-b"\n[[device]]\nudid = "AB"', "twice"),
        ('[[device]]\nudid = "a"\ncount = 2', "count"),
        ('[[device]]\nvirtual = "default"\ncount = 100\n' * 2, "128"),
        ('[[device]]\nvirtual = "default"\nios = "17.*"', "wildcards"),
    ],
)
def test_a_wrong_file_is_refused_by_its_cause(tmp_path, text, named):
    with pytest.raises(InputError) as refusal:
        rig_scenarios(load(tmp_path, text), tmp_path)
    assert named in refusal.value.sentence


def test_a_shell_line_is_no_program(tmp_path):
    check_program(["perfowl"], tmp_path)
    with pytest.raises(InputError):
        check_program(["sh run.sh"], tmp_path)


def test_virtual_phones_of_one_scenario_have_ids_of_their_own():
    scenarios = [s for _, s in rig_scenarios(load_rig(EXAMPLES / "virtual.toml"), EXAMPLES)]
    assert [s.ios for s in scenarios] == ["16.7", "18.5", "18.5"]
    assert len({s.device.udid for s in scenarios}) == 3


@pytest.mark.parametrize(
    ("keys", "chosen"),
    [
        ({"all": True}, "ABC"),
        ({"udid": "0b"}, "B"),
        ({"model": "iPhone1?,*"}, "AB"),
        ({"ios": "16.7"}, "B"),
        ({"ios": "1"}, ""),
        ({"ios": "1[67]", "model": "iphone15,*"}, "A"),
    ],
)
def test_selectors(keys, chosen):
    assert "".join(phone.udid[-1] for phone in PHONES if Entry(**keys).matches(phone)) == chosen


@pytest.fixture
def starts(monkeypatch):
    """The times at which recordings were begun. Each takes a minute, and that of phone B has a bug."""
    times = []

    class Recording:
        def __init__(self, job, *_):
            self.udid, self.stop = job.phone.udid, None

        async def record(self):
            times.append(trio.current_time())
            if self.udid == "0-B":
                raise ZeroDivisionError
            await trio.sleep(60)

        async def assess(self):
            return Outcome(status=Status.OK)

    async def phones(_):
        return PHONES

    monkeypatch.setattr(host, "Recording", Recording)
    monkeypatch.setattr(host.Host, "phones", phones)
    return times


async def test_starts_are_staggered_and_a_bug_or_a_missing_phone_fails_only_itself(
    tmp_path, starts, autojump_clock
):
    rig = load(tmp_path, 'stagger = "5s"' + ALL + '[[device]]\nmodel = "iPhone15,*"\ncount = 2')
    results = await Night(rig, None, {}, host.Host(tmp_path, tmp_path, {}, None, None), lambda _: None).run()
    assert starts == [0, 5, 10]
    assert {r.udid: [cause.reason for cause in r.outcome.causes] for r in results} == {
        "0-A": [],
        "0-B": ["internal-error"],
        "0-C": [],
        None: ["never-appeared"],
    }


def test_the_disk_guard_counts_the_whole_rig(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_free_bytes", lambda _: 600 << 20)
    guard, hour_ns, plan = disk.DiskGuard(), 3600 * SECOND_NS, make_plan(())
    assert guard.estimate(tmp_path, plan, hour_ns) is None
    guard.phones = guard.sessions_left = 2
    assert guard.estimate(tmp_path, plan, hour_ns).reason == "disk-low"
    assert guard.estimate(tmp_path, plan, hour_ns) is None
    assert guard.space(tmp_path) is disk.Space.ENOUGH
    guard.phones = 30
    assert guard.space(tmp_path) is disk.Space.LOW


async def test_the_lock_is_per_phone_and_address_is_held_by_no_child_and_leaves_no_file(
    tmp_path, monkeypatch
):
    folder = tmp_path / "locks"
    monkeypatch.setattr(phone_lock, "FOLDER", str(folder))
    first, second, elsewhere = (
        phone_lock.PhoneLock({"USBMUXD_SOCKET_ADDRESS": f"{tmp_path}/{n}"}) for n in "aab"
    )
    await first.take("0-A", "com.example.app")
    assert {path.stat().st_mode & 0o666 for path in (folder, *folder.iterdir())} == {0o666}
    (folder / "of-a-killed-owner").write_text("{}")
    await elsewhere.take("0-A", "com.example.other")
    with pytest.raises(PerfowlError, match=f"process {os.getpid()} .*com.example.app"):
        await second.take("0a", "com.example.other")
    command = [sys.executable, "-S", "-c", "input()"]
    child = await trio.lowlevel.open_process(command, stdin=subprocess.PIPE, close_fds=False)
    descriptors = Path(f"/proc/{child.pid}/fd")
    inherited = [path for path in descriptors.glob("*") if path.resolve().parent == folder]
    child.kill()
    await child.wait()
    assert inherited == []
    first.release()
    await second.take("0a", "com.example.other")
    second.release()
    elsewhere.release()
    assert list(folder.iterdir()) == []
