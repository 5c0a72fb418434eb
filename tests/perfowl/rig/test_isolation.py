"""One night with everything going wrong, each fault on a phone of its own."""

import json
import os
import signal
import urllib.request
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from perfowl.verification import verify
from tests.perfowl.rig.rigs import (
    MEMORY,
    outcomes,
    reasons,
    running_rig,
    wait_for_checkpoint,
    wait_for_file,
    wait_for_memory,
)
from tests.recording import fault, perfowl, survivors_after_a_while

pytestmark = pytest.mark.xdist_group("rig-isolation")

HEALTHY = '<b>healthy</b> & "sound"'
RIG = f"""
duration = "1h"
wait = "1h"
app = "com.example.aviary"
workload = ["sh", "workload.sh"]
labels = {{ build = 12 }}

[[device]]
name = '{HEALTHY}'
virtual = "default"
ios = "18.5"

[[device]]
name = "unplugged"
virtual = "unplug.toml"

[[device]]
name = "poisoned"
virtual = "default"
ios = "16.7"

[[device]]
name = "crashing"
virtual = "crash.toml"

[[device]]
name = "absent"
udid = "00008030-0000000000000001"
"""
# It leaves a child that ignores SIGTERM, and tells of itself once it has marked a scene.
WORKLOAD = """
[ "$PERFOWL_IOS" = 18.5 ] || exit 0
perfowl mark "$PERFOWL_SESSION" "feed on $PERFOWL_MODEL"
(trap '' TERM; exec sleep 1000) &
echo "driving $PERFOWL_APP"
echo "$! $USBMUXD_SOCKET_ADDRESS" > telling && mv telling told
wait
"""


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    (folder / "unplug.toml").write_text('ios = "16.7"\n' + fault("unplug", at="4s", duration="2h"))
    (folder / "crash.toml").write_text('ios = "16.7"\n' + fault("app-crash", at="4s", report_after="0s"))
    (folder / "workload.sh").write_text(WORKLOAD)
    with running_rig(folder, RIG, "--prometheus", "0") as rig:
        wait_for_checkpoint(rig, "poisoned")
        os.kill(rig.wait_for("actor_started", deviceName="poisoned", name="writer")["pid"], signal.SIGKILL)
        wait_for_memory(rig, HEALTHY)
        pid, usbmux = wait_for_file(rig, folder / "told").read_text().split()
        homes_used = [(home / "pymobiledevice3").is_dir() for home in (Path(usbmux).parent / "home", folder)]
        straggler = psutil.Process(int(pid))
        second = perfowl(
            folder,
            "record",
            "com.example.aviary",
            "--out",
            "second",
            environment={"USBMUXD_SOCKET_ADDRESS": usbmux},
        )
        rig.wait_for("diagnostic", deviceName="unplugged", reason="no-device")
        rig.wait_for("incident", deviceName="crashing", incidentKind="crash")
        assert rig.until(lambda: len(rig.of_kind("recording", deviceName="poisoned")) == 2)
        assert rig.until(
            lambda: not rig.of_kind("snapshot", deviceName="crashing")[-1]["metrics"][MEMORY]["value"]
        )
        url = rig.wait_for("rig_started")["prometheus"]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            scraped = response.read().decode()
        family = psutil.Process(rig.process.pid).children(recursive=True)
        rig.process.terminate()
        status = rig.wait()
    run = folder / "out" / "run-001"
    return SimpleNamespace(
        rig=rig,
        status=status,
        run=run,
        outcomes=outcomes(run),
        second=second,
        homes_used=homes_used,
        url=url,
        scraped=scraped,
        processes=[straggler, *family],
    )


def test_the_healthy_phone_is_untouched_by_the_others(night):
    outcome = night.outcomes[HEALTHY, 1]
    assert (outcome["status"], reasons(outcome)) == (0, {"stopped-early"})
    assert verify(Path(outcome["sessions"][0]["folder"])).data_completeness == "complete"


