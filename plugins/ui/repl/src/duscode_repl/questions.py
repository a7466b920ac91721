"""Approvals, questions and our own pick lists: what waits for an answer, and who has the keyboard."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from prompt_toolkit.buffer import Buffer

from duscode.protocol import Json
from duscode_repl.calls import heading
from duscode_repl.code import diff_lines
from duscode_repl.text import ACCENT, BOLD, DIM, GOOD, WARN, Line, clip, indented, paragraphs, wrap
from duscode_repl.views import view_lines

QUIET = 0.4  # seconds that a card must be on screen, with no key pressed, before keys can answer it
BAR: Line = [(WARN, "▌ ")]
_MOST_NUMBERED = 9
_WORDS = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}


@dataclass(eq=False)
class Question:
    asked: Json
    respond: Callable[["Question", Json], object]  # is given `option` and `text`
    expected: bool  # the user's own command asks it
    field: Buffer
    chosen: int = 0
    shown_at: float = 0.0
    focused: bool = False
    set_aside: bool = False  # the user went to the message box, and comes back when they choose
    printed: bool = False  # it is too tall to redraw, so all but its options went to the scrollback
    _drawn: tuple[int, list[Line]] | None = None

    def __post_init__(self) -> None:
        self.chosen = next((n for n, option in enumerate(self.asked["options"]) if option["recommended"]), 0)

    @property
    def seen(self) -> bool:
        return bool(self.shown_at) and time.monotonic() - self.shown_at >= QUIET

    @property
    def is_approval(self) -> bool:
        return bool(self.asked["type"] == "approval.asked")

    @property
    def takes_words(self) -> bool:
        return self.is_approval or bool(self.asked["free_text"])

    @property
    def numbered(self) -> bool:
        return len(self.asked["options"]) <= _MOST_NUMBERED

    @property
    def filters(self) -> bool:
        return not (self.takes_words and self.numbered)

    @property
    def options(self) -> list[Json]:
        if numbered := self.filters and self.by_number(self.field.text.strip()):
            return [option for option in self.asked["options"] if option["id"] == numbered["option"]]
        words = self.field.text.lower().split() if self.filters else []
        return [o for o in self.asked["options"] if all(w in f"{o['label']} {o['detail']}".lower() for w in words)]

    def by_number(self, text: str) -> Json | None:
        numbers = {str(n): option for n, option in enumerate(self.asked["options"], 1)} if self.numbered else {}
        return {"option": numbers[text]["id"]} if text in numbers else None

    def answer(self) -> Json | None:
        """What Enter means now."""
        text = self.field.text.strip()
        if numbered := self.by_number(text):
            return numbered
        if self.is_approval and text:
            return {"option": _WORDS[text.lower()]} if text.lower() in _WORDS else {"option": "reject", "text": text}
        if self.options and (self.filters or not text):
            return {"option": self.options[self.chosen]["id"]}
        return {"text": text} if self.takes_words else None

    def top(self, width: int) -> list[Line]:
        if not self._drawn or self._drawn[0] != width:
            self._drawn = width, indented(self._top(width - 2), BAR)
        return self._drawn[1]

    def _top(self, width: int) -> list[Line]:
        asked, body = self.asked, list[Line]()
        for view in asked["body"]:
            lone_diff = self.is_approval and view.get("format") == "diff"
            body += [[], *(diff_lines(view["text"], width, False) if lone_diff else view_lines(view, width, True))]
        body = [row for line in body for row in wrap(line, width, words=False)]
        if not self.is_approval:
            return paragraphs(asked["title"], width, BOLD, []) + body
        name, _, title = asked["title"].partition(" ")
        repeated = any(view.get("format") == "code" and view["text"].strip() == title.strip() for view in asked["body"])
        first = [(f"{WARN} {BOLD}", "Needs you"), (DIM, " · "), *heading(name, "this command" if repeated else title)]
        reason = paragraphs(asked["reason"] or "none given", width, "" if asked["reason"] else DIM, [(DIM, "Reason: ")])
        why = paragraphs(f"Asks because {asked['why'].rstrip('.')}.", width, DIM, []) if asked["why"] else []
        return [*wrap(first, width), *body, [], *reason, *why]

    def choices(self, width: int, height: int) -> list[Line]:
        options, lines = self.options, list[Line]([[]])
        rows = len(options) if self.numbered else max(3, min(10, height - 8))
        start = max(0, min(self.chosen - rows // 2, len(options) - rows))
        pointing = self.focused and (self.filters or not self.field.text)
        for index, option in list(enumerate(options))[start : start + rows]:
            style = f"{ACCENT} {BOLD}" if pointing and index == self.chosen else "" if self.focused else DIM
            number = f"{self.asked['options'].index(option) + 1}. " if self.numbered else ""
            mark = [(style, ("❯ " if pointing and index == self.chosen else "  ") + number)]
            line = [(style, option["label"]), (GOOD, " (Recommended)" * option["recommended"])]
            line.append((DIM, option["detail"] and f"  {option['detail']}"))
            lines += wrap(line, width - 2, mark) if self.numbered else [clip(mark + line, width - 2)]
        if len(options) > rows or (self.asked["options"] and not options):
            lines.append([(DIM, f"  {self.chosen + 1} of {len(options)}" if options else "  Nothing matches")])
        return indented(lines, BAR)

    @property
    def placeholder(self) -> str:
        if self.is_approval:
            return "or reject it, saying what to do instead"
        if not self.asked["options"]:
            return "it stays hidden as you type" if self.asked["secret"] else "your answer"
        return "type to filter" if self.filters else "or type your own answer"

    def outcome(self, answer: Json, width: int) -> list[Line]:
        """What stays in the scrollback. A call's own line says how an approval went."""
        option = next((o for o in self.asked["options"] if o["id"] == answer.get("option")), None)
        if self.is_approval:
            saved = option and option["id"] not in ("approve", "reject")
            return (
                paragraphs(f"{option['label']}  {option['detail']}", width, DIM, [(DIM, "· ")])
                if option and saved
                else []
            )
        if self.asked["secret"] or not (option or answer.get("text")):
            return []
        title = [] if self.printed else paragraphs(self.asked["title"], width, "", [(WARN, "? ")])
        if self.asked["call"] and self.asked["body"] and not self.printed:  # such as a plan, which is needed again
            title = self.top(width)
        return title + paragraphs(option["label"] if option else answer["text"], width, ACCENT)


