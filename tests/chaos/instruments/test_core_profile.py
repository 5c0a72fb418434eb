import io

import pytest
from pykdebugparser.kd_buf_parser import KdBufParser
from pymobiledevice3.services.dvt.instruments.core_profile_session_tap import CoreProfileSessionTap

from tests.chaos.instruments.client import fault, run

TAP = "coreprofilesessiontap"
LAUNCH_IDS = {0x1F070000, 0x2BFF0000, 0x31CA0000}
CALLBACKS = {
    "will_finish_launching": 0x2B87005C,
    "did_finish_launching": 0x2B870064,
    "scene_will_connect": 0x2B8704B0,
    "scene_will_enter_foreground": 0x2B8704E0,
}


def config(ids=LAUNCH_IDS):
    return {"tc": [{"tk": 3, "uuid": "U", "kdf2": ids}], "ur": 100}


def trace(folder, toml="", ids=LAUNCH_IDS):
    """The client, the launched pid, the stackshot, the thread map's names and pykdebugparser's events."""

    async def story(client):
        tap = await client.tap(TAP, config(ids))
        pid = await client.launch()
        await client.play(1)
        return pid, [push for push in await tap.stop_tap() if isinstance(push, bytes)]

    client, (pid, (stackshot, *chunks)) = run(folder, f"speed = 20\n{toml}", story)
    parser = KdBufParser({}, {})
    events = list(parser.parse(io.BytesIO(b"".join(chunks))))
    return client, pid, stackshot, set(parser.pids_names.values()), events


def phases_of(events, pid):
    thread = [event.tid for event in events if event.debugid == 0x07000008 and event.values[0] == pid][-1]

    def last(debug_id, first_value=None):
        marks = [e for e in events if (e.tid, e.debugid) == (thread, debug_id)]
        return next((e.timestamp for e in reversed(marks) if first_value in (None, e.values[0])), None)

    phases = {name: last(start) and last(start + 4) - last(start) for name, start in CALLBACKS.items()}
    return phases | {
        "scene_creation": last(0x2B870030) - last(0x2B870054) - sum(filter(None, phases.values())),
        "system_interface_init": last(0x2BDC0010, 10) - last(0x1F070034),
        "static_runtime_init": last(0x1F070006) - last(0x2BDC0010, 10),
        "uikit_init": last(0x2B870054) - last(0x2B870168, 0x32),
        "initial_frame_rendering": last(0x31CA0006) - last(0x2B870030),
    }


@pytest.mark.parametrize("absent", [[], ["will_finish_launching", "scene_will_connect"]])
def test_another_parser_reads_the_played_phases(tmp_path, absent):
    client, pid, _, _, events = trace(tmp_path, f"launch = {{uikit_init_ms = 50, absent = {absent}}}")
    (launch,) = client.truth("launch")
    assert phases_of(events, pid) == launch["phase_ticks"]
    assert launch["phase_ticks"]["uikit_init"] == 1_200_000
    assert [name for name, ticks in launch["phase_ticks"].items() if ticks is None] == absent


def test_the_trace_holds_other_processes_and_xpcproxy(tmp_path):
    client, _, stackshot, mapped, events = trace(tmp_path)
    foreign = set(client.truth("power-on")[0]["foreign_names"])
    tasks = CoreProfileSessionTap.parse_stackshot(stackshot)["task_snapshots"].values()
    assert foreign <= {task["task_snapshot"]["ts_p_comm"] for task in tasks}
    assert foreign <= mapped
    execs = [event.data.rstrip(b"\0") for event in events if event.debugid == 0x07010008]
    assert sorted(execs) == [b"Aviary", b"BystanderWidget", b"xpcproxy", b"xpcproxy"]
    assert sum(event.debugid == 0x1F070034 for event in events) == 4


def test_the_filter_admits_whole_subclasses_and_nothing_else(tmp_path):
    client, _, _, _, events = trace(tmp_path, ids={0x31800108})
    assert {event.debugid >> 16 for event in events[4:]} == {0x0700, 0x0701, 0x3180}
    swaps = [ticks for batch in client.truth("kernel-frames") for ticks in batch["frame_ticks"]]
    assert [event.timestamp for event in events if event.debugid == 0x31800318] == swaps


@pytest.mark.parametrize("timing", [{}, {"at": "190ms", "duration": "10ms"}])
def test_a_kernel_loss_drops_a_phases_end_and_says_so(tmp_path, timing):
    _, _, _, _, events = trace(tmp_path, fault("kernel-loss", **timing))
    ids = [event.debugid for event in events]
    # The one end that is left is the other launching process's.
    assert (ids.count(0x2B870064), ids.count(0x2B870068), ids.count(0x07020008)) == (2, 1, 1)


def test_a_death_cuts_the_launch_short(tmp_path):
    client, _, _, _, events = trace(tmp_path, fault("app-crash", at="150ms"))
    assert sum(event.debugid == 0x2B870068 for event in events) == 1
    assert client.truth("launch-finished") == []


def test_only_one_session_holds_kperf_until_its_connection_ends(tmp_path):
    async def second_push(client, connection=None):
        tap = await client.tap(TAP, config(), connection)
        return [await tap.pushes.get() for _ in range(2)][1]

    async def story(client):
        holder = await client.connect()
        answers = [await second_push(client), await second_push(client, holder), await second_push(client)]
        await holder.aclose()
        await client.servers[0]
        return [*answers, await second_push(client)]

    _, answers = run(tmp_path, fault("kperf-busy", count=1), story)
    assert [isinstance(answer, bytes) for answer in answers] == [False, True, False, True]
    assert answers[2]["status"] == 0x80000000


def test_a_captured_launch_can_be_made_the_apps(tmp_path, captures):
    chunk = captures / "go-ios/instruments-metrics-dtx.decompressed.bin"
    toml = f'app.pid = 312\n[[replay]]\nchannel = "core-profile"\nfile = "{chunk}"'
    _, pid, _, mapped, events = trace(tmp_path, toml)
    assert (pid, len(events), "bla" in mapped) == (312, 1966, True)
