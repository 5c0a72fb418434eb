"""Damaged copies of a real session, for `verify`, `recover` and the report. An input is its files, in CBOR."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import cbor2
import zstandard

from perfowl.protocol.errors import PerfowlError
from perfowl.recovery import recover
from perfowl.store.reader import SavedSession
from perfowl.verification import verify
from tests.fuzz import sessions
from tests.fuzz.mutation import EDGES, damage_bytes, damage_tree

REFUSALS = (PerfowlError,)


def _bad_chunk(rng, records):
    claim = rng.choice((*EDGES, 3 << 30, 60 << 20))
    match rng.randrange(8):
        case 0:
            return sessions.chunk(records, **{rng.choice(("size", "frame_length")): claim})
        case 1:
            return sessions.chunk(records, **{rng.choice(("crc", "name_length")): claim % 2**32})
        case 2:
            frame = sessions.zeros_frame(rng.choice((1, 400, 24_576)), rng.choice((None, claim, 3 << 30)))
            return sessions.chunk(records, frame=frame, size=rng.choice((None, claim, 3 << 30)))
        case 3:
            return sessions.chunk(records, frame=damage_bytes(rng, zstandard.compress(records)))
        case 4:
            return sessions.chunk(records, name=rng.choice((b"", b"lz4", b"\xff")))
        case 5:
            return sessions.chunk(sessions.mcap_record(rng.randrange(17), records, claim))
        case 6:
            return sessions.mcap_record(rng.randrange(17), b"\xff" * 60, rng.choice((None, claim)))
    return rng.choice((bytes(1 << 16), damage_bytes(rng, sessions.chunk(records)[:64])))


def generate(rng):
    (files, logs), kind = sessions.recorded(), rng.random()
    path = rng.choice(sorted(files))
    if kind < 0.05:
        return cbor2.dumps({name: content for name, content in files.items() if name != path})
    if kind < 0.45:
        path = rng.choice(sorted(logs))
        cut = rng.randrange(len(logs[path]))
        good, bad = (sessions.message_records(part) for part in (logs[path][:cut], logs[path][cut:]))
        content = sessions.segment(sessions.chunk(good), _bad_chunk(rng, bad))
    elif kind < 0.8 and ".json" in path and files[path]:
        content = json.dumps(damage_tree(rng, json.loads(files[path]))).encode()
    else:
        content = damage_bytes(rng, files[path])
    return cbor2.dumps(
        sessions.edited(files, path, content) if rng.random() < 0.85 else files | {path: content}
    )


def check(data):
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        root, rebuilt = sessions.save(cbor2.loads(data), Path(scratch, "session")), Path(scratch, "rebuilt")
        with suppress(PerfowlError):
            SavedSession(root).report()
        try:
            recover(root, rebuilt)
        except PerfowlError:
            pass
        else:
            _must_verify(rebuilt)
        verify(root)


def _must_verify(root):
    try:
        verify(root)
        SavedSession(root).report()
    except PerfowlError as error:
        raise AssertionError(f"A recovered session is not sound: {error}") from error