class Questions:
    def __init__(self) -> None:
        self.waiting: list[Question] = []
        self.field = Buffer(multiline=False, name="answer", on_text_changed=self._typed)

    def _typed(self, _: Buffer) -> None:
        if self.current and self.current.filters:
            self.current.chosen = 0

    @property
    def current(self) -> Question | None:
        return self.waiting[0] if self.waiting else None

    @property
    def active(self) -> Question | None:
        """The one that keys go to."""
        return self.current if self.current and self.current.focused else None

    def add(self, question: Question) -> None:
        if all(other.asked["id"] != question.asked["id"] for other in self.waiting):
            urgent = question.expected and not self.active  # what the user just asked for comes first
            self.waiting.insert(0 if urgent else len(self.waiting), question)

    def set_aside(self) -> None:
        if question := self.active:
            question.focused, question.set_aside = False, True

    def remove(self, id: str) -> Question | None:
        found = next((question for question in self.waiting if question.asked["id"] == id), None)
        if found is self.current:
            self.field.reset()
        self.waiting = [question for question in self.waiting if question is not found]
        return found

    def move(self, step: int) -> None:
        if (question := self.active) and (count := len(question.options)):
            moved = question.chosen + step
            question.chosen = moved % count if abs(step) == 1 else max(0, min(moved, count - 1))

    def respond(self, answer: Json) -> None:
        """The card goes at once, so that a key pressed twice answers once."""
        if question := self.current:
            self.remove(question.asked["id"])
            question.respond(question, answer)

    def settle_focus(self, last_key: float, drafting: bool) -> None:
        """Keys meant for the message box must never answer, so a card waits until the box is empty and quiet."""
        if (question := self.current) and not question.focused and not question.set_aside:
            now = time.monotonic()
            question.shown_at = question.shown_at or now
            question.focused = not drafting and (question.expected or now - max(question.shown_at, last_key) >= QUIET)
