"""`perfowl qualify`: a healthy and a faulty virtual iPhone in full, and each judgement on altered evidence."""

import getpass
import json
import socket
import zipfile
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from perfowl.protocol.codec import encode
from perfowl.protocol.report import CheckStatus, Problem, Quality
from perfowl.protocol.sources import Actor, Source
from perfowl.qualification.bundle import conclude, files_of
from perfowl.qualification.evidence import Trip, read_evidence
from perfowl.qualification.judgements import judge
from perfowl.qualification.results import Verdict
from perfowl.qualification.run import PhoneRun
from perfowl.qualification.signposts import read_signposts
from perfowl.qualification.steps import GRAPHICS_FPS, Lengths, Step
from tests.analysis.sessions import DIED, Log
from tests.recording import fault, perfowl, phone_playing

LENGTHS = Lengths(8, None)
SECRET = "Quetzal"
HEALTHY = f"""
ios = "26.1"
speed = 3
[device]
name = "{SECRET}'s phone"
[app]
bundle_id = "com.{SECRET}.app"
name = "{SECRET}"
executable = "{SECRET}"
version = "9.{SECRET}"
"""
on_the_healthy_run = pytest.mark.xdist_group("qualify")


def qualify(folder, phone, *arguments):
    options = ("--step", LENGTHS.step_s, "--out", "q", "--json")
    result = perfowl(folder, "qualify", *arguments, *options, environment=phone.environment)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def causes(judgements):
    return {(j.id, o.verdict, o.cause) for j in judgements for o in j.objections}


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qualify")
    with phone_playing(folder, HEALTHY) as phone:
        status, results = qualify(folder, phone, phone.bundle_id)
        truth = phone.truth()
    steps = {step: read_evidence(step, folder / "q/sessions/phone-1" / step) for step in LENGTHS.steps}
    return SimpleNamespace(
        status=status, results=results, out=folder / "q", phone=phone, truth=truth, steps=steps
    )


@on_the_healthy_run
def test_a_healthy_phone_passes_and_is_labelled_virtual(healthy):
    (phone,) = healthy.results["phones"]
    assert [j for j in phone["judgements"] if j["verdict"] != "passed"] == []
    assert (healthy.status, phone["verdict"], phone["ios"], phone["origin"]) == (
        0,
        "passed",
        "26.1",
        "virtual",
    )
    assert json.loads((healthy.out / "qualification.json").read_bytes()) == healthy.results
    (row,) = (
        line for line in (healthy.out / "qualification.md").read_text().splitlines() if "| 26.1 |" in line
    )
    assert "| virtual |" in row


@on_the_healthy_run
def test_the_phone_played_what_the_steps_claim(healthy):
    traces = [
        line for line in healthy.truth if line["kind"] == "tap-start" and line["channel"] == "core-profile"
    ]
    assert len(traces) == 3
    states = [line for line in healthy.truth if line["kind"] == "app-state"]
    last_life = [line["state"] for line in states if line["pid"] == states[-1]["pid"]]
    assert last_life == ["foreground", "background", "foreground"]


@on_the_healthy_run
def test_the_bundle_holds_no_identity(healthy):
    with zipfile.ZipFile(healthy.out / "bug-report.zip") as bundle:
        names = bundle.namelist()
        text = b"\n".join(map(bundle.read, names)).decode().lower()
    steps = [f"phone-1/{step}.json" for step in LENGTHS.steps]
    assert names == ["qualification.md", "qualification.json", *steps]
    udid, session = healthy.phone.udid, healthy.steps[Step.BOTH].report
    needles = [
        SECRET,
        udid,
        udid[-16:],
        "Bystander",
        str(healthy.out.parent),
        healthy.phone.home,
        "com.apple.",
    ]
    needles += [session.session_id, session.started_at[:10], "Tokyo", ".jpg", "attachments/"]
    # These may be short words, so they are looked for as whole values and as parts of paths.
    needles += [f"{edge}{name}{edge}" for name in (getpass.getuser(), socket.gethostname()) for edge in '"/']
    assert [needle for needle in needles if needle.lower() in text] == []


