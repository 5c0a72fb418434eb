import json

import msgspec
import pytest

from perfowl.protocol import records
from perfowl.protocol.derived import IncidentClosed
from perfowl.protocol.plan import make_plan
from perfowl.protocol.records import IncidentKind
from perfowl.protocol.registry import METRICS
from perfowl.protocol.report import LISTED
from perfowl.protocol.sources import Actor, Source
from tests.analysis.sessions import DIED, PID, Log, analyse

BATTERY = {"InstantAmperage": -100, "Voltage": 4000, "Temperature": 3000}


def read_each_second(source, readings, *, after_cutoff=None, **options):
    log = Log().begin()
    for second, fields in enumerate(readings):
        log.read(source, log.at(second + 0.5), fields, 1)
        log.watch(second + 1, second + 1)
    if after_cutoff:
        log.read(source, log.at(len(readings) + 0.05), after_cutoff, 1)
    return analyse(log.finish(len(readings)).entries(), **options)


def test_external_power_gates_only_current_and_power_and_only_from_then_on():
    readings = [BATTERY | {"ExternalConnected": cabled} for cabled in (0, 0, 1, 0, 1)]
    result = read_each_second(Source.BATTERY, readings, after_cutoff=readings[0])
    assert result.series("ios.battery.power") == [400, 400, None, 400, None]
    assert result.series("ios.battery.temperature") == [30] * 5
    row = result.row("ios.battery.power")
    assert (row.preparation_state, row.reason, row.window_count) == ("not-applicable", "external-power", 2)
    assert (result.report.capability_revision, result.report.data_completeness) == (3, "complete")


def test_the_ledger_has_every_metric_and_the_headline_counts_those_requested():
    log = Log(make_plan(["ios.energy.[tc]*", "ios.graphics.fps", "ios.startup.total"], startup=False)).begin()
    for source, state in ((Source.ENERGY, "unsupported"), (Source.GRAPHICS, "failed")):
        log.put(Actor.DVT, 1, records.Limitation(source, records.PreparationState(state), DIED))
    report = analyse(log.finish(1).entries()).report
    assert report.headline == "4 requested, 1 not applicable, 2 unsupported, 1 failed"
    assert [row.metric_id for row in report.coverage] == [metric.id for metric in METRICS]
    assert all(row.reason for row in report.coverage if not row.sample_count)


def test_windows_beyond_the_listed_ones_are_counted_and_in_the_derived_log():
    result = read_each_second(Source.BATTERY, [{"Voltage": 4000}, {"Voltage": None}] * (LISTED + 5))
    row = result.row("ios.battery.voltage")
    assert (len(row.coverage), row.window_count) == (LISTED, LISTED + 5)
    assert len(result.windows("ios.battery.voltage")) == LISTED + 5


def test_a_count_from_the_drain_is_measured_though_it_follows_one_from_after_the_cutoff():
    log = Log().begin()
    for seconds, crashes in ((1.01, 0), (0.999, 1)):
        log.read(Source.CRASH_REPORTS, log.at(seconds), {"crashes": crashes})
    assert analyse(log.finish(1).entries()).value("ios.app.crashes.total") == 1


def test_queue_peaks_outlast_a_restart():
    log = Log().begin()
    for peak in (records.HighWater(900, 10**6), records.HighWater(10, 5 * 10**6)):
        log.put(Actor.DVT, 1, peak)
    (peak,) = analyse(log.finish(1).entries()).report.queue_peaks
    assert (peak.queue_bytes, peak.lag_ms) == (900, 5)


def test_a_snapshot_joins_the_rows_of_a_sample_and_drops_those_of_a_silent_source():
    log = Log().begin()
    log.read(Source.SYSMON_SYSTEM, 1, {"CPU_TotalLoad": 60, "CPUCount": 6})
    log.read(Source.SYSMON_SYSTEM, 1, {"vmFreeCount": 1, "vmWireCount": 2, "pageSize": 4096})
    log.watch(1, 15)
    snapshots = analyse(log.finish(15).entries(), look=lambda _: True).snapshots
    early = next(snapshot.metrics for snapshot in snapshots if snapshot.time_s >= 1)
    assert (early["ios.device.cpu.total"].value, early["ios.device.memory.free"].value) == (10, 4096)
    assert snapshots[-1].metrics["ios.device.cpu.total"].reason == "source-silent"
    assert max(len(msgspec.json.encode(snapshot)) for snapshot in snapshots) < 256 * 1024


def incidents(result):
    return [(incident.time_s, incident.kind) for incident in result.report.incidents]


@pytest.mark.parametrize("lagging", [None, Actor.DVT, Actor.LINK])
@pytest.mark.parametrize("order", [1, -1])
def test_callback_notification_and_reports_make_one_incident_in_any_order(lagging, order):
    log = Log().begin()
    log.read(Source.SYSMON_PROCESS, log.at(0.5), {"physFootprint": 777}, 1)
    for cause in [{"signal": 9}, {"ticks": log.absolute + log.at(0.75)}][::order]:
        log.exit(log.at(0.8), **cause)
    for found_s in (0.9, 1.5):
        log.report(log.at(found_s), 0, IncidentKind.JETSAM)
    log.watch(1, 3, None)
    result = analyse(log.finish(3, None).entries(lagging=lagging), look=lambda _: False)
    assert incidents(result) == [(0.75, "jetsam")]
    assert (result.report.incidents[0].signal, result.report.incidents[0].last_footprint_bytes) == (9, 777)
    assert [(seen.number, seen.incident_kind) for seen in result.announced[-2:]] == [
        (1, "crash"),
        (1, "jetsam"),
    ]
    assert (result.value("app.crashes"), result.value("app.jetsams")) == (0, 1)


