"""Recovering, judging and exporting take seconds of CPU and much memory, so each runs in a process of its own.

The loop that supervises the phones would otherwise share the interpreter's lock with them.
"""

import os
import sys
from pathlib import Path

import msgspec
import trio

from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.values import Failure, Message
from perfowl.rig.jobs import Outcome


class Recover(Message, frozen=True):
    original: str
    target: str


class Assess(Message, frozen=True):
    """Judge a saved session, and write its HTML report at `report` under `run`."""

    folder: str
    run: str
    report: str
    budget: bytes | None


class Errands:
    def __init__(self) -> None:
        # Apart, so that rebuilding last night's sessions holds up none of tonight's.
        self._recoveries = trio.CapacityLimiter(max((os.cpu_count() or 1) // 2, 1))
        self._assessments = trio.CapacityLimiter(os.cpu_count() or 1)

    async def recover(self, original: Path, target: Path) -> None:
        async with self._recoveries:
            await _run(Recover(str(original), str(target)))

    async def assess(self, errand: Assess) -> Outcome:
        async with self._assessments:
            return msgspec.convert(await _run(errand), Outcome)


async def _run(errand: Recover | Assess) -> object:
    done = await trio.run_process(
        [sys.executable, "-P", "-m", "perfowl.rig.clerk"],
        stdin=msgspec.json.encode(errand),
        capture_stdout=True,
        capture_stderr=True,
        check=False,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        # Ctrl-C is for the recordings.
        start_new_session=True,
    )
    if done.returncode == 0:
        return msgspec.json.decode(done.stdout)
    try:
        failure = msgspec.json.decode(done.stdout, type=Failure)
    except msgspec.DecodeError:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
        failure = Failure("process-died", f"The process that read the session failed: {last}.")
    raise PerfowlError(failure.reason, failure.sentence)
