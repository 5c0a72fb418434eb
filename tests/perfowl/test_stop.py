"""Every way to stop goes through one drain deadline, reads no history, and leaves no process."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from perfowl.chaos.recorder import COMMAND, PATIENCE_S, recorder
from perfowl.protocol.errors import PerfowlError
from perfowl.supervisor.sources import DRAIN_S
from perfowl.verification import verify
from tests.recording import (
    Played,
    fault,
    finish,
    has,
    phone_playing,
    play,
    recording,
    run_for,
    survivors,
    survivors_after_a_while,
    wait_for_snapshot,
)
from tests.truth import assert_frames_as_played, foreground_spans


def family(running):
    return psutil.Process(running.process.pid).children(recursive=True)


@pytest.mark.parametrize(
    ("number", "cause", "whom"),
    [
        (signal.SIGINT, "interrupt", "its group"),
        (signal.SIGTERM, "terminate", "every process"),
        (signal.SIGHUP, "hangup", "its group"),
    ],
)
def test_a_signal_drains_the_tail_and_saves(tmp_path, number, cause, whom):
    scratch = tmp_path / "t"
    scratch.mkdir()
    with recording(tmp_path, "", environment={"TMPDIR": str(scratch)}) as (running, phone):
        wait_for_snapshot(running, has("ios.foreground.fps"))
        children = family(running)
        os.killpg(running.process.pid, number)
        for child in children if whom == "every process" else ():
            if child.is_running():
                child.send_signal(number)
        running.wait_for("stopping")
        os.killpg(running.process.pid, number)
        played = Played(running.wait(), running, phone.truth())
    assert (played.status, played.timeline["stopCause"], len(played.of_kind("stopping"))) == (0, cause, 1)
    assert (survivors(children), list(scratch.iterdir())) == ([], [])
    # The frames of the last half second were still on the phone when the signal came.
    assert_frames_as_played(played, foreground_spans(played))
    [stop] = played.truth("tap-stop", channel="activity-trace")
    assert played.truth("frames")[-2]["ticks"] - 12_000_000 < played.cutoff_ticks < stop["ticks"] + 12_000_000


def test_a_duration_counts_from_the_attach(tmp_path):
    played = play(tmp_path, "", "--duration", "0m1.5s")
    timeline = played.timeline
    assert (played.status, timeline["stopCause"], timeline["plannedS"]) == (0, "duration", 1.5)
    assert timeline["cutoffS"] - timeline["attachedS"] > 1.4


def test_stuck_sources_share_one_deadline_and_make_the_session_partial(tmp_path):
    with recording(tmp_path, fault("tap-no-end", variant="activity-trace")) as (running, phone):
        wait_for_snapshot(running, has("ios.foreground.fps", "ios.process.cpu.usage"))
        children = family(running)
        for actor in ("dvt", "screenshots", "link"):
            os.kill(running.pid(actor), signal.SIGSTOP)
        played = finish(running, phone)
    assert (played.status, played.report["dataCompleteness"], survivors(children)) == (3, "partial", [])
    stuck = {source for source, reason in played.problems if reason == "tail-incomplete"}
    assert stuck >= {"display-performance", "sysmon-process", "screenshots", "battery"}
    released_ms = json.loads((played.folder / "manifest.json").read_bytes())["stop"]["sourcesReleasedMs"]
    # Four deadlines, one after the other, would be twice this.
    assert 1000 * DRAIN_S <= released_ms < 2000 * DRAIN_S
    assert played.summary["memory.peak"] == 200


AUDIT = """
import os, sys

def note(event, arguments):
    if event == "open" and {folder!r} in str(arguments[0]) and os.path.exists({armed!r}):
        reads = arguments[2] & os.O_ACCMODE != os.O_WRONLY and not os.path.isdir(arguments[0])
        os.write(log, f"{{'read' if reads else 'write'}} {{os.path.basename(arguments[0])}}\\n".encode())

log = os.open({log!r}, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
sys.addaudithook(note)
"""


def test_stop_reads_no_history(tmp_path):
    """No process opens a log to read it or holds one open that way, and wiping their past changes no hash."""
    hooks, armed, log, folder = (
        tmp_path / "hooks",
        tmp_path / "armed",
        tmp_path / "opened",
        tmp_path / "session",
    )
    hooks.mkdir()
    (hooks / "sitecustomize.py").write_text(AUDIT.format(folder=str(folder), armed=str(armed), log=str(log)))
    with recording(tmp_path, "speed = 20", environment={"PYTHONPATH": str(hooks)}) as (running, _):
        run_for(running, 60)
        running.until(
            lambda: (folder / "attachments/000001.tar").exists() and (folder / "derived/000001.mcap").exists()
        )
        held = {
            (os.path.relpath(file.path, folder), getattr(file, "flags", os.O_WRONLY) & os.O_ACCMODE)
            for actor in ("writer", "report")
            for file in psutil.Process(running.pid(actor)).open_files()
            if file.path.endswith((".mcap", ".tar"))
        }
        history = {path: path.read_bytes() for path in [*folder.rglob("*.mcap"), *folder.rglob("*.tar")]}
        for path, content in history.items():
            with path.open("r+b") as file:
                file.write(bytes(len(content)))
        armed.touch()
        running.process.terminate()
        assert running.wait() == 0

    assert held == {
        (name, os.O_WRONLY) for name in ("raw/000001.mcap", "derived/000001.mcap", "attachments/000001.tar")
    }
    opened = log.read_text().splitlines()
    assert "write report-final.json.part" in opened
    assert [line for line in opened if line.startswith("read")] == ["read report-seal.json"]
    with pytest.raises(PerfowlError, match="has changed"):
        verify(folder)
    for path, content in history.items():
        with path.open("r+b") as file:
            file.write(content)
    assert verify(folder).integrity_mode == "full-replay-verified"


def test_no_child_outlives_a_killed_supervisor_even_if_it_is_stopped(tmp_path):
    with recording(tmp_path, "") as (running, _):
        children = family(running)
        [sockets] = {
            Path(c.laddr).parent
            for c in psutil.Process(running.pid("link")).net_connections("unix")
            if c.laddr.endswith(".dtx")
        }
        os.kill(running.pid("dvt"), signal.SIGSTOP)
        running.process.kill()
        running.wait()
        assert (len(children) >= 7, survivors_after_a_while(children), sockets.exists()) == (True, [], False)
    assert json.loads((running.folder / "manifest.json").read_bytes())["state"] == "recording"


def test_a_stop_before_the_start_records_nothing_and_says_so(tmp_path):
    with phone_playing(tmp_path, "") as phone, recorder(phone, tmp_path / "session") as running:
        os.kill(running.pid("link"), signal.SIGSTOP)
        running.process.send_signal(signal.SIGINT)
        assert (running.wait(), running.wait_for("error")["reason"]) == (1, "stopped")
        assert (phone.truth()[-1]["kind"] != "launch", running.folder.exists()) == (True, False)


def test_a_reader_that_goes_away_does_not_end_the_recording(tmp_path):
    folder = tmp_path / "session"
    with (
        phone_playing(tmp_path, "") as phone,
        subprocess.Popen(
            [*COMMAND, "record", phone.bundle_id, "--json", "--duration", "1s", "--out", folder],
            env={**os.environ, **phone.environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process,
    ):
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(PATIENCE_S)) == (b"", 0)
    assert verify(folder).data_completeness == "complete"