@on_the_healthy_run
def test_what_the_phone_said_stays_out_and_only_an_app_of_apples_is_named(healthy, tmp_path):
    both = healthy.steps[Step.BOTH]
    problem = Problem(Source.STARTUP, "tap-failed", f"Last configured by {SECRET}.", 1, loses_data=True)
    app = replace(both.report.app, bundle_id="com.apple.Preferences", system=True)
    evidence = replace(
        both, report=replace(both.report, problems=[problem], labels={SECRET: SECRET}, app=app)
    )
    runs = [PhoneRun(1, both.report.device, {Step.BOTH: evidence})]
    (tmp_path / "zip").write_bytes(files_of(conclude(runs, LENGTHS), runs)["bug-report.zip"])
    with zipfile.ZipFile(tmp_path / "zip") as bundle:
        text = b"".join(map(bundle.read, bundle.namelist())).decode()
    assert ("tap-failed" in text, "com.apple.Preferences" in text, SECRET in text) == (True, True, False)


def test_a_faulty_phone_fails_with_each_cause(tmp_path):
    faults = fault("kperf-busy") + fault("signpost-schema")
    with phone_playing(tmp_path, f'ios = "16.7"\nspeed = 4\n{faults}') as phone:
        status, results = qualify(tmp_path, phone)
    (result,) = results["phones"]
    found = {(j["id"], o["cause"]) for j in result["judgements"] for o in j["objections"]}
    assert (status, result["verdict"], result["app"]) == (1, "failed", "com.apple.Preferences")
    assert found >= {
        ("schema", "unsupported-schema"),
        ("frames", "no-frames"),
        ("core-profile", "kperf-busy"),
        ("phases", "phase-missing"),
    }


def with_report(evidence, **fields):
    return replace(evidence, report=replace(evidence.report, **fields))


def with_launch(evidence, **fields):
    return with_report(evidence, launch=replace(evidence.report.launch, **fields))


def with_signposts(evidence, **fields):
    return replace(evidence, signposts=replace(evidence.signposts, **fields))


def without_phase(evidence, name, reason):
    gone = {"duration_ms": None, "quality": Quality.MISSING, "reason": reason}
    phases = [replace(p, **gone) if p.name == name else p for p in evidence.report.launch.phases]
    return with_launch(evidence, phases=phases)


def still(evidence):
    metrics = evidence.report.metrics | {GRAPHICS_FPS: replace(evidence.report.metrics[GRAPHICS_FPS], mean=0)}
    return with_signposts(with_report(evidence, metrics=metrics), frames=0)


def failing_check(evidence):
    checks = [
        replace(c, status=CheckStatus.FAILED) if c.id == "cpu" else c for c in evidence.report.self_check
    ]
    return with_report(evidence, self_check=checks)


def tripped(*states, away=0, after=100):
    return lambda evidence: replace(evidence, trip=Trip(list(states), away, after))


LOSS = Problem(Source.DISPLAY, "signposts-lost", "", 1, loses_data=True)
THERE_AND_BACK = ("foreground", "background", "foreground")
FAILED, IN_DOUBT = Verdict.FAILED, Verdict.INCONCLUSIVE


