"""Each export, read back by the format's own tools, against one real and eventful recording."""

import csv
import hashlib
import io
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import zipfile
from collections import defaultdict
from itertools import pairwise

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

import perfowl as api
from perfowl.exports.csv import inert
from perfowl.exports.formats import Format, format_of
from perfowl.exports.publishing import export
from perfowl.protocol import commands
from perfowl.protocol.registry import METRICS
from perfowl.remote import ask_session
from perfowl.store.folder import claim_folder
from perfowl.store.manifest import first_manifest, publish_manifest
from perfowl.store.salvage import intact_entries
from perfowl.verification import verify
from tests.recording import fault, finish, has, perfowl, recording, run_for, wait_for_snapshot

pytestmark = pytest.mark.xdist_group("exports")

FOOTPRINT, FRAME_TIME, CORES = "ios.process.memory.footprint", "ios.frame.time", "ios.device.cpu.core"
SCENE, NOTE = '=HYPERLINK("http://a.invalid","<b>x</b>")', '-1+1;=2, "two"\n@lines 界'
APP, DEVICE, LABEL = "+cmd|' calc'!A0", "@SUM(1)", "'quoted"
SCENARIO = f"""
    speed = 4
    display = {{janks_per_minute = 120}}
    device = {{name = {json.dumps(DEVICE)}}}
    app = {{name = {json.dumps(APP)}, running = false}}
    {fault("background", at="6s", duration="3s")}
    {fault("app-crash", at="14s", duration="3s")}
    {fault("unplug", at="26s", duration="4s")}
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with recording(tmp_path_factory.mktemp("exports"), SCENARIO, "--label", f"key={LABEL}") as played:
        running, phone = played
        ask_session(running.folder, commands.Mark(name=SCENE, condition="SlowNetwork3GGood"))
        ask_session(running.folder, commands.Note(text=NOTE))
        wait_for_snapshot(running, lambda snapshot: snapshot["timeS"] > 26 and snapshot["problems"])
        wait_for_snapshot(running, has(FOOTPRINT, "ios.foreground.fps"))
        run_for(running, 3)
        return api.open(finish(running, phone).folder)


def exported(session, tmp_path, name):
    export(session, format_of(tmp_path / name), tmp_path / name)
    return tmp_path / name


def plain(text):
    return re.sub(r"(^|[;\t\r\n])'", r"\1", text) if isinstance(text, str) else text


@pytest.fixture(scope="module", params=["a.csv", "a.parquet", "a.jsonl"])
def table(request, session, tmp_path_factory):
    """The rows by kind, as DuckDB reads them with no options."""
    out = exported(session, tmp_path_factory.mktemp("table"), request.param)
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        found = database.execute(f"select * from '{out}'")
        names = [
            column[0].replace("timeS", "time_s").replace("endS", "end_s") for column in found.description
        ]
        rows = defaultdict(list)
        for cells in found.fetchall():
            row = dict(zip(names, map(plain, cells) if out.suffix == ".csv" else cells, strict=True))
            rows[row["kind"]].append(row)
    return rows


def cells(rows, *columns, **where):
    return [tuple(row.get(column) for column in columns) for row in rows if where.items() <= row.items()]


@pytest.fixture(scope="module")
def samples(session):
    """For each metric: the time, the core, the value and the reason of each sample."""
    found = {}
    for metric in METRICS:
        series, found[metric.id] = session.series(metric.id), []
        for time_s, value, reason in zip(
            series.time_s.tolist(), series.value.tolist(), series.reason, strict=True
        ):
            if reason:
                found[metric.id].append((time_s, None, None, reason))
            else:
                values = enumerate(value) if metric.id == CORES else [(None, value)]
                found[metric.id] += [(time_s, core, each, None) for core, each in values]
    return found


def test_a_table_has_every_sample_and_frame_exactly(samples, table):
    assert sum(map(len, samples.values())) == len(table["sample"]) + len(table["frame"])
    for metric in METRICS:
        rows, column = (
            table["frame" if metric.id == FRAME_TIME else "sample"],
            "value" if metric.numeric else "text",
        )
        assert cells(rows, "time_s", "number", column, "reason", name=metric.id) == samples[metric.id]
    assert {"warmup", "not-foreground"} <= {reason for *_, reason in samples[FRAME_TIME]}
    assert "app-not-running" in {reason for *_, reason in samples[FOOTPRINT]}


def test_a_table_flags_the_janks_and_stalls_of_the_report(session, table):
    statistics, frames = session.statistics, session.frames()
    assert sum(row["jank"] in ("jank", "big") for row in table["frame"]) == statistics["frame.jank"].value > 0
    assert [row["late"] for row in table["frame"]] == frames["late"].tolist()


def test_a_table_has_each_gap_between_windows_with_its_reason(session, table):
    for metric in METRICS:
        between = [(a.end_s, b.start_s) for a, b in pairwise(session.windows(metric.id))]
        gaps = cells(table["gap"], "time_s", "end_s", name=metric.id)
        assert gaps[: len(between)] == between
        assert all(end_s == session.report.timeline.cutoff_s for _, end_s in gaps[len(between) :])
    assert {(row["value"], bool(row["reason"])) for row in table["gap"]} == {(None, True)}
    for metric_id, first in (
        (FRAME_TIME, ["not-foreground", "app-not-running"]),
        (FOOTPRINT, ["app-not-running"]),
    ):
        reasons = [reason for (reason,) in cells(table["gap"], "reason", name=metric_id)]
        losses = {problem.reason for problem in session.report.problems}
        assert reasons[: len(first)] == first
        assert set(reasons[-1].split(" or ")) <= losses


def test_a_table_describes_the_session_as_the_report_does(session, table):
    report, about = session.report, dict(cells(table["session"], "name", "text"))
    assert (about["origin"], about["dataCompleteness"]) == ("virtual", "partial")
    assert (about["app.name"], about["device.name"]) == (APP, DEVICE)
    assert cells(table["label"], "name", "text") == [("key", LABEL)]
    assert cells(table["note"], "time_s", "text") == [(report.notes[0].time_s, NOTE)]
    [scene], [crash] = report.scenes, [each for each in report.incidents if each.kind == "crash"]
    assert cells(table["scene"], "name", "time_s", "end_s") == [(SCENE, scene.start_s, scene.end_s)]
    [(time_s, details)] = cells(table["incident"], "time_s", "details", name="crash")
    assert (time_s, json.loads(details)["signal"]) == (crash.time_s, 11)
    spans = [(span.condition, span.start_s, span.end_s) for span in report.conditions]
    assert cells(table["condition"], "name", "time_s", "end_s") == spans != []
    for number, statistics in ((None, session.statistics), (scene.number, scene.summary)):
        expected = [(name, each.value, each.reason) for name, each in statistics.items()]
        assert cells(table["statistic"], "name", "value", "reason", number=number) == expected


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_of_the_csv_is_a_formula_whatever_the_separator(session, tmp_path, separator):
    with exported(session, tmp_path, "a.csv").open(encoding="utf-8-sig", newline="") as file:
        found = {cell.strip() for row in csv.reader(file, delimiter=separator) for cell in row}
    assert {cell for cell in found if re.match(r"[=+@]|-(?![\d.e-]+$)", cell)} == set()
    assert any("HYPERLINK" in cell for cell in found)


@given(st.text("=+-@'\";,\t\r\n a1\uff1d", max_size=8))
def test_text_is_made_inert_and_can_be_told_again(text):
    [safe] = inert([text])
    assert plain(safe) == text
    assert not any(part.lstrip(' "').startswith(tuple("=+-@\uff1d")) for part in re.split("[;\t\r\n]", safe))


def test_parquet_carries_origin_and_completeness_in_its_metadata(session, tmp_path):
    out = exported(session, tmp_path, "a.parquet")
    metadata = dict(duckdb.sql(f"select key, value from parquet_kv_metadata('{out}')").fetchall())
    assert (metadata[b"perfowl.origin"], metadata[b"perfowl.dataCompleteness"]) == (b"virtual", b"partial")


def test_the_trace_has_every_value_and_no_counter_crosses_a_gap(session, samples, tmp_path):
    tracks, events = {}, defaultdict(list)
    for packet in Trace.FromString(exported(session, tmp_path, "a.pftrace").read_bytes()).packet:
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        else:
            assert packet.trusted_packet_sequence_id
            assert tracks[packet.track_event.track_uuid].HasField("counter") == (
                packet.track_event.type == TrackEvent.TYPE_COUNTER
            )
            events[packet.track_event.track_uuid].append((packet.timestamp, packet.track_event))

    def on(name):
        return [events[uuid] for uuid, track in tracks.items() if track.name == name]

    def told(name, kind):
        return [(at, event.name) for track in on(name) for at, event in track if event.type == kind]

    def ns(time_s):
        return max(round(time_s * 1e9), 0)

    for metric in (metric for metric in METRICS if metric.numeric):
        counters, rows = on(f"{CORES} 0" if metric.id == CORES else metric.id), samples[metric.id]
        values = [(ns(time_s), value) for time_s, core, value, why in rows if not core and not why]
        assert [(at, event.double_counter_value) for track in counters for at, event in track] == values
        nulls = [(ns(time_s), why) for time_s, *_, why in rows if why]
        assert told(f"{metric.id} missing", TrackEvent.TYPE_INSTANT) == nulls
        windows = [(ns(window.start_s), ns(window.end_s)) for window in session.windows(metric.id)]
        assert all(
            any(a - 1 <= track[0][0] and track[-1][0] <= b + 1 for a, b in windows) for track in counters
        )
    assert len(on(FRAME_TIME)) >= 4
    report = session.report
    assert told("Scenes", TrackEvent.TYPE_SLICE_BEGIN) == [(ns(report.scenes[0].start_s), SCENE)]
    assert told("Scenes", TrackEvent.TYPE_SLICE_END) == [(ns(report.scenes[0].end_s), "")]
    assert told("Incidents", TrackEvent.TYPE_INSTANT) == [
        (ns(each.time_s), each.kind) for each in report.incidents
    ]
    assert told("Notes", TrackEvent.TYPE_INSTANT) == [(ns(report.notes[0].time_s), NOTE)]
    assert told("Conditions", TrackEvent.TYPE_SLICE_BEGIN)[0][1] == "SlowNetwork3GGood"
    janks = told(f"{FRAME_TIME} janks", TrackEvent.TYPE_SLICE_BEGIN)
    assert len(janks) == session.statistics["frame.tiny_jank"].value
    about = {each.name: each.string_value for each in on("App")[0][0][1].debug_annotations}
    assert (about["origin"], about["dataCompleteness"], about["app.name"]) == ("virtual", "partial", APP)


def test_screenshots_are_named_by_time_and_include_the_originals_of_incidents(session, tmp_path):
    export(session, Format.SCREENSHOTS, tmp_path)
    index = list(csv.DictReader(io.StringIO((tmp_path / "index.csv").read_text("utf-8-sig"))))
    originals = [shot for incident in session.incidents() for shot in incident.screenshots]
    assert [
        (
            float(row["time_s"]),
            row["file"] and hashlib.sha256((tmp_path / row["file"]).read_bytes()).hexdigest(),
        )
        for row in index
    ] == [
        (shot.time_s, shot.stored.sha256 if shot.stored else "")
        for shot in [*session.screenshots(), *originals]
    ]
    assert originals
    assert index[-1]["file"] == f"00h00m{originals[-1].time_s:06.3f}s-incident-{index[-1]['incident']}.png"
    assert {path.name for path in tmp_path.iterdir()} == {row["file"] for row in index} - {""} | {"index.csv"}
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert tmp_path.stat().st_mode & 0o777 == 0o700


def state_of(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in [folder, *folder.rglob("*")]}


def test_the_command_writes_a_zip_that_verifies_and_leaves_the_session_alone(session, tmp_path):
    before, out = state_of(session.folder), tmp_path / "new" / "run.ZIP"
    done = perfowl(tmp_path, "export", session.folder, "--out", out, umask=0)
    assert (done.returncode, done.stderr) == (0, "")
    assert (state_of(session.folder), list(out.parent.iterdir())) == (before, [out])
    assert out.stat().st_mode & 0o777 == 0o600
    with zipfile.ZipFile(out) as archive:
        archive.extractall(tmp_path)
        assert not any(member.external_attr >> 16 & 0o077 for member in archive.filelist)
    assert verify(tmp_path / "run") == verify(session.folder)


def refusal(session, kind, out):
    with pytest.raises(api.PerfowlError) as raised:
        export(session, kind, out)
    return raised.value


def test_nothing_is_overwritten_and_nothing_is_written_into_the_session(session, tmp_path):
    (tmp_path / "old").write_text("mine")
    (tmp_path / "link").symlink_to(session.folder)
    (tmp_path / "dangling").symlink_to(tmp_path / "nowhere")
    before = state_of(session.folder)
    for kind, out, code in [
        (Format.CSV, tmp_path / "old", "out-exists"),
        (Format.CSV, tmp_path / "dangling", "out-exists"),
        (Format.SCREENSHOTS, tmp_path, "out-exists"),
        (Format.CSV, tmp_path / "old" / "a.csv", "out-unwritable"),
        (Format.ZIP, session.folder / "new" / "a.zip", "out-in-session"),
        (Format.CSV, tmp_path / "link" / "a.csv", "out-in-session"),
    ]:
        error = refusal(session, kind, out)
        assert (type(error), error.code) == (api.InputError, code)
    assert ((tmp_path / "old").read_text(), state_of(session.folder)) == ("mine", before)


def test_a_file_that_appears_during_the_export_is_kept(session, tmp_path):
    with pytest.raises(api.InputError):
        export(session, Format.CSV, tmp_path / "a", lambda done, total: (tmp_path / "a").write_text("mine"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("kind", [kind for kind in Format if kind is not Format.HTML])
def test_an_interrupt_leaves_nothing(session, tmp_path, kind):
    def interrupt(done, total):
        assert 0 < done <= total
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export(session, kind, tmp_path / "out", interrupt)
    assert not any(tmp_path.iterdir())


def test_sigterm_leaves_nothing(session, tmp_path):
    script = f"""