@pytest.mark.parametrize("lagging", [None, Actor.DVT, Actor.LINK])
def test_a_report_explains_only_the_process_that_had_its_pid_at_the_time(lagging):
    log = Log().begin()
    log.exit(log.at(0.5), exit_code=0)
    log.report(log.at(1), log.at(-3600), IncidentKind.CRASH)
    log.watch(1, 9, None)
    log.put(Actor.DVT, log.at(9), records.AppFollowed(2, PID))
    log.exit(log.at(9.5), 2, signal=9)
    log.report(log.at(9.6), log.at(9), IncidentKind.WATCHDOG)
    log.watch(10, 12, None)
    result = analyse(log.finish(12, None).entries(lagging=lagging))
    assert incidents(result) == [(0.5, "exit"), (9.5, "watchdog")]


def test_a_death_while_nothing_watched_is_dated_by_its_report():
    log = Log().begin()
    log.end(Actor.DVT, 1, DIED)
    log.report(log.at(6), log.at(5), IncidentKind.CRASH)
    for second in range(60):
        log.tick(log.at(second))
    log.start(Actor.DVT, log.at(60))
    log.exit(log.at(60))
    assert incidents(analyse(log.finish(61, None).entries())) == [(5, "crash")]


def test_our_own_kill_is_no_crash_and_a_death_after_the_cutoff_is_no_incident():
    log = Log().begin()
    log.exit(0, None, PID - 1, by_recorder=True)
    log.exit(log.at(1.05), signal=6)
    result = analyse(log.finish(1).entries())
    assert (incidents(result), result.value("app.crashes")) == ([(0, "killed")], 0)


def test_incidents_beyond_the_listed_ones_are_counted_and_in_the_derived_log():
    log, count = Log().begin(), LISTED + 70
    for number in range(1, count + 1):
        log.exit(log.at(number / 100), number, number, signal=11)
    result = analyse(log.finish(3, None).entries())
    assert (len(result.report.incidents), result.report.incident_count) == (LISTED, count)
    assert sum(isinstance(record, IncidentClosed) for record in result.derived) == result.value("app.crashes")


@pytest.fixture(scope="module")
def published(captures):
    samples = json.loads((captures / "published-samples.json").read_text())
    return {name: sample["value"] for name, sample in samples.items() if name != "_note"}


def last_values(source, *readings):
    numeric = [{k: v for k, v in fields.items() if not isinstance(v, str)} for fields in readings]
    result = read_each_second(source, numeric)
    ids = [metric.id for metric in METRICS if metric.source is source]
    return {name.removeprefix("ios."): series[-1] for name in ids if (series := result.series(name))}


def test_published_battery_graphics_and_energy_readings(published):
    battery = last_values(Source.BATTERY, published["battery"] | {"ExternalConnected": 0})
    names = ("temperature", "voltage", "current", "power")
    assert [battery[f"battery.{name}"] for name in names] == [32.79, 4330, -71, 307.43]
    assert last_values(Source.GRAPHICS, published["graphics_old_keys"])["graphics.fps"] == 58
    graphics = last_values(Source.GRAPHICS, published["graphics_new_keys_first_sample"])
    assert list(graphics.values()) == [0, 27, 26, 27, 28180480, 99909632, 0]
    energy = last_values(Source.ENERGY, published["energy_with_display_keys"])
    assert list(energy.values()) == pytest.approx(
        [767.821248, 62.150806, 0, 501.341031, 0, 214.329412, 490, 0]
    )
    older = last_values(Source.ENERGY, published["energy_no_display_keys"]["2230.0"])
    assert (older["energy.total"], older.get("energy.display")) == (25.942720393767388, None)


def test_published_network_polls(published):
    """They are 15 s apart, which a phone at twice the host's pace covers without a gap."""
    log, polls = Log(speed=2).begin(), [poll["403"] for poll in published["network_gauge_two_polls"]]
    log.read(Source.PROCESS_NETWORK, log.at(0.5), polls[0], 1)
    log.watch(1, 15)
    log.read(Source.PROCESS_NETWORK, log.at(15.6), polls[1], 1)
    result = analyse(log.finish(16).entries())
    rates = {m.id: result.series(m.id)[-1] for m in METRICS if m.source is Source.PROCESS_NETWORK}
    assert list(rates.values()) == pytest.approx([rise / 15.1548543 for rise in (12204, 936489, 210, 1450)])


def test_published_sysmontap_rows(published):
    (first,), (system, second) = published["sysmontap_first_two_messages"]
    log = Log().begin()
    origin = first["StartMachAbsTime"]
    for row in (first, second):
        fields = dict(zip(first["ProcessesAttributes"], row["Processes"]["98"], strict=True)) | {
            "CPUCount": 6
        }
        log.read(Source.SYSMON_PROCESS, row["EndMachAbsTime"] - origin, fields, 1)
    cores = [core["CPU_TotalLoad"] for core in system["PerCPUUsage"]]
    load = {"CPU_TotalLoad": system["SystemCPUUsage"]["CPU_TotalLoad"], "PerCPUUsage": cores, "CPUCount": 6}
    log.read(Source.SYSMON_SYSTEM, system["EndMachAbsTime"] - origin, load)
    result = analyse(log.finish(2).entries())
    assert result.series("ios.process.cpu.per_core") == [None, pytest.approx(0.00092485981)]
    assert result.series("ios.process.context_switches") == [None, pytest.approx(4 / 1.097725375)]
    assert result.series("ios.process.disk.read_rate") == [None, 0]
    assert result.value("memory.peak") == 3293608 / 2**20
    assert result.value("cpu.total.avg") == pytest.approx(2.820132013)
    assert result.series("ios.device.cpu.core")[0][:2] == [8, 1]
