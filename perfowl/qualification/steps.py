"""The sessions that make up a qualification, and what happens during each."""

from enum import StrEnum
from functools import partial
from pathlib import Path

from perfowl.checkup.sources import each_has_spoken
from perfowl.checkup.watch import Watch
from perfowl.protocol import commands
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.plan import LaunchMode, ScreenshotMode
from perfowl.protocol.records import AppState
from perfowl.protocol.registry import APP_STATE, METRICS
from perfowl.protocol.report import Snapshot
from perfowl.protocol.sources import Source
from perfowl.protocol.values import Value
from perfowl.supervisor.controller import Controller

GRAPHICS_FPS = "ios.graphics.fps"
AWAY = (AppState.BACKGROUND, AppState.SUSPENDED)
NO_OTHER_APP = "no-other-app"

_SCHEMA_S = 5
# The kernel trace gives up on a launch after 25 s.
_LAUNCH_S = 30
# Only Apple's own are launched unasked: Settings, Safari, Phone and Photos.
_OTHER_APPS = (
    "com.apple.Preferences",
    "com.apple.mobilesafari",
    "com.apple.mobilephone",
    "com.apple.mobileslideshow",
)


class Step(StrEnum):
    SCHEMA = "schema"
    FRAMES = "frames"
    LAUNCH = "launch"
    BOTH = "both"
    BACKGROUND = "background"
    LONG = "long"


# The steps that prove nothing of frames unless something moves on the screen.
SCROLLED = (Step.FRAMES, Step.BOTH, Step.BACKGROUND)
INSTRUCTIONS = {
    Step.SCHEMA: "every source, briefly. Scroll up and down in the app, and keep on.",
    Step.FRAMES: "frames only. Keep scrolling.",
    Step.LAUNCH: "launch only. The app restarts.",
    Step.BOTH: "launch and frames. The app restarts; scroll again.",
    Step.BACKGROUND: "another app comes to the front. Scroll before it does, and once the app is back.",
    Step.LONG: "everything. Leave the phone unlocked; Ctrl-C ends it early.",
}


class Lengths(Value, frozen=True):
    """In the phone's time."""

    step_s: float
    long_s: float | None

    @property
    def steps(self) -> list[Step]:
        return [step for step in Step if step is not Step.LONG or self.long_s]


def preparation(step: Step, bundle_id: str) -> commands.Prepare:
    def only(*sources: Source) -> tuple[str, ...]:
        return tuple(metric.id for metric in METRICS if metric.source in (*sources, Source.LIFECYCLE))

    prepare = partial(commands.Prepare, bundle_id=bundle_id)
    # Graphics FPS tells a still screen from a signpost stream that has lost its frames.
    frames = (*only(Source.DISPLAY), GRAPHICS_FPS)
    match step:
        case Step.SCHEMA:
            return prepare(launch=LaunchMode.NORMAL, startup=False)
        case Step.FRAMES:
            return prepare(
                metrics=frames, launch=LaunchMode.NORMAL, startup=False, screenshots=ScreenshotMode.OFF
            )
        case Step.LAUNCH:
            return prepare(metrics=only(Source.STARTUP), screenshots=ScreenshotMode.OFF)
        case Step.BACKGROUND:
            return prepare(metrics=(*frames, *only(Source.STARTUP)), screenshots=ScreenshotMode.OFF)
        case Step.BOTH | Step.LONG:
            return prepare()


async def record(
    step: Step, controller: Controller, watch: Watch, bundle_id: str, lengths: Lengths, folder: Path
) -> None:
    """Raises unless the step was played and its session saved."""
    prepare = preparation(step, bundle_id)
    await controller.ask(prepare)
    other_app = await _other_app(controller, bundle_id) if step is Step.BACKGROUND else None
    await controller.ask(commands.Start(out=str(folder)))
    try:
        if prepare.startup:
            await watch.until(_launch_is_over, _LAUNCH_S)
        match step:
            case Step.SCHEMA:
                await watch.let_pass(min(_SCHEMA_S, lengths.step_s))
                await watch.until(partial(each_has_spoken, app_running=True))
            case Step.FRAMES | Step.BOTH:
                await watch.let_pass(lengths.step_s)
            case Step.BACKGROUND:
                await _leave_and_return(controller, watch, other_app, lengths.step_s)
            case Step.LONG:
                await watch.let_pass(lengths.long_s or 0)
    finally:
        await controller.ask(commands.Stop())


def _launch_is_over(snapshot: Snapshot) -> bool:
    total = snapshot.metrics["ios.startup.total"]
    failed = any(problem.source is Source.STARTUP for problem in snapshot.problems)
    return failed or total.value is not None or total.reason == "events-lost"


async def _other_app(controller: Controller, bundle_id: str) -> str:
    installed = {app.bundle_id for app in (await controller.ask(commands.ListApps())).apps or ()}
    for other in _OTHER_APPS:
        if other in installed and other != bundle_id:
            return other
    raise PerfowlError(NO_OTHER_APP, "The phone has no second app of Apple's to switch to; name another app.")


async def _leave_and_return(
    controller: Controller, watch: Watch, other_app: str | None, step_s: float
) -> None:
    await watch.let_pass(step_s / 4)
    await controller.ask(commands.Activate(bundle_id=other_app))
    await watch.until(lambda snapshot: snapshot.metrics[APP_STATE].value in AWAY)
    await watch.let_pass(step_s / 4)
    await controller.ask(commands.Activate())
    await watch.until(lambda snapshot: snapshot.metrics[APP_STATE].value == AppState.FOREGROUND)
    await watch.let_pass(step_s / 2)
