"""Reading a stretch of a session whose derived log has many segments."""

import numpy as np
import pytest

import perfowl
from benchmarks.long_session import make
from benchmarks.reading.calls import API_CALLS
from perfowl.store import reader

pytestmark = pytest.mark.xdist_group("series")

METRIC_IDS = ("ios.frame.time", "ios.process.memory.footprint", "ios.battery.frame_energy")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("perfowl.store.segments.SEGMENT_CHECKPOINTS", 5)
        make(folder := tmp_path_factory.mktemp("series") / "session", hours=1 / 60, hz=10, scenes=1)
    return folder


@pytest.mark.parametrize("metric_id", METRIC_IDS)
def test_a_stretch_is_that_of_the_whole_series_whatever_was_read_before(folder, metric_id, monkeypatch):
    whole, session = perfowl.open(folder).series(metric_id), perfowl.open(folder)
    monkeypatch.setattr("perfowl.api.session._FRAMES_BYTES", 500)
    rng = np.random.default_rng(1)
    for start_s, end_s in np.sort(rng.choice([-1, *whole.time_s, 61], (40, 2))):
        part, kept = (
            session.series(metric_id, start_s, end_s),
            (whole.time_s >= start_s) & (whole.time_s < end_s),
        )
        for found, expected in zip(part[:3], whole[:3], strict=True):
            np.testing.assert_array_equal(found, expected[kept])


def test_a_later_stretch_reads_only_the_segments_that_hold_it(folder, monkeypatch):
    session, read, read_messages = perfowl.open(folder), [], reader.read_messages
    monkeypatch.setattr(reader, "read_messages", lambda *given: read.append(given) or read_messages(*given))
    session.frames()
    assert len(read) > 10
    read.clear()
    assert 19 <= len(session.frames(30, 32)) <= 21
    assert len(read) <= 2


def test_the_benchmark_times_every_member_of_a_session(folder):
    members = {name for name in dir(perfowl.open(folder)) if not name.startswith("_")}
    assert {name.partition("(")[0] for name in API_CALLS} == members
