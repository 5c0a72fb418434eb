"""The system's Chromium, driven by Playwright."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from perfowl.chaos.recorder import PATIENCE_S

# The browser itself is to reach for nothing.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = "=1+1</script><!--<img src=x onerror=alert(1)><b>"


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        give_up = pytest.fail if os.environ.get("PERFOWL_REQUIRE_BROWSER") else pytest.skip
        give_up("no `chromium` is on PATH")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextlib.contextmanager
def page_at(browser, address, **options):
    """A script error, a dialog or a breach of the page's policy fails the test."""
    with browser.new_context(viewport={"width": 1280, "height": 900}, **options) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page, complaints = context.new_page(), []
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))
        page.goto(address)
        yield page
        assert not complaints


def painted(page):
    page.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def chart(page, title):
    return page.locator(f'[data-chart="{title}"]')


def reading(page, metric_id):
    return page.locator(f'.inspector dd[data-metric="{metric_id}"]')