def test_each_phone_keeps_its_own_pair_records_though_all_share_a_template(night):
    assert night.homes_used == [True, False]


def test_the_summary_names_each_cause(night):
    found = {name: outcome for (name, _), outcome in night.outcomes.items()}
    statuses = {name: outcome["status"] for name, outcome in found.items()}
    assert statuses == {HEALTHY: 0, "crashing": 0, "unplugged": 3, "poisoned": 1, "absent": 1}
    assert night.status == night.rig.wait_for("rig_summary")["status"] == 1
    assert "connection-lost" in reasons(found["unplugged"])
    assert any("writer" in cause["sentence"] for cause in found["poisoned"]["causes"])
    assert reasons(found["crashing"]) == {"app-crash", "stopped-early"}
    assert found["crashing"]["sessions"][0]["dataCompleteness"] == "complete"
    assert reasons(found["absent"]) == {"never-appeared"}


def test_a_poisoned_phone_is_recovered_and_goes_on(night):
    sessions = night.outcomes["poisoned", 1]["sessions"]
    assert [(Path(s["folder"]).name, s["dataCompleteness"]) for s in sessions] == [
        ("1-recovered", "partial"),
        ("1-part2", "complete"),
    ]


def test_one_signal_stops_every_phone_and_leaves_no_process(night):
    stopping = night.rig.of_kind("stopping", cause="terminate")
    assert len({event["udid"] for event in stopping}) == 4
    kinds = [event["kind"] for event in night.rig.events if event["kind"] in ("stopping", "session_saved")]
    assert kinds == ["stopping"] * 4 + ["session_saved"] * 4
    assert survivors_after_a_while(night.processes) == []


def test_the_workload_marks_scenes_and_keeps_a_log(night):
    folder = night.outcomes[HEALTHY, 1]["sessions"][0]["folder"]
    report = json.loads(Path(folder, "report-final.json").read_bytes())
    assert [scene["name"] for scene in report["scenes"]] == ["feed on iPhone15,2"]
    assert report["labels"] == {"build": "12"}
    assert Path(f"{folder}-workload.log").read_text() == "driving com.example.aviary\n"


def test_a_second_recorder_is_refused_and_told_who_has_the_phone(night):
    assert night.second.returncode == 1
    assert f"process {night.rig.process.pid} " in night.second.stderr
    assert not (night.run.parents[1] / "second").exists()


def test_junit_passes_only_the_phones_that_passed(night):
    cases = ElementTree.parse(night.run / "junit.xml").iter("testcase")
    assert {case.get("classname") for case in cases if case.find("error") is None} == {HEALTHY, "crashing"}


def test_the_index_links_every_report_and_keeps_names_as_text(night):
    index = (night.run / "index.html").read_text()
    reports = [saved["report"] for outcome in night.outcomes.values() for saved in outcome["sessions"]]
    assert len(reports) == 5
    for report in reports:
        assert f'href="{report}"' in index
        assert (night.run / report).stat().st_size
    assert "<b>healthy" not in index
    assert "&lt;b&gt;healthy" in index


def test_prometheus_is_on_loopback_and_leaves_missing_values_out(night):
    samples = [s for family in text_string_to_metric_families(night.scraped) for s in family.samples]

    def values(name):
        return {s.labels["device"]: s.value for s in samples if s.name == f"perfowl_{name}"}

    assert night.url.startswith("http://127.0.0.1:")
    assert values("device_up") == {HEALTHY: 1, "crashing": 1, "poisoned": 1, "unplugged": 0}
    assert values("device_incidents_total")["crashing"] == 1
    memory = values("process_memory_footprint_bytes")
    assert memory[HEALTHY] == pytest.approx(200 << 20, rel=0.1)
    assert not {"crashing", "unplugged"} & memory.keys()
    assert values("foreground_fps") == {}
