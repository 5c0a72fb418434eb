"""A checkup as text: a line for each check, and what it comes to."""

from rich.text import Text

from perfowl.checkup.findings import Checkup, Health
from perfowl.protocol.device import Device, Origin
from perfowl.terminal.output import new_grid, open_console
from perfowl.terminal.text import printable

_STYLES = {Health.OK: "green", Health.WARNING: "yellow", Health.FAILED: "bold red"}


def device_line(device: Device) -> str:
    virtual = "virtual" if device.origin is Origin.VIRTUAL else None
    return printable(
        ", ".join(filter(None, (device.name, device.model, f"iOS {device.ios}", virtual, device.udid)))
    )


def print_checkup(checkup: Checkup) -> None:
    console, grid = open_console(), new_grid()
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for finding in checkup.findings:
        grid.add_row(
            finding.check,
            Text(finding.health.replace("-", " "), _STYLES.get(finding.health, "dim")),
            printable(finding.sentence),
            style=None if finding.health in _STYLES else "dim",
        )
    if checkup.device:
        console.print(device_line(checkup.device), style="bold", end="\n\n")
    console.print(grid)
    failed = ", ".join(finding.check for finding in checkup.findings if finding.health is Health.FAILED)
    console.print(f"\nNot ready to record: mend {failed}." if failed else "\nReady to record.", style="bold")
