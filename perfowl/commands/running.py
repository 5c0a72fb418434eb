"""What the commands that record have in common: a view of the events, the signals, and the exit status."""

import atexit
import contextlib
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import trio

from perfowl.commands import options
from perfowl.protocol import commands, events
from perfowl.protocol.commands import checked
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.plan import LaunchMode
from perfowl.protocol.report import Completeness
from perfowl.run import Run
from perfowl.store.folder import check_folder, default_folder
from perfowl.supervisor.controller import Setting
from perfowl.supervisor.crew import Emit
from perfowl.supervisor.order import rejection
from perfowl.terminal.views import open_view

_STOP_CAUSES = {signal.SIGINT: "interrupt", signal.SIGTERM: "terminate", signal.SIGHUP: "hangup"}

Shown = TypeVar("Shown")


def watched(*, json: bool) -> contextlib.AbstractContextManager[Emit]:
    return announced(open_view(json=json))


@contextlib.contextmanager
def announced(
    view: contextlib.AbstractContextManager[Callable[[Shown | events.Event], None]],
) -> Iterator[Callable[[Shown | events.Event], None]]:
    """Events begin with hello, and a failure is the last of them."""
    with view as show:
        last: object = None

        def emit(event: Shown | events.Event) -> None:
            nonlocal last
            last = event
            show(event)

        emit(events.Hello())
        try:
            yield emit
        except InputError as error:
            emit(rejection(error))
            raise
        except PerfowlError as error:
            if not (isinstance(last, events.Error) and last.message == error.sentence):
                emit(events.Error(error.code, error.sentence))
            raise


@contextlib.contextmanager
def setting_for(virtual: str | None, *, app_running: bool = False) -> Iterator[Setting]:
    with options.maybe_virtual(virtual, app_running=app_running) as phone:
        yield Setting(phone.environment, phone.bundle_id, phone.tunneld) if phone else Setting()


def stop_on_signals(stop: Callable[[str], None]) -> None:
    """Call it in trio. The handlers stay, so that a second Ctrl-C cannot turn a saved session into a failure."""
    token = trio.lowlevel.current_trio_token()

    def on_signal(number: int, _: object) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(stop, _STOP_CAUSES[signal.Signals(number)])

    for number in _STOP_CAUSES:
        # Under nohup a hangup is ignored, and stays so.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, on_signal)
        # Python restores the fatal default while it shuts down, unless the signal is ignored.
        atexit.register(signal.signal, number, signal.SIG_IGN)


def run_to_the_end(
    virtual: str | None,
    select: commands.SelectDevice,
    prepare: commands.Prepare,
    start: commands.Start,
    emit: Emit,
) -> tuple[Path, Completeness]:
    """Wrong input is refused before any process is started."""
    prepare, start = checked(prepare), checked(start)
    if prepare.bundle_id is None and virtual is None:
        raise InputError("no-app", "Name the app's bundle id; `perfowl apps` lists them.")
    prepare.plan()
    check_folder(Path(start.out or default_folder("app")))
    with setting_for(virtual, app_running=prepare.launch is LaunchMode.ATTACH) as setting:
        run = Run(setting, select, prepare, start, emit)

        async def main() -> tuple[Path, Completeness]:
            stop_on_signals(run.stop)
            return await run.run()

        return trio.run(main)
