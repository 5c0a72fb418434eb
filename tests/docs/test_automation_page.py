"""Every example of docs/automation.md, run as it stands on a virtual iPhone."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import jsonschema
import msgspec
import pytest

import perfowl
from perfowl.chaos.recorder import PATIENCE_S
from perfowl.protocol.commands import UserCommand
from perfowl.protocol.events import Event
from tests.recording import isolated

PAGE = (Path(__file__).parents[2] / "docs/automation.md").read_text(encoding="utf-8")
# A fence gives its language, and then the name of the file that the example is saved as.
BLOCKS = re.findall(r"^```\w* ?(.*)\n((?s:.*?))^```$", PAGE, re.MULTILINE)
EXAMPLES = dict(BLOCKS)


@contextlib.contextmanager
def started(folder, *command):
    """Among the examples' files, out of reach of any real phone, and killed if it outlasts our patience."""
    for name, text in EXAMPLES.items():
        (folder / name).write_text(text)
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")},
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        **isolated(folder),
        "PYTEST_ADDOPTS": "-p no:hypothesispytest -p no:cacheprovider",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **pipes) as process:

        def kill_its_group():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

        deadline = threading.Timer(PATIENCE_S, kill_its_group)
        deadline.start()
        try:
            yield process
        except BaseException:
            kill_its_group()
            raise
        finally:
            deadline.cancel()


def run(folder, name, *arguments):
    interpreter = ["sh", "-e"] if name.endswith(".sh") else [sys.executable]
    with started(folder, *interpreter, name, *arguments) as process:
        printed, _ = process.communicate()
        assert process.returncode == 0, printed
    return printed


def column(heading, index=0):
    """One column of the first table under a heading."""
    table = re.search(rf"^#+ {heading}\n(?s:.*?)^\|---.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)[1]
    return [re.findall(r"`(\w+)`", row.split("|")[index + 1]) for row in table.splitlines()]


def test_no_example_is_left_out_of_these_tests():
    source = Path(__file__).read_text()
    assert len(EXAMPLES) == len(BLOCKS) == PAGE.count("```") // 2
    assert [name for name in EXAMPLES if not name or f'"{name}"' not in source] == []


def test_the_shell_script_marks_scenes_a_note_and_a_condition(tmp_path):
    run(tmp_path, "marks.sh")
    report = perfowl.open(tmp_path / "marked").report
    login, feed = report.scenes
    (note,), (condition,) = report.notes, report.conditions
    assert (login.name, feed.name, note.text) == ("login", "feed", "signed in")
    assert login.start_s < note.time_s < login.end_s <= feed.start_s < feed.end_s
    assert condition.condition == "SlowNetwork3GGood"
    kinds = [json.loads(line)["kind"] for line in (tmp_path / "events.jsonl").read_text().splitlines()]
    assert (kinds[0], kinds[-1], "done" in kinds) == ("hello", "session_saved", False)


def test_the_blocking_example_records_what_the_reading_example_reads(tmp_path):
    assert float(run(tmp_path, "record.py")) == pytest.approx(60, abs=2)
    header, pooled, *scenes = (line.split() for line in run(tmp_path, "read.py").splitlines())
    assert header == ["complete", "1234"]
    assert (pooled[0], float(pooled[1])) == ("2", pytest.approx(200, rel=0.1))
    assert [(*words[:3], float(words[3]), words[4]) for words in scenes] == [
        ("feed", repeat, "scrolled", pytest.approx(1000 / 60, abs=0.1), "ms") for repeat in "12"
    ]
    assert [note.text for note in perfowl.open(tmp_path / "run").notes()] == ["done"]


def test_the_trio_example_prints_a_live_footprint(tmp_path):
    size, unit = run(tmp_path, "watch.py").split()
    assert (float(size), unit) == (pytest.approx(200, rel=0.1), "MiB")
    session = perfowl.open(tmp_path / "watched")
    assert [scene.name for scene in session.scenes()] == ["first reading"]
    assert session.statistics["fps.avg"].reason == "not-requested"


def test_the_pytest_example_makes_a_scene_of_each_test(tmp_path):
    assert "test_feed.py" in EXAMPLES["pytest.sh"]
    printed, folder = run(tmp_path, "pytest.sh"), tmp_path / "tested"
    session = perfowl.open(folder)
    assert [(scene.name, scene.outcome) for scene in sorted(session.scenes(), key=lambda s: s.number)] == [
        ("test_feed.py::test_search", "passed"),
        ("typing", None),
        ("test_feed.py::test_feed_on_a_hot_phone", "passed"),
    ]
    assert [span.condition for span in session.conditions()] == ["ThermalSerious"]
    assert [note.text for note in session.notes()] == ["query: owls"]
    assert str(folder) in printed
    properties = [found.attrib for found in ElementTree.parse(tmp_path / "junit.xml").iter("property")]
    assert properties == 3 * [{"name": "perfowl_session", "value": str(folder)}]


def test_the_agent_holds_the_conversation_and_its_socket_takes_a_note(tmp_path):
    run(tmp_path, "schema.sh")
    schema = jsonschema.Draft202012Validator(json.loads((tmp_path / "perfowl.schema.json").read_bytes()))
    command, *lines = EXAMPLES["agent.txt"].splitlines()
    with started(tmp_path, *shlex.split(command.removeprefix("$ "))) as agent:
        for line in lines:
            message = json.loads(line[2:])
            if line.startswith(">"):
                schema.validate(message)
                if message["kind"] == "stop":
                    reply = json.loads(run(tmp_path, "tell.py", "driven"))
                print(line[2:], file=agent.stdin, flush=True)
                continue
            for event in map(json.loads, agent.stdout):
                if message.items() <= event.items():
                    schema.validate(event)
                    break
                assert event["kind"] not in ("done", "control_rejected", "error"), (line, event)
            else:
                pytest.fail(f"the agent ended before {line}")
        agent.communicate()
    assert (agent.returncode, reply["kind"], reply["requestID"]) == (0, "done", "n1")
    report = perfowl.open(tmp_path / "driven").report
    assert [(scene.name, scene.outcome) for scene in report.scenes] == [("feed", "passed")]
    assert ([note.text for note in report.notes], report.launch.launch_count) == (["deployed"], 1)


def test_the_tables_list_every_command_with_its_keys_and_every_event():
    on_every_command = {"requestID", "deviceGeneration", "appGeneration", "capturePlanHash"}
    listed = zip(column("Commands"), column("Commands", 1), strict=True)
    assert {kind: set(keys) for (kind,), keys in listed} == {
        kind.__struct_config__.tag: {f.encode_name for f in msgspec.structs.fields(kind)} - on_every_command
        for kind in get_args(UserCommand)
    }
    events = {kind for kinds in column("Events") for kind in kinds}
    assert events == {kind.__struct_config__.tag for kind in get_args(Event)}
