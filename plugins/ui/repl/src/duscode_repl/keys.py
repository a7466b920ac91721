"""What the keys do, on top of prompt_toolkit's own editing keys."""

from collections.abc import Callable

import anyio
from prompt_toolkit.application import in_terminal
from prompt_toolkit.filters import Condition, FilterOrBool, is_searching, vi_insert_mode, vi_mode
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.keys import Keys
from prompt_toolkit.search import SearchDirection, start_search, stop_search

from duscode.api import UsageError
from duscode_repl import desktop
from duscode_repl.box import Message
from duscode_repl.conversation import MODES
from duscode_repl.repl import Repl
from duscode_repl.submit import Submitter

_AGAIN, _REWIND = "ctrl+c again to leave", "esc again to go back to an earlier message"
Handler = Callable[[KeyPressEvent], object]


class Keymap:
    def __init__(self, repl: Repl, submitter: Submitter) -> None:
        self._repl, self._submitter, self._box, self._questions = repl, submitter, repl.box, repl.questions
        self.bindings = KeyBindings()
        self._bind_box()
        self._bind_card()
        self._bind_everywhere()
        repl.screen.key_processor.after_key_press += lambda _: self._after_key()

    def _bind(self, keys: str, handler: Handler, when: FilterOrBool) -> None:
        def handle(event: KeyPressEvent) -> None:
            handler(event)

        self.bindings.add(*keys.split(), filter=when)(handle)

    def _action(self, action: str, handler: Handler, when: FilterOrBool) -> None:
        for keys in self._repl.keys(action):
            try:
                self._bind(keys, handler, when)
            except (ValueError, AssertionError) as error:
                advice = "Write keys as c-j, s-tab, f2, or `escape enter` for Alt+Enter."
                raise UsageError(f"Wrong value in repl.keys.{action}: '{keys}' is not a key. {advice}") from error

    def _after_key(self) -> None:
        self._repl.focus()
        box = self._box
        if box.before != box.menu_for:
            if box.word[:1] in ("/", "@") and not box.buffer.recalling:
                self._repl.spawn(self._submitter.complete)
            else:
                box.offer(box.before, [])

    def _bind_box(self) -> None:
        repl, box = self._repl, self._box
        in_box = Condition(lambda: not self._questions.active) & ~is_searching
        empty, menu = Condition(lambda: not box.buffer.text), Condition(lambda: box.menu_open)
        self._bind("enter", lambda event: box.buffer.insert_text("\n"), in_box)  # once `send` has another key
        self._action("send", self._send, in_box)
        self._action("queue", lambda event: self._submitter.submit("queue"), in_box)
        self._action("newline", lambda event: box.buffer.insert_text("\n"), in_box)
        self._action("search", lambda event: start_search(direction=SearchDirection.BACKWARD), in_box)
        self._action("editor", lambda event: repl.spawn(self._edit), in_box)
        self._action("image", lambda event: repl.spawn(self._paste_image), in_box)
        self._bind(Keys.BracketedPaste, lambda event: box.paste(event.data), in_box)
        after_token = Condition(lambda: bool(box.token_before_cursor()))
        self._bind(
            "c-h", lambda _: box.buffer.delete_before_cursor(len(box.token_before_cursor())), in_box & after_token
        )
        self._bind("tab", self._tab, in_box)
        rewinds = Condition(lambda: repl.conversation.kept and "rewind" in repl.conversation.commands)
        self._bind("escape", self._rewind, in_box & empty & rewinds & ~vi_mode)
        waits = Condition(lambda: bool(repl.conversation.waiting))
        self._bind("up", lambda event: repl.spawn(self._submitter.take_back), in_box & empty & waits)
        for keys, step in (("up", -1), ("c-p", -1), ("down", 1), ("c-n", 1)):
            self._bind(keys, lambda event, step=step: box.move(step), in_box & menu)  # type: ignore[misc]

    def _send(self, event: KeyPressEvent) -> None:
        box = self._box
        if box.menu_open and (option := box.menu[box.chosen]["id"]) != box.word.rstrip():
            if not option.startswith("/"):
                return box.accept()
            if box.chosen or (option.startswith(box.word) and box.word[-1] not in "/ "):
                box.accept()
        if box.before.endswith("\\"):
            box.buffer.delete_before_cursor()
            return box.buffer.insert_text("\n")
        event.app.vi_state.input_mode = InputMode.INSERT
        return self._submitter.submit()

    def _tab(self, event: KeyPressEvent) -> None:
        if self._box.menu_open:
            self._box.accept()
        elif question := self._questions.current:
            question.focused, question.set_aside = question.seen, False
        elif not self._box.buffer.text and self._repl.transcript.actions:
            self._repl.spawn(self._submitter.choose_action)

    def _rewind(self, event: KeyPressEvent) -> None:
        again, self._repl.hint = self._repl.hint == _REWIND, _REWIND
        if again:
            self._repl.hint = ""
            self._submitter.enter(Message("/rewind", []))

    async def _edit(self) -> None:
        try:
            with anyio.CancelScope() as self._repl.editor:
                async with in_terminal():
                    text = await desktop.edit(self._box.unfolded(), self._repl.start.terminal.env)
                self._box.buffer.text = ""
                self._box.give_back(text)
        finally:
            self._repl.editor = None

    async def _paste_image(self) -> None:
        self._box.attach(await desktop.pasted_image(self._repl.start.terminal.env))

    def _bind_card(self) -> None:
        questions = self._questions
        on_card = Condition(lambda: bool(questions.active))
        self._bind("enter", self._answer, on_card)
        self._bind("c-j", self._answer, on_card)
        self._bind("tab", lambda event: questions.set_aside(), on_card)
        self._bind(
            Keys.BracketedPaste, lambda event: questions.field.insert_text(" ".join(event.data.split())), on_card
        )
        for keys, step in (
            ("up", -1),
            ("c-p", -1),
            ("down", 1),
            ("c-n", 1),
            ("pageup", -10),
            ("pagedown", 10),
        ):
            self._bind(keys, lambda event, step=step: questions.move(step), on_card)  # type: ignore[misc]
        for digit in "123456789":
            self._bind(digit, self._digit, on_card)

    def _answer(self, event: KeyPressEvent) -> None:
        question = self._questions.active
        if question and (question.seen or question.field.text) and (answer := question.answer()) is not None:
            self._questions.respond(answer)

    def _digit(self, event: KeyPressEvent) -> None:
        question = self._questions.active
        at_once = question and question.seen and not question.field.text and not question.asked["free_text"]
        if question and at_once and (answer := question.by_number(event.data)):
            self._questions.respond(answer)
        else:
            self._questions.field.insert_text(event.data)

    def _bind_everywhere(self) -> None:
        repl = self._repl
        leaves_insert_mode = vi_insert_mode & Condition(
            lambda: bool(self._box.buffer.text) and not self._questions.active
        )
        stoppable = Condition(lambda: repl.busy or bool(self._questions.current) or self._box.menu_open)
        self._action("stop", self._stop, stoppable & ~leaves_insert_mode & ~is_searching)
        self._action("mode", self._next_mode, True)
        self._action("expand", lambda event: repl.transcript.expand(), True)
        self._action("thinking", self._toggle_thinking, True)
        self._bind("c-c", self._interrupt, ~is_searching)
        self._bind(Keys.SIGINT, self._interrupt, Condition(lambda: not repl.editor))
        self._bind("c-c", lambda event: stop_search(), is_searching)
        self._bind(
            "c-d", lambda event: repl.leave(), Condition(lambda: not repl.screen.current_buffer.text) & ~is_searching
        )
        self._bind("c-z", lambda event: event.app.suspend_to_background(), True)
        self._bind("c-l", lambda event: repl.screen.clear(), True)

    def _stop(self, event: KeyPressEvent) -> None:
        question = self._questions.current
        if self._box.menu_open:
            self._box.menu = []
        elif question and (question.expected or not self._repl.busy):
            self._questions.respond({})
        else:
            self._repl.spawn(self._repl.stop)

    def _interrupt(self, event: KeyPressEvent) -> None:
        repl, buffer = self._repl, event.current_buffer
        if buffer.text:
            buffer.reset(append_to_history=buffer is self._box.buffer)
        elif repl.busy or self._questions.current:
            self._stop(event)
        elif repl.hint == _AGAIN:
            repl.leave()
        else:
            repl.hint = _AGAIN

    def _next_mode(self, event: KeyPressEvent) -> None:
        mode = self._repl.conversation.want_next_mode()
        self._repl.hint = MODES[mode]
        self._repl.spawn(self._repl.conversation.change_mode, mode, self._repl.catch_up)

    def _toggle_thinking(self, event: KeyPressEvent) -> None:
        transcript = self._repl.transcript
        transcript.show_thinking = not transcript.show_thinking
        self._repl.hint = "thinking is shown" if transcript.show_thinking else "thinking is folded"
