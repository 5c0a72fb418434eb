"""Keyed archives of process tables, laid out in the ways that different archivers lay them out."""

import plistlib
import random
import struct
from plistlib import UID

from bpylist2 import archiver


class Null:
    """Archived as NSNull, where None is archived as nil."""


def keyed_plist(root, breadth_first=False):
    objects, shared, waiting = ["$null"], {}, []

    def add(item):
        objects.append(item)
        return UID(len(objects) - 1)

    def once(key, item):
        if key not in shared:
            shared[key] = add(item)
        return shared[key]

    def fill(fields, item):
        name = "NSNull"
        if isinstance(item, dict):
            name = "NSMutableDictionary"
            fields["NS.keys"] = [encode(key) for key in item]
            fields["NS.objects"] = [encode(value) for value in item.values()]
        elif item is not Null:
            name = "NSSet" if isinstance(item, set) else "NSArray"
            fields["NS.objects"] = [encode(member) for member in item]
        fields["$class"] = once(name, {"$classname": name, "$classes": [name, "NSObject"]})

    def encode(item):
        if item is None:
            return UID(0)
        if isinstance(item, int | float | str | bytes):
            return once((type(item), item), item)
        uid = add({})
        waiting.append((objects[uid.data], item))
        if not breadth_first:
            fill(*waiting.pop())
        return uid

    top = encode(root)
    while waiting:
        fill(*waiting.pop(0))
    return {"$version": 100_000, "$archiver": "NSKeyedArchiver", "$top": {"root": top}, "$objects": objects}


def write_plist(root, ref_size=None, offset_size=4):
    """As Foundation writes: keys in their own order, the shortest reals, and no UID object shared."""
    flat, strings = [], {}

    def flatten(item):
        if isinstance(item, str) and item in strings:
            return strings[item]
        ref = len(flat)
        flat.append((item, None))
        if isinstance(item, str):
            strings[item] = ref
        elif isinstance(item, dict | list):
            members = [*item, *item.values()] if isinstance(item, dict) else item
            flat[ref] = (item, [flatten(member) for member in members])
        return ref

    def integer(value):
        power = 3 if value < 0 else next(p for p, bits in enumerate((8, 16, 32, 63, 64)) if value < 1 << bits)
        return bytes([0x10 | power]) + value.to_bytes(1 << power, signed=value < 0)

    def sized(marker, count):
        return bytes([marker | min(count, 15)]) + (integer(count) if count >= 15 else b"")

    def encode(item, refs):
        if refs is not None:
            head = sized(0xD0 if isinstance(item, dict) else 0xA0, len(item))
            return head + b"".join(ref.to_bytes(ref_size) for ref in refs)
        if isinstance(item, UID):
            body = integer(item.data)[1:]
            return bytes([0x7F + len(body)]) + body
        if isinstance(item, bool):
            return bytes([8 + item])
        if isinstance(item, int):
            return integer(item)
        if isinstance(item, float):
            short = item.is_integer() and abs(item) < 1 << 24
            return b"\x22" + struct.pack(">f", item) if short else b"\x23" + struct.pack(">d", item)
        if isinstance(item, bytes):
            return sized(0x40, len(item)) + item
        if item.isascii():
            return sized(0x50, len(item)) + item.encode()
        raw = item.encode("utf-16-be")
        return sized(0x60, len(raw) // 2) + raw

    flatten(root)
    ref_size = ref_size or (1 if len(flat) < 256 else 2 if len(flat) < 65_536 else 4)
    data, offsets = bytearray(b"bplist00"), bytearray()
    for item, refs in flat:
        offsets += len(data).to_bytes(offset_size)
        data += encode(item, refs)
    return bytes(data + offsets + struct.pack(">6xBBQQQ", offset_size, ref_size, len(flat), 0, len(data)))


def without_nsnull(item):
    if isinstance(item, dict):
        return {key: without_nsnull(value) for key, value in item.items()}
    if isinstance(item, list):
        return [without_nsnull(member) for member in item]
    return None if item is Null else item


LAYOUTS = {
    "foundation": lambda root: write_plist(keyed_plist(root)),
    "bpylist2": lambda root: archiver.archive(without_nsnull(root)),
    "plistlib": lambda root: plistlib.dumps(keyed_plist(root), fmt=plistlib.FMT_BINARY),
    "unusual": lambda root: write_plist(keyed_plist(root, breadth_first=True), ref_size=3, offset_size=5),
}


def sysmon_sample(process_count, columns=16):
    """A system row and a process row. The pids are 0, 7, 14 and so on."""
    rng = random.Random(process_count)

    def usage():
        return {
            "CPU_NiceLoad": 0.0,
            "CPU_SystemLoad": -1.0,
            "CPU_TotalLoad": rng.random(),
            "CPU_UserLoad": -1.0,
        }

    def counters(count):
        return [rng.getrandbits(rng.choice([4, 12, 24, 36])) for _ in range(count)]

    pids = rng.sample(range(0, 7 * process_count, 7), process_count)
    times = {"StartMachAbsTime": 3_595_491_365_204, "EndMachAbsTime": 3_595_515_481_450}
    cpu = {"PerCPUUsage": [usage() for _ in range(6)], "SystemCPUUsage": usage(), "CPUCount": 6}
    return [
        {"Type": 41, "System": counters(11), "EnabledCPUs": 6, **cpu, **times},
        {"Type": 5, "Processes": {pid: [pid, rng.random(), *counters(columns - 2)] for pid in pids}, **times},
    ]


def reply_body(fragments):
    """The archive in a fragmented DTX reply, whose first fragment is a header alone."""
    rest, body = fragments[32:], b""
    while rest:
        (size,) = struct.unpack_from("<I", rest, 12)
        body, rest = body + rest[32 : 32 + size], rest[32 + size :]
    return body[16:]
