"""`perfowl record`: the main job."""

import contextlib
import os
import re
import secrets
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfowl.commands import options
from perfowl.commands.status import Status
from perfowl.protocol.durations import parse_duration_ns
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.plan import LaunchMode, ScreenshotMode, UnknownMetricsError, make_plan
from perfowl.supervisor.options import OnExit, SessionOptions

if TYPE_CHECKING:
    from perfowl.protocol.report import Completeness
    from perfowl.run import Request
    from perfowl.supervisor.crew import Emit

_STOP_CAUSES = {signal.SIGINT: "interrupt", signal.SIGTERM: "terminate", signal.SIGHUP: "hangup"}


def record(
    bundle_id: Annotated[
        str | None, typer.Argument(metavar="BUNDLE_ID", help="The app. A virtual iPhone has its own.")
    ] = None,
    udid: options.Udid = None,
    duration: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 90s, 1.5h or 1h30m. Else until Ctrl-C or SIGTERM."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The session folder, new or empty. Else in perfowl-sessions/."),
    ] = None,
    launch: Annotated[
        LaunchMode,
        typer.Option(help="Kill the app and launch it, launch it without killing, or launch nothing."),
    ] = LaunchMode.COLD,
    no_startup: Annotated[bool, typer.Option("--no-startup", help="Do not trace the launch.")] = False,
    screenshots: Annotated[
        ScreenshotMode, typer.Option(help="A scaled JPEG each second, every original, or none.")
    ] = ScreenshotMode.PREVIEW,
    metrics: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Only these, such as 'ios.process.*'. Repeatable."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Kept in the report. Repeatable.")
    ] = None,
    on_exit: Annotated[OnExit, typer.Option(help="What to do when the app dies.")] = OnExit.WAIT,
    compare_frames: Annotated[
        str | None, typer.Option(metavar="TIME", help="Check frames against the kernel trace for up to 20s.")
    ] = None,
    tunneld: options.Tunneld = None,
    virtual: options.Virtual = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON event a line.")] = False,
) -> None:
    """Record an app and save a sealed report."""
    from perfowl.protocol import events
    from perfowl.protocol.report import Completeness
    from perfowl.run import Request
    from perfowl.store.folder import check_folder
    from perfowl.terminal.views import open_view

    with open_view(json=json) as emit:
        emit(events.Hello())
        try:
            if bundle_id is None and virtual is None:
                raise InputError("no-app", "Name the app's bundle id; `perfowl apps` lists them.")
            if virtual is not None and tunneld is not None:
                raise InputError(
                    "bad-address", "A virtual iPhone brings its own tunneld; leave out --tunneld."
                )
            plan = make_plan(
                metrics or (),
                launch_mode=launch,
                startup=not no_startup,
                screenshots=screenshots,
                compare_frames_ns=_positive_ns(compare_frames) or 0,
            )
            folder = _absolute(out or _default_folder(bundle_id or "virtual"))
            session = SessionOptions(
                folder, options.parse_labels(label or []), _positive_ns(duration), on_exit
            )
            check_folder(folder)
            with options.maybe_virtual(virtual, app_running=launch is LaunchMode.ATTACH) as phone:
                request = Request(
                    bundle_id=options.storable(
                        bundle_id or (phone.bundle_id if phone else ""), "The bundle id"
                    ),
                    plan=plan,
                    options=session,
                    udid=udid and options.storable(udid, "--udid"),
                    tunneld=options.parse_tunneld(phone.tunneld if phone else tunneld),
                    environment=phone.environment if phone else {},
                )
                completeness = _run_until_signal(request, emit)
        except InputError as error:
            unknown = tuple(error.patterns) if isinstance(error, UnknownMetricsError) else ()
            emit(
                events.ControlRejected(error.code, error.sentence.encode(errors="replace").decode(), unknown)
            )
            raise
        except PerfowlError as error:
            emit(events.Error(error.code, error.sentence))
            raise
    raise typer.Exit(Status.OK if completeness is Completeness.COMPLETE else Status.PARTIAL)


def _positive_ns(typed: str | None) -> int | None:
    if typed is None:
        return None
    if length_ns := parse_duration_ns(typed):
        return length_ns
    raise InputError("bad-duration", f"{typed!r} is no time at all; give a length such as 90s.")


def _default_folder(bundle_id: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9.-]", "_", bundle_id)[:100]
    return Path("perfowl-sessions") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def _absolute(folder: Path) -> Path:
    return Path(options.storable(os.path.realpath(folder), "The session folder's path"))


def _run_until_signal(request: "Request", emit: "Emit") -> "Completeness":
    import trio

    from perfowl.run import Run

    run = Run(request, emit)
    # Under nohup a hangup is ignored, and stays so.
    numbers = [n for n in _STOP_CAUSES if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]

    async def main() -> "Completeness":
        token = trio.lowlevel.current_trio_token()

        def on_signal(number: int, _: object) -> None:
            with contextlib.suppress(trio.RunFinishedError):
                token.run_sync_soon(run.stop, _STOP_CAUSES[signal.Signals(number)])

        # These stay in place, so that a second Ctrl-C cannot turn a saved session into a failure.
        for number in numbers:
            signal.signal(number, on_signal)
        return await run.run()

    return trio.run(main)
