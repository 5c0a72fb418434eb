"""Segments rotate and stay readable, and the seal is refused unless every file is as it was written."""

import os

import msgspec
import pytest

from perfowl.protocol.barriers import ReportFinished
from perfowl.protocol.errors import PerfowlError
from perfowl.protocol.plan import make_plan
from perfowl.store import layout, segments
from perfowl.store.files import publish
from perfowl.store.folder import claim_folder
from perfowl.store.log import Log, read_messages
from perfowl.store.seal import WRITER_SEAL, publish_seal

MESSAGES = [os.urandom(100) for _ in range(50)]


@pytest.fixture
def written(tmp_path, monkeypatch):
    """A raw log of several segments, and a function that tries to seal it."""
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 2000)
    named, log = [claim_folder(tmp_path, make_plan())], Log(tmp_path, layout.RAW)
    for number, message in enumerate(MESSAGES):
        log.append("topic", number, message)
        log.freeze()()
    named.append(log.finish())
    for path in set(layout.SEALED) - {file.state.path for file in named}:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        named.append(publish(tmp_path, path, b"{}"))

    def seal(watermarks=(50, 50), files=named):
        report = ReportFinished(*watermarks, "complete", {}, [], [])
        return publish_seal(tmp_path, "id", 50, report, files, log.closed, WRITER_SEAL)[0]

    return seal, named


def test_rotated_segments_hold_every_message_in_order_and_are_sealed(tmp_path, written):
    files = sorted((tmp_path / layout.RAW).glob("*.mcap"))
    assert len(files) == len((tmp_path / "raw/index.jsonl").read_text().splitlines()) > 3
    assert [message for file in files for message in read_messages(file)] == MESSAGES
    assert {file.path for file in written[0]().files} == set(layout.SEALED)


def replace(path):
    path.with_suffix(".copy").write_bytes(path.read_bytes())
    path.with_suffix(".copy").replace(path)


def link(path):
    path.symlink_to(path.rename(path.with_suffix(".moved")))


def link_folder(path):
    link(path.parent)


@pytest.mark.parametrize(
    "tamper", [replace, link, link_folder, os.unlink, lambda path: os.truncate(path, 10)]
)
def test_the_seal_is_refused_if_a_closed_segment_was_touched(tmp_path, written, tamper):
    tamper(tmp_path / "raw/000002.mcap")
    with pytest.raises(PerfowlError, match="raw/"):
        written[0]()
    assert not (tmp_path / layout.SEAL).exists()


def test_the_seal_is_refused_on_unequal_watermarks_an_absent_file_or_a_path_outside(tmp_path, written):
    seal, named = written
    inside = named[0]
    outside = msgspec.structs.replace(
        inside, state=msgspec.structs.replace(inside.state, path=f"../{tmp_path.name}/{layout.PLAN}")
    )
    for wrong in (
        {"watermarks": (49, 50)},
        {"watermarks": (50, 49)},
        {"files": named[1:]},
        {"files": [*named, outside]},
    ):
        with pytest.raises(PerfowlError):
            seal(**wrong)
    assert not (tmp_path / layout.SEAL).exists()
