"""The live area: unfinished output, a card, the message box, and the menu or the status line."""

import time
from collections.abc import Callable

from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    ConditionalContainer,
    Dimension,
    HSplit,
    Layout,
    Margin,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.controls import UIContent, UIControl
from prompt_toolkit.layout.processors import (
    AfterInput,
    ConditionalProcessor,
    HighlightIncrementalSearchProcessor,
    HighlightSelectionProcessor,
    PasswordProcessor,
)
from prompt_toolkit.widgets import SearchToolbar

from duscode.typeahead import PROMPT
from duscode_repl.editing import Typed, WordWrap
from duscode_repl.questions import BAR
from duscode_repl.repl import Repl
from duscode_repl.text import ACCENT, BAD, BOLD, DIM, GOOD, WARN, Line, cells, clip, duration, width_of

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODE_STYLES = {"plan": ACCENT, "workspace": GOOD, "auto": BAD}
_INTENTS = {"steer": "steering", "queue": "queued", None: "sent"}
_MENU_ROWS, _WAITING_ROWS = 8, 4


class _Lines(UIControl):
    """Lines that are worked out once a frame."""

    def __init__(self, repl: Repl, make: Callable[[], list[Line]]) -> None:
        self._screen, self._make = repl.screen, make
        self._frame, self._lines = -1, list[Line]()

    def _current(self) -> list[Line]:
        if self._frame != self._screen.render_counter:
            self._frame, self._lines = self._screen.render_counter, self._make()
        return self._lines

    def preferred_height(self, *_: object) -> int:
        return len(self._current())

    def create_content(self, width: int, height: int) -> UIContent:
        lines = self._current()[-height:]
        return UIContent(lambda number: [*lines[number]], len(lines), show_cursor=False)


class _LastColumn(Margin):
    def get_width(self, _: object) -> int:
        return 1

    def create_margin(self, *_: object) -> StyleAndTextTuples:
        return []


