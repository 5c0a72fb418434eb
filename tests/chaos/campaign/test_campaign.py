import contextlib
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from perfowl.chaos.campaign.schedule import DECK, TEMPLATE, Blow, Phase, StopBy, draw
from perfowl.chaos.campaign.tap import DiskFault
from perfowl.chaos.recorder import COMMAND, PATIENCE_S
from perfowl.chaos.scenario import FaultKind
from perfowl.protocol.sources import Actor


def test_a_round_follows_from_its_seed_and_number_alone():
    script = "from perfowl.chaos.campaign.schedule import draw; print(draw(7, 300))"
    elsewhere = subprocess.run(
        [COMMAND[0], "-P", "-c", script],
        env={**os.environ, "PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
    )
    assert elsewhere.stdout.strip() == str(draw(7, 300))
    assert draw(7, 300) not in (draw(7, 301), draw(8, 300))


def test_one_lap_of_the_deck_leaves_no_fault_out():
    schedules = [draw(3, number) for number in range(1, len(DECK) + 1)]
    phone = {(fault.kind, fault.variant) for s in schedules for fault in s.scenario.faults}
    assert phone == {(kind, variant) for kind in FaultKind for variant in kind.variants or [""]}
    strikes = {(strike.blow, strike.target, strike.at.phase) for s in schedules for strike in s.strikes}
    assert {(b, t, Phase.RECORDING) for b in Blow for t in (*Actor, TEMPLATE)} <= strikes
    assert {(b, t, p) for b in Blow for t in (Actor.SUPERVISOR, TEMPLATE) for p in Phase} <= strikes
    assert {s.storage.fault for s in schedules if s.storage} == set(DiskFault)
    assert {s.stop_by for s in schedules} == set(StopBy)


def test_a_short_campaign_finds_no_violation(tmp_path):
    ended = subprocess.run(
        [*COMMAND, "chaos", "run", "--seed", "1", "--rounds", "4", "--jobs", "2"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stderr) == (0, ""), ended.stdout
    assert sum(line.startswith("ok") for line in ended.stdout.splitlines()) == 4
    assert not list(tmp_path.iterdir())


def test_an_interrupted_campaign_leaves_nothing_behind(tmp_path):
    with subprocess.Popen(
        [*COMMAND, "chaos", "run", "--seed", "1", "--rounds", "50", "--jobs", "1"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as campaign:
        # The phone, the supervisor, the template and an actor.
        while len(family := psutil.Process(campaign.pid).children(recursive=True)) < 4:
            with contextlib.suppress(subprocess.TimeoutExpired):
                pytest.fail(f"it ended with status {campaign.wait(0.05)}")
        command = next(line for process in family if "record" in (line := process.cmdline()))
        stage = Path(command[command.index("--out") + 1]).parents[1]
        assert stage.is_dir()
        campaign.send_signal(signal.SIGINT)
        _, errors = campaign.communicate(timeout=PATIENCE_S)
    assert (campaign.returncode, errors) == (1, "")
    assert not [process for process in family if is_alive(process)]
    assert not stage.exists()
    assert not list(tmp_path.iterdir())


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
