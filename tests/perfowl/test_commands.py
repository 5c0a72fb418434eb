"""The commands as a newcomer meets them: installed, in a terminal and in a pipe."""

import json
import os
import pty
import re
import shutil
import signal
import site
import subprocess
import sys
import termios
from pathlib import Path

import pytest
import trio

from perfowl.chaos.recorder import COMMAND, PATIENCE_S
from perfowl.protocol.commands import Prepare, SelectDevice, Start
from perfowl.protocol.registry import METRICS
from perfowl.run import Run
from perfowl.supervisor.controller import Setting
from perfowl.verification import verify
from tests.perfowl.rig.rigs import NARROW
from tests.recording import perfowl, phone_playing

ROOT = Path(__file__).parents[2]


def test_help_imports_neither_pymobiledevice3_nor_numpy(tmp_path):
    for arguments in (["--help"], ["record", "--help"], ["metrics"]):
        result = perfowl(tmp_path, *arguments, environment={"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
        assert (result.returncode, "typer" in imported) == (0, True)
        assert imported & {"pymobiledevice3", "numpy"} == set()


def test_metrics_lists_the_registry(tmp_path):
    listed = json.loads(perfowl(tmp_path, "metrics", "--json").stdout)
    assert [(m["id"], m["unit"], m["scope"], m["source"]) for m in listed] == [
        (m.id, m.unit, m.scope, m.source) for m in METRICS
    ]
    assert re.findall(r"^ios\.\S+", perfowl(tmp_path, "metrics").stdout, re.MULTILINE) == [
        m.id for m in METRICS
    ]


@pytest.mark.parametrize(
    ("scenario", "problem"),
    [
        ('ios = "26.1"', None),
        ("device.trusted = false", "untrusted"),
        ('ios = "16.7"\ndevice.developer_image = false', "no-developer-image"),
    ],
)
def test_devices_says_whether_each_phone_is_ready(tmp_path, scenario, problem):
    with phone_playing(tmp_path, scenario) as phone:
        [found] = json.loads(perfowl(tmp_path, "devices", "--json", environment=phone.environment).stdout)
    assert (found["udid"], found["origin"], (found["problem"] or {}).get("reason")) == (
        phone.udid,
        "virtual",
        problem,
    )


def test_a_chaos_device_serves_other_commands_and_cleans_up(tmp_path):
    socket = Path(f"/tmp/perfowl-test-{os.getpid()}")
    with subprocess.Popen(
        [*COMMAND, "chaos", "device", "default", "--socket", socket], stdout=subprocess.PIPE, text=True
    ) as device:
        try:
            assert "Virtual iPhone" in device.stdout.readline()
            reach = {"USBMUXD_SOCKET_ADDRESS": str(socket)}
            apps = json.loads(perfowl(tmp_path, "apps", "--json", environment=reach).stdout)
            result = perfowl(
                tmp_path, "record", "com.example.aviary", "--duration", "2.5s", environment=reach
            )
        finally:
            device.terminate()
    assert (device.returncode, socket.exists()) == (0, False)
    assert "com.example.aviary" in [app["bundleID"] for app in apps]
    [folder] = (tmp_path / "perfowl-sessions").iterdir()
    assert json.loads((folder / "report-final.json").read_bytes())["origin"] == "virtual"
    assert (result.returncode, result.stderr, "\x1b" in result.stdout) == (0, "", False)
    assert result.stdout.splitlines()[-1].endswith(str(folder))
    assert re.search(r"^0:00:0\d  FPS ", result.stdout, re.MULTILINE)


def on_a_terminal(folder, awaited, *arguments):
    """Presses Ctrl-C once `awaited` has been drawn, and returns all that was."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 100))
    isolated = {"HOME": str(folder), "USBMUXD_SOCKET_ADDRESS": str(folder / "nobody")}
    environment = {**os.environ, **isolated, "TERM": "xterm-256color"}
    with subprocess.Popen(
        [*COMMAND, *arguments], cwd=folder, stdout=theirs, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        screen, interrupted = b"", False
        with os.fdopen(ours, "rb", buffering=0) as terminal, pytest.raises((OSError, EOFError)):
            while chunk := terminal.read(65536):
                screen += chunk
                if not interrupted and awaited.encode() in screen:
                    process.send_signal(signal.SIGINT)
                    interrupted = True
            raise EOFError
        assert (process.wait(PATIENCE_S), interrupted) == (0, True)
    return screen


def test_a_rig_on_a_terminal_draws_a_live_table_and_then_its_results(tmp_path):
    (tmp_path / "rig.toml").write_text(NARROW + '[[device]]\nname = "shelf"\nvirtual = "default"\n')
    screen = on_a_terminal(tmp_path, " MiB", "rig", "run", "rig.toml")
    assert screen.index(b"shelf") < screen.index(b" MiB") < screen.index(b"1 passed")


def test_a_terminal_gets_progress_and_sparklines_and_ctrl_c_saves(tmp_path):
    screen = on_a_terminal(
        tmp_path, "███", "record", "--virtual", "default", "--duration", "1h", "--out", "s"
    )
    assert b"of 1:00:00" in screen
    assert screen.rindex(b"\x1b[?25h") > screen.rindex(b"\x1b[?25l")
    assert verify(tmp_path / "s").data_completeness == "complete"


def test_actors_can_be_spawned_instead_of_forked_as_on_macos(tmp_path):
    with phone_playing(tmp_path, 'ios = "16.7"') as phone:
        setting, start = (
            Setting(phone.environment, phone.bundle_id, fork=False),
            Start(out=str(tmp_path / "s"), duration_s=1),
        )
        assert (
            trio.run(Run(setting, SelectDevice(), Prepare(), start, lambda event: None).run)[1] == "complete"
        )
    assert verify(tmp_path / "s").integrity_mode == "full-replay-verified"


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_demo_works_when_installed_outside_the_checkout(tmp_path, route):
    """The new environment borrows this one's dependencies, so that nothing is downloaded."""

    def run(*command, **options):
        return subprocess.run(
            command, check=True, capture_output=True, text=True, cwd=tmp_path, timeout=200, **options
        )

    source, environment = tmp_path / "source", tmp_path / "environment"
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "perfowl-sessions")
    shutil.copytree(ROOT, source, ignore=junk)
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    if route == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source)
        [target] = (tmp_path / "dist").iterdir()
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "all"],
        ):
            run("git", "-C", source, *step)
        target = f"git+file://{source}"
    pip = [
        environment / "bin" / "python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    run(*pip, "--ignore-installed", target)
    shutil.rmtree(source)

    assert {path.name.split("-")[0] for path in packages.iterdir()} == {"borrowed.pth", "perfowl"}
    where = run(environment / "bin" / "python", "-c", "import perfowl.actors as a; print(a.__file__)").stdout
    assert where.startswith(str(packages))
    printed = run(environment / "bin" / "perfowl", "demo", "--out", "demo").stdout
    assert printed.endswith("demo.html\n") and "uPlot" in (tmp_path / "demo.html").read_text()
    report = json.loads(run(environment / "bin" / "perfowl", "show", "demo", "--json").stdout)
    assert (report["dataCompleteness"], report["summary"]["frame.big_jank"]["value"] >= 1) == (
        "complete",
        True,
    )
