"""Keyed archives: sysmontap samples and process lists."""

import functools
import plistlib
from contextlib import suppress
from plistlib import UID

from perfowl.actors.archives import ArchiveError, find_process, read_sysmon_rows
from tests.actors.sample_archives import LAYOUTS, Null, keyed_plist, sysmon_sample
from tests.fuzz.mutation import damage_bytes, damage_tree

REFUSALS = (ArchiveError,)
_PID = 7
_ROOTS = (
    sysmon_sample(3, columns=4),
    [{"ProcessesAttributes": ["pid"], "SystemAttributes": ["a"], "DeadProcesses": [_PID], "System": Null}],
    [{"pid": pid, "name": "Café", "foregroundRunning": True, "startDate": 1.5} for pid in (1, _PID, 9)],
)


@functools.cache
def _seed(root, layout):
    return LAYOUTS[layout](_ROOTS[root])


def _shared_lists(rng):
    """A few objects that describe a vast tree, or a loop."""
    plist = keyed_plist([{"pid": _PID, "System": []}])
    objects = plist["$objects"]
    last = next(item for item in objects if isinstance(item, dict) and item.get("NS.objects") == [])
    for _ in range(rng.choice((5, 25, 200))):
        last["NS.objects"] = [UID(len(objects))] * rng.choice((1, 2, 50))
        objects.append(last := {"NS.objects": []})
    last["NS.objects"] = [UID(rng.randrange(len(objects)))]
    return plist


def generate(rng):
    root, kind = rng.randrange(len(_ROOTS)), rng.random()
    data = _seed(root, rng.choice(sorted(LAYOUTS)))
    if kind < 0.4:
        return damage_bytes(rng, data, order="big")
    if kind < 0.5:
        return data[:-32] + damage_bytes(rng, data[-32:], order="big").ljust(32, b"\0")[:32]
    plist = _shared_lists(rng) if kind < 0.503 else keyed_plist(_ROOTS[root])
    uids = [UID(number) for number in (*range(len(plist["$objects"]) + 1), 2**63, 2**64 - 1)]
    wrappers = [{key: rng.choice(uids)} for key in ("NS.time", "NS.string", "NS.keys", "NS.objects")]
    for _ in range(rng.randint(1, 3)):
        if isinstance(objects := damage_tree(rng, plist["$objects"], uids + wrappers * 5), list):
            plist["$objects"] = objects
    try:
        return plistlib.dumps(plist, fmt=plistlib.FMT_BINARY)
    except OverflowError:
        return generate(rng)


def check(data):
    with suppress(ArchiveError):
        find_process(data, _PID)
    read_sysmon_rows(data, _PID)
