"""A real session as a dictionary of files, and the means to edit one so that every checksum still holds."""

import functools
import hashlib
import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import zstandard

from perfowl.store import layout
from perfowl.store.log import read_messages

RAW = "raw/000001.mcap"
DERIVED = "derived/000001.mcap"
MAGIC = b"\x89MCAP0\r\n"


@functools.cache
def recorded():
    """The files of a session with the virtual iPhone, and the messages of its two logs."""
    root = Path(os.environ.get("PERFOWL_FUZZ_SESSION", "recorded"))
    if not root.exists():
        record(root)
    return load(root), {path: list(read_messages(root / path)) for path in (RAW, DERIVED)}


def record(root):
    perfowl = Path(sys.executable).with_name("perfowl")
    command = [perfowl, "record", "--virtual", "default", "--duration", "1s", "--out", root]
    home = dict.fromkeys(("HOME", "XDG_DATA_HOME"), str(root.absolute().parent))
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | home)


def load(root):
    paths = sorted(path for path in root.rglob("*") if path.is_file() and path.parent.name != layout.LOGS)
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def save(files, root):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)
    return root


def mcap_record(opcode, body, length=None):
    return struct.pack("<BQ", opcode, len(body) if length is None else length) + body


def message_records(messages):
    return b"".join(mcap_record(5, bytes(22) + message) for message in messages)


def chunk(records, *, size=None, crc=None, name=b"zstd", name_length=None, frame=None, frame_length=None):
    """Each option replaces a field that would otherwise be right."""

    def given(value, right):
        return right if value is None else value

    frame = given(frame, zstandard.compress(records))
    head = given(size, len(records)), given(crc, zlib.crc32(records)), given(name_length, len(name))
    tail = struct.pack("<Q", given(frame_length, len(frame))) + frame
    return mcap_record(6, struct.pack("<16xQII", *head) + name + tail)


def segment(*chunks):
    return MAGIC + mcap_record(1, bytes(8)) + b"".join(chunks) + mcap_record(2, bytes(20)) + MAGIC


def zeros_frame(blocks, claimed=None):
    """A zstd frame in which every four bytes stand for 128 KiB. It states its size only if one is `claimed`."""
    head = b"\x00\x38" if claimed is None else b"\xc0\x38" + struct.pack("<Q", claimed)
    return b"\x28\xb5\x2f\xfd" + head + b"\x02\x00\x10\x00" * (blocks - 1) + b"\x03\x00\x10\x00"


def edited(files, path, content):
    """The session with one file replaced, and every hash above that file taken again."""
    old, files = files[path], files | {path: content}
    if path == layout.MANIFEST:
        own = json.loads(old)["manifestHash"].encode()
        return files | {path: content.replace(own, _hash(content.replace(own, b"0" * 64, 1)), 1)}
    if path == layout.SEAL:
        return edited(files, layout.MANIFEST, files[layout.MANIFEST].replace(_hash(old), _hash(content)))
    state = {"path": path, "length": len(content), "sha256": _hash(content).decode()}
    if path in layout.SEALED:
        seal = json.loads(files[layout.SEAL])
        seal["files"] = [state if file["path"] == path else file for file in seal["files"]]
        return edited(files, layout.SEAL, json.dumps(seal).encode())
    return edited(files, f"{Path(path).parent}/{layout.INDEX}", json.dumps(state).encode() + b"\n")


def _hash(content):
    return hashlib.sha256(content).hexdigest().encode()
