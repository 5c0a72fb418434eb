from functools import cache

import pytest

from perfowl.analysis.kernel_frames import SWAP_ID
from perfowl.protocol import records
from perfowl.protocol.plan import make_plan
from perfowl.protocol.sources import Actor, Source
from tests.analysis import kernel_records
from tests.analysis.sessions import PID, Log, analyse

FAULTS = {
    "silence": "cadence.graphics",
    "unchained": "frames.chain",
    "loss": "losses",
    "flood": "signposts.rate",
    "impossible": "ranges",
    "falling": "counters",
    "shuffled": "columns",
    "slow-graphics": "fps",
    "greedy-app": "cpu",
    "idle-launch": "phases",
    "few-swaps": "frames",
}


@cache
def recorded(fault=None):
    # Having slept for only a second, the phone has two clocks that are easily mistaken for each other.
    log = Log(make_plan(compare_frames_ns=10**9), slept_s=1)
    log.begin().steady(0, 20)
    log.frame(log.at(19.999), chained=fault != "unchained")
    log.put(Actor.ACTIVITY_TRACE, log.at(20), records.Frames(b"", None, 10**9 if fault == "flood" else 0))
    log.put(Actor.DVT, 0, records.AppLaunched(PID, True, log.host(0), log.host(0)))
    steps = list(kernel_records.launch(PID, at=log.absolute + log.at(2)).values())
    if fault == "idle-launch":
        steps[14:] = list(kernel_records.launch(PID, at=log.absolute + log.at(3)).values())[14:]
    swaps = range(0, 120, 2 if fault == "few-swaps" else 1)
    steps += [kernel_records.record(log.absolute + log.at(4 + number / 60), SWAP_ID) for number in swaps]
    log.put(Actor.CORE_PROFILE, log.at(6), records.KernelRecords(b"".join(steps)))
    for second in range(20):
        time = log.at(second + 0.5)
        if fault != "silence" or not 3 < second < 15:
            log.read(
                Source.GRAPHICS,
                time,
                {"CoreAnimationFramesPerSecond": 30 if fault == "slow-graphics" else 60},
            )
        process = {"cpuUsage": 200 if fault == "greedy-app" else 20, "CPUCount": 4, "ctxSwitch": second}
        process |= {"impossible": {"physFootprint": -1}, "falling": {"ctxSwitch": 99 - second}}.get(fault, {})
        log.read(Source.SYSMON_PROCESS, time, process, 1)
        system = {"CPU_TotalLoad": 40, "CPUCount": 4, "pageSize": 16384}
        log.read(Source.SYSMON_SYSTEM, time, system | {"vmFreeCount": 13e9 if fault == "shuffled" else 9})
        log.watch(second + 1, second + 1)
    if fault == "loss":
        log.lose(Source.BATTERY, 1)
    # Nothing after the cutoff can fail a check.
    log.read(Source.SYSMON_PROCESS, log.at(20.05), {"physFootprint": -1}, 1)
    return analyse(log.finish(20).entries())


@pytest.mark.parametrize(("fault", "check_id"), FAULTS.items())
def test_each_check_passes_a_sound_session_and_fails_its_fault(fault, check_id):
    sound, faulty = (
        {check.id: check.status for check in recorded(f).report.self_check} for f in (None, fault)
    )
    assert (sound[check_id], faulty[check_id]) == ("passed", "failed")


def test_a_launch_is_dated_by_absolute_time_where_that_fits():
    result = recorded()
    assert result.report.launch.total.spans_s[0][0] == pytest.approx(2, abs=1e-3)
    assert result.value("startup.total") == pytest.approx(254 * 125 / 3e6)


def test_with_no_data_only_the_count_of_losses_is_checked():
    checks = analyse(Log().begin().finish(1).entries()).report.self_check
    assert [check.id for check in checks if check.status != "not-run"] == ["losses"]
