"""The one-file report, opened from disk in Chromium."""

import itertools
import json
from importlib.resources import files

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.long_session import make
from perfowl.api.session import Session
from perfowl.exports import html
from perfowl.protocol.registry import METRICS
from perfowl.viewer import history
from perfowl.viewer.page import REPORT_SCRIPTS
from tests.perfowl.viewer.browser import chart, chromium, page_at, painted, reading

pytestmark = pytest.mark.xdist_group("viewer")

FRAME_TIME = "ios.frame.time"
DISPLAY = "Display Performance"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Three minutes with scenes, a gap, a crash and a jetsam."""
    make(folder := tmp_path_factory.mktemp("viewer") / "session", hours=0.05)
    return Session(folder)


@pytest.fixture(scope="module")
def report(session):
    """In many parts, as a long session's is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "STRETCH_BYTES", 200_000)
        html.write(session, out := session.folder.with_suffix(".html"), lambda done, total: None)
    assert b'id="part-3"' in out.read_bytes()
    return out


@pytest.fixture(scope="module")
def opened(browser, report):
    with page_at(browser, report.as_uri(), offline=True) as page:
        yield page


@pytest.fixture
def page(opened):
    opened.evaluate("() => localStorage.clear()")
    opened.reload()
    opened.wait_for_selector("[data-drawn]")
    return opened


@pytest.fixture(scope="module")
def inside(browser, report):
    """Runs a function's body among the viewer's own scripts, with the report read as `recording`."""
    static = files("perfowl.viewer") / "static"
    scripts = "\n".join((static / f"{name}.js").read_text() for name in REPORT_SCRIPTS).split("const [main")[
        0
    ]
    with page_at(browser, report.as_uri()) as page:
        yield lambda body: json.loads(
            page.evaluate(
                f"async () => {{ {scripts}; const recording = await readReport();"
                f"return JSON.stringify((() => {{ {body} }})()); }}"
            )
        )


def test_every_frame_and_sample_reaches_the_browser_unrounded(inside, session):
    lanes = inside(
        "return Object.fromEntries([...recording.tracks].map(([id, track]) =>"
        " [id, track.lanes.map(lane => [[...lane.times], [...lane.values]])]))"
    )
    for metric in (metric for metric in METRICS if metric.numeric):
        expected = session.series(metric.id)
        for (times, values), column in zip(lanes[metric.id], np.atleast_2d(expected.value.T), strict=True):
            np.testing.assert_array_equal(np.array(values, float), column)
            np.testing.assert_allclose(times, expected.time_s, rtol=1e-14)
    assert len(lanes[FRAME_TIME][0][0]) > 19_000
    flags = np.array(inside("return [...recording.frameFlags.all].map(each => [jankOf(each), isLate(each)])"))
    assert flags.tolist() == [[jank, late] for jank, late in session.frames()[["jank", "late"]].tolist()]


def test_thinning_keeps_each_stretchs_extremes(inside, session):
    frames, chance = session.series(FRAME_TIME), np.random.default_rng(1)
    starts = chance.integers(0, len(frames.value) - 5000, 200)
    stretches = [[int(start), int(start + chance.integers(20, 5000))] for start in starts]
    found = inside(
        f"const {{ frames }} = recording; frames.grow(); return {stretches}.map(([from, to]) =>"
        " frames.extremes(from, to).map(index => frames.values[index]))"
    )
    assert found == [[np.nanmin(frames.value[a:b]), np.nanmax(frames.value[a:b])] for a, b in stretches]
    _, values = inside("return recording.frames.outline(0, recording.endS, 50, [])")
    assert len(values) <= 104
    assert max(filter(None, values)) == np.nanmax(frames.value)


def test_a_gap_breaks_the_line_and_has_its_reason(inside, session):
    metric_id = "ios.process.memory.footprint"
    gaps, (times, values) = inside(
        f"const gaps = gapsBetween(recording, '{metric_id}', 0, recording.endS);"
        f"return [gaps, recording.tracks.get('{metric_id}').lanes[0].outline(0, recording.endS, 999, gaps)]"
    )
    windows = list(session.windows(metric_id))
    between = [gap for gap in gaps if windows[0].start_s < gap["middle"] < windows[-1].end_s]
    assert [(gap["start"], gap["end"]) for gap in between] == [
        (before.end_s, after.start_s) for before, after in itertools.pairwise(windows)
    ]
    assert [gap["reason"] for gap in between] == ["connection-lost", "app-not-running", "app-not-running"]
    for gap in between:
        assert {
            value for time, value in zip(times, values, strict=True) if gap["start"] < time < gap["end"]
        } == {None}


