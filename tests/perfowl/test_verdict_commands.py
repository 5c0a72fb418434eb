"""`check`, `compare` and `--budget`, on real recordings of a virtual iPhone."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.recording import fault, perfowl, recording

pytestmark = pytest.mark.xdist_group("verdicts")


def budget_file(folder, statistic, limit):
    path = folder / "budgets.toml"
    path.write_text(f'[[budget]]\nstatistic = "{statistic}"\nmax = {limit}\n')
    return path


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """Two builds' launch series, judged against a budget that lies between them."""
    folder, ended = tmp_path_factory.mktemp("series"), {}
    budgets = budget_file(folder, "startup.total.p90", 260)
    for name, length_ms in (("quick", 100), ("slow", 180)):
        (folder / "phone.toml").write_text(
            f"[launch]\ndid_finish_launching_ms = {length_ms}\nnoise_percent = 2"
        )
        arguments = ("--count", 4, "--warmup", 0, "--pause", "10ms", "--out", name, "--budget", budgets)
        json_for_one = ["--json"] * (name == "quick")
        ended[name] = perfowl(folder, "launches", "--virtual", "phone.toml", *arguments, *json_for_one)
    return folder, ended


def test_a_run_with_a_budget_exits_by_the_verdict_and_tells_it_last(series):
    _, ended = series
    assert (ended["quick"].returncode, ended["slow"].returncode) == (0, 4)
    *_, saved, verdict = map(json.loads, ended["quick"].stdout.splitlines())
    assert (saved["kind"], verdict["kind"]) == ("session_saved", "verdict")
    assert verdict["judgement"]["sessionID"] == saved["sessionID"]
    assert "over budget" in ended["slow"].stdout.splitlines()[-1]


def test_check_reads_only_the_summaries(series, tmp_path):
    shutil.copytree(series[0] / "slow", tmp_path / "slow", ignore=shutil.ignore_patterns("raw", "derived"))
    budgets = budget_file(tmp_path, "startup.total", 260)
    ended = perfowl(tmp_path, "check", "slow", "--budget", budgets, "--json", "--junit", "junit.xml")
    (result,) = json.loads(ended.stdout)["budgets"]
    assert (ended.returncode, result["outcome"]) == (4, "over-budget")
    assert result["value"] == pytest.approx(303.25, rel=0.05)
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures") == "1"
    refused = perfowl(tmp_path, "check", "slow", "--budget", "absent.toml", "--junit", "junit.xml")
    assert (refused.returncode, ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors")) == (2, "1")


def test_compare_finds_the_phase_that_is_slower(series):
    sides = ("--base", "quick", "--candidate", "slow")
    ended = perfowl(series[0], "compare", *sides, "--json", "--statistic", "startup.did_*")
    (found,) = json.loads(ended.stdout)["differences"]
    assert (ended.returncode, found["difference"]["verdict"]) == (4, "regressed")
    assert found["difference"]["absolute"]["value"] == pytest.approx(80, abs=10)
    shown = perfowl(series[0], "compare", *sides)
    assert shown.returncode == 4
    assert any("did_finish_launching" in line and "regressed" in line for line in shown.stdout.splitlines())


def test_a_wrong_budget_is_refused_before_anything_starts(tmp_path):
    budgets = budget_file(tmp_path, "memory.peek", 1)
    ended = perfowl(tmp_path, "record", "--virtual", "default", "--out", "out", "--budget", budgets, "--json")
    assert [json.loads(line)["kind"] for line in ended.stdout.splitlines()] == ["hello", "control_rejected"]
    assert (ended.returncode, (tmp_path / "out").exists()) == (2, False)


def test_no_crash_on_an_unplugged_phone_is_no_pass_and_an_unsaved_session_is_a_failure(tmp_path):
    budgets = budget_file(tmp_path, "app.crashes", 0)
    arguments = (
        "--budget",
        str(budgets),
        "--duration",
        "1h",
        "--metrics",
        "ios.app.*",
        "--screenshots",
        "off",
    )
    with recording(tmp_path, fault("unplug", at="2s"), *arguments, "--no-startup") as (running, _):
        unsaved = perfowl(tmp_path, "check", running.folder, "--budget", budgets, "--junit", "junit.xml")
        running.wait_for("diagnostic", reason="connection-lost")
        running.process.terminate()
        assert running.wait() == 3
    (result,) = running.of_kind("verdict")[0]["judgement"]["budgets"]
    assert (result["value"], result["outcome"]) == (0, "too-little-evidence")
    assert unsaved.returncode == 1
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"
