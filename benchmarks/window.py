"""The window's timings in Chromium, with every plugin loaded: python benchmarks/window.py"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent))

from duscode.testing import Harness
from tests.window import address, chromium, long_session, say, start_daemon, streamed

OPEN = """id => new Promise((done) => {
    const start = performance.now();
    document.querySelector(`[data-id="${id}"]`).click();
    const look = () => document.querySelector(".reply") ? setTimeout(() => done(performance.now() - start)) : requestAnimationFrame(look);
    requestAnimationFrame(look);
})"""  # noqa: E501
FRAMES = """pixels => new Promise((done) => {
    const times = [];
    const frame = (now) => {
        if (pixels) document.getElementById("chat").scrollTop -= pixels;
        if (times.push(now) < 240) requestAnimationFrame(frame);
        else done(times.slice(1).map((time, at) => time - times[at]));
    };
    requestAnimationFrame(frame);
})"""


def slowly(text):
    for at in range(0, len(text), 20):
        time.sleep(0.005)
        yield text[at : at + 20]


def frames(label, gaps):
    gaps = sorted(gaps)
    print(f"{label}: a frame every {median(gaps):.1f} ms, 95th percentile {gaps[len(gaps) * 95 // 100]:.1f} ms")


with tempfile.TemporaryDirectory() as root, Harness(Path(root)) as dus, chromium(shutil.which("chromium")) as browser:
    dus.use("*")
    dus.configure(model="custom/scripted", models={"custom/scripted": {"contextWindow": 2_000_000}})
    dus.server.script(streamed(slowly("## Part\n\nSome **words**.\n\n```python\nprint(1)\n```\n\n" * 500)))
    id = long_session(dus, 5000)
    start_daemon(dus)
    paints, opens, page = [], [], browser.new_page()
    for _ in range(5):
        page.goto("about:blank")  # leaving closes the session
        page = browser.new_page()
        page.goto(address(dus))
        page.locator(f'[data-id="{id}"]').wait_for()
        page.wait_for_timeout(300)
        paints.append(page.evaluate("performance.getEntriesByName('first-contentful-paint')[0].startTime"))
        opens.append(page.evaluate(OPEN, id))
    print(f"First contentful paint: {median(paints):.0f} ms, and {paints[0]:.0f} ms the first time")
    print(f"Opening 5,000 messages from their file: {median(opens):.0f} ms, and {opens[0]:.0f} ms the first time")
    frames("Scrolling back, 150 px a frame", page.evaluate(FRAMES, 150))
    say(page, "Go on")
    page.locator(".live").wait_for()
    frames("Streaming into it", page.evaluate(FRAMES, 0))