def test_verdicts_come_first_and_every_section_has_the_reports_figures(page, session):
    expect(page.locator(".heading .badge.warn")).to_have_text("Partial")
    expect(page.locator(".heading .badge.virtual")).to_have_text("Virtual")
    order = page.locator(".verdicts, [data-section]").evaluate_all("all => all.map(e => e.dataset.section)")
    assert order[:5] == [None, "incidents", "problems", "summary", "timeline"]
    expect(page.locator("[data-section=incidents] tbody tr")).to_have_count(session.report.incident_count)
    expect(page.locator("[data-phase]")).to_have_count(len(session.report.launch.phases) + 1)
    page.locator("[data-section=summary] button.more").click()
    scenes = [*session.report.pooled_scenes, *session.report.scenes]
    shown = page.locator('[data-section=summary] [data-statistic="frame.jank"]').all_inner_texts()
    assert shown == [str(each.summary["frame.jank"].value) for each in (session.report, *scenes)]
    page.get_by_text(f"All {len(METRICS)} metrics").click()
    expect(page.locator("[data-section=ledger] tr[data-metric]")).to_have_count(len(METRICS))
    page.locator('tr.total [data-statistic="cpu.app.avg"]').click()
    expect(page.get_by_role("dialog")).to_contain_text("mean of ios.process.cpu.per_core")


def test_a_jank_or_an_incident_shows_its_screen_and_readings(page, session):
    frames = session.series(FRAME_TIME)
    worst = np.nanargmax(frames.value)
    plot = chart(page, DISPLAY).locator(".u-over")
    box = plot.bounding_box()
    x = box["width"] * frames.time_s[worst] / session.report.timeline.cutoff_s
    plot.click(position={"x": x + 2, "y": 30})
    expect(page.locator(".inspector")).to_contain_text(f"frame {worst + 1:,}, {frames.value[worst]:.2f} ms")
    expect(page.locator(".inspector img")).to_have_js_property("naturalWidth", 295)
    expect(page.locator(".strip img.current")).to_have_count(1)
    jank_screen = page.locator(".inspector img").get_attribute("src")

    page.locator("[data-section=incidents] tr", has_text="SIGSEGV").get_by_role("button").press("Enter")
    page.mouse.move(0, 0)
    expect(page.locator(".inspector .callout.bad").first).to_contain_text("SIGSEGV")
    page.wait_for_function(
        "before => document.querySelector('.inspector img').src != before", arg=jank_screen
    )


def test_the_keyboard_goes_from_the_whole_session_to_single_frames(page, session):
    frames = session.series(FRAME_TIME)
    first_jank = np.flatnonzero(session.frames()["jank"])[0]
    page.locator(".surface").focus()
    for key in "jwwwwwwwwwwww":
        page.keyboard.press(key)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".inspector")).to_contain_text(f"frame {first_jank + 2:,},")
    expect(reading(page, FRAME_TIME)).to_have_text(f"{frames.value[first_jank + 1]:.2f} ms")
    assert int(page.locator(".range").inner_text().split()[-2]) < 8
    page.keyboard.press("0")
    expect(page.locator(".range")).to_contain_text(f"{len(frames.value):,} frames")


def test_charts_modes_and_the_theme_are_chosen_and_remembered(page):
    def picture():
        painted(page)
        return chart(page, DISPLAY).locator("canvas").evaluate("canvas => canvas.toDataURL()")

    entries = chart(page, DISPLAY).locator(".entry")
    expect(entries).to_have_count(5)
    chart(page, DISPLAY).get_by_role("button", name="Frame time", exact=True).click()
    expect(entries).to_have_count(3)
    before = picture()
    chart(page, DISPLAY).locator(f'.entry[data-metric="{FRAME_TIME}"]').click()
    assert picture() != before
    page.get_by_label("Remove GPU").click()
    page.get_by_label("Light or dark").click()
    page.get_by_label("Add or remove charts").click()
    page.get_by_label("Find a metric").fill("threads")
    page.get_by_role("checkbox").check()
    page.reload()
    expect(chart(page, "App threads").locator("canvas")).to_be_visible()
    expect(chart(page, "GPU")).to_have_count(0)
    expect(chart(page, DISPLAY).locator('.entry[aria-pressed="false"]')).to_have_count(1)
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")

    page.get_by_label("Add or remove charts").click()
    page.locator(".picker input:not(:checked)").evaluate_all("boxes => boxes.forEach(box => box.click())")
    expect(page.locator(".picker input:checked")).to_have_count(len(METRICS))
    painted(page)
    assert page.locator(".panel canvas").count() == page.locator(".panel").count()
    expect(page.locator('.entry[data-metric="ios.frame.time"]')).to_have_count(1)


def test_the_strip_is_thinned_to_fit_and_keeps_the_incidents(session, tmp_path, monkeypatch):
    monkeypatch.setattr(html, "STRIP_BYTES", (800_000, 800_000))
    steps = []
    html.write(session, out := tmp_path / "thin.html", lambda done, total: steps.append(done / total))
    text = out.read_text()
    kept_s = np.array(
        [time_s for time_s, _ in json.loads(text.split('id="screens">')[1].split("</script>")[0])]
    )
    assert 5 < text.count('id="screen-') < session.report.screenshots.stored
    assert all(np.abs(kept_s - incident.time_s).min() <= 1 for incident in session.incidents())
    assert np.diff(kept_s).max() < 70
    assert steps == sorted(steps) and steps[-1] == 1
