import contextlib
import json
import plistlib
import random
from plistlib import UID

import msgspec
import pytest
from bpylist2 import archiver
from hypothesis import given, settings
from hypothesis import strategies as st

from perfowl.actors.archives import ArchiveError, find_process, read_sysmon_rows
from perfowl.actors.archives.binary_plist import MAX_BYTES
from perfowl.actors.archives.keyed import KeyedArchive
from tests.actors.sample_archives import (
    LAYOUTS,
    Null,
    keyed_plist,
    reply_body,
    sysmon_sample,
    without_nsnull,
    write_plist,
)

every_layout = pytest.mark.parametrize("archive", LAYOUTS.values(), ids=LAYOUTS)
foundation = LAYOUTS["foundation"]


def expected_row(row, pid):
    row = without_nsnull(row)

    def optional(key, convert):
        return None if row.get(key) is None else convert(row[key])

    return {
        "start_ticks": row.get("StartMachAbsTime"),
        "end_ticks": row.get("EndMachAbsTime"),
        "process_attributes": optional("ProcessesAttributes", tuple),
        "system_attributes": optional("SystemAttributes", tuple),
        "has_processes": row.get("Processes") is not None,
        "process": optional("Processes", lambda processes: processes.get(pid)),
        "dead": pid in (row.get("DeadProcesses") or ()),
        "system": row.get("System"),
        "cpu_count": row.get("CPUCount"),
        "cpu_total": optional("SystemCPUUsage", lambda usage: usage["CPU_TotalLoad"]),
        "cpu_cores": optional("PerCPUUsage", lambda cores: [core["CPU_TotalLoad"] for core in cores]),
    }


def assert_read_as_written(data, rows, pid):
    read = [msgspec.structs.asdict(row) for row in read_sysmon_rows(data, pid)]
    assert read == [expected_row(row, pid) for row in rows]


@every_layout
def test_a_full_table_gives_one_process_and_the_system(archive):
    rows = sysmon_sample(450)
    data = archive(rows)
    assert archiver.unarchive(data) == rows
    for pid in (0, 7, 3143, 8, None):
        assert_read_as_written(data, rows, pid)


@every_layout
def test_published_samples_read_back(archive, captures):
    published = json.loads((captures / "published-samples.json").read_text())
    for rows in published["sysmontap_first_two_messages"]["value"]:
        for row in rows:
            if "Processes" in row:
                row["Processes"] = {int(pid): values for pid, values in row["Processes"].items()}
        assert_read_as_written(archive(rows), rows, 2972)


pids = st.sampled_from([0, 1, 255, 256, 65_536, 99_999, 2**24 + 1])
keys = pids | pids.map(float)
values = st.lists(
    st.sampled_from([None, Null, True])
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False)
    | st.text(max_size=20),
    max_size=4,
)
usages = st.fixed_dictionaries({"CPU_TotalLoad": st.floats(0, 600) | st.integers(0, 600) | st.just(Null)})
any_row = st.fixed_dictionaries(
    {},
    optional={
        "StartMachAbsTime": st.integers(0, 2**62),
        "EndMachAbsTime": st.integers(0, 2**50).map(float),
        "ProcessesAttributes": st.lists(st.text(max_size=5), max_size=3),
        "SystemAttributes": st.just(["vmFreeCount"]),
        "Processes": st.dictionaries(keys, values) | st.sampled_from([None, Null]),
        "DeadProcesses": st.lists(keys) | st.sets(keys) | st.just(Null),
        "System": values,
        "CPUCount": st.sampled_from([6, 6.0]),
        "SystemCPUUsage": usages,
        "PerCPUUsage": st.lists(usages, max_size=3),
    },
)


@settings(max_examples=60)
@given(st.lists(any_row, max_size=3), pids)
def test_any_rows_read_back_in_every_layout(rows, pid):
    for archive in LAYOUTS.values():
        assert_read_as_written(archive(rows), rows, pid)


def test_another_process_is_not_even_decoded():
    plist = keyed_plist([{"Processes": {5: ["mine"], 6: ["theirs"]}}])
    plist["$objects"][plist["$objects"].index("theirs")] = {"NS.objects": [UID(9999)]}
    data = write_plist(plist)
    assert read_sysmon_rows(data, 5)[0].process == ["mine"]
    with pytest.raises(ArchiveError):
        read_sysmon_rows(data, 6)


