import random
from itertools import pairwise

import pytest

from perfowl.analysis import launch as launch_module
from perfowl.analysis.kernel import KernelStream
from perfowl.analysis.launch import LaunchDecoder, Phase
from tests.analysis.kernel_records import DYLD_START, FRAME_END, LOST, launch, new_thread, record, uikit

PID, MAIN = 500, 9001
WHOLE = {
    "system_interface_init": 31,
    "static_runtime_init": 14,
    "uikit_init": 36,
    "scene_creation": 15,
    "will_finish_launching": 7,
    "did_finish_launching": 100,
    "scene_will_connect": 11,
    "scene_will_enter_foreground": 13,
    "initial_frame_rendering": 22,
    "total": 254,
}
STEPS = list(launch())


def records(first=None, last=None, without=(), **options):
    """The named stretch of a launch, both ends included."""
    steps = STEPS[STEPS.index(first) if first else 0 : STEPS.index(last) + 1 if last else None]
    return b"".join(data for step, data in launch(**options).items() if step in steps and step not in without)


def decode(*parts, pid=PID):
    decoder = LaunchDecoder()
    decoder.bind(pid)
    for part in parts:
        decoder.feed(part)
    return decoder


def outcomes(decoder):
    return {p.value: r.reason if r.ticks is None else r.ticks for p, r in decoder.phases().items()}


def trusted(decoder):
    return {phase.value for phase, result in decoder.phases().items() if result.trusted}


def test_a_whole_launch_gives_all_nine_phases_and_the_total():
    decoder = decode(records())
    assert (outcomes(decoder), trusted(decoder), decoder.complete) == (WHOLE, set(WHOLE), True)
    scene = decoder.phases()[Phase.SCENE_CREATION]
    assert scene.spans == ((186, 187), (194, 196), (296, 299), (310, 314), (327, 332))
    assert (scene.start_ticks, scene.end_ticks, scene.reason) == (186, 332, None)


def test_before_the_pid_is_known_every_phase_is_there_without_a_value():
    decoder = LaunchDecoder()
    decoder.feed(records())
    assert (outcomes(decoder), decoder.complete) == (dict.fromkeys(WHOLE, "not-seen"), False)


def test_a_phase_is_readable_as_soon_as_it_closes():
    decoder = decode(records(last="did"))
    assert outcomes(decoder)["will_finish_launching"] == 7
    assert outcomes(decoder)["did_finish_launching"] == "never-ended"
    decoder.feed(records("did-end", "early-frame"))
    assert outcomes(decoder)["did_finish_launching"] == 100
    assert (outcomes(decoder)["total"], decoder.complete) == ("never-ended", False)


def test_values_are_not_settled_while_an_exec_may_take_them_back():
    decoder = decode(records(last="proxy-main"))
    assert (outcomes(decoder)["system_interface_init"], decoder.settled) == (2, False)
    decoder.feed(records("exec-copy", "exec"))
    assert outcomes(decoder)["system_interface_init"] == "not-seen"
    decoder.feed(records("dyld", "uikit"))
    assert (outcomes(decoder)["system_interface_init"], decoder.settled) == (31, True)


@pytest.mark.parametrize(
    ("without", "changes"),
    [
        (["will", "will-end"], {"will_finish_launching": "not-called", "scene_creation": 22}),
        (["did", "did-end"], {"did_finish_launching": "not-seen", "scene_creation": 115}),
        (["did-end"], {"did_finish_launching": "never-ended", "scene_creation": "unpaired-callback"}),
        (["connect"], {"scene_will_connect": "not-seen", "scene_creation": "unpaired-callback"}),
        (["libtrace"], {"system_interface_init": "never-ended", "static_runtime_init": "not-seen"}),
        (["dyld"], {"system_interface_init": "not-seen", "total": "not-seen"}),
        (["scene"], {"uikit_init": "never-ended", "scene_creation": "not-seen"}),
        (["frame-end"], {"initial_frame_rendering": "never-ended", "total": "never-ended"}),
    ],
    ids=str,
)
def test_a_missing_marker_gives_a_reason_and_leaves_the_rest(without, changes):
    assert outcomes(decode(records(without=without))) == WHOLE | changes


def test_a_repeated_callback_keeps_its_first_value_and_is_not_scene_creation():
    again = record(311, uikit(300), MAIN) + record(313, uikit(301), MAIN)
    decoder = decode(records(last="connect-end"), again, records("foreground"))
    assert outcomes(decoder) == WHOLE | {"scene_creation": 13}


def test_dyld_starting_over_inside_its_own_phase_does_not_move_the_start():
    decoder = decode(records(last="dyld"), record(103, DYLD_START, MAIN), records("dyld-timing"))
    assert (outcomes(decoder), trusted(decoder)) == (WHOLE, set(WHOLE))


def test_markers_on_another_thread_of_the_app_count():
    other = new_thread(340, 77, PID, PID) + record(354, FRAME_END, 77)
    assert outcomes(decode(records(last="frame"), other)) == WHOLE


@pytest.mark.parametrize(
    "later",
    [{"pid": 501}, {"pid": 501, "thread": 70}, {"unique_id": 9}, {"unique_id": 9, "thread": 70}, {}],
    ids=str,
)
def test_no_later_launch_closes_an_open_phase(later):
    interrupted = records(last="did")
    assert outcomes(decode(interrupted, records(at=1000, **later))) == outcomes(decode(interrupted))


def test_an_ended_thread_no_longer_speaks_for_the_app():
    decoder = decode(records(last="frame"), record(340, 0x0700000C, 1, MAIN), records("frame-end"))
    assert not decoder.complete


def test_a_thread_of_an_earlier_life_of_the_pid_is_not_heard():
    decoder = decode(records(last="frame"), new_thread(340, 77, PID, 9), records("frame-end"))
    assert not decoder.complete


