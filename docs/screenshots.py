"""Makes the pictures in docs/window/ from a real daemon and Chromium. Only the model is scripted.

python -m docs.screenshots [FOLDER]     With a folder, every page goes there, for looking over.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from duscode.api import Usage
from duscode.testing import Harness, call, reply
from tests.window import address, chromium, say, start_daemon

IN_DOCS = {"approval", "done-dark", "team", "cost", "providers-dark", "phone"}
TOTAL = """def total(prices, discount=0):
    return round(sum(prices) - discount, 2)
"""
TESTS = """from cart import total


def test_discount():
    assert total([10, 5], 3) == 12
"""
ANSWER = """A discount larger than the cart made the total negative. `total` now stops at zero:

| Cart | Discount | Before | Now |
|---|--:|--:|--:|
| 15.00 | 3.00 | 12.00 | 12.00 |
| 15.00 | 20.00 | -5.00 | **0.00** |

```python
assert total([10, 5], discount=20) == 0  # never a refund
```"""


def costing(*parts):
    return reply(*parts).model_copy(update={"usage": Usage(input=9200, output=310)})


def plan(*states):
    steps = ["Find where the total is worked out", "Stop it at zero", "Run the tests"]
    return call("plan", steps=[{"text": text, "status": state} for text, state in zip(steps, states, strict=True)])


def set_scene(dus):
    dus.repo = dus.repo.rename(dus.root / "storefront")
    dus.use("*")
    dus.env["PATH"] = f"{Path(sys.executable).parent}:{dus.env['PATH']}"
    dus.configure(model="custom/coder", prices={"custom/coder": {"input": 3, "output": 15}}, checks=["pytest -q"])
    dus.server.pages["/v1/models"] = {"data": [{"id": "coder"}, {"id": "coder-mini"}]}
    files = {"cart.py": TOTAL, "test_cart.py": TESTS, "billing.py": "RATE = 0.2\n", ".gitignore": "__pycache__\n"}
    for name, text in files.items():
        dus.write(name, text)
    dus.commit()
    start_daemon(dus)


def spread_costs(dus):
    """Copies today's charges to earlier days, so that the chart has something to show."""
    [today] = (dus.home / ".local/share/duscode/costs").glob("*.jsonl")
    rows = [json.loads(line) for line in today.read_text().split("\n") if line]
    for back in range(1, 30):
        then = time.time() - back * 86400
        lines = [json.dumps(row | {"time": int(then)}) for row in rows] * (back * 5 % 7 + (back % 7 > 1))
        today.with_stem(time.strftime("%Y-%m-%d", time.localtime(then))).write_text("\n".join(lines))


def tour(dus, page, shot):
    def click(name, **options):
        page.get_by_role("button", name=name, **options).first.click()

    def task(text, *script, until=".ending"):
        dus.server.script(*script)
        say(page, text)
        page.locator(until).wait_for(state="attached")

    def another():
        click("New session", exact=True)
        page.locator(".home").wait_for()

    task("Explain how prices are rounded", costing("Once, to cents, in `total`."))
    another()
    rate = call("edit_file", path="billing.py", old_text="0.2", new_text="0.21", reason="The new rate")
    task("Raise the VAT rate", costing(call("claim", paths=["billing.py"], reason="To edit"), rate), until=".asks")
    another()
    shot("home")
    why = "A discount larger than the cart must not become a refund."
    fix = {"old_text": "round(sum(prices) - discount, 2)", "new_text": "max(0, round(sum(prices) - discount, 2))"}
    task(
        "Big coupons make the cart total negative. Fix it.",
        costing("I'll look at how the total is worked out.", call("read_file", path="cart.py")),
        costing(plan("done", "active", "pending"), call("edit_file", path="cart.py", reason=why, **fix)),
        costing(plan("done", "done", "done")),
        costing(ANSWER),
        until=".asks",
    )
    shot("approval")
    page.set_viewport_size({"width": 390, "height": 800})
    shot("phone")
    page.set_viewport_size({"width": 1280, "height": 820})
    click("Approve")
    page.locator(".ending").wait_for(state="attached")
    shot("done")
    click("Context:")
    shot("context")
    page.keyboard.press("Escape")
    click("Mode:")
    shot("mode")
    page.keyboard.press("Escape")
    spread_costs(dus)
    for name in ("Team", "Activity", "Journal", "Cost", "Schedules", "Settings"):
        page.locator(".links").get_by_role("button", name=name).click()
        page.locator("#page .group").first.wait_for()
        shot(name.lower())
    for name in page.locator(".tabs button").all_inner_texts():
        page.locator(".tabs").get_by_role("button", name=name, exact=True).click()
        page.locator(".tabs [aria-current]", has_text=name).wait_for()
        shot(name.lower().replace(" ", "-"))


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("window")
    with (
        tempfile.TemporaryDirectory() as root,
        Harness(Path(root)) as dus,
        chromium(shutil.which("chromium")) as browser,
    ):
        set_scene(dus)
        page = browser.new_page(viewport={"width": 1280, "height": 820})
        page.on("pageerror", lambda error: print(error.stack))
        page.goto(address(dus))

        def shot(name):
            for scheme, file in (("dark", f"{name}-dark"), ("light", name)):
                if sys.argv[1:] or file in IN_DOCS:
                    page.emulate_media(color_scheme=scheme)
                    page.wait_for_timeout(400)
                    page.screenshot(path=folder / f"{file}.png", animations="disabled")

        try:
            tour(dus, page, shot)
        finally:
            shot("last")


if __name__ == "__main__":
    main()
