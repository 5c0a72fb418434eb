"""The final report is the same text whether or not its scenes were formatted beforehand."""

import pytest
from msgspec.structs import replace

from benchmarks.long_session import make
from perfowl.protocol.report import LISTED
from perfowl.store.files import pretty_json
from perfowl.store.final_report import FinalReport
from perfowl.store.reader import SavedSession

pytestmark = pytest.mark.xdist_group("final-report")
AWKWARD = '\n  "scenes": [],\n é'


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    make(folder := tmp_path_factory.mktemp("final") / "session", hours=1 / 60, scenes=3)
    return replace(SavedSession(folder).report(), labels={"scenes": AWKWARD})


@pytest.mark.parametrize("count", [0, 1, 3, LISTED + 1])
@pytest.mark.parametrize("every", [1, 2], ids=["all-prepared", "half-prepared"])
def test_the_pieces_are_the_whole_report(report, count, every):
    scenes = [replace(report.scenes[n % 3], number=n + 1, name=AWKWARD) for n in range(count)]
    final, listed = FinalReport(), replace(report, scenes=scenes)
    for scene in reversed(scenes[::every]):
        final.prepare(scene)
    assert b"".join(final.pieces(listed)) == pretty_json(listed)


def test_a_scene_that_differs_from_the_prepared_one_is_formatted_afresh(report):
    final = FinalReport()
    final.prepare(replace(report.scenes[0], outcome="another"))
    assert b"".join(final.pieces(report)) == pretty_json(report)
