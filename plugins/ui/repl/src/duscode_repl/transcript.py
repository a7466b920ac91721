"""Turns events into lines that are printed once, and into the few that still change."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from duscode.protocol import Json
from duscode.typeahead import PROMPT
from duscode_repl.calls import Running, ended_lines, whole_lines
from duscode_repl.markdown import Markdown
from duscode_repl.text import (
    ACCENT,
    BAD,
    BOLD,
    DIM,
    GOOD,
    INDENT,
    WARN,
    Line,
    clip,
    counted,
    duration,
    indented,
    paragraphs,
    wrap,
)
from duscode_repl.views import cards_in, view_lines

_NOTICES = {"info": (DIM, "· "), "warning": (WARN, "! "), "error": (BAD, "✗ ")}
_VERDICTS = {
    "verified": (GOOD, "✓ Verified"),
    "failed": (BAD, "✗ Checks failed"),
    "unverified": (WARN, "? Not verified"),
}
_THOUGHT = "dim italic"
_MESSAGE_ROWS, _FOLDS, _PLAN_ROWS = 12, 50, 8


def _unfolded(view: Json, width: int) -> list[Line]:
    return indented(view_lines(view, width - 2, unfold=True))


class Transcript:
    def __init__(self, write: Callable[[list[Line]], None], width: Callable[[], int], expand_key: str) -> None:
        self._write, self._width, self._key = write, width, expand_key
        self.show_thinking = False
        self.since: float | None = None  # when the task began; None between tasks
        self._replaying = False
        self._missed_start = False  # of the reply that is streaming, which is then printed whole at its end
        self.running: dict[str, Running] = {}
        self.actions: list[Json] = []  # of the cards since the last task or command began
        self.printed_diffs: set[str] = set()  # calls whose approval was too long to be anywhere but in the scrollback
        self._asking: set[str] = set()  # calls that are nothing but a question, whose answer is printed
        self.last_reply = ""
        self._pinned: dict[str, Json] = {}
        self._folds: deque[Callable[[int], list[Line]]] = deque(maxlen=_FOLDS)
        self._unfolded = 0
        self._tall_output = False
        self._joins = ""  # the kind of the last block, if another of that kind follows it without a gap
        self._reply: Markdown | None = None
        self._reply_begun = self._streamed = False
        self._thought: list[str] = []
        self._thought_line = self._glimpse = ""
        self._thinking_since = self._waiting_since = self._retry_at = 0.0

    # Printing

    def block(self, lines: list[Line], joins: str = "") -> None:
        if lines:
            self._write(lines if joins and joins == self._joins else [[], *lines])
            self._joins = joins

    def notice(self, text: str, level: str = "info") -> None:
        style, mark = _NOTICES[level]
        self._joins = "notice" if self._joins == "message" and level == "info" else self._joins
        self.block(paragraphs(text, self._width(), style, [(style, mark)]), "notice")

    def typed(self, text: str, tags: str = "") -> None:
        """The user's own words."""
        width, lay_out = self._width(), partial(paragraphs, style=BOLD, first=[(f"{ACCENT} {BOLD}", PROMPT)])
        lines = lay_out(start := text[: 2 * _MESSAGE_ROWS * width], width)
        if len(lines) > _MESSAGE_ROWS + 1 or start != text:
            size = counted(text.count("\n") + 1, "line") if "\n" in text else counted(len(text), "character")
            lines[_MESSAGE_ROWS:] = [clip([(DIM, f"  … {size} in all ({self._key})")], width)]
            self._fold(partial(lay_out, text))
        self.block(lines + (paragraphs(tags, self._width(), DIM) if tags else []))
        self._joins = "message"

    def view(self, view: Json) -> None:
        cards, width = cards_in(view), self._width()
        lines = view_lines(view, width - 2)
        if any(card["folded"] and (card["body"] or card["actions"]) for card in cards):
            self._fold(partial(_unfolded, view))
        offered = (*self.actions, *(action for card in cards for action in card["actions"]))
        self.actions = [*{action["command"]: action for action in offered}.values()]
        self.block(indented(lines))

    def _fold(self, whole: Callable[[int], list[Line]]) -> None:
        self._folds.append(whole)
        self._unfolded = 0

    def expand(self) -> None:
        if self.running:
            self._tall_output = not self._tall_output
        elif self._unfolded < len(self._folds):
            self._unfolded += 1
            self.block(self._folds[-self._unfolded](self._width()))

    # Events

    def replay(self, events: list[Json], working: bool) -> None:
        self._replaying = True
        for event in events:
            self.handle(event)
        self._replaying, self.actions = False, []
        if working:
            self.since, self._missed_start = time.monotonic(), True
        else:
            self.settle()

    def handle(self, event: Json) -> None:
        match event["type"]:
            case "task.started":
                self.since, self.actions = time.monotonic(), []
            case "message.added":
                tags = ["steering"] * event["steer"] + [f"+ {name}" for name in event["attachments"]]
                self.typed(event["text"], " · ".join(tags))
            case "thinking.streamed" | "text.streamed" if self._missed_start:
                self._glimpse = (self._glimpse + event["text"])[-1000:]
            case "thinking.streamed":
                self._think(event["text"])
            case "text.streamed":
                self._say(event["text"])
            case "step.ended":
                self._end_step(event)
            case "request.retried":
                void = " What it wrote above is void." * self._reply_begun
                self._end_reply()
                self._streamed, self._retry_at = False, time.monotonic() + event["wait"]
                self.notice(f"{event['reason']}{void} Trying again.", "warning")
            case "approval.asked" | "question.asked":
                self._asking.update([event["call"]] if event["call"] and event["type"] == "question.asked" else [])
                self._waiting_since = self._waiting_since or time.monotonic()
            case "question.answered":  # the time that the user took is not the task's
                if self.since and self._waiting_since:
                    self.since += time.monotonic() - max(self._waiting_since, self.since)
                self._waiting_since = 0.0
            case "call.started":
                self.running[event["call"]] = Running(event)
            case "call.streamed" if event["call"] in self.running:
                self.running[event["call"]].add(event["text"])
            case "call.ended":
                self._end_call(event)
            case "view.shown":
                self._show(event["view"], event["key"])
            case "notice.given":
                self.notice(event["text"], event["level"])
            case "task.ended":
                self._end_task(event)

    def _show(self, view: Json, key: str) -> None:
        """A view that may be replaced stays in the live area, until its task ends or its every item is done."""
        finished = view["view"] == "checklist" and all(state == "done" for state, _ in view["items"])
        if key and not finished and (self.since or self._replaying):
            self._pinned[key] = view
        else:
            self._pinned.pop(key, None)
            self.view(view)

    def _think(self, text: str) -> None:
        self._streamed, self._thinking_since = True, self._thinking_since or time.monotonic()
        self._thought.append(text)
        done, _, self._thought_line = (self._thought_line + text).rpartition("\n")
        if len(self._thought_line) > 2000:
            done, self._thought_line = f"{done}\n{self._thought_line}", ""
        if self.show_thinking and done.strip():
            self.block(paragraphs(done, self._width(), _THOUGHT), "thought")

    def _end_thought(self) -> None:
        thought, rest = "".join(self._thought), self._thought_line
        seconds = time.monotonic() - self._thinking_since
        self._thought, self._thought_line, self._thinking_since = [], "", 0.0
        if self.show_thinking and rest.strip():
            self.block(paragraphs(rest, self._width(), _THOUGHT), "thought")
        elif thought.strip() and not self.show_thinking:
            self._fold(partial(paragraphs, thought, style=_THOUGHT))
            title = f"▸ Thought{f' for {duration(seconds)}' * (seconds >= 1)} ({self._key})"
            self.block([clip([(DIM, title)], self._width())], "call")

    def _say(self, text: str) -> None:
        if self._thought:
            self._end_thought()
        self._streamed, self._reply = True, self._reply or Markdown()
        self._print_reply(self._reply.feed(text, self._width() - 2))

    def _print_reply(self, rows: list[Line]) -> None:
        if rows:
            self._write(self._marked(rows))
            self._reply_begun, self._joins = True, ""

    def _marked(self, rows: list[Line]) -> list[Line]:
        lines = [row and INDENT + row for row in rows]
        return lines if self._reply_begun or not rows else [[], [("", "● "), *rows[0]], *lines[1:]]

    def _end_reply(self) -> None:
        self._end_thought()
        if self._reply:
            self._print_reply(self._reply.finish(self._width() - 2))
        self._reply, self._reply_begun = None, False

    def _end_step(self, event: Json) -> None:
        if not self._streamed:
            self._think(event["thinking"])
            self._say(event["text"])
        self._end_reply()
        self._streamed = self._missed_start = False
        self.last_reply = event["text"].strip() or self.last_reply

    def _end_call(self, event: Json) -> None:
        self.running.pop(event["call"], None)
        self._tall_output = False
        said_already = event["name"] == "plan" or event["call"] in self._asking
        self._asking.discard(event["call"])
        if said_already and event["status"] == "ok" and not event["diff"] and "exit_code" not in event["data"]:
            return
        lines = ended_lines(event, self._width(), self._key, event["call"] not in self.printed_diffs)
        self.printed_diffs.discard(event["call"])
        self._fold(partial(whole_lines, event))
        self.block(lines, "call")
        self._joins = "call" if len(lines) == 1 else ""

    def settle(self) -> None:
        """Prints what was still changing."""
        self._end_reply()
        self._streamed = self._missed_start = False
        pinned, self._pinned = self._pinned, {}
        for view in pinned.values():
            self.view(view)

    def _end_task(self, report: Json) -> None:
        titles = []
        for key, view in [*self._pinned.items()]:
            if view.get("folded"):  # its title joins the closing line, and it unfolds after the task's last call
                titles.append(self._pinned.pop(key)["title"])
                last = [self._folds.pop()] if self._folds else []
                self._folds.extend([partial(_unfolded, view), *last])
        self.settle()
        seconds, self.since, self._retry_at = time.monotonic() - (self.since or time.monotonic()), None, 0.0
        if report["outcome"] == "stopped":
            self.block([[(WARN, "■ Stopped")]])
        elif report["reason"]:
            self.notice(report["reason"], "error" if report["outcome"] == "error" else "warning")
        files = report["files"]
        facts = [f"changed {', '.join(files) if len(files) <= 3 else counted(len(files), 'file')}"] * bool(files)
        facts += [duration(seconds)] * (seconds >= 5 and report["outcome"] == "done")
        facts += titles
        parts = [_VERDICTS[report["verdict"]]] if report["verdict"] in _VERDICTS else []
        if parts or facts:
            self.block(
                wrap([*parts, (DIM, (" · " if parts else "  ") * bool(facts) + " · ".join(facts))], self._width())
            )

    # What still changes

    def live(self, spinner: str, height: int) -> list[Line]:
        width = self._width()
        lines = self._marked(self._reply.pending(width - 2)) if self._reply else []
        if self._thought_line.strip():
            thought = paragraphs(self._thought_line, width, _THOUGHT)
            lines += [*[[]] * (self._joins != "thought"), *thought[-height if self.show_thinking else -2 :]]
        if self._missed_start and self._glimpse:
            lines += [[], *paragraphs(self._glimpse, width, DIM)[-5:]]
        for number, call in enumerate(self.running.values()):
            lines += [[]] * (not number and self._joins != "call")
            lines += call.lines(width, spinner, max(1, height - 4) if self._tall_output else 5)
        return lines

    def pinned(self) -> list[Line]:
        width, lines = self._width(), list[Line]()
        for view in self._pinned.values():
            if view["view"] == "checklist" and len(items := view["items"]) > _PLAN_ROWS:
                next_up = next((number for number, (state, _) in enumerate(items) if state != "done"), len(items))
                start = max(0, min(next_up - 1, len(items) - _PLAN_ROWS))
                view = view | {"items": items[start:]}
            rows = view_lines(view, width - 2)
            lines += indented(rows if len(rows) <= _PLAN_ROWS else [*rows[: _PLAN_ROWS - 1], [(DIM, "…")]])
        return lines

    @property
    def activity(self) -> str:
        if (wait := self._retry_at - time.monotonic()) > 0:
            return f"Trying again in {duration(wait)}"
        return "Thinking" if self._thought else "Working"
