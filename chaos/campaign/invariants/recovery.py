"""A saved session verifies. Any other can be rebuilt, the same each time, with all that was checkpointed."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from perfowl.chaos.campaign.disk import read_tree
from perfowl.chaos.campaign.reading import Files, Json
from perfowl.protocol.errors import PerfowlError
from perfowl.recovery import recover
from perfowl.verification import REPLAYED, verify


def verifies(folder: Path, files: Files) -> Iterator[str]:
    try:
        if verify(folder).integrity_mode != REPLAYED:
            yield "verify did not replay the raw log"
    except PerfowlError as error:
        yield f"verify fails: {error.sentence}"
    marks = {*files.seal.get("watermarks", {}).values(), files.report.get("finalSequence")}
    if marks != {len(files.raw)}:
        yield f"the raw log has {len(files.raw)} records, and the watermarks are {files.seal.get('watermarks')}"


def recovers(folder: Path, files: Files, owed: int, *, damaged: bool = False) -> Iterator[str]:
    """`owed` is the last checkpointed record. A session that was `damaged` from outside owes only what is left."""
    before = _fingerprint(folder)
    with tempfile.TemporaryDirectory(prefix="perfowl-rebuilt-") as scratch:
        first, second = Path(scratch, "first"), Path(scratch, "second")
        try:
            recover(folder, first)
            recover(folder, second)
        except PerfowlError as error:
            if files.raw or (owed and not damaged):
                yield f"recover fails: {error.sentence}"
            return
        rebuilt = Files(read_tree(first))
        if rebuilt.tree != read_tree(second):
            yield "two recoveries differ"
        if not rebuilt.saved or rebuilt.report["dataCompleteness"] != "partial":
            yield "the recovery is not saved as partial"
        # This replays the rebuilt log in one go, and that log is compared with the original below.
        yield from verifies(first, rebuilt)
    if _fingerprint(folder) != before:
        yield "recovery changed the original"
    yield from holds_the_original(rebuilt, files, owed, damaged=damaged)


def holds_the_original(rebuilt: Files, original: Files, owed: int, *, damaged: bool) -> Iterator[str]:
    kept = rebuilt.raw[:-1]
    if len(kept) < owed and not damaged:
        yield f"recovery holds {len(kept)} records, and {owed} were checkpointed"
    intact = [entry for place, entry in enumerate(original.raw, 1) if entry["sequence"] == place]
    if len(kept) != len(intact):
        yield f"recovery holds {len(kept)} records of the {len(intact)} that are intact"
    for old, new in zip(intact, kept, strict=False):
        may_lack_file = (damaged or old["sequence"] > owed) and old["record"].get("stored")
        if _unplaced(old) != _unplaced(new) and not (may_lack_file and not new["record"]["stored"]):
            yield f"record {old['sequence']} differs in the recovery"
            return
    live = [] if damaged else Files(dict(original.vouched_for(original.checkpoint))).derived
    if list(map(_unplaced, live)) != list(map(_unplaced, rebuilt.derived[: len(live)])):
        yield "the recovery's analysis differs from what the live one had checkpointed"


def _unplaced(value: object) -> object:
    """A recovery may put an attachment in another pack. Its hash says whether it is the same."""
    if isinstance(value, dict):
        fields: Json = value
        return {key: _unplaced(field) for key, field in fields.items() if key not in ("pack", "offset")}
    return list(map(_unplaced, value)) if isinstance(value, list) else value


def _fingerprint(folder: Path) -> object:
    return read_tree(folder), {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}
