"""What a report should say, worked out from the virtual iPhone's truth log and none of the product's code."""

import math
from fractions import Fraction
from itertools import pairwise
from statistics import fmean

import pytest

from tests.analysis.statistics.reference import agrees, frame_statistics

MIB = 1 << 20


def close_to(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-9)


def display_windows(played):
    """In absolute ticks."""
    windows = played.ledger["ios.frame.time"]["coverage"]
    return [(played.absolute(window["startS"]), played.absolute(window["endS"])) for window in windows]


def foreground_spans(played):
    changes = [*played.truth("app-state"), {"ticks": math.inf}]
    spans = [(a["ticks"], b["ticks"]) for a, b in pairwise(changes) if a["state"] == "foreground"]
    return [(start, min(end, played.cutoff_ticks)) for start, end in spans if start < played.cutoff_ticks]


def expected_frame_statistics(played, windows):
    offset = played.truth("power-on")[0]["continuous_offset"]
    sent = [frame for line in played.truth("frames") for frame in line["frames"] if frame[0] == 1]
    second = Fraction(1_000_000_000) / played.timebase
    chains, seconds, refresh = [], [], []
    for start, end in windows:
        inside = [frame for frame in sent if start <= frame[1] - offset < end]
        assert all(later[2] == earlier[1] for earlier, later in pairwise(inside)), (
            "a window spans lost frames"
        )
        times = [frame[1] - offset for frame in inside]
        chains.append([later - earlier for earlier, later in pairwise(times)])
        whole = int((end - start) / second)
        seconds.append([sum(k <= (time - start) / second < k + 1 for time in times) for k in range(whole)])
        refresh += [frame[3] for frame in inside]
    covered = sum(end - start for start, end in windows)
    return frame_statistics(chains, seconds, refresh, covered, played.timebase)


def assert_frames_as_played(played, windows=None):
    expected = expected_frame_statistics(played, windows or display_windows(played))
    wrong = {
        name: (played.summary[name], value)
        for name, value in expected.items()
        if not agrees(played.summary[name], value)
    }
    assert not wrong
    assert expected["frame.time.avg"] is not None


def sysmon_values(played):
    """For each sysmontap metric, the true value at each sample's time, or None where there can be none."""
    power_on = played.truth("power-on")[0]
    cpus, page = power_on["cpu_count"], power_on["page_size"]
    gauges = {
        "ios.process.cpu.usage": "cpuUsage",
        "ios.process.memory.footprint": "physFootprint",
        "ios.process.memory.resident": "memResidentSize",
        "ios.process.memory.virtual": "memVirtualSize",
        "ios.process.memory.anonymous": "memAnon",
        "ios.process.memory.compressed": "memCompressed",
        "ios.process.threads": "threadCount",
        "ios.process.mach_ports": "machPortCount",
    }
    counters = {
        "ios.process.context_switches": ("app", "ctxSwitch"),
        "ios.process.wakeups": ("app", "intWakeups"),
        "ios.process.idle_wakeups": ("app", "platIdleWakeups"),
        "ios.process.page_ins": ("app", "vmPageIns"),
        "ios.process.page_faults": ("app", "faults"),
        "ios.process.disk.read_rate": ("app", "diskBytesRead"),
        "ios.process.disk.write_rate": ("app", "diskBytesWritten"),
        "ios.device.disk.read_rate": ("system", "diskBytesRead"),
        "ios.device.disk.write_rate": ("system", "diskBytesWritten"),
        "ios.device.network.recv_rate": ("system", "netBytesIn"),
        "ios.device.network.send_rate": ("system", "netBytesOut"),
    }
    values, last = {}, {}
    for sample in played.truth("sysmon"):
        now = {}
        rows = {"app": sample["app"] if sample["app_row_sent"] else None, "system": sample["system"]}
        if app := rows["app"]:
            now |= {metric_id: app[column] for metric_id, column in gauges.items()}
            now["ios.process.cpu.per_core"] = None if app["cpuUsage"] is None else app["cpuUsage"] / cpus
        if system := rows["system"]:
            now["ios.device.memory.free"] = system["vmFreeCount"] * page
            now["ios.device.memory.used"] = (system["vmUsedCount"] - system["vmExtPageCount"]) * page
            now["ios.device.memory.wired"] = system["vmWireCount"] * page
            now["ios.device.memory.compressed"] = system["vmCompressorPageCount"] * page
        if sample["cores"] and not sample["cpu_junk"]:
            now["ios.device.cpu.core"], now["ios.device.cpu.total"] = sample["cores"], fmean(sample["cores"])
        for metric_id, (which, column) in counters.items():
            if row := rows[which]:
                life = (sample["connection"], row.get("uniqueID"))
                if (before := last.get(metric_id)) and before[0] == life:
                    elapsed_s = (sample["ticks"] - before[1]) * played.timebase / 1_000_000_000
                    now[metric_id] = float((row[column] - before[2]) / elapsed_s)
                last[metric_id] = (life, sample["ticks"], row[column])
        for metric_id, value in now.items():
            if value is not None and sample["ticks"] < played.cutoff_ticks:
                values.setdefault(metric_id, {})[sample["ticks"]] = value
    return values


def recorded_values(played, metric_id):
    return {
        played.absolute(time_s): value for time_s, value, _ in played.series[metric_id] if value is not None
    }


def assert_no_sysmon_value_is_wrong(played):
    """Nulls are allowed. Returns the ids that it checked."""
    truth, checked = sysmon_values(played), set()
    for metric_id, row in played.ledger.items():
        if row["sourceIDs"][0].startswith("sysmon"):
            for ticks, value in recorded_values(played, metric_id).items():
                assert value == close_to(truth[metric_id][ticks]), metric_id
                checked.add(metric_id)
    return checked


def assert_sysmon_as_played(played):
    """From the moment that the app was attached, no value is missing either."""
    checked = assert_no_sysmon_value_is_wrong(played)
    attached = played.absolute(played.timeline["attachedS"])
    for metric_id, true_values in sysmon_values(played).items():
        recorded = recorded_values(played, metric_id)
        # A rate needs a row before it that was itself taken after the attach.
        later = [ticks for ticks in true_values if ticks > attached][1:]
        assert set(later) <= recorded.keys(), metric_id
    for name, metric_id, measure in [
        ("cpu.app.avg", "ios.process.cpu.per_core", fmean),
        ("cpu.app.le_60", "ios.process.cpu.per_core", lambda all_: 100 * fmean(v <= 60 for v in all_)),
        ("cpu.app.le_80", "ios.process.cpu.per_core", lambda all_: 100 * fmean(v <= 80 for v in all_)),
        ("cpu.total.avg", "ios.device.cpu.total", fmean),
        ("memory.avg", "ios.process.memory.footprint", lambda all_: fmean(all_) / MIB),
        ("memory.peak", "ios.process.memory.footprint", lambda all_: max(all_) / MIB),
    ]:
        assert played.summary[name] == close_to(measure(played.values(metric_id))), name
    return checked


def assert_launch_as_played(played):
    launch = played.truth("launch")[0]
    phases = {**launch["phase_ticks"], "total": launch["total_ticks"]}
    assert len(phases) == 10
    for phase, ticks in phases.items():
        expected = None if ticks is None else close_to(float(ticks * played.timebase / 1_000_000))
        assert played.summary[f"startup.{phase}"] == expected, phase
