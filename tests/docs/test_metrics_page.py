"""docs/metrics.md is what docs/generate.py writes today."""

import re

from docs.generate import PAGE, page
from perfowl.analysis.definitions import PEERS, STATISTICS
from perfowl.protocol.registry import BY_ID


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "docs/metrics.md is out of date; run `make docs`"


def test_every_metric_and_statistic_has_one_row():
    rows = re.findall(r"^\| `([\w.]+)` \|", page(), re.MULTILINE)
    assert sorted(rows) == sorted([*BY_ID, *(statistic.id for statistic in STATISTICS)])


def test_relations_to_other_tools_name_only_statistics_that_exist():
    named = {*PEERS, *re.findall(r"`([\w.]+)`", " ".join(PEERS.values()))}
    assert named <= {statistic.id for statistic in STATISTICS}
