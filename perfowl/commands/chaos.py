"""`perfowl chaos`: the virtual iPhone and the fault campaigns."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from perfowl.chaos.runner import VirtualPhone

app = typer.Typer(help="A virtual iPhone, and fault campaigns against it.", no_args_is_help=True)


@app.command()
def device(
    scenario: Annotated[
        str, typer.Argument(metavar="SCENARIO", help="A scenario file, or `default` or `demo`.")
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