class LiveArea:
    def __init__(self, repl: Repl) -> None:
        self._repl, self._screen, self._questions = repl, repl.screen, repl.questions

    def layout(self) -> Layout:
        repl, questions = self._repl, self._questions
        search = SearchToolbar(
            backward_search_prompt=[(DIM, "  search: ")], forward_search_prompt=[(DIM, "  search: ")], ignore_case=True
        )
        box = BufferControl(
            repl.box.buffer,
            [
                Typed(),
                HighlightIncrementalSearchProcessor(),
                HighlightSelectionProcessor(),
                WordWrap(len(PROMPT)),
                AfterInput(self._placeholder),
            ],
            include_default_input_processors=False,
            search_buffer_control=search.control,
            preview_search=True,
        )
        secret = Condition(lambda: bool(questions.current and questions.current.asked["secret"]))
        field = BufferControl(
            questions.field,
            [Typed(), ConditionalProcessor(PasswordProcessor("•"), secret), AfterInput(self._field_placeholder)],
        )
        on_card = Condition(lambda: bool(questions.active))
        rows: list[AnyContainer] = [
            self._window(self._above),
            ConditionalContainer(self._editor(field, lambda: [*BAR, (ACCENT, PROMPT)]), on_card),
            ConditionalContainer(self._editor(box, self._prompt), ~on_card),
            search,
            self._window(self._below),
        ]
        return Layout(HSplit(rows, align=VerticalAlign.TOP), box)

    def _window(self, make: Callable[[], list[Line]]) -> Window:
        return Window(_Lines(self._repl, make), dont_extend_height=True)

    def _editor(self, control: BufferControl, prompt: Callable[[], Line]) -> Window:
        def prefix(line: int, wrapped: int) -> StyleAndTextTuples:
            return [("", " " * width_of(prompt()))] if line or wrapped else [*prompt()]

        def height() -> Dimension:
            return Dimension(min=1, max=max(1, self._screen.height // 3))

        return Window(
            control,
            height=height,
            wrap_lines=True,
            dont_extend_height=True,
            get_line_prefix=prefix,
            right_margins=[_LastColumn()],
        )

    def _prompt(self) -> Line:
        return [(f"{WARN if self._repl.box.buffer.text.startswith('!') else ACCENT} {BOLD}", PROMPT)]

    def _placeholder(self) -> StyleAndTextTuples:
        repl = self._repl
        if repl.box.buffer.text or self._questions.current or self._screen.layout.is_searching:
            return []
        if repl.conversation.working:
            text = f"{repl.key_name('send')} steers, {repl.key_name('queue')} queues"
        elif not repl.conversation.kept:
            text = "Say what to do · @ files · / commands · ! shell" + " · tab actions" * bool(repl.transcript.actions)
        else:
            labels = [action["label"] for action in repl.transcript.actions[:4]]
            text = f"tab: {', '.join(labels)}" if labels else ""
        return [*clip([(DIM, text)], self._screen.width - 3)]

    def _field_placeholder(self) -> StyleAndTextTuples:
        question = self._questions.current
        return (
            [*clip([(DIM, question.placeholder)], self._screen.width - 5)]
            if question and not question.field.text
            else []
        )

    def _above(self) -> list[Line]:
        repl, width, height = self._repl, self._screen.width, self._screen.height
        room = height - 2 - len(self._below()) - min(repl.box.buffer.document.line_count, height // 3)
        if question := self._questions.current:
            top = [] if question.printed else [[], *question.top(width)]
            return [*top, *question.choices(width, height), *[[]] * (not question.focused)][-max(1, room) :]
        spinner = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
        fixed = [*self._activity(spinner), *repl.transcript.pinned(), *self._waiting()]
        fixed = [[], *fixed, []] if fixed else [[]]
        live = [clip(line, width) for line in repl.transcript.live(spinner, room - len(fixed))[-height:]]
        return [*live, *fixed][-max(1, room) :]

    def _activity(self, spinner: str) -> list[Line]:
        repl = self._repl
        if since := repl.transcript.since:
            doing, took = repl.transcript.activity, f" · {duration(time.monotonic() - since)}"
        elif repl.commands_running:
            doing, took = f"Running {repl.commands_running[-1]}".strip(), ""
        else:
            return []
        doing = repl.conversation.status.get("activity", "").capitalize() or doing
        line = [(ACCENT, f"{spinner} {doing}"), (DIM, f"{took} · {repl.key_name('stop')} to stop")]
        return [clip(line, self._screen.width)]

    def _waiting(self) -> list[Line]:
        waiting = self._repl.conversation.waiting
        lines = [[(WARN, f"  ↳ {_INTENTS.get(one['intent'], 'sent')}: "), ("", one["text"])] for one in waiting]
        if len(lines) > _WAITING_ROWS:
            lines[_WAITING_ROWS - 1 :] = [[(DIM, f"  ↳ and {len(lines) - _WAITING_ROWS + 1} more (/queue)")]]
        return [clip(line, self._screen.width) for line in lines]

    def _below(self) -> list[Line]:
        box, width = self._repl.box, self._screen.width
        if not (box.menu and box.word[:1] in ("/", "@")) or self._questions.active:
            return [[], self._status()]
        rows = min(_MENU_ROWS, max(1, self._screen.height // 3))
        start = max(0, min(box.chosen - rows // 2, len(box.menu) - rows))
        shown = box.menu[start : start + rows]
        column, lines = max(cells(option["label"]) for option in shown) + 2, list[Line]()
        for index, option in enumerate(shown, start):
            style, mark = (f"{ACCENT} {BOLD}", "❯ ") if index == box.chosen else ("", "  ")
            gap = " " * (column - cells(option["label"])) * bool(option["detail"])
            lines.append(clip([(style, mark + option["label"]), (DIM, gap + option["detail"])], width))
        return lines

    def _status(self) -> Line:
        conversation, width = self._repl.conversation, self._screen.width
        others = [text for key, text in conversation.status.items() if key not in ("mode", "cost", "activity")]
        used = 100 * conversation.context / conversation.window if conversation.window else 0
        fields = [  # with the order in which a narrow window drops them, highest first
            (0, _MODE_STYLES.get(conversation.mode, ""), conversation.mode),
            (3, DIM, conversation.model if width >= 70 else conversation.model.rpartition("/")[2]),
            (4, DIM, conversation.branch),
            (1, WARN if used >= 80 else DIM, f"{max(1, used):.0f}% context" if used else ""),
            (2, DIM, conversation.status.get("cost", "")),
            *((5, DIM, text) for text in others),
        ]
        fields, hint = [field for field in fields if field[2]], self._hint()
        while (
            len(fields) > 1 and sum(cells(text) + 3 for *_, text in fields) + cells(hint) + 2 * bool(hint) > width + 1
        ):
            fields.remove(max(reversed(fields), key=lambda field: field[0]))
        line: Line = []
        for _, style, text in fields:
            line += [(DIM, " · " if line else "  "), (style, text)]
        return clip([*line, (WARN, f"   {hint}")] if hint else line, width)

    def _hint(self) -> str:
        repl, question = self._repl, self._questions.current
        if question and not question.focused and (question.set_aside or repl.box.buffer.text):
            return "tab to answer"
        if question and question.focused:
            return repl.hint or f"{repl.key_name('stop')} to {'cancel' if question.expected else 'stop'}"
        normal = repl.preferences.vi and self._screen.vi_state.input_mode == InputMode.NAVIGATION
        return repl.hint or "vi: normal" * normal
