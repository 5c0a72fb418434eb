"""Budget files in, and JUnit and Markdown out."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from perfowl.analysis.budgets.limits import Budget, Budgets
from perfowl.analysis.comparison.builds import compare_builds
from perfowl.protocol.errors import InputError
from perfowl.protocol.status import Status, worst
from perfowl.terminal.comparison import markdown
from perfowl.verdicts.budgets import judge_session, load_budgets
from perfowl.verdicts.junit import cases_of, write_junit
from perfowl.verdicts.wording import value_text
from tests.analysis.budgets.runs import run
from tests.analysis.budgets.test_judge import judged, one

PEAK = '[[budget]]\nstatistic = "memory.peak"\n'


def load(tmp_path, content):
    (tmp_path / "budgets.toml").write_bytes(content.encode())
    return load_budgets(tmp_path / "budgets.toml")


def test_a_file_from_windows_reads_as_a_clean_one(tmp_path):
    content = f'min_coverage = 0.9\n{PEAK}max = 500\nscene = "café"\n'
    expected = Budgets(0.9, (Budget("memory.peak", max=500, scene="café"),))
    assert load(tmp_path, content) == load(tmp_path, "\ufeff" + content.replace("\n", "\r\n")) == expected


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ('[[budget]]\nstatistic = "memory.peek"\nmax = 1', "`memory.peak`"),
        ('[[budget]]\nstatistic = "fps.mean"\nmin = 1', "`fps.avg`"),
        ('[[budget]]\nstatistic = "ios.process.threads"\nmax = 1', "`ios.process.threads.mean`"),
        (f"{PEAK}maximum = 1", "`max`"),
        (f'{PEAK}max = 1\nsene = "a"', "`scene`"),
        (f"min_coverag = 0.5\n{PEAK}max = 1", "`min_coverage`"),
        (f"min_coverage = 95\n{PEAK}max = 1", "`min_coverage`"),
        (f"{PEAK}max = 1\nmin_coverage = nan", "`min_coverage`"),
        (f"{PEAK}max = 1\n{PEAK}", "budget[1]"),
        (f"{PEAK}max = nan", "finite"),
        (f"{PEAK}max =\xa01\n", r"\xa0"),
        (f"{PEAK}max = inf", "finite"),
        (f"{PEAK}max = 1\nmin = 2", "`min`"),
        (f'{PEAK}max = "500 MB"', "budget[0].max"),
        (f'{PEAK}max = 1\nmodel = "iPhone 15 Pro"', "`model`"),
        ('[budget]\nstatistic = "memory.peak"\nmax = 1', "[[budget]]"),
        ("min_coverage = 0.9", "[[budget]]"),
        ("#" * (1 << 20) + "\n", "1 MiB"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_wrong_file_is_refused_with_what_is_wrong_or_was_meant(tmp_path, content, named):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, content)
    assert named in refusal.value.sentence


def test_the_worst_status_wins():
    order = [Status(number) for number in (2, 1, 4, 3, 0)]
    assert [worst(reversed(order[first:])) for first in range(5)] == order


def test_a_value_is_never_rounded_onto_its_limit():
    assert value_text(one(run(memory_mib=100.03125), "memory.peak", max=100)) == "100.03125 MiB"


def test_sessions_share_a_junit_file_in_which_only_a_pass_is_green(tmp_path):
    budgets = (
        *[Budget("memory.peak", max=500)] * 2,
        Budget("memory.peak", max=50),
        Budget("fps.avg", min=1, scene="<a>\x1b&"),
        other := Budget("fps.avg", min=1, model="iPad*"),
    )
    judgements = {
        "mixed": judged(run(), *budgets),
        "unmatched": judged(run(), other),
        "absent": judge_session(Budgets(budgets=budgets), tmp_path / "absent"),
    }
    write_junit(tmp_path / "out/junit.xml", (c for name, j in judgements.items() for c in cases_of(j, name)))
    root = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert {suite.get("name"): [case[0].tag for case in suite] for suite in root} == {
        "mixed": ["system-out", "system-out", "failure", "error", "skipped"],
        "unmatched": ["skipped", "error"],
        "absent": ["error"],
    }
    assert root.attrib == {"tests": "8", "failures": "1", "errors": "3", "skipped": "2"}
    assert len({case.get("name") for case in root[0]}) == 5
    assert judgements["absent"].status == 1


def test_names_stay_text_in_markdown():
    name = "a|b <img src=x> [c](http://d) **e** `f` &amp; ~~g~~"
    report = run(scenes=((name, 5, 15),))
    report = replace(report, app=replace(report.app, version=f"{name}\n# h"))
    found = compare_builds([report], [replace(report, session_id="other")], scenes=[name])
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown(found))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close", "code_inline"}
    assert f"Scene {name}" in [child.content.replace("\u2060", "") for child in inline]
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h3"]
