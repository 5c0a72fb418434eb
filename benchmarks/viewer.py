"""The viewer on four hours at 120 Hz: the report's size, opening and panning, and what browsers cost a recording.

Run `python benchmarks/viewer.py`, with `chromium` on PATH. `--session DIR` reuses one from `long_session.py`.
"""

import argparse
import contextlib
import json
import resource
import shutil
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from perfowl.api.session import Session
from perfowl.exports import html

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.long_session import make
from tests.perfowl.viewer.browser import chromium, page_at, painted
from tests.perfowl.workbench.serving import Server, serving

RECORDED_S = 20
# One sideways scroll for each frame that the browser shows. Returns the milliseconds between them.
PAN = """async () => {
    const surface = document.querySelector(".surface"), times = [];
    for (let step = 0; step <= 120; step++) {
        surface.dispatchEvent(new WheelEvent("wheel", { deltaX: step < 60 ? 6 : -6, cancelable: true }));
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, index) => time - times[index]);
}"""


def export(session: Session, out: Path) -> None:
    began = time.perf_counter()
    html.write(session, out, lambda done, total: None)
    took_s, length_s = time.perf_counter() - began, session.report.timeline.cutoff_s
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 << (20 if sys.platform == "darwin" else 10)
    )
    screens = out.read_bytes().count(b'id="screen-')
    print(f"export: {took_s:.1f} s, {length_s / took_s:,.0f} times real time, peak {peak_mib:.0f} MiB")
    print(
        f"file: {out.stat().st_size / 1e6:.1f} MB, {screens} of {session.report.screenshots.taken:,} screenshots"
    )


def browser_cpu_s() -> float:
    """Of all its processes. On a busy host it says more than the clock does."""
    used_s = 0.0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            used_s += sum(child.cpu_times()[:2])
    return used_s


def view(out: Path) -> None:
    with chromium() as browser:
        opened_s, used_s = [], []
        for _ in range(5):
            with page_at(browser, "about:blank") as page:
                began, used_before_s = time.perf_counter(), browser_cpu_s()
                page.goto(out.as_uri())
                page.wait_for_selector("[data-drawn]")
                painted(page)
                opened_s.append(time.perf_counter() - began)
                used_s.append(browser_cpu_s() - used_before_s)
        print(f"usable after: median {statistics.median(opened_s):.2f} s, longest {max(opened_s):.2f} s of 5")
        print(f"opening uses {statistics.median(used_s):.2f} s of CPU")
        with page_at(browser, out.as_uri()) as page:
            page.get_by_role("button", name="Timeline", exact=True).click()
            for zooms in (1, 4, 4, 4):
                for _ in range(zooms):
                    page.keyboard.press("w")
                used_before_s = browser_cpu_s()
                gaps_ms = sorted(page.evaluate(PAN))
                used_ms = (browser_cpu_s() - used_before_s) * 1000 / len(gaps_ms)
                shown = page.locator(".range").inner_text().split("· ")[1]
                print(f"pan over {shown}: median {gaps_ms[60]:.1f} ms a frame, P95 {gaps_ms[113]:.1f} ms")
                print(f"  using {used_ms:.0f} ms of CPU a frame")


def record(server: Server, name: str, *, burdened: bool) -> None:
    """The burden is 40 clients that never read, and one that rereads the long session without pause."""
    udid = server.send(None, "list_devices")["answer"]["devices"][0]["udid"]
    server.send(udid, "prepare")
    process, done = psutil.Process(server.process.pid), threading.Event()

    def reread() -> None:
        while not done.is_set():
            server.request("/api/history?session=long")

    with contextlib.ExitStack() as stack:
        server.send(udid, "start", out=name)
        if burdened:
            for _ in range(40):
                stack.enter_context(server.stuck_client(f"/?token={server.token}"))
            (reader := threading.Thread(target=reread)).start()
            stack.callback(reader.join)
            stack.callback(done.set)
        resident_mib = []
        for _ in range(2):
            time.sleep(RECORDED_S / 2)
            resident_mib.append(process.memory_info().rss >> 20)
        completeness = server.send(udid, "stop")["answer"]["dataCompleteness"]
    stop = json.loads((server.root / name / "manifest.json").read_bytes())["stop"]
    lag_ms = max(peak.lag_ms for peak in Session(server.root / name).report.queue_peaks)
    print(
        f"recording, {name}: {completeness}, longest lag {lag_ms:.0f} ms, "
        f"sealed {stop['sealDurableMs']:.0f} ms after stop, "
        f"server {resident_mib[0]} MiB halfway and {resident_mib[1]} MiB at the end"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--session", type=Path)
    given = parser.parse_args().session
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        folder = home / "sessions/long"
        if given:
            shutil.copytree(given, folder)
        else:
            make(folder, hours=4)
        export(Session(folder), home / "report.html")
        view(home / "report.html")
        with serving(home, "--virtual", "default") as server:
            record(server, "alone", burdened=False)
            record(server, "burdened", burdened=True)


if __name__ == "__main__":
    main()
