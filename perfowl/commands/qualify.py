"""`perfowl qualify`: the acceptance run that anyone with a phone can make."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.commands.status import Status
from perfowl.protocol.commands import Prepare, checked
from perfowl.protocol.durations import parse_seconds
from perfowl.protocol.errors import InputError
from perfowl.terminal.text import say

# The self-checks need three samples of a source that gives one a second, and whose first is junk.
_SHORTEST_STEP_S, _LONGEST_STEP_S = 5, 600


def qualify(
    bundle_id: Annotated[
        str | None,
        typer.Argument(metavar="BUNDLE_ID", help="An app that scrolls. It is restarted. Else Settings."),
    ] = None,
    udid: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this phone. Else each in turn.")
    ] = None,
    long: Annotated[str | None, typer.Option(metavar="TIME", help="End with a run of this length.")] = None,
    step: Annotated[
        str, typer.Option(metavar="TIME", help="The length of each step that has frames.")
    ] = "12s",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For the results, new or empty. Else in perfowl-sessions/."),
    ] = None,
    tunneld: options.Tunneld = None,
    virtual: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SCENARIO", help="A virtual iPhone: a scenario file, or such as `ios26`. Repeatable."
        ),
    ] = None,
    json: options.Json = False,
) -> None:
    """Prove Perfowl on a phone, and write a table and a bundle for a bug report."""
    import trio

    from perfowl.checkup.watch import Watch
    from perfowl.commands.running import setting_for, stop_on_signals
    from perfowl.qualification import bundle
    from perfowl.qualification.results import Verdict
    from perfowl.qualification.run import SESSIONS, Qualifier
    from perfowl.qualification.steps import Lengths
    from perfowl.store.files import publish
    from perfowl.store.folder import check_folder, default_folder
    from perfowl.terminal.output import print_json
    from perfowl.terminal.qualification import print_qualification

    options.selection(udid, tunneld, virtual=bool(virtual))
    checked(Prepare(bundle_id=bundle_id))
    lengths = Lengths(_step_seconds(step), parse_seconds(long))
    check_folder(folder := out or default_folder("qualify"))
    _refuse_bad_scenarios(virtual or [])

    watch = Watch()
    qualifier = Qualifier(folder, bundle_id, lengths, watch, _say)

    async def main() -> None:
        stop_on_signals(watch.interrupt)
        for scenario in virtual or (None,):
            with setting_for(scenario) as setting:
                await qualifier.qualify_attached(setting, udid, tunneld)

    trio.run(main)
    qualification = bundle.conclude(qualifier.runs, lengths)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in bundle.files_of(qualification, qualifier.runs).items():
        publish(folder, name, content)
    (print_json if json else print_qualification)(qualification)
    sys.stdout.flush()
    _say(
        f"Results are in {folder}. {bundle.TABLE} and {bundle.BUNDLE} are safe to share; {SESSIONS}/ is not."
    )
    statuses = {
        Verdict.PASSED: Status.OK,
        Verdict.FAILED: Status.FAILED,
        Verdict.INCONCLUSIVE: Status.PARTIAL,
    }
    raise typer.Exit(statuses[qualification.verdict])


def _step_seconds(typed: str) -> float:
    seconds = parse_seconds(typed) or 0
    if not _SHORTEST_STEP_S <= seconds <= _LONGEST_STEP_S:
        raise InputError(
            "bad-duration", f"A step takes {_SHORTEST_STEP_S}s to {_LONGEST_STEP_S}s; for more, add --long."
        )
    return seconds


def _refuse_bad_scenarios(names: list[str]) -> None:
    """Now, and not after minutes spent on those before."""
    for name in names:
        from perfowl.chaos.scenario import load_scenario

        load_scenario(name)


def _say(line: str) -> None:
    say(line, sys.stderr)
