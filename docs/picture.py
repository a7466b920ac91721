"""Makes the README's picture, `docs/repl.svg`, from a real run of `dus` in tmux. Only the model is scripted.

Run it with the project's Python: `.venv/bin/python docs/picture.py`.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from html import escape
from pathlib import Path

from wcwidth import wcswidth

from duscode.testing import Harness, call, reply

COLUMNS, ROWS, CELL, LINE, MARGIN = 100, 46, 8.43, 19, 18
DARK = {
    "back": "#16181d",
    "": "#d9dde5",
    "31": "#f27983",
    "32": "#8fd18a",
    "34": "#74aef7",
    "35": "#d29bf0",
    "36": "#62cfd8",
}
SPACE = "\N{NO-BREAK SPACE}"  # ordinary ones would collapse
PRICES = '''\
def total(items, discount=0):
    """The sum in cents, less a discount in percent."""
    cents = sum(item.cents for item in items)
    return cents - discount
'''
TESTS = """\
from types import SimpleNamespace as Item

from prices import total


def test_no_discount():
    assert total([Item(cents=250), Item(cents=750)]) == 1000


def test_discount():
    assert total([Item(cents=2000)], discount=10) == 1800
"""


def svg(capture: str, colours: dict[str, str] = DARK) -> str:
    """What `tmux capture-pane -e` prints, as a picture."""
    lines, parts = capture.rstrip().split("\n"), []
    colour, looks = "", set[str]()
    for row, line in enumerate(lines):
        column = 0
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            for code in codes.split(";") if not text else ():
                colour = code if code in colours else "" if code in ("0", "39") else colour
                looks = set() if code in ("", "0") else looks | {code}
            if text.strip():
                style = ' font-weight="bold"' * ("1" in looks) + ' opacity=".6"' * ("2" in looks)
                style += ' font-style="italic"' * ("3" in looks)
                place = f'x="{MARGIN + column * CELL:.1f}" y="{MARGIN + (row + 0.75) * LINE:.1f}"'
                size = f'textLength="{wcswidth(text) * CELL:.1f}"'
                parts.append(
                    f'<text {place} {size} fill="{colours[colour]}"{style}>{escape(text).replace(" ", SPACE)}</text>'
                )
            column += wcswidth(text)
    width, height = round(COLUMNS * CELL + 2 * MARGIN), len(lines) * LINE + 2 * MARGIN
    font = 'font-family="\'DejaVu Sans Mono\',Menlo,Consolas,monospace" font-size="14"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {font}>'
    return "\n".join([head, f'<rect width="100%" height="100%" rx="8" fill="{colours["back"]}"/>', *parts, "</svg>\n"])


def prepare(dus: Harness) -> None:
    dus.use("*")
    dus.repo = dus.repo.rename(dus.home / "shop")
    dus.env["PATH"] = f"{Path(sys.executable).parent}:{dus.env['PATH']}"
    dus.configure(prices={"custom/scripted": {"input": 3, "output": 15}})
    dus.write(".gitignore", "__pycache__/\n.pytest_cache/\n")
    dus.write("pyproject.toml", "[tool.pytest.ini_options]\n")
    dus.write("prices.py", PRICES)
    dus.write("test_prices.py", TESTS)
    dus.commit()
    fix = {"old_text": "cents - discount", "new_text": "cents - cents * discount // 100"}
    dus.server.script(
        reply(call("grep", pattern=r"total\("), call("read_file", path="test_prices.py")),
        reply(
            "`total` takes the discount off as **cents**, though its callers give a percentage.",
            call("edit_file", path="prices.py", **fix, reason="The discount is a percentage"),
        ),
        "Fixed: 10% off 2000 cents is now 1800. Part of a cent stays with the shop.",
        call("bash", command="git push origin main", reason="You asked me to publish the fix"),
    )


def record(dus: Harness) -> str:
    def tmux(*words: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(dus.root / "tmux"), *words]
        return subprocess.run(command, cwd=dus.repo, env=dus.env, check=True, capture_output=True, text=True).stdout

    command = shlex.join([sys.executable, "-m", "duscode", "--mode", "auto", "-m", "custom/scripted"])
    tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), command)
    try:
        dus.wait_for(lambda: "last active" in tmux("capture-pane", "-p"))
        for message, end in (
            ("Discounts come out wrong in @prices.py, fix that", "changed prices.py"),
            ("Push it", "❯ 1."),
        ):
            tmux("send-keys", message, "Enter")
            dus.wait_for(lambda end=end: end in tmux("capture-pane", "-p"), 60)
        return tmux("capture-pane", "-e", "-p", "-S", "-")
    finally:
        tmux("kill-session")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, Harness(Path(folder)) as harness:
        prepare(harness)
        Path(__file__).with_name("repl.svg").write_text(svg(record(harness).lstrip("\n")))
