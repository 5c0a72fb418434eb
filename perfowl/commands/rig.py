"""`perfowl rig`: several phones, unattended, on one host or many."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfowl.commands import options
from perfowl.protocol.errors import InputError, extra_missing

if TYPE_CHECKING:
    from perfowl.rig.board import Board
    from perfowl.rig.file import RigFile
    from perfowl.rig.news import News

app = typer.Typer(help="Record several phones, unattended, on one host or many.", no_args_is_help=True)

_OUT = Path("perfowl-rig")
_Out = Annotated[
    Path, typer.Option(metavar="DIR", help="Each run gets a new folder in it. Use it again each night.")
]


def _require(package: str, extra: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise extra_missing("This", package, extra)


@contextlib.contextmanager
def _watched(board: "Board | None", *, json: bool) -> Iterator[Callable[["News"], None]]:
    from perfowl.commands.running import announced
    from perfowl.terminal.rig import open_rig_view

    with announced(open_rig_view(board, json=json)) as show:

        def tell(news: "News") -> None:
            if board:
                board.take(news)
            show(news)

        yield tell


def _check_runnable(rig: "RigFile", file: Path, *, remote: bool) -> None:
    from perfowl.rig.workload import check_program

    if remote and any(entry.virtual for entry in rig.entries):
        raise InputError(
            "bad-rig",
            f"{file} has a virtual phone, and in a cluster each worker brings its own; start one with "
            "`perfowl rig worker --virtual SCENARIO`, and select it by model or iOS version.",
        )
    if not remote and any(not (rig.app or entry.app or entry.virtual) for entry in rig.entries):
        raise InputError("no-app", f'{file} names no app; add one at the top, like app = "com.example.app".')
    if rig.workload and not remote:
        check_program(rig.workload, file.parent)


def _read_budget(rig: "RigFile", home: Path, tell: Callable[["News"], None]) -> bytes | None:
    """Read once, so that an edit during the night changes no verdict."""
    if rig.budget is None:
        return None
    from perfowl.verdicts.budgets import load_budgets, warn_of_unrecorded

    warn_of_unrecorded(load_budgets(home / rig.budget), rig.prepare(rig.entries[0]).plan(), tell)
    return (home / rig.budget).read_bytes()


@app.command()
def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The rig, as TOML.", show_default=False)],
    out: _Out = _OUT,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Record on the workers of this Dask scheduler.")
    ] = None,
    prometheus: Annotated[
        str | None,
        typer.Option(metavar="[HOST:]PORT", help="Serve metrics, on loopback unless a host is given."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Print the rig as it is read, and record nothing.")
    ] = False,
    json: options.JsonEvents = False,
) -> None:
    """Record every phone that a rig file selects, and write one summary."""
    import trio

    from perfowl.commands.rig_phones import rig_scenarios, virtual_phones
    from perfowl.protocol.commands import Start, checked
    from perfowl.rig.board import Board
    from perfowl.rig.file import as_written, load_rig
    from perfowl.rig.news import RigStarted
    from perfowl.rig.running import open_own_site, run_rig
    from perfowl.rig.runs import new_run

    board, home = Board(), file.absolute().parent
    with _watched(board, json=json and not check) as tell, contextlib.ExitStack() as cleanup:
        checked(Start(out=str(out.absolute())))
        rig = load_rig(file)
        _check_runnable(rig, file, remote=scheduler is not None)
        budget, scenarios, url = _read_budget(rig, home, tell), rig_scenarios(rig, home), None
        if check:
            from perfowl.terminal.output import print_json

            print_json(as_written(rig))
            return
        if scheduler is not None:
            _require("distributed", "cluster")
            from perfowl.rig.cluster import open_cluster
            from perfowl.rig.station import scheduler_address

            scheduler = scheduler_address(scheduler, "client")
        if prometheus is not None:
            _require("prometheus_client", "prometheus")
            from perfowl.rig.prometheus import serve_metrics

            url = cleanup.enter_context(serve_metrics(prometheus, board))
        folder = cleanup.enter_context(new_run(out))
        tell(RigStarted(str(folder), url))
        virtual = cleanup.enter_context(virtual_phones([scenario for _, scenario in scenarios]))
        owners = {scenario.device.udid: index for index, scenario in scenarios}
        site = open_cluster(scheduler, folder) if scheduler else open_own_site(rig, home, folder, virtual)
        summary = trio.run(run_rig, rig, budget, owners, site, folder, tell)
        tell(summary)
    raise typer.Exit(summary.status)


@app.command()
def worker(
    scheduler: Annotated[str, typer.Option(metavar="ADDRESS", help="The Dask scheduler.")] = "127.0.0.1:8786",
    out: _Out = _OUT,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where this worker listens. The scheduler must reach it there."),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Its port; 0 is any free one.")] = 0,
    virtual: Annotated[
        list[str] | None,
        typer.Option(metavar="SCENARIO", help="Offer a virtual iPhone, and no real ones. Repeatable."),
    ] = None,
    json: options.JsonEvents = False,
) -> None:
    """Offer this host's phones to a Dask scheduler, and record the jobs that it sends."""
    import secrets
    import socket

    import trio

    from perfowl.commands.rig_phones import virtual_phones, worker_scenarios
    from perfowl.protocol.commands import Start, checked
    from perfowl.rig.running import run_worker
    from perfowl.rig.runs import new_run

    with _watched(None, json=json) as tell:
        _require("distributed", "cluster")
        from perfowl.rig.station import scheduler_address

        checked(Start(out=str(out.absolute())))
        name, address = (
            f"{socket.gethostname()}-{secrets.token_hex(3)}",
            scheduler_address(scheduler, "worker"),
        )
        scenarios = worker_scenarios(virtual or (), name)
        with new_run(out) as folder, virtual_phones(scenarios) as phones:
            trio.run(run_worker, name, address, (host, port), folder, phones, tell)
