"""A short recording that launches nothing, made to try every source, and then deleted."""

import tempfile
from functools import partial
from pathlib import Path

from perfowl.checkup.findings import Finding, Health, failure, not_checked
from perfowl.checkup.sources import each_has_spoken, source_findings
from perfowl.checkup.watch import Watch
from perfowl.protocol import commands
from perfowl.protocol.errors import InputError, PerfowlError
from perfowl.protocol.plan import LaunchMode
from perfowl.protocol.sources import Source
from perfowl.store.reader import SavedSession
from perfowl.supervisor.controller import Setting, open_controller

# Every iPhone has it, and it cannot be removed.
SETTINGS_APP = "com.apple.Preferences"
INSTRUMENTS = "instruments"

_SAMPLE_S = 2
# Comparing frames is the one way to start the kernel trace without a launch.
_KERNEL_TRACE_S = 1


def untried(blocker: Finding) -> list[Finding]:
    return [not_checked(check, blocker) for check in (INSTRUMENTS, *Source) if check != blocker.check]


async def try_sources(
    setting: Setting, select: commands.SelectDevice, bundle_id: str | None, watch: Watch
) -> list[Finding]:
    prepare = commands.Prepare(
        bundle_id=bundle_id or setting.bundle_id or SETTINGS_APP,
        launch=LaunchMode.ATTACH,
        compare_frames_s=_KERNEL_TRACE_S,
    )
    with tempfile.TemporaryDirectory(prefix="perfowl-doctor-") as folder:
        try:
            async with open_controller(setting, watch.hear) as controller:
                for command in (select, prepare, commands.Start(out=folder, wait_for_app=True)):
                    if not watch.interrupted:
                        await controller.ask(command)
                await watch.let_pass(_SAMPLE_S)
                await watch.until(partial(each_has_spoken, app_running=watch.attached))
                if not watch.interrupted:
                    await controller.ask(commands.Stop())
        except InputError:
            raise
        except PerfowlError as error:
            blocker = failure(INSTRUMENTS, error)
            return [blocker, *untried(blocker)]
        if watch.interrupted:
            raise PerfowlError("stopped", "Stopped before the checks were done.")
        saved = Finding(
            INSTRUMENTS, Health.OK, f"A trial session of {prepare.bundle_id} was saved and deleted."
        )
        return [saved, *source_findings(SavedSession(Path(folder)))]
