"""A real scheduler and two workers on loopback, over TLS, each worker with a virtual phone of its own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Security

from perfowl.chaos.recorder import PATIENCE_S
from perfowl.protocol.errors import InputError
from perfowl.rig.station import scheduler_address
from perfowl.verification import verify
from tests.perfowl.rig.rigs import (
    outcomes,
    reasons,
    rig_command,
    running_rig,
    wait_for_checkpoint,
    wait_for_memory,
)

SCHEDULER = """
import asyncio, distributed

async def main():
    options = dict(host="127.0.0.1", port=0, protocol="tls", dashboard_address="127.0.0.1:0")
    async with distributed.Scheduler(**options) as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(main())
"""
RIG = """
duration = "1h"
[[device]]
name = "kept"
ios = "16"
[[device]]
name = "lost"
udid = "00008120-00000000000000AA"
"""


def dask_settings(folder):
    security = Security.temporary()
    (folder / "cert.pem").write_text(security.tls_ca_file)
    (folder / "key.pem").write_text(security.tls_client_key)
    pair = {"cert": str(folder / "cert.pem"), "key": str(folder / "key.pem")}
    tls = {"ca-file": pair["cert"], "scheduler": pair, "worker": pair, "client": pair}
    settings = {
        "temporary-directory": str(folder),
        "distributed": {"comm": {"require-encryption": True, "tls": tls}},
    }
    (folder / "dask.json").write_text(json.dumps(settings))
    return {"DASK_CONFIG": str(folder / "dask.json")}


@contextlib.contextmanager
def scheduler(environment):
    command = [sys.executable, "-c", SCHEDULER]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | environment, text=True
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_a_lost_worker_fails_its_job_which_is_recovered_and_never_run_again(tmp_path):
    settings = dask_settings(tmp_path)
    (tmp_path / "kept.toml").write_text('ios = "16.7"')
    (tmp_path / "lost.toml").write_text('ios = "15.8"\ndevice.udid = "00008120-00000000000000AA"')

    def worker(name):
        arguments = ("worker", "--scheduler", address, "--virtual", f"{name}.toml", "--out", name)
        return rig_command(tmp_path, *arguments, environment=settings)

    with (
        scheduler(settings) as (scheduling, address),
        worker("kept") as kept,
        worker("lost") as lost,
        running_rig(tmp_path, RIG, "--scheduler", address, environment=settings) as rig,
    ):
        wait_for_memory(rig, "kept")
        wait_for_checkpoint(rig, "lost")
        lost.process.kill()
        rig.wait_for("job_finished", deviceName="lost")
        with worker("lost") as back:
            back.wait_for("device_found")
            recovered = back.wait_for("interrupted_session")["recovered"]
            rig.process.send_signal(signal.SIGINT)
            assert rig.wait() == 1
            back.process.terminate()
            assert back.wait() == 0
        scheduling.kill()
        assert kept.wait(PATIENCE_S) == 1

    assert address.startswith("tls://127.0.0.1:")
    assert kept.wait_for("worker_ready")["address"].startswith("tls://127.0.0.1:")
    run = tmp_path / "out" / "run-001"
    found = outcomes(run)
    assert (found["lost", 1]["status"], reasons(found["lost", 1])) == (1, {"worker-lost"})
    assert not back.of_kind("actor_started")
    assert verify(Path(recovered["folder"])).data_completeness == "partial"

    (saved,) = found["kept", 1]["sessions"]
    assert (found["kept", 1]["status"], found["kept", 1]["host"]) == (
        0,
        kept.wait_for("worker_ready")["name"],
    )
    assert Path(saved["folder"]).is_relative_to(tmp_path / "kept")
    assert verify(Path(saved["folder"])).data_completeness == "complete"
    assert (run / saved["report"]).read_bytes() == Path(f"{saved['folder']}.html").read_bytes()
    assert len(kept.of_kind("recording")) == 1


def test_a_scheduler_is_on_loopback_unless_a_host_is_named():
    assert scheduler_address("8786", "client") == "tcp://127.0.0.1:8786"
    assert scheduler_address("lab-1.example:1", "client") == "tcp://lab-1.example:1"


@pytest.mark.parametrize(
    ("typed", "code"), [("lab", "bad-address"), ("http://lab:1", "bad-address"), ("tls://lab:1", "bad-tls")]
)
def test_an_address_that_cannot_work_is_refused_before_anything_is_dialled(typed, code):
    with pytest.raises(InputError) as refusal:
        scheduler_address(typed, "worker")
    assert refusal.value.code == code
