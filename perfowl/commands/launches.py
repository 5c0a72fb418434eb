"""`perfowl launches`: a series of process-cold launches, saved as one session."""

from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.protocol.commands import MOST_LAUNCHES, LaunchSeries, Prepare, Start
from perfowl.protocol.durations import SECOND_NS, parse_duration_ns
from perfowl.protocol.plan import ScreenshotMode

_METRICS = (
    "ios.startup.*",
    "ios.app.*",
    "ios.thermal.state",
    "ios.battery.temperature",
    "ios.battery.current",
)


def launches(
    bundle_id: options.BundleID = None,
    count: Annotated[
        int, typer.Option(metavar="N", min=1, max=MOST_LAUNCHES, help="Launches to measure.")
    ] = 10,
    warmup: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=MOST_LAUNCHES, help="Launches before those, which are set aside."
        ),
    ] = 1,
    pause: Annotated[
        str, typer.Option(metavar="TIME", help="How long the app is dead before each launch.")
    ] = "1s",
    udid: options.Udid = None,
    out: options.Out = None,
    labels: options.Labels = None,
    condition: options.Condition = None,
    tunneld: options.Tunneld = None,
    virtual: options.Virtual = None,
    budget: options.BudgetFile = None,
    json: options.JsonEvents = False,
) -> None:
    """Launch an app many times, and report each launch's phases with their median and P90."""
    from perfowl.commands.judged_run import run_and_judge

    def read_own_options() -> tuple[Prepare, Start]:
        series = LaunchSeries(count, warmup, parse_duration_ns(pause) / SECOND_NS)
        return Prepare(bundle_id=bundle_id, metrics=_METRICS, screenshots=ScreenshotMode.OFF), Start(
            launches=series
        )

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
