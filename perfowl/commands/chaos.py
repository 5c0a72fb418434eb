"""`perfowl chaos`: the virtual iPhone and the fault campaigns."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfowl.commands.status import Status
from perfowl.protocol.errors import InputError

if TYPE_CHECKING:
    from perfowl.chaos.runner import VirtualPhone

app = typer.Typer(help="A virtual iPhone, and fault campaigns against it.", no_args_is_help=True)

Jobs = Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Sessions to run at once.")]
Keep = Annotated[
    Path, typer.Option(metavar="DIR", file_okay=False, help="Where the files of each failure are kept.")
]
_KEEP = Path("perfowl-chaos")


@app.command()
def device(
    scenario: Annotated[
        str, typer.Argument(metavar="SCENARIO", help="A scenario file, or a built-in name such as `default`.")
    ],
    socket: Annotated[Path, typer.Option(metavar="PATH", help="Where to serve usbmux.", show_default=False)],
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help="Log all that is played here.")] = None,
    tunneld: Annotated[
        bool, typer.Option("--tunneld", help="Also serve a tunneld on a loopback port.")
    ] = False,
) -> None:
    """Run a virtual iPhone for any usbmux client, until Ctrl-C or SIGTERM."""
    import shlex

    from perfowl.chaos.scenario import load_scenario
    from perfowl.terminal.text import printable

    played = load_scenario(scenario)
    from perfowl.chaos.device import serve_phone

    def announce(phone: "VirtualPhone") -> None:
        print(
            printable(f"Virtual iPhone {phone.udid}, iOS {played.ios}, with {phone.bundle_id}. To reach it:")
        )
        print(printable(f"  export USBMUXD_SOCKET_ADDRESS={shlex.quote(phone.address)}"), flush=True)
        if phone.tunneld:
            print(f"  --tunneld {phone.tunneld}", flush=True)

    serve_phone(played, socket, truth_path=truth, tunneld=tunneld, on_ready=announce)


@app.command()
def run(
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="Else a random one.")] = None,
    rounds: Annotated[int, typer.Option(metavar="N", min=1, max=100_000, help="Sessions to break.")] = 20,
    only: Annotated[
        list[int] | None, typer.Option("--round", metavar="N", min=1, help="Just this round. Repeatable.")
    ] = None,
    jobs: Jobs = 2,
    keep: Keep = _KEEP,
) -> None:
    """Record real sessions under random faults, and check the invariants after each."""
    import secrets

    from perfowl.chaos.campaign.rounds import campaign
    from perfowl.chaos.campaign.tally import Tally

    seed, tally = secrets.randbelow(1_000_000) if seed is None else seed, Tally()
    tally.say(f"Seed {seed}")
    with tally.until_interrupted():
        tally.run("Rounds", campaign(seed, only or range(1, rounds + 1), keep), jobs)
    tally.summarise(f"rounds of seed {seed}")
    raise typer.Exit(Status.OK if tally.passed else Status.FAILED)


@app.command()
def sweep(
    every: Annotated[int, typer.Option(metavar="N", min=1, help="Take only every Nth point.")] = 1,
    errors: Annotated[bool, typer.Option(help="Also error returns, which take a session each.")] = True,
    point: Annotated[
        str | None, typer.Option(metavar="NAME", help="Just this error return, as a failure names it.")
    ] = None,
    jobs: Jobs = 2,
    keep: Keep = _KEEP,
) -> None:
    """Fail at every write, sync and rename: by a crash, a power cut and an error."""
    from perfowl.chaos.campaign.sweep import Sweep
    from perfowl.chaos.campaign.tally import Tally

    swept, tally = Sweep(keep), Tally()
    with tally.until_interrupted():
        tally.run("Tracing", [swept.trace], 1)
        error_returns = swept.error_returns(every, point)
        if not error_returns:
            raise InputError("no-such-point", f"No call is named {point!r}; copy the name from a failure.")
        if point is None:
            tally.run("Crashes and power cuts", swept.endings(every), 1)
        if errors:
            tally.run("Error returns", error_returns, jobs)
    tally.summarise("cases")
    raise typer.Exit(Status.OK if tally.passed else Status.FAILED)


@app.command()
def soak(
    duration: Annotated[str, typer.Option(metavar="TIME", help="Of each recording, in device time.")] = "4h",
    phones: Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Virtual iPhones at once.")] = 3,
    speed: Annotated[
        float, typer.Option(metavar="N", min=1, max=1000, help="Device seconds in each second of the host.")
    ] = 1,
    scenario: Annotated[
        str, typer.Option("--scenario", metavar="SCENARIO", help="What the phones play between faults.")
    ] = "busy",
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new folder for the sessions and the measurements.")
    ] = Path("perfowl-soak"),
) -> None:
    """Record for hours under periodic faults, and check that the numbers are true and memory is flat."""
    from perfowl.chaos.soak.run import soak as run_soak

    raise typer.Exit(Status.OK if run_soak(duration, phones, speed, scenario, out) else Status.FAILED)


@app.command()
def stall(
    seconds: Annotated[
        float, typer.Option(metavar="N", min=1, max=100, help="After 120 the session would be poisoned.")
    ] = 60,
) -> None:
    """Stop the writer under a 30 MiB/s kernel trace, and check memory and the report."""
    from perfowl.chaos.campaign import stall as trial
    from perfowl.terminal.output import print_table

    def mib(size_bytes: float) -> str:
        return f"{size_bytes / 2**20:,.1f}"

    result = trial.stall(seconds)
    print_table(
        ["Process", "MiB before", "MiB at most", "Growth"],
        ([name, mib(m.before), mib(m.peak), mib(m.peak - m.before)] for name, m in result.memory.items()),
    )
    print(
        f"\nThe writer stood still for {result.stalled_s:.1f} s, while the phone sent {mib(result.flood_bytes)} MiB."
    )
    print(f"A process may grow by {mib(trial.LIMIT_BYTES)} MiB.")
    if result.queue_peak_bytes is not None:
        print(f"The fullest queue held {mib(result.queue_peak_bytes)} MiB.")
    for problem in result.problems:
        print(f"The report says: {problem['source']}: {problem['reason']}: {problem['sentence']}")
    for violation in result.violations:
        print(f"FAIL  {violation}")
    raise typer.Exit(Status.FAILED if result.violations else Status.OK)
