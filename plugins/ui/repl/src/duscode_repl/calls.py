"""How a call looks while it runs, and once it has ended."""

import time
from dataclasses import dataclass, field

from duscode.protocol import Json
from duscode_repl.code import diff_counts, diff_lines
from duscode_repl.text import (
    ACCENT,
    BAD,
    BOLD,
    DIM,
    GOOD,
    WARN,
    Line,
    clip,
    counted,
    duration,
    indented,
    output_lines,
    width_of,
    wrap,
)

_VERBS = {
    "read_file": "Read", "write_file": "Write", "edit_file": "Edit", "apply_patch": "Patch", "bash": "Run",
    "grep": "Search", "glob": "List", "web_fetch": "Fetch", "ask_user": "Ask",
}  # fmt: skip
_MARKS = {"ok": (GOOD, "✓ "), "error": (BAD, "✗ "), "stopped": (DIM, "■ ")}
_BAR: Line = [(DIM, "  │ ")]
_KEPT_OUTPUT = 8000  # characters of a running command
_DIFF_ROWS, _OUTPUT_ROWS, _ERROR_ROWS, _OWN_ROWS = 30, 3, 8, 50


def heading(name: str, title: str) -> Line:
    return [(BOLD, _VERBS.get(name) or name.replace("_", " ").capitalize()), ("", f" {title.strip()}")]


@dataclass
class Running:
    event: Json
    since: float = field(default_factory=time.monotonic)
    output: str = ""

    def add(self, text: str) -> None:
        self.output = (self.output + text)[-_KEPT_OUTPUT:]

    def lines(self, width: int, spinner: str, rows: int) -> list[Line]:
        seconds = time.monotonic() - self.since
        note = [(DIM, f" · {duration(seconds)}")] if seconds >= 2 else []
        first = clip([(ACCENT, f"{spinner} "), *heading(self.event["name"], self.event["title"])], width - 10) + note
        return [first, *(clip([*_BAR, (DIM, line)], width) for line in output_lines(self.output)[-rows:])]


def ended_lines(event: Json, width: int, key: str, with_diff: bool = True) -> list[Line]:
    """The call in short. `key` is the one that unfolds."""
    status, output = event["status"], output_lines(event["text"])
    ran = "exit_code" in event["data"] or (event["origin"], event["name"]) == ("user", "bash") or status == "stopped"
    note: Line = []
    body: list[Line] = []
    hidden = 0
    if event["diff"]:
        note, body = diff_counts(event["diff"]), indented(diff_lines(event["diff"], width - 2, named=False))
        shown = _DIFF_ROWS if with_diff else 0
        body, hidden = body[:shown], max(0, len(body) - shown)
    elif ran and status == "ok" and event["origin"] in ("check", "plugin"):
        note = clip([(DIM, f" · {line.strip('=- ')}") for line in output[-1:]], width // 2)
    elif ran:
        rows = _OWN_ROWS if event["origin"] == "user" else _OUTPUT_ROWS if status == "ok" else _ERROR_ROWS
        style = "" if event["origin"] == "user" else DIM
        body, hidden = [clip([*_BAR, (style, line)], width) for line in output[-rows:]], max(0, len(output) - rows)
    elif status != "ok":
        body = [row for line in output[:_ERROR_ROWS] for row in wrap([(DIM, line[:1000])], width, _BAR, _BAR)]
        hidden = max(0, len(output) - _ERROR_ROWS)
    elif output:
        note = [(DIM, f" · {counted(len(output), 'line') if len(output) > 1 or len(output[0]) > 30 else output[0]}")]
    if hidden and body:
        more = clip([*_BAR, (DIM, f"… {counted(hidden, 'more line')} ({key})")], width)
        body = [*body, more] if event["diff"] or not ran else [more, *body]
    if status not in _MARKS:
        note = [(WARN, f" · {status}")]
    first = [_MARKS.get(status, (WARN, "⊘ ")), *heading(event["name"], event["title"])]
    first = clip(first, max(width // 2, width - width_of(note)))
    return [clip(first + note, width), *body]


def whole_lines(event: Json, width: int) -> list[Line]:
    first, *others = event["title"].strip().split("\n")
    lines = wrap(heading(event["name"], first), width, [(ACCENT, "▾ ")])
    lines += [row for line in others for row in wrap([("", line)], width, [("", "  ")], words=False)]
    if event["diff"]:
        return lines + indented(diff_lines(event["diff"], width - 2, named=False))
    return lines + [row for line in output_lines(event["text"]) for row in wrap([("", line)], width, _BAR, _BAR, False)]
