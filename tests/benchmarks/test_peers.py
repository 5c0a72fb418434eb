import pytest

from benchmarks.peers.enclosure import check_host, enclosed
from benchmarks.peers.install import Unavailable
from benchmarks.peers.tools import PYTHON_PEERS, Figure
from benchmarks.peers.trial import count_true, run_trial
from benchmarks.steady import FailedRound, median_row
from perfowl.chaos.runner import virtual_phone
from perfowl.chaos.scenario import Scenario

pytestmark = pytest.mark.xdist_group("benchmark-peers")


@pytest.fixture(scope="module")
def phone():
    try:
        check_host()
    except Unavailable as cause:
        pytest.skip(str(cause))
    with virtual_phone(Scenario(ios="16.7"), truth=True) as started:
        yield started


def test_a_peer_sees_no_network_and_no_usbmuxd_but_the_virtual_iphones(phone, tmp_path):
    commands = ["ls -A /var/run/", "readlink /var/run/usbmuxd", "ip -brief link show up", "echo $HOME"]
    with enclosed(commands, phone, tmp_path) as process:
        assert process.wait(60) == 0
    names, link, interfaces, home = ((tmp_path / f"{n}.log").read_text().splitlines() for n in range(4))
    assert (names, link, home) == (["usbmuxd"], [phone.address], [str(tmp_path)])
    assert [line.split()[0] for line in interfaces] == ["lo"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo 'No device found'", "never printed.*No device found"),
        (
            """sh -c 'while echo "$0"; do sleep 0.1; done' '"cpuUsage": 1 "physFootprint": 2 "fps": 3'""",
            "0 true",
        ),
    ],
)
def test_a_tool_that_prints_nothing_or_untruths_fails_its_round(phone, tmp_path, command, cause):
    with pytest.raises(FailedRound, match=cause):
        run_trial(PYTHON_PEERS[-1], [command], phone, tmp_path, warm_up_s=0, window_s=0.3)


def test_a_rounded_reading_counts_and_a_wrong_or_repeated_one_does_not():
    truth = {Figure.CPU: [35.124, 36.5, 37.25], Figure.FPS: [60, 60]}
    readings = {Figure.CPU: [35.12, 36.5, 36.5, 0], Figure.FPS: [60, 60, 60]}
    assert count_true(readings, truth) == {Figure.CPU: 2, Figure.FPS: 2}


def test_a_failed_round_stays_in_the_figure():
    assert median_row("CPU", "%", [1, 2], float).value == 1.5
    row = median_row("CPU", "%", [1, FailedRound("it hung")], float, at_most=5)
    assert (row.value, row.rounds, row.met) == (None, [1, None], False)
    assert "it hung" in row.note