import os, sys
from perfowl.cli import main
sys.addaudithook(lambda event, arguments: event == "os.chmod" and os.kill(os.getpid(), {signal.SIGTERM:d}))
main()
"""
    command = [sys.executable, "-c", script, "export", session.folder, "--out", tmp_path / "a.csv"]
    assert subprocess.run(command, check=False).returncode == 128 + signal.SIGTERM
    assert not any(tmp_path.iterdir())


def test_a_write_that_fails_gives_one_sentence_and_leaves_nothing(session, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    environment = {"PYTHONDONTWRITEBYTECODE": "1"}
    done = perfowl(
        tmp_path, "export", session.folder, "--out", "a.parquet", preexec_fn=limit, environment=environment
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "File too large" in done.stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "path"), [(Format.CSV, "derived/000001.mcap"), (Format.ZIP, "raw/000001.mcap")]
)
def test_a_damaged_session_is_not_exported(session, tmp_path, kind, path):
    copy = shutil.copytree(session.folder, tmp_path / "copy")
    os.truncate(copy / path, 100)
    assert refusal(api.open(copy), kind, tmp_path / "out").code == "session-damaged"
    assert list(tmp_path.iterdir()) == [copy]


@pytest.mark.parametrize(("kind", "package"), [(Format.PARQUET, "pyarrow"), (Format.PERFETTO, "perfetto")])
def test_a_missing_extra_is_named(session, tmp_path, monkeypatch, kind, package):
    for name in [name for name in sys.modules if name.startswith((f"{package}.", f"perfowl.exports.{kind}"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    assert f"pip install '.[{kind}]'" in refusal(session, kind, tmp_path / "out").sentence


def test_an_unsaved_session_gets_the_readers_error(session, tmp_path):
    folder = tmp_path / "unsaved"
    claim_folder(folder, session.report.capture_plan)
    publish_manifest(folder, first_manifest(next(intact_entries(session.folder)).record))
    done = perfowl(tmp_path, "export", folder, "--format", "csv", "--out", "a")
    assert (done.returncode, (tmp_path / "a").exists()) == (1, False)
    assert "perfowl recover" in done.stderr


def test_a_suffix_that_tells_no_format_is_refused(tmp_path):
    with pytest.raises(api.InputError, match="--format"):
        format_of(tmp_path / "a.xlsx")


def test_every_screenshot_is_synced_before_its_folder_appears(session, tmp_path, monkeypatch):
    out, synced = tmp_path / "screens", {}
    monkeypatch.setattr("perfowl.exports.publishing._FILES_A_TASK", 1)
    monkeypatch.setattr("perfowl.exports.publishing._SYNCS_AT_ONCE", 2)
    monkeypatch.setattr(
        "perfowl.exports.publishing.sync", lambda file: synced.update({os.fstat(file).st_ino: out.exists()})
    )
    byte_count = export(session, Format.SCREENSHOTS, out)
    files = [path.stat() for path in out.iterdir()]
    assert len(files) > 2
    assert synced == {file.st_ino: False for file in files}
    assert byte_count == sum(file.st_size for file in files)
