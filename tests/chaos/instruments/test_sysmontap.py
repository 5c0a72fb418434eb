import itertools

import pytest

from tests.chaos.instruments.client import fault, rows, run

COLUMNS = ["cpuUsage", "physFootprint", "ctxSwitch", "uniqueID", "name", "pid"]
CONFIG = {
    "procAttrs": COLUMNS,
    "sysAttrs": ["vmFreeCount", "netBytesIn"],
    "cpuUsage": True,
    "sampleInterval": 10**9,
    "ur": 1000,
    "pids": {1},
}
EVERY_ROW = "app.missing_row_rate = 0\n"


def sample(folder, toml, seconds=5):
    async def story(client):
        tap = await client.tap("sysmontap", CONFIG)
        pid = await client.launch()
        await client.play(seconds)
        return pid, rows(await tap.stop_tap())

    client, (pid, sent) = run(folder, f"speed = 50\n{toml}", story)
    return client, pid, sent


def cells_of(sent, pid):
    return [row["Processes"][pid] for row in sent if pid in row.get("Processes", {})]


def test_the_apps_rows_are_exactly_what_the_scenario_says(tmp_path):
    toml = "app = {memory_mb = 200, cpu_percent = 350, missing_row_rate = 0}\ndevice.processes = 450"
    client, pid, sent = sample(tmp_path, toml)
    cells = cells_of(sent, pid)
    assert [cell[:2] for cell in cells] == [[None, 200 << 20]] + [[350.0, 200 << 20]] * (len(cells) - 1)
    assert cells == [
        [event["app"][name] for name in COLUMNS] for event in client.truth("sysmon") if event["app"]
    ]
    assert [row["ProcessesAttributes"] for row in sent if "ProcessesAttributes" in row] == [COLUMNS]
    assert len(sent[0]["Processes"]) >= 450


def test_system_rows_reverse_the_cores_and_begin_with_junk(tmp_path):
    client, _, sent = sample(tmp_path, "app.cpu_percent = 350")
    first, *later = [row for row in sent if "System" in row]
    _, *truths = [event for event in client.truth("sysmon") if event["cores"]]
    assert (first["Type"], first["SystemCPUUsage"]["CPU_TotalLoad"]) == (43, 600)
    for row, truth in zip(later, truths, strict=True):
        assert [core["CPU_TotalLoad"] for core in row["PerCPUUsage"]] == truth["cores"][::-1]
        assert row["System"] == [truth["system"][name] for name in CONFIG["sysAttrs"]]
        assert (row["Type"], row["EndMachAbsTime"] - row["StartMachAbsTime"]) == (41, 24_000_000)
    assert truths[-1]["cores"][0] == 100
    assert later[-1]["SystemCPUUsage"]["CPU_TotalLoad"] == pytest.approx(350 + 42)


def test_a_leak_is_a_straight_line_in_device_time(tmp_path):
    _, pid, sent = sample(tmp_path, EVERY_ROW + "app.leak_mb_per_hour = 3600")
    steps = [later[1] - earlier[1] for earlier, later in itertools.pairwise(cells_of(sent, pid))]
    assert steps == pytest.approx([1 << 20] * max(3, len(steps)), abs=1)


def test_a_live_apps_row_goes_missing_now_and_then(tmp_path):
    client, pid, sent = sample(tmp_path, "app.missing_row_rate = 0.3", seconds=20)
    was_sent = [event["app_row_sent"] for event in client.truth("sysmon") if event["app"]]
    assert 0 < len(cells_of(sent, pid)) == sum(was_sent) < len(was_sent)
    assert not any(pid in row.get("DeadProcesses", []) for row in sent)


@pytest.mark.parametrize(("reuse", "name"), [("same", "Aviary"), ("reused", "BystanderHeir")])
def test_a_pid_can_pass_to_a_new_process(tmp_path, reuse, name):
    _, pid, sent = sample(tmp_path, EVERY_ROW + fault("app-crash", at=2, duration=1, pid=reuse), seconds=6)
    old, new = (list(life) for _, life in itertools.groupby(cells_of(sent, pid), lambda cell: cell[3]))
    assert (old[0][4], new[0][4], new[0][0]) == ("Aviary", name, None)
    assert sum(pid in row.get("DeadProcesses", []) for row in sent) == 1


@pytest.mark.parametrize(("variant", "labels_fit"), [("labelled", True), ("mislabelled", False)])
def test_columns_can_come_in_another_order(tmp_path, variant, labels_fit):
    _, pid, sent = sample(tmp_path, fault("column-order", variant=variant))
    cell = cells_of(sent, pid)[-1]
    assert cell[COLUMNS.index("pid")] != pid
    assert (cell[sent[0]["ProcessesAttributes"].index("pid")] == pid) == labels_fit


def test_numbers_can_change_type_from_row_to_row(tmp_path):
    _, pid, sent = sample(tmp_path, EVERY_ROW + fault("number-types"))
    assert {(type(cell[1]), cell[1]) for cell in cells_of(sent, pid)} == {
        (int, 200 << 20),
        (float, 200 << 20),
    }
    assert {type(key) for row in sent for key in row.get("Processes", {})} == {int, float}


@pytest.mark.parametrize("columns", [["pid", "shoeSize"], ["cpuUsage"], 7])
def test_bad_columns_fail_with_a_notice(tmp_path, columns):
    async def story(client):
        return await (await client.tap("sysmontap", CONFIG | {"procAttrs": columns})).pushes.get()

    assert run(tmp_path, "", story)[1]["status"] == 0x80000000


def test_sampling_does_not_start_again_on_the_same_connection(tmp_path):
    async def story(client):
        tap = await client.tap("sysmontap", CONFIG)
        await tap.stop_tap()
        await tap.call("start")
        await client.play(3)
        return await tap.stop_tap()

    assert {push["k"] for push in run(tmp_path, "speed = 50", story)[1]} == {0, 8, 5}


def test_timed_faults_change_the_apps_row_for_just_their_time(tmp_path):
    faults = fault("cpu-spike", at=2, duration=2) + fault("memory-climb", at=2, duration=2, mb=50)
    _, pid, sent = sample(tmp_path, EVERY_ROW + faults + fault("missing-row", at=5, duration=3), seconds=10)
    cells = cells_of(sent, pid)
    assert (sum(cell[0] == 350 for cell in cells), cells[0][1], cells[-1][1]) == (2, 200 << 20, 250 << 20)
    present = [pid in row["Processes"] for row in sent if "Processes" in row]
    assert present[present.index(True) :].count(False) == 3


def test_rows_can_have_negative_counts_and_unknown_fields(tmp_path):
    _, pid, sent = sample(
        tmp_path, EVERY_ROW + fault("number-types", variant="negative") + fault("unknown-fields")
    )
    assert {cell[2] < 0 for cell in cells_of(sent, pid)} == {True, False}
    assert all("futureField" in row for row in sent)


@pytest.mark.parametrize(("flush_ms", "most_rows"), [(100, 1), (1000, 2)])
def test_a_tap_that_flushes_often_gets_each_row_in_a_message_of_its_own(tmp_path, flush_ms, most_rows):
    async def story(client):
        tap = await client.tap("sysmontap", CONFIG | {"ur": flush_ms})
        await client.play(4)
        return await tap.stop_tap()

    messages = [rows([push]) for push in run(tmp_path, "speed = 50", story)[1]]
    assert max(map(len, messages)) == most_rows
    assert sum("System" in row for message in messages for row in message) >= 2
