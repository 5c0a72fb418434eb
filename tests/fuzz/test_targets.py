"""A short, fixed-seed run of every target."""

import pytest

from tests.fuzz.runner import TARGETS, fuzz

pytestmark = pytest.mark.xdist_group("fuzz")

_COUNTS = {"signposts": 150, "channel": 60, "session": 30, "edited_records": 20}


@pytest.mark.parametrize("target", TARGETS)
def test_malformed_input_is_taken_or_refused_within_the_caps(target, tmp_path, monkeypatch, request):
    if target in ("session", "edited_records"):
        monkeypatch.setenv("PERFOWL_FUZZ_SESSION", str(request.getfixturevalue("recorded_session")))
    count = _COUNTS.get(target, 400)
    result = fuzz(target, 1, tmp_path, count=count)
    assert result.outcomes.total() == count
    assert result.outcomes["refused"] > 0
    assert list(result.findings.values()) == []
