"""A soak of seconds runs every step of one of hours, and its checks can fail."""

import json
import shutil

import pytest

from perfowl.chaos.footprint import Footprint
from perfowl.chaos.scenario import FaultKind, load_scenario
from perfowl.chaos.soak.audit import audit, excesses, measure_growth
from perfowl.chaos.soak.play import Sample
from perfowl.chaos.soak.schedule import MOST_FAULTS, draw
from tests.recording import perfowl

MIB = 1 << 20
shares_a_soak = pytest.mark.xdist_group("soak")


@pytest.fixture(scope="module")
def soaked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("soak")
    options = ("--duration", "12s", "--phones", 1, "--scenario", "default")
    return folder / "perfowl-soak" / "phone-1", perfowl(folder, "chaos", "soak", *options)


@shares_a_soak
def test_a_short_soak_passes_and_says_what_it_was(soaked):
    folder, result = soaked
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(words in result.stdout for words in ("in real time", "1 fault\n", "No violation."))
    assert {"supervisor", "link", "writer", "report"} <= {row.role for row in audit(folder).growth}


@shares_a_soak
@pytest.mark.parametrize(
    ("kind", "complaint"), [("exit", "died by crash 0 times"), ("frames", "no unbroken run")]
)
def test_a_session_that_differs_from_the_truth_fails(soaked, tmp_path, kind, complaint):
    copy = shutil.copytree(soaked[0], tmp_path / "copy")
    lines = (copy / "truth.jsonl").read_text().splitlines(keepends=True)
    (copy / "truth.jsonl").write_text("".join(line for line in lines if json.loads(line)["kind"] != kind))
    assert any(complaint in violation.sentence for violation in audit(copy).violations)


@shares_a_soak
def test_a_soak_that_measured_no_process_fails(soaked, tmp_path, monkeypatch):
    monkeypatch.setattr("perfowl.chaos.soak.audit.SHORTEST_JUDGED_S", 0)
    copy = shutil.copytree(soaked[0], tmp_path / "copy")
    (copy / "processes.jsonl").write_bytes(b"")
    assert "writer was not measured" in {violation.sentence for violation in audit(copy).violations}


@shares_a_soak
def test_a_gap_in_the_middle_fails_when_no_fault_is_that_long(soaked, monkeypatch):
    monkeypatch.setattr("perfowl.chaos.soak.audit._SILENCE_S", 1.5)
    assert any(
        "ios.frame.time is missing from" in violation.sentence for violation in audit(soaked[0]).violations
    )


@pytest.mark.parametrize(
    ("rise", "expected"),
    [
        ({}, []),
        ({"private_bytes": 6 * MIB}, []),
        ({"private_bytes": 8 * MIB}, ["writer grew by 5.6 MiB"]),
        ({"resident_bytes": 8 * MIB}, ["writer grew by 5.6 MiB"]),
        ({"descriptors": 2}, ["writer went from 10 descriptors to 11"]),
        ({"threads": 2}, ["writer went from 10 threads to 11"]),
    ],
)
def test_growth_counts_from_the_first_quarter_to_the_last_tenth(rise, expected):
    def sample(share):
        fields = dict.fromkeys(("resident_bytes", "private_bytes", "descriptors", "threads"), 10)
        levels = {name: start + int(rise.get(name, 0) * share) for name, start in fields.items()}
        return Sample(14_400 * share, "writer", Footprint(pid=1, cpu_s=0, **levels))

    (growth,) = measure_growth([sample(step / 1000) for step in range(1001)])
    assert list(excesses(growth)) == expected


@pytest.mark.parametrize("hours", [4, 12])
def test_the_first_phone_keeps_its_link_and_the_others_lose_it(hours):
    first, second = (draw(load_scenario("busy"), number, hours * 3600) for number in range(2))
    assert not first.kills and FaultKind.UNPLUG not in {fault.kind for fault in first.scenario.faults}
    assert second.kills and FaultKind.UNPLUG in {fault.kind for fault in second.scenario.faults}
    assert len(first.scenario.faults) == MOST_FAULTS - 1
    assert first.scenario.device.udid != second.scenario.device.udid


@pytest.mark.parametrize(
    ("options", "named"),
    [(["--duration", "13h"], "12 h"), (["--out", "."], "--out"), (["--scenario", "x"], "busy")],
)
def test_a_soak_that_cannot_run_is_refused_at_once(tmp_path, options, named):
    result = perfowl(tmp_path, "chaos", "soak", *options)
    assert (result.returncode, named in result.stderr) == (2, True), result.stderr