@pytest.fixture(scope="module")
def real_process_list(captures):
    return reply_body((captures / "go-ios/fragmentedmessage.bin").read_bytes())


def test_every_real_process_is_found_as_a_full_decode_gives_it(real_process_list):
    objects = plistlib.loads(real_process_list)["$objects"]

    def plain(uid):
        item = objects[uid.data]
        return item["NS.time"] + 978_307_200 if isinstance(item, dict) else item

    entries = [objects[uid.data] for uid in objects[1]["NS.objects"]]
    assert len(entries) == 349
    for entry in entries:
        expected = dict(zip(map(plain, entry["NS.keys"]), map(plain, entry["NS.objects"]), strict=True))
        assert find_process(real_process_list, expected["pid"]) == expected
    assert find_process(real_process_list, 99_998) is None


def test_real_archives_with_numeric_keys_and_nsnull_are_read(captures):
    gauge = KeyedArchive((captures / "go-ios/uint64-key-dictionary.bin").read_bytes())
    ((pid, reading),) = gauge.value(gauge.root).items()
    assert gauge.value(gauge.under_number(gauge.root, pid)) == reading
    reply = (captures / "go-ios/nsnull.bin").read_bytes()
    null = KeyedArchive(reply[reply.index(b"bplist00") :])
    assert null.value(null.root) == {"Value": None, "ObjectType": "passthrough"}


@every_layout
def test_a_pid_is_not_confused_with_an_equal_value_elsewhere(archive):
    entries = [{"pid": 4, "parent": 9, "flag": True}, {"pid": 9.0, "name": "Café"}, {"parent": 12}]
    data = archive(entries)
    assert [find_process(data, pid) for pid in (4, 9, 12, 1)] == [*entries[:2], None, None]
    assert find_process(archive([]), 100_000) is None


def patched(change):
    plist = keyed_plist([{"System": [1]}])
    change(plist["$objects"])
    return write_plist(plist)


def doubling(objects):
    objects[4]["NS.objects"] = [UID(len(objects))]
    objects += [{"NS.objects": [UID(len(objects) + n + 1)] * 2} for n in range(28)] + [1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a binary property list"),
        (plistlib.dumps({"a": 1}), "not a binary property list"),
        (foundation([{}])[:-9], "cut short"),
        (write_plist({"a": 1}), "not a keyed archive"),
        (foundation({"k": 8}), "where an array belongs"),
        (foundation(["text"]), "where a dictionary belongs"),
        (foundation([{"CPUCount": 1.5}]), "CPUCount"),
        (foundation([{"SystemAttributes": [1]}]), "SystemAttributes"),
        (foundation([{"Processes": {1: "text"}}]), "Processes"),
        (foundation([{"SystemCPUUsage": {"CPU_TotalLoad": "x"}}]), "CPU_TotalLoad"),
        (patched(lambda objects: objects[4].update({"NS.objects": [UID(4)]})), "contain themselves"),
        (patched(lambda objects: objects[4].update({"NS.objects": [UID(400)]})), "does not hold"),
        (patched(lambda objects: objects[2].update({"NS.objects": []})), "key for each value"),
        (patched(doubling), "steps"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_archive_is_refused_with_its_cause(data, cause):
    with pytest.raises(ArchiveError, match=cause):
        read_sysmon_rows(data, 1)


def test_an_archive_over_the_limit_is_refused():
    with pytest.raises(ArchiveError, match=str(MAX_BYTES)):
        find_process(bytes(MAX_BYTES + 1), 1)


@every_layout
def test_damage_gives_a_result_or_an_archive_error_and_nothing_else(archive):
    rng, finished = random.Random(2), 0
    readers = [
        (
            read_sysmon_rows,
            archive([{"Processes": {7: [7, Null, "a"]}, "DeadProcesses": [3], "CPUCount": 2}]),
        ),
        (find_process, archive([{"pid": 3}, {"pid": 7, "name": "a"}])),
    ]
    for _ in range(600):
        read, data = rng.choice(readers)
        data = bytearray(data)
        data[rng.randrange(len(data))] = rng.choice([rng.randrange(256), 0xFF, 0x87, 0])
        with contextlib.suppress(ArchiveError):
            read(bytes(data), 7)
            finished += 1
    assert 0 < finished < 600