@on_the_healthy_run
@pytest.mark.parametrize(
    ("step", "alter", "judgement", "verdict", "cause"),
    [
        ("frames", lambda e: with_signposts(e, frames=0), "frames", FAILED, "no-frames"),
        ("frames", still, "frames", IN_DOUBT, "still-screen"),
        ("both", lambda e: with_signposts(e, mismatches_elsewhere=1), "chain", FAILED, "prev-frame-mismatch"),
        ("frames", lambda e: with_launch(e, core_profile_starts=1), "core-profile", FAILED, "wrong-starts"),
        ("both", lambda e: with_launch(e, core_profile_restarts=1), "core-profile", FAILED, "restarted"),
        ("both", lambda e: with_signposts(e, kept_bytes_per_s=209_716), "kept-data", FAILED, "too-much-kept"),
        ("both", lambda e: with_report(e, problems=[LOSS]), "dropped", FAILED, "signposts-lost"),
        ("launch", lambda e: without_phase(e, "uikit_init", "not-seen"), "phases", FAILED, "phase-missing"),
        (
            "both",
            lambda e: without_phase(e, "scene_will_connect", "not-called"),
            "phases",
            FAILED,
            "phase-missing",
        ),
        ("both", failing_check, "self-checks", FAILED, "L3.cpu"),
        ("background", tripped("background", "foreground"), "background", FAILED, "never-left"),
        ("background", tripped("foreground", "suspended"), "background", FAILED, "never-returned"),
        ("background", tripped(*THERE_AND_BACK, "not-running"), "background", FAILED, "relaunched"),
        ("background", tripped(*THERE_AND_BACK, away=1), "background", FAILED, "misattributed"),
        ("background", tripped(*THERE_AND_BACK, after=0), "background", IN_DOUBT, "no-frames-after"),
    ],
)
def test_each_flaw_draws_its_own_objection_and_no_other(healthy, step, alter, judgement, verdict, cause):
    steps = healthy.steps | {Step(step): alter(healthy.steps[step])}
    assert causes(judge(steps, {})) == {(judgement, verdict, cause)}


@on_the_healthy_run
def test_an_app_may_lack_a_callback_and_a_still_screen_may_open_the_run(healthy):
    steps = {
        step: without_phase(e, "will_finish_launching", "not-called") for step, e in healthy.steps.items()
    }
    judgements = judge(steps | {Step.SCHEMA: still(steps[Step.SCHEMA])}, {})
    assert causes(judgements) == set()
    assert next(j.figure for j in judgements if j.id == "phases").startswith("8 of 9")


def test_nothing_passes_on_a_phone_that_recorded_nothing():
    judgements = judge({}, {Step.SCHEMA: "locked"})
    assert ("sessions", FAILED, "locked") in causes(judgements)
    assert Verdict.PASSED not in {judgement.verdict for judgement in judgements}


@pytest.mark.parametrize(
    ("gap", "in_gaps", "elsewhere"),
    [("untold", 0, 1), ("told", 1, 0), ("told-long-before", 0, 1), ("restart", 0, 0)],
)
def test_a_mismatch_is_excused_only_by_a_gap_that_was_recorded_there(gap, in_gaps, elsewhere):
    log = Log().begin()
    log.steady(0, 1)
    if gap == "told-long-before":
        log.lose(Source.DISPLAY, log.at(1))
    log.steady(1, 5)
    log.previous_frame = log.at(5.5)
    if gap == "told":
        log.lose(Source.DISPLAY, log.at(6))
    if gap == "restart":
        log.end(Actor.ACTIVITY_TRACE, log.at(5), DIED)
        log.start(Actor.ACTIVITY_TRACE, log.at(6))
    log.steady(6, 8)
    found = read_signposts(map(encode, log.finish(8).entries()))
    assert (found.frames, found.mismatches_in_gaps, found.mismatches_elsewhere) == (420, in_gaps, elsewhere)


@pytest.mark.parametrize(("busy_s", "frames_at_p95"), [(1, 60), (2, 6000)])
def test_the_rates_are_the_p95_of_the_phones_seconds(busy_s, frames_at_p95):
    log = Log().begin()
    log.steady(0, 20 - busy_s)
    log.steady(20 - busy_s, 20, hz=6000)
    found = read_signposts(map(encode, log.finish(20).entries()))
    assert found.wire_bytes_per_s == 100 * frames_at_p95
    assert 45 * frames_at_p95 < found.kept_bytes_per_s < 55 * frames_at_p95


@pytest.mark.parametrize("arguments", [["--step", "1s"], ["--out", "."]])
def test_wrong_input_is_status_2_and_leaves_nothing(tmp_path, arguments):
    (tmp_path / "mine").touch()
    assert perfowl(tmp_path, "qualify", *arguments).returncode == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
