"""`.ips` reports. Whatever is read from one must reach the writer."""

import json

from perfowl.actors.link.ips import UnreadableError, read_report
from perfowl.protocol.codec import Decoder, encode
from perfowl.protocol.device import App
from perfowl.protocol.records import Record
from tests.fuzz.mutation import damage_bytes, damage_tree

REFUSALS = (UnreadableError,)
APP = App("com.example.owl", "Owl", "Owl", "1", "1", False)
_STAMP = "2026-03-01 10:00:00.00 +0100"
_TEXT = (
    "Process: Owl [77]\nPID: 77\nEvent: wakeups\nException Type: EXC_CRASH\nTermination Reason: 0x8badf00d\n"
)
_CRASH = {"pid": 77, "captureTime": _STAMP, "exception": {"type": "EXC_RESOURCE", "signal": "SIGKILL"}}
_KILLED = {"name": "Owl", "reason": "per-process-limit", "pid": 77, "rpages": 9000, "states": ["frontmost"]}
_BODIES = (
    ("298", {"date": _STAMP, "memoryStatus": {"pageSize": 16384}, "processes": [_KILLED, {"name": "x"}]}),
    ("309", _CRASH | {"isNonFatal": True}),
    ("309", _CRASH | {"termination": {"code": 0x8BADF00D, "reasons": ["scene-create"]}}),
    ("109", _TEXT),
    ("142", _TEXT),
)
_EXTRAS = ("\ud800", "0001-01-01 00:00:00.0 +2359", "9999-12-31 23:59:59.9 -2359", "NEST", "NEST")
_decode = Decoder(Record)


def report(bug_type, body, **changes):
    header = {"bug_type": bug_type, "timestamp": _STAMP, "bundleID": APP.bundle_id, "name": "Owl"} | changes
    return f"{json.dumps(header)}\n{body if isinstance(body, str) else json.dumps(body)}".encode(
        errors="replace"
    )


def generate(rng):
    (bug_type, body), kind = rng.choice(_BODIES), rng.random()
    if kind < 0.3 or isinstance(body, str):
        return damage_bytes(rng, report(bug_type, body))
    if kind < 0.4:
        field = rng.choice(("bug_type", "timestamp", "bundleID"))
        data = report(bug_type, body).replace(b"}", f',"{field}":"NEST"}}'.encode(), 1)
    else:
        for _ in range(rng.randint(1, 2)):
            body = damage_tree(rng, body, _EXTRAS)
        data = report(bug_type, body)
    depth, width = rng.choice((1, 400, rng.randrange(970, 1000), 5000)), rng.choice((1, 1, 1, 40_000))
    return data.replace(b'"NEST"', b"[" * depth + b",".join([b"0"] * width) + b"]" * depth)


def check(data):
    if found := read_report(data, APP, 5):
        assert _decode(encode(found)) == found
        assert found.footprint_bytes is None or 0 < found.footprint_bytes < 2**63
        assert len(found.content) <= 6 * len(data) + 1000