def test_an_earlier_process_with_the_same_pid_and_threads_is_not_the_app():
    decoder = decode(records(last="main", unique_id=3), records(at=1000))
    assert (outcomes(decoder), trusted(decoder)) == (WHOLE, set(WHOLE))
    assert decoder.phases()[Phase.TOTAL].start_ticks == 1100


def test_a_second_app_with_the_same_pid_withdraws_trust():
    decoder = decode(records(last="did"))
    assert "uikit_init" in trusted(decoder)
    decoder.feed(records(at=1000, unique_id=9))
    assert (outcomes(decoder)["uikit_init"], trusted(decoder)) == (36, set())


def test_a_launch_whose_exec_was_not_seen_is_timed_but_not_trusted():
    decoder = decode(records(without=["exec"]))
    assert (outcomes(decoder), trusted(decoder)) == (WHOLE, set())


@pytest.fixture(params=["kernel", "recorder"])
def lose(request):
    if request.param == "kernel":
        return lambda decoder: decoder.feed(record(0, LOST))
    return LaunchDecoder.note_loss


def test_a_loss_drops_what_is_open_and_withdraws_trust_from_the_rest(lose):
    decoder = decode(records(last="did"))
    lose(decoder)
    decoder.feed(records("did-end", without=["connect", "connect-end"]))
    dropped = ["did_finish_launching", "scene_creation", "scene_will_connect", "total"]
    assert outcomes(decoder) == WHOLE | dict.fromkeys(dropped, "events-lost")
    assert (trusted(decoder), decoder.complete) == (set(), True)


def test_a_loss_learned_later_keeps_the_values(lose):
    decoder = decode(records())
    lose(decoder)
    assert (outcomes(decoder), trusted(decoder)) == (WHOLE, set())


def test_a_loss_before_the_last_exec_does_no_harm(lose):
    decoder = decode(records(last="proxy-dyld"))
    lose(decoder)
    decoder.feed(records("exec-copy"))
    assert (outcomes(decoder), trusted(decoder)) == (WHOLE, set(WHOLE))


def test_a_loss_that_hides_the_process_is_the_reason_given(lose):
    decoder = decode()
    lose(decoder)
    decoder.feed(records("dyld"))
    assert outcomes(decoder) == dict.fromkeys(WHOLE, "events-lost")


def interleave(rng, *streams):
    turns = [n for n, stream in enumerate(streams) for _ in stream]
    rng.shuffle(turns)
    iterators = [iter(stream) for stream in streams]
    return [next(iterators[n]) for n in turns]


@pytest.mark.parametrize("seed", range(60))
def test_other_launches_cuts_polls_and_the_moment_of_binding_change_nothing(seed):
    rng = random.Random(seed)
    own = [data for data in launch().values() if rng.random() > 0.05 * (seed % 3)]
    if seed % 4 == 3:
        own.insert(rng.randrange(len(own)), record(0, LOST))
    mixed = interleave(rng, own, list(launch(501, 100, 7).values()), list(launch(502, 200, 3).values()))
    chunks = list(pairwise([0, *sorted(rng.choices(range(len(mixed)), k=10)), len(mixed)]))
    decoder, bind_after = LaunchDecoder(), rng.choice(chunks)
    for chunk in chunks:
        decoder.feed(b"".join(mixed[slice(*chunk)]))
        if chunk == bind_after:
            decoder.bind(PID)
        decoder.phases(), decoder.audit()
    assert decoder.phases() == decode(b"".join(own)).phases()
    assert decoder.audit() == decode(b"".join(mixed)).audit()


def test_the_audit_tells_the_apps_markers_from_others_and_from_unknown_ids():
    unknown = record(1, uikit(777), MAIN)
    before, after = unknown + record(1, FRAME_END, MAIN), new_thread(400, MAIN, 9, 9) + unknown
    audit = decode(before, records(), unknown * 2, records(pid=501, thread=50), after).audit()
    assert (audit.attributed, audit.unattributed, audit.unknown) == (21, 22, 3)
    assert audit.unknown_ids == ((uikit(777), 2), (0x1F070005, 1))
    assert (audit.cut_short, audit.table_version, len(audit.table_hash)) == (False, 1, 64)


def test_the_audit_stops_at_its_budget_and_the_phases_do_not():
    budget = launch_module.AUDIT_RECORDS
    decoder = decode(record(0, FRAME_END, 5) * budget)
    assert not decoder.audit().cut_short
    decoder.feed(records())
    audit = decoder.audit()
    assert (audit.attributed, audit.unattributed, audit.cut_short) == (0, budget, True)
    assert outcomes(decoder) == WHOLE


@pytest.mark.parametrize("distinct_pids", [True, False])
def test_more_processes_or_threads_than_the_limit_count_as_a_loss(distinct_pids):
    count = launch_module.MAX_PROCESSES if distinct_pids else launch_module.MAX_LIVE_THREADS
    flood = b"".join(new_thread(0, 10_000 + n, 1000 + n * distinct_pids, 1) for n in range(count))
    assert outcomes(decode(flood, records())) == dict.fromkeys(WHOLE, "events-lost")


def test_the_real_daemon_is_timed_from_its_last_exec(captures):
    data = (captures / "go-ios/instruments-metrics-dtx.decompressed.bin").read_bytes()
    decoder = decode(KernelStream().feed(data), pid=312)
    # The same pid had started dyld as xpcproxy, at 63,188,432,736.
    assert decoder.phases()[Phase.SYSTEM_INTERFACE_INIT].start_ticks == 63_188_660_679
    assert all(result.ticks is None for result in decoder.phases().values())
    assert (decoder.audit().attributed, decoder.complete) == (4, False)
