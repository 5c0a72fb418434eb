"""The workbench in Chromium, from choosing a phone to comparing builds."""

import json
import re

import pytest
from playwright.sync_api import expect

from benchmarks.long_session import make
from perfowl.analysis.comparison.builds import compare_builds
from perfowl.api.session import Session
from perfowl.chaos.recorder import recorder
from perfowl.verification import verify
from tests.perfowl.viewer.browser import MARKUP, chart, chromium, page_at, reading
from tests.perfowl.workbench.serving import serving
from tests.recording import fault, perfowl, phone_playing, play

pytestmark = pytest.mark.xdist_group("workbench-flow")

APP = "com.example.aviary"
THREADS = "ios.process.threads"
# The virtual iPhone takes no slash in a name.
NAME = MARKUP.replace("/", "")
NAMED = f"[device]\nname = {json.dumps(NAME)}\n[app]\nname = {json.dumps(NAME)}\n"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def toggle_a_chart_100_times(page):
    page.get_by_label("Add or remove charts").click()
    seen = page.locator(f'.picker input[value="{THREADS}"]').evaluate(
        """box => Array.from({ length: 200 }, () => {
            box.click();
            return document.querySelectorAll('[data-chart="App threads"]').length;
        })"""
    )
    assert seen == [1, 0] * 100
    page.keyboard.press("Escape")


def test_the_whole_flow(browser, tmp_path):
    with (
        phone_playing(tmp_path, NAMED) as phone,
        serving(tmp_path, environment=phone.environment) as server,
        page_at(browser, server.address) as page,
    ):

        def counts():
            told = [line["kind"] for line in phone.truth()]
            ours = [len(server.events(kind)) for kind in ("app_ready", "actor_started", "done")]
            return [*ours, *map(told.count, ("instruments-connection", "channel", "tap-start", "launch"))]

        page.locator("[name=phone]").select_option(index=1)
        page.locator("[name=app]").select_option(APP)
        expect(page.locator("[data-coverage]")).to_have_text(re.compile(r"^(\d+) requested, \1 prepared$"))
        expect(page.locator("[data-launch-effect]")).to_contain_text("Cold launch")
        assert counts()[-1] == 0 and not server.root.exists()
        page.reload()
        page.get_by_role("button", name="Start recording").click()

        status = page.locator("[data-status]")
        expect(status).to_have_text("Recording")
        page.get_by_label("Scene or note").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator(".controls .badge")).to_have_text(MARKUP)
        expect(page.locator(".inspector img")).to_have_js_property("naturalHeight", 639)
        expect(reading(page, "ios.foreground.fps")).to_have_text(re.compile(r"\d/s"))
        before = counts()
        toggle_a_chart_100_times(page)
        assert counts() == before and before[3] > 0

        page.get_by_label("Add or remove charts").click()
        page.get_by_role("button", name="Hide all").click()
        page.reload()
        expect(status).to_have_text("Recording")
        expect(page.locator(".charts .empty")).to_be_visible()
        hidden_s = server.wait_for(lambda event: event["kind"] == "snapshot")["timeS"]
        server.wait_for(lambda event: event["kind"] == "snapshot" and event["timeS"] > hidden_s + 2.5)

        # A chart added late has its history.
        page.get_by_label("Add or remove charts").click()
        page.locator(f'.picker input[value="{THREADS}"]').check()
        page.keyboard.press("Escape")
        page.locator(".surface").press("0")
        plot = chart(page, "App threads").locator(".u-over")
        plot.click(position={"x": plot.bounding_box()["width"] * 0.45, "y": 20})
        expect(reading(page, THREADS)).to_have_text(re.compile(r"^\d+$"))

        page.get_by_role("button", name="Stop", exact=True).click()
        expect(status).to_have_text("Saved, complete")
        [saved] = server.events("session_saved")
        session = Session(saved["folder"])
        verify(session.folder)
        assert [scene.name for scene in session.scenes()] == [MARKUP]
        assert all(
            row.requested and row.sample_count
            for row in session.report.coverage
            if row.source_ids[0] != "battery"
        )
        for metric_id in ("ios.frame.time", "ios.gpu.device_utilization", THREADS):
            assert session.series(metric_id).time_s[-1] > hidden_s + 1

        with page.expect_download() as download:
            page.get_by_role("button", name="Download report").click()
        download.value.save_as(tmp_path / "report.html")

        # And while idle.
        page.get_by_role("link", name="Workbench").click()
        expect(page.get_by_role("button", name="Start recording")).to_be_enabled()
        page.locator("[data-section=sessions]").get_by_role("link").click()
        before = counts()
        page.get_by_label("Remove App threads").click()
        toggle_a_chart_100_times(page)
        assert counts() == before

        for address in (page.url, (tmp_path / "report.html").as_uri()):
            page.goto(address)
            expect(page.locator("h1")).to_contain_text(NAME)
            expect(page.locator(".about")).to_contain_text(NAME)
            expect(page.locator("[data-section=summary] th.name")).to_have_text(MARKUP)
            assert page.locator('b, img[src="x"]').count() == 0


def test_other_recorders_sessions_are_shown_live_and_compared(browser, tmp_path):
    rack = tmp_path / "sessions/run-001"
    scenario = fault("app-crash", at="3s", duration="1s")
    with serving(tmp_path) as server, page_at(browser, server.address) as page:
        with phone_playing(tmp_path, scenario) as phone, recorder(phone, rack / "a/1", ()) as running:
            row = page.locator(
                '[data-section=running][aria-label="Running in run-001"] [data-session="run-001/a/1"]'
            )
            expect(row).to_contain_text("MiB")
            row.get_by_role("link").press("Enter")
            expect(page.locator(".heading .badge.live")).to_be_visible()
            expect(page.locator("[data-section=incidents] tbody tr")).to_have_count(1)
            expect(page.locator(".controls")).to_be_hidden()
            running.process.terminate()
            running.wait()
        expect(page.locator("[data-verdict=incidents]")).to_contain_text("1 crash")
        frames = len(Session(rack / "a/1").frames())
        expect(page.locator(".range")).to_contain_text(f" {frames:,} frames")

        make(rack / "b/1", hours=1 / 60, hz=10, scenes=1)
        page.get_by_role("link", name="Workbench").click()
        page.locator('[data-session="run-001/a/1"]').get_by_role("button", name="Base").click()
        page.locator('[data-session="run-001/b/1"]').get_by_role("button", name="Candidate").click()
        page.get_by_role("button", name="Compare", exact=True).click()
        expected = compare_builds([Session(rack / "a/1").report], [Session(rack / "b/1").report])
        expect(page.locator("[data-verdict=comparison] .detail")).to_have_text(expected.sentence)
        expect(page.locator("[data-drawn]")).to_have_count(2)
        page.get_by_label("Zoom in").first.click()
        expect(page.locator(".range")).to_have_text([re.compile("^0:15 to 0:45")] * 2)


def test_a_pulled_cable_leaves_no_jank_and_no_all_clear(browser, tmp_path):
    played = play(tmp_path, fault("unplug", at="3.5s"), "--duration", "6s")
    assert "unattributed" in Session(played.folder).series("ios.frame.time").reason
    assert perfowl(tmp_path, "export", played.folder, "--out", "report.html").returncode == 0
    with page_at(browser, (tmp_path / "report.html").as_uri()) as page:
        expect(page.locator("[data-verdict=incidents]")).to_contain_text("None seen")
        expect(page.get_by_text("Worst janks")).to_have_count(0)
