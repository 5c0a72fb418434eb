"""`perfowl compare`: build against build."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from perfowl.commands import options
from perfowl.protocol.errors import InputError


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


def compare(
    base: Annotated[
        list[Path], typer.Option(metavar="DIR", help="A session of the old build. Repeat it for each.")
    ],
    candidate: Annotated[
        list[Path], typer.Option(metavar="DIR", help="A session of the new build. Repeat it for each.")
    ],
    statistic: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Only these, such as 'memory.*'. Fewer are judged more sharply."),
    ] = None,
    scene: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="This scene instead of whole runs. Repeatable.")
    ] = None,
    every_scene: Annotated[
        bool, typer.Option("--every-scene", help="Each scene instead of whole runs.")
    ] = False,
    min_coverage: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="A run counts for a statistic that covers this much of it: 0.95."),
    ] = None,
    style: Annotated[
        Format | None, typer.Option("--format", help="Text, unless this says otherwise.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare two builds, by 3 or more runs or launches each. Exits 4 if regressed, and 3 if it cannot judge."""
    from perfowl.analysis.budgets.evidence import USUAL_MIN_COVERAGE
    from perfowl.terminal.comparison import markdown, print_comparison
    from perfowl.terminal.output import print_json
    from perfowl.verdicts.comparison import compare_sessions

    if json and style not in (None, Format.JSON):
        raise InputError("bad-format", f"--json and --format {style} disagree; give one of them.")
    comparison = compare_sessions(
        base,
        candidate,
        statistics=statistic or (),
        scenes=scene or (),
        every_scene=every_scene,
        min_coverage=USUAL_MIN_COVERAGE if min_coverage is None else min_coverage,
    )
    if json or style is Format.JSON:
        print_json(comparison)
    elif style is Format.MARKDOWN:
        print(markdown(comparison), end="")
    else:
        print_comparison(comparison)
    raise typer.Exit(comparison.status)
