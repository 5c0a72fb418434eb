"""Whether sessions can be written in a folder, and for how long."""

from pathlib import Path

from perfowl.checkup.findings import Finding, Health, failure
from perfowl.protocol.durations import SECOND_NS
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.plan import make_plan
from perfowl.store.folder import check_folder, default_folder
from perfowl.supervisor.disk import DiskGuard

_CHECK = "disk"
_HOURS = 4


def check_disk(parent: Path | None) -> Finding:
    folder = default_folder("doctor")
    if parent:
        folder = parent / folder.name
    try:
        check_folder(folder)
        warning = DiskGuard().estimate(folder, make_plan(), _HOURS * 3600 * SECOND_NS)
    except PerfowlError as error:
        return failure(_CHECK, error)
    if warning:
        sentence = f"{folder.parent} may not hold {_HOURS} h of recording; free some space, or use --screenshots off."
        return Finding(_CHECK, Health.WARNING, sentence, warning.reason)
    return Finding(_CHECK, Health.OK, f"{folder.parent} has room for {_HOURS} h of recording.")
