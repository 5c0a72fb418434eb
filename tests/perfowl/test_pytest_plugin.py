"""The plugin, in a real pytest process."""

import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import psutil
import pytest

import perfowl
from perfowl.chaos.recorder import PATIENCE_S
from perfowl.protocol.records import AppFollowed, AppLaunched
from perfowl.store.salvage import intact_entries
from tests.recording import survivors_after_a_while

SUITE = """
import pytest

@pytest.fixture
def broken():
    raise OSError

def test_passes(perfowl_recording):
    with perfowl_recording.scene("inner"):
        perfowl_recording.note("here")

@pytest.mark.perfowl(condition="ThermalSerious")
def test_fails():
    assert 1 == 2

def test_errors(broken):
    pass

@pytest.mark.perfowl("Lukewarm")
def test_needs_an_unknown_condition():
    pass

@pytest.mark.skip
def test_skips():
    pass

@pytest.mark.xfail
def test_xfails():
    assert 1 == 2
"""
PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "-p",
    "no:cacheprovider",
    "-p",
    "no:hypothesispytest",
    "-Werror::pytest.PytestWarning",
    "test_suite.py",
]


def run(tmp_path, suite, *arguments):
    (tmp_path / "test_suite.py").write_text(suite)
    return subprocess.run(
        [*PYTEST, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE_S
    )


def test_each_test_is_a_scene_and_the_session_is_named_in_the_summary_and_junit(tmp_path):
    result = run(tmp_path, SUITE, "--perfowl-virtual=default", "--perfowl-out=s", "--junitxml=junit.xml")
    report, folder = perfowl.open(tmp_path / "s").report, str(tmp_path / "s")
    assert (result.returncode, f"perfowl: saved, complete: {folder}" in result.stdout) == (1, True)
    assert [(scene.name.removeprefix("test_suite.py::"), scene.outcome) for scene in report.scenes] == [
        ("test_passes", "passed"),
        ("inner", None),
        ("test_fails", "failed"),
        ("test_errors", "error"),
        ("test_skips", "skipped"),
        ("test_xfails", "xfailed"),
    ]
    assert ([span.condition for span in report.conditions], "no condition 'Lukewarm'" in result.stdout) == (
        ["ThermalSerious"],
        True,
    )
    junit = ElementTree.parse(tmp_path / "junit.xml")
    assert junit.find("testsuite/properties/property[@name='perfowl_session']").get("value") == folder
    assert len(junit.findall(f".//testcase/properties/property[@value='{folder}']")) == 6


def test_attaching_to_a_virtual_phone_finds_its_app_running(tmp_path):
    arguments = ("--perfowl-launch=attach", "--perfowl-screenshots=off", "--perfowl-out=s")
    result = run(tmp_path, "def test_one():\n    pass", "--perfowl-virtual=ios16", *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    records = [entry.record for entry in intact_entries(tmp_path / "s")]
    assert {AppFollowed, AppLaunched} & set(map(type, records)) == {AppFollowed}


def test_when_off_it_imports_nothing_more(tmp_path):
    imported = "[m for m in sys.modules if m.startswith('perfowl')]"
    suite = f"import sys\ndef test_off():\n    assert {imported} == ['perfowl', 'perfowl.pytest_plugin']"
    assert (run(tmp_path, suite).returncode, (tmp_path / "perfowl-sessions").exists()) == (0, False)


def test_a_rejected_start_ends_the_run_before_any_test(tmp_path):
    result = run(tmp_path, SUITE, "--perfowl-virtual=default", "--perfowl=com.example.none")
    assert (
        result.returncode,
        "perfowl apps" in result.stdout + result.stderr,
        "passed" in result.stdout,
    ) == (4, True, False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_or_killed_pytest_leaves_a_saved_session_and_no_process(tmp_path, number):
    (tmp_path / "test_suite.py").write_text(
        "import time\ndef test_long():\n    print('inside', flush=True)\n    time.sleep(600)"
    )
    command = [*PYTEST, "-s", "--perfowl-virtual=default", "--perfowl-out=s"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert any(b"inside" in line for line in process.stdout)
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, number)
        process.communicate(timeout=PATIENCE_S)
        assert (len(family) >= 8, survivors_after_a_while(family)) == (True, [])
    [scene] = perfowl.open(tmp_path / "s").scenes()
    assert scene.outcome == ("interrupted" if number == signal.SIGINT else None)
