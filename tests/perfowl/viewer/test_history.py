import pytest
from msgspec.structs import replace

from benchmarks.long_session import make
from perfowl.protocol.errors import PerfowlError
from perfowl.store import layout
from perfowl.store.manifest import SessionState, publish_manifest
from perfowl.store.reader import read_manifest
from perfowl.viewer.history import BEGINNING, History
from perfowl.viewer.overview import Standing, read_overview


def test_a_growing_log_is_read_once_wherever_it_is_cut_and_a_sealed_one_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr("perfowl.store.segments.SEGMENT_CHECKPOINTS", 25)
    make(folder := tmp_path / "session", hours=1 / 60, hz=10, scenes=1)
    whole = list(History(folder).read_stretch())
    segments = {path: path.read_bytes() for path in sorted((folder / layout.DERIVED).glob("*.mcap"))}
    assert len(segments) > 1

    first = next(iter(segments))
    first.write_bytes(segments[first][:-1] + b"x")
    with pytest.raises(PerfowlError, match="has changed"):
        list(History(folder).read_stretch())

    publish_manifest(
        folder, replace(read_manifest(folder), state=SessionState.RECORDING, manifest_hash="0" * 64)
    )
    assert read_overview(folder).standing is Standing.NOT_SAVED
    for path in segments:
        path.unlink()
    read, bookmark = [], BEGINNING
    for path, content in segments.items():
        for length in (*range(0, len(content), 997), len(content)):
            path.write_bytes(content[:length])
            history = History(folder, bookmark)
            read += history.read_stretch()
            bookmark = history.bookmark
    assert sorted(map(repr, read)) == sorted(map(repr, whole))
