import threading

import pytest

from perfowl.chaos.campaign.disk import Disk, Ending
from perfowl.chaos.campaign.rounds import run_trials
from perfowl.chaos.campaign.sweep import Sweep
from perfowl.chaos.campaign.tap import Call, Step


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    sweep = Sweep(tmp_path_factory.mktemp("kept"))
    assert sweep.trace(threading.Event()).violations == []
    return sweep


def test_crashes_and_power_cuts_break_no_invariant(sweep):
    verdicts = list(run_trials(sweep.endings(every=6), jobs=1))
    assert [verdict for verdict in verdicts if verdict.violations] == []
    assert {verdict.outcome for verdict in verdicts} >= {"empty", "recovered"}


@pytest.mark.parametrize(
    ("point", "outcome"),
    [
        ("sync session/report-seal.json.part #1", "recovered"),
        ("rename rebuilt/manifest.json.part #2", "unsaved"),
    ],
)
def test_an_error_in_a_seal_leaves_nothing_saved_in_its_place(sweep, point, outcome):
    (verdict,) = run_trials(sweep.error_returns(only=point), jobs=1)
    assert (verdict.violations, verdict.outcome) == ([], outcome)


def disk_after(*steps):
    disk = Disk()
    for step in steps:
        disk.apply(Step("one", *step))
    return disk


def test_a_sync_covers_only_what_was_written_before_it_began():
    disk = disk_after(
        (Call.CREATE, "log"),
        (Call.WRITE, "log", "", b"early"),
        (Call.SYNC, "log"),
        (Call.WRITE, "log", "", b" late"),
        (Call.SYNCED, "log"),
    )
    assert disk.left_by(Ending.CRASH) == {"log": b"early late"}
    assert disk.left_by(Ending.ALL_NAMES) == {"log": b"early"}
    assert disk.left_by(Ending.SYNCED_NAMES) == {}


def test_a_rename_is_undone_by_a_power_cut_until_its_folder_is_synced():
    def publish(content):
        write = [(Call.CREATE, "draft"), (Call.WRITE, "draft", "", content)]
        return [*write, (Call.SYNC, "draft"), (Call.SYNCED, "draft"), (Call.RENAME, "draft", "file")]

    sync_name = [(Call.SYNC_NAME, "file", "."), (Call.SYNCED, "file")]
    steps = [*publish(b"old"), *sync_name, *publish(b"new")]
    assert disk_after(*steps).left_by(Ending.SYNCED_NAMES) == {"file": b"old"}
    assert disk_after(*steps, *sync_name).left_by(Ending.SYNCED_NAMES) == {"file": b"new"}
