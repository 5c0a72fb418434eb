"""No checkpoint and no "saved" may outlive its data, or be taken back, whenever the power goes."""

from collections.abc import Iterator

from perfowl.chaos.campaign.disk import Disk, Ending, subtree
from perfowl.chaos.campaign.reading import Files, parse
from perfowl.chaos.campaign.tap import Call, Step
from perfowl.store import layout

_STATEMENTS = (layout.MANIFEST, layout.CHECKPOINT, layout.SEAL)


def acknowledged_sequence(disk: Disk, folder: str) -> int:
    return int(parse(disk.published.get(f"{folder}/{layout.CHECKPOINT}")).get("sequence", 0))


def statements_hold(files: Files) -> Iterator[str]:
    for name in _STATEMENTS:
        if name in files.tree and not parse(files.tree[name]):
            yield f"{name} is torn"
    for name, statement in ((layout.CHECKPOINT, files.checkpoint), (layout.SEAL, files.seal)):
        for path, content in files.vouched_for(statement):
            if content is None:
                yield f"{name} vouches for bytes of {path} that are not there"
    if files.saved and not files.seal:
        yield "the manifest says saved, and there is no seal"


def promises_are_kept(files: Files, disk: Disk, folder: str) -> Iterator[str]:
    acknowledged = acknowledged_sequence(disk, folder)
    if files.checkpoint.get("sequence", 0) < acknowledged:
        yield f"the acknowledged checkpoint at record {acknowledged} is lost"
    if f"{folder}/{layout.SEAL}" in disk.published and not files.seal:
        yield "the acknowledged seal is lost"
    told = parse(disk.published.get(f"{folder}/{layout.MANIFEST}"))
    if told and not files.manifest:
        yield "the manifest is lost"
    elif told.get("state") == "saved" and not files.saved:
        yield "the session was said to be saved, and is not"


def survives_power_cuts(trace: list[Step]) -> Iterator[str]:
    """Cuts the power at each moment when a statement appears or is acknowledged. Stops at the first breach."""
    disk = Disk()
    for step in trace:
        disk.apply(step)
        folder, _, name = (step.other if step.call is Call.RENAME else step.path).partition("/")
        if step.call in (Call.RENAME, Call.PUBLISHED) and name in _STATEMENTS:
            for ending in Ending:
                files = Files(subtree(disk.left_by(ending), folder))
                for breach in (*statements_hold(files), *promises_are_kept(files, disk, folder)):
                    yield f"after {ending} at `{step.call} {step.path}`, {breach}"
                    return
