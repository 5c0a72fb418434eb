"""The control protocol, through a real `perfowl agent` and its JSON lines."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import tempfile

import jsonschema
import pytest

from perfowl.chaos.recorder import COMMAND, Recorder
from perfowl.protocol.schema import json_schema
from perfowl.verification import verify
from tests.recording import fault, has, perfowl, phone_playing, wait_for_snapshot

APP, OTHER_APP = "com.example.aviary", "com.apple.Preferences"
SCHEMA = json_schema()


class Agent(Recorder):
    request_ids = itertools.count(1)

    def send(self, kind, **fields):
        request_id = next(self.request_ids)
        self.write(json.dumps({"kind": kind, "requestID": request_id, **fields}).encode() + b"\n")
        return request_id

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def reply(self, request_id):
        [reply] = self.until(
            lambda: [e for e in list(self.events) if e.get("requestID", "none") == request_id]
        )
        return reply

    def ask(self, kind, **fields):
        reply = self.reply(self.send(kind, **fields))
        assert reply["kind"] == "done", reply
        return reply

    def refusal(self, kind, **fields):
        return self.reply(self.send(kind, **fields))["reason"]


@contextlib.contextmanager
def agent_of(tmp_path, scenario=""):
    with (
        phone_playing(tmp_path, scenario) as phone,
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            [*COMMAND, "agent"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=tmp_path,
            env={**os.environ, **phone.environment},
        ) as process,
    ):
        agent = Agent(process, tmp_path, errors)
        try:
            yield agent, phone
            process.stdin.close()
            assert (agent.wait(), agent.errors) == (0, "")
        finally:
            process.kill()
    validator = jsonschema.Draft202012Validator({"$defs": SCHEMA["$defs"], "$ref": "#/$defs/Event"})
    for event in {event["kind"]: event for event in agent.events}.values():
        validator.validate(event)


def generations(reply):
    return reply["deviceGeneration"], reply["appGeneration"], reply["capturePlanHash"]


def count(phone, kind, **fields):
    return sum(line["kind"] == kind and fields.items() <= line.items() for line in phone.truth())


def test_apps_and_plans_change_on_one_set_of_connections_and_nothing_is_sampled(tmp_path):
    with agent_of(tmp_path) as (agent, phone):
        device, app, plan = generations(agent.ask("prepare", bundleID=APP))
        traffic = len(phone.truth())
        assert generations(agent.ask("prepare", bundleID=APP)) == (device, app, plan)
        assert len(phone.truth()) == traffic, "repeating a prepare is free"

        channels = count(phone, "channel")
        assert generations(agent.ask("prepare", bundleID=OTHER_APP)) == (device, app + 1, plan)
        assert generations(agent.ask("prepare", bundleID=APP)) == (device, app + 2, plan)
        assert generations(agent.ask("select_device", udid=phone.udid)) == (device, app + 2, plan)

        calls = count(phone, "call")
        *same, full_plan = generations(agent.ask("prepare", bundleID=APP, screenshots="full"))
        assert (same, full_plan != plan) == ([device, app + 2], True)
        assert count(phone, "call") == calls, "a change of screenshots concerns no other source"
        assert (count(phone, "instruments-connection"), count(phone, "channel")) == (4, channels)
        assert len(agent.of_kind("actor_started")) == 5

        sampled = ("tap-start", "launch", "sysmon", "graphics", "energy", "battery", "screenshot", "exit")
        assert [kind for kind in sampled if count(phone, kind)] == []
        assert [path.name for path in tmp_path.iterdir()] == ["scenario.toml"]
        assert (
            agent.refusal("start", capturePlanHash=plan)
            == agent.refusal("start", appGeneration=app)
            == "stale"
        )


def skip_if_overtaken(phone):
    if count(phone, "fault"):
        pytest.skip("This machine took longer to prepare than the scenario waits.")


def test_a_replug_between_prepare_and_start_raises_both_generations(tmp_path):
    with agent_of(tmp_path, "app.running = true\n" + fault("unplug", at="8s", duration="0.2s")) as (
        agent,
        phone,
    ):
        device, app, plan = generations(agent.ask("prepare", bundleID=APP, screenshots="off", startup=False))
        skip_if_overtaken(phone)
        while not count(phone, "fault-end"):
            agent.until(lambda: False, within_s=0.1)
        stale = agent.reply(agent.send("start", deviceGeneration=device, durationS=1, out="s"))
        assert (stale["reason"], generations(stale)) == (
            "stale",
            (device + 1, app + 1, plan),
        )


def test_a_new_version_of_the_app_raises_the_app_generation_alone(tmp_path):
    with agent_of(tmp_path, "app.running = true\n" + fault("app-update", at="8s")) as (agent, phone):
        device, app, plan = generations(agent.ask("prepare", bundleID=APP, screenshots="off", startup=False))
        skip_if_overtaken(phone)
        while not count(phone, "fault"):
            agent.until(lambda: False, within_s=0.1)
        started = agent.ask("start", out="s")
        after = agent.of_kind("app_ready")[-1]["app"]["version"]
        assert (generations(started), after) == ((device, app + 1, plan), "1.0.1")
        assert count(phone, "instruments-connection") == 2


def test_a_late_reply_for_one_app_changes_nothing_once_another_is_chosen(tmp_path):
    with agent_of(tmp_path) as (agent, _):
        agent.ask("select_device")
        link = agent.pid("link")
        os.kill(link, signal.SIGSTOP)
        first, second = (
            agent.send("prepare", bundleID=OTHER_APP),
            agent.send("prepare", bundleID="com.example.none"),
        )
        last = agent.send("prepare", bundleID=APP)
        assert [agent.reply(request)["reason"] for request in (first, second)] == ["superseded"] * 2
        os.kill(link, signal.SIGCONT)
        assert agent.reply(last)["kind"] == "done"
        assert [event["app"]["bundleID"] for event in agent.of_kind("app_ready")] == [APP]


def test_every_rejection_comes_back_with_its_request_id_and_a_reason(tmp_path):
    with agent_of(tmp_path) as (agent, _):
        agent.write(b'\xef\xbb\xbf{"kind": "hello", "requestID": "a", "schemaVersion": 1}\r\n\n')
        assert agent.reply("a")["kind"] == "done"
        agent.write(b"[" * 100_000 + b"\n" + b"x" * 3_000_000 + b"\n\xff\n")
        unknown = agent.reply(agent.send("prepare", bundleID=APP, metrics=["ios.frame.time", "fsp"]))
        assert (unknown["reason"], unknown["unknownMetricIDs"], unknown["wrongInput"]) == (
            "unknown-metric",
            ["fsp"],
            True,
        )
        assert [event["reason"] for event in agent.of_kind("control_rejected", requestID=None)] == [
            "bad-command"
        ] * 3
        refusals = {
            "wrong-version": agent.refusal("hello", schemaVersion=2),
            "bad-command": agent.refusal("start", durationS="soon"),
            "not-prepared": agent.refusal("start"),
            "no-session": agent.refusal("mark", name="feed"),
            "no-app": agent.refusal("prepare"),
            "unknown-app": agent.refusal("prepare", bundleID="com.example.none"),
            "folder-in-use": agent.refusal("start", out=str(tmp_path)),
        }
        assert list(refusals) == list(refusals.values())
        assert agent.refusal("prepare", bundleId=APP) == agent.refusal("dance") == "bad-command"


def test_commands_sent_at_once_run_in_order_and_sessions_follow_one_another(tmp_path):
    with agent_of(tmp_path, fault("kperf-busy")) as (agent, _):
        script = [
            ("prepare", {"bundleID": APP}),
            ("start", {"out": "one"}),
            ("mark", {"name": "feed"}),
            ("note", {"text": "hi"}),
        ]
        requests = [agent.send(kind, **fields) for kind, fields in script]
        assert agent.refusal("prepare", bundleID=OTHER_APP) == agent.refusal("start") == "session-active"
        assert [agent.reply(request)["kind"] for request in requests] == ["done"] * 4
        assert agent.refusal("end_scene", scene=7) == "unknown-scene"
        wait_for_snapshot(agent, has("ios.foreground.fps", "ios.process.cpu.usage", "ios.graphics.fps"))
        first, again = agent.send("stop"), agent.send("stop")
        # The kernel trace was busy. That failed source left the rest recording.
        assert agent.reply(first)["answer"] == agent.reply(again)["answer"]
        assert (agent.reply(first)["answer"]["dataCompleteness"], len(agent.of_kind("stopping"))) == (
            "partial",
            1,
        )

        agent.ask("prepare", bundleID=APP, startup=False)
        agent.ask("start", out="two")
    report = json.loads((tmp_path / "one" / "report-final.json").read_bytes())
    assert ([scene["name"] for scene in report["scenes"]], [note["text"] for note in report["notes"]]) == (
        ["feed"],
        ["hi"],
    )
    assert (agent.of_kind("stopping")[-1]["cause"], verify(tmp_path / "two").data_completeness) == (
        "client-gone",
        "complete",
    )


def test_the_schema_is_valid_and_describes_commands(tmp_path):
    printed = json.loads(perfowl(tmp_path, "agent", "--schema").stdout)
    jsonschema.Draft202012Validator.check_schema(printed)
    commands = jsonschema.Draft202012Validator({"$defs": printed["$defs"], "$ref": "#/$defs/Command"})
    commands.validate({"kind": "begin_scene", "requestID": 1, "name": "feed"})
    with pytest.raises(jsonschema.ValidationError):
        commands.validate({"kind": "begin_scene", "requestID": 1, "nmae": "feed"})
