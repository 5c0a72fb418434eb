"""Late phones, workloads that end a session, and a host that crashes."""

import hashlib
import json
from pathlib import Path

import psutil

from perfowl.rig.runs import interrupted_sessions
from perfowl.verification import verify
from tests.perfowl.rig.rigs import (
    outcomes,
    reasons,
    running_rig,
    wait_for_checkpoint,
    wait_for_file,
    wait_for_memory,
)
from tests.recording import phone_playing, survivors_after_a_while


def test_a_late_phone_runs_each_repeat_until_its_workload_ends(tmp_path):
    text = """
        repeats = 2
        app = "com.example.aviary"
        workload = ["sh", "-c", 'test "$PERFOWL_REPEAT" = 1']
        [[device]]
        name = "late"
        model = "iphone15,*"
        ios = "16"
    """
    with phone_playing(tmp_path, 'ios = "16.7"') as phone, running_rig(tmp_path, text) as rig:
        rig.wait_for("waiting")
        (tmp_path / "nobody").symlink_to(phone.address)
        assert rig.wait() == 1
    found = outcomes(tmp_path / "out" / "latest")
    assert [(key, outcome["status"], reasons(outcome)) for key, outcome in found.items()] == [
        (("late", 1), 0, set()),
        (("late", 2), 1, {"workload-failed"}),
    ]
    assert [event["cause"] for event in rig.of_kind("stopping", udid=phone.udid)] == ["workload-ended"] * 2
    assert len(rig.of_kind("session_saved")) == 2


def contents(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


def test_the_next_run_recovers_what_a_crash_interrupted_and_is_judged_by_its_own_budget(tmp_path):
    (tmp_path / "budget.toml").write_text('[[budget]]\nstatistic = "memory.peak"\nmax = 1')
    text = """
        app = "com.example.aviary"
        budget = "budget.toml"
        workload = ["sh", "-c", "echo $$ > telling; mv telling told; exec sleep 1000"]
        [[device]]
        name = "only"
        all = true
    """
    out = tmp_path / "out"
    with phone_playing(tmp_path, 'ios = "16.7"') as phone:
        (tmp_path / "nobody").symlink_to(phone.address)
        with running_rig(tmp_path, text) as crashing:
            session = wait_for_checkpoint(crashing, "only")
            workload = psutil.Process(int(wait_for_file(crashing, tmp_path / "told").read_text()))
            assert interrupted_sessions(out) == []
            family = psutil.Process(crashing.process.pid).children(recursive=True)
            crashing.process.kill()
            assert survivors_after_a_while([workload, *family]) == []
        before = contents(session)

        # The same phone again, so the lock has died with its owner.
        with running_rig(tmp_path, text) as rig:
            wait_for_memory(rig, "only")
            began_s = rig.of_kind("snapshot")[-1]["timeS"]
            assert rig.until(lambda: rig.of_kind("snapshot")[-1]["timeS"] > began_s + 1)
            rig.wait_for("interrupted_session")
            rig.process.terminate()
            assert rig.wait() == 4
    (old,) = json.loads((out / "run-002" / "summary.json").read_bytes())["interrupted"]
    assert old["folder"] == str(session)
    assert verify(Path(old["recovered"]["folder"])).data_completeness == "partial"
    assert (out / "run-002" / old["recovered"]["report"]).is_file()
    assert contents(session) == before
    assert interrupted_sessions(out) == []
    assert [check["outcome"] for check in outcomes(out / "latest")["only", 1]["checks"]] == ["over-budget"]
    assert "<failure" in (out / "run-002" / "junit.xml").read_text()
