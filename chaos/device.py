"""The virtual iPhone's process: plays a scenario and serves it until it is told to stop."""

import asyncio
import logging
import os
import pickle
import select
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from perfowl.chaos.phone import Phone
from perfowl.chaos.runner import SOCKET_NAME, VirtualPhone
from perfowl.chaos.scenario import Scenario
from perfowl.chaos.transport.server import serve_transports
from perfowl.chaos.transport.socket_file import listen_at
from perfowl.protocol.errors import PerfowlError


def serve_phone(
    scenario: Scenario,
    socket_path: Path,
    *,
    truth_path: Path | None,
    tunneld: bool,
    on_ready: Callable[[VirtualPhone], None],
) -> None:
    """Blocks until SIGINT or SIGTERM, so it must be called on the main thread."""
    with tempfile.TemporaryDirectory(prefix="perfowl-home-") as home:
        asyncio.run(_serve(scenario, socket_path.absolute(), Path(home), truth_path, tunneld, on_ready))


async def _serve(
    scenario: Scenario,
    socket_path: Path,
    home: Path,
    truth_path: Path | None,
    tunneld: bool,
    on_ready: Callable[[VirtualPhone], None],
    lifeline: int | None = None,
) -> None:
    # asyncio warns of writes to a client that has gone, which to a phone is routine.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    if lifeline is not None:
        loop.add_reader(lifeline, stop.set)

    # The socket comes first: if another phone has it, that phone's truth log must be left alone.
    with listen_at(socket_path) as listener:
        phone = Phone(scenario, truth_path)
        async with serve_transports(phone, listener, tunneld=tunneld) as tunneld_address:
            playing = asyncio.create_task(phone.run())
            playing.add_done_callback(lambda _: stop.set())
            on_ready(
                VirtualPhone(
                    pid=os.getpid(),
                    address=str(socket_path),
                    udid=phone.udid,
                    bundle_id=scenario.app.bundle_id,
                    tunneld=tunneld_address,
                    home=str(home),
                    truth_path=None if truth_path is None else str(truth_path.absolute()),
                )
            )
            await stop.wait()
            if not playing.cancel():
                playing.result()


def _serve_for_runner() -> None:
    """The other end of `runner.virtual_phone`: orders come on standard input, which then stays open."""
    lifeline = sys.stdin.buffer
    folder: Path = pickle.load(lifeline)

    def report(phone: VirtualPhone) -> None:
        os.write(sys.stdout.fileno(), msgspec.json.encode(phone) + b"\n")

    try:
        scenario, truth, tunneld = pickle.load(lifeline)
        home = folder / "home"
        home.mkdir()
        truth_path = folder / "truth.jsonl" if truth else None
        asyncio.run(
            _serve(scenario, folder / SOCKET_NAME, home, truth_path, tunneld, report, lifeline.fileno())
        )
    except PerfowlError as error:
        sys.exit(error.sentence)
    finally:
        # A starter that is alive may still read the truth log, and removes the folder itself.
        if select.select([lifeline], [], [], 0)[0]:
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _serve_for_runner()
