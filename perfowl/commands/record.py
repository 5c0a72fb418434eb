"""`perfowl record`: the main job."""

from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.protocol.commands import OnExit, Prepare, Start
from perfowl.protocol.durations import parse_seconds
from perfowl.protocol.plan import LaunchMode, ScreenshotMode


def record(
    bundle_id: options.BundleID = None,
    udid: options.Udid = None,
    duration: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 90s, 1.5h or 1h30m. Else until Ctrl-C or SIGTERM."),
    ] = None,
    out: options.Out = None,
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
    labels: options.Labels = None,
    on_exit: Annotated[OnExit, typer.Option(help="What to do when the app dies.")] = OnExit.WAIT,
    condition: options.Condition = None,
    compare_frames: Annotated[
        str | None, typer.Option(metavar="TIME", help="Check frames against the kernel trace for up to 20s.")
    ] = None,
    tunneld: options.Tunneld = None,
    virtual: options.Virtual = None,
    budget: options.BudgetFile = None,
    json: options.JsonEvents = False,
) -> None:
    """Record an app and save a sealed report."""
    from perfowl.commands.judged_run import run_and_judge

    def read_own_options() -> tuple[Prepare, Start]:
        prepare = Prepare(
            bundle_id=bundle_id,
            metrics=tuple(metrics or ()),
            launch=launch,
            startup=not no_startup,
            screenshots=screenshots,
            compare_frames_s=parse_seconds(compare_frames),
        )
        return prepare, Start(duration_s=parse_seconds(duration), on_exit=on_exit)

    run_and_judge(
        read_own_options,
        udid=udid,
        tunneld=tunneld,
        virtual=virtual,
        out=out,
        labels=labels,
        condition=condition,
        budget=budget,
        json=json,
    )
