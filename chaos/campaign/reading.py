"""A session's files as an outsider reads them: with json, mcap and cbor2, and none of the recorder's code."""

import contextlib
import hashlib
import io
import json
import re
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import cbor2
from mcap.records import Message
from mcap.stream_reader import StreamReader

from perfowl.chaos.campaign.disk import Tree

Json = dict[str, Any]

_JUDGED_FRAME = struct.Struct("<qqBB?")


class Frame(NamedTuple):
    """Only a valid frame has an interval."""

    time_ticks: int
    interval_ticks: int | None


def parse(content: bytes | None) -> Json:
    """Empty if the file is absent or torn."""
    try:
        found: Json = json.loads(content or b"")
    except ValueError:
        return {}
    return found


class Files:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.manifest = parse(tree.get("manifest.json"))
        self.checkpoint = parse(tree.get("report-checkpoint.json"))
        self.seal = parse(tree.get("report-seal.json"))
        self.saved = self.manifest.get("state") == "saved"

    @cached_property
    def report(self) -> Json:
        return parse(self.tree.get("report-final.json"))

    @cached_property
    def raw(self) -> list[Json]:
        return list(self._messages("raw"))

    @cached_property
    def derived(self) -> list[Json]:
        return list(self._messages("derived"))

    @cached_property
    def frames(self) -> list[Frame]:
        packed = b"".join(record["packed"] for record in self.derived if record["kind"] == "frame_series")
        rows = _JUDGED_FRAME.iter_unpack(packed)
        return [Frame(time, None if quality else interval) for time, interval, quality, _, _ in rows]

    def entries(self, kind: str, **fields: object) -> list[Json]:
        return [e for e in self.raw if e["record"]["kind"] == kind and fields.items() <= e["record"].items()]

    def samples(self, source: str) -> list[Json]:
        return [r for r in self.derived if r["kind"] == "samples" and r["source"] == source]

    def vouched_for(self, statement: Json) -> Iterator[tuple[str, bytes | None]]:
        """Each file that a checkpoint or a seal names, itself or in an index, with those bytes if intact."""
        named = list(statement.get("files", ()))
        for file in named:
            content = self.tree.get(file["path"])
            if content is None or hashlib.sha256(content[: file["length"]]).hexdigest() != file["sha256"]:
                yield file["path"], None
                continue
            yield file["path"], content[: file["length"]]
            if file["path"].endswith("index.jsonl"):
                named += map(json.loads, content[: file["length"]].splitlines())

    def _messages(self, folder: str) -> Iterator[Json]:
        """Up to the first damage. A segment may lack its footer, as the newest always does."""
        segments = sorted(path for path in self.tree if re.fullmatch(rf"{folder}/\d+\.mcap", path))
        for path in segments:
            with contextlib.suppress(Exception):
                for record in StreamReader(io.BytesIO(self.tree[path] or b""), validate_crcs=True).records:
                    if isinstance(record, Message):
                        yield cbor2.loads(record.data)
