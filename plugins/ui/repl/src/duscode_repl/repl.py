"""Joins the conversation to the screen: events become lines and cards, and what is typed becomes requests."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup
from prompt_toolkit.key_binding.vi_state import InputMode

from duscode.api import Asked, DusError, Option, Start
from duscode.protocol import Json, RequestFailed
from duscode_repl.box import Box, Message
from duscode_repl.conversation import Conversation
from duscode_repl.history import Messages
from duscode_repl.questions import Question, Questions
from duscode_repl.screen import Screen
from duscode_repl.settings import ACTIONS, Preferences
from duscode_repl.text import ACCENT, BOLD, DIM, clip
from duscode_repl.transcript import Transcript

_FRAME = 0.04  # seconds between two batches of events, unless one is `_AWAITED`
_AWAITED = frozenset({"task.ended", "approval.asked", "question.asked", "repl.reached"})
_REPLAYED, _REPLAYED_AGAIN = 200, 8  # events of a conversation that is opened; of one that is rewound
_AWAY = 10  # seconds without a key, where the terminal does not report its focus


class Repl:
    def __init__(self, start: Start, conversation: Conversation, preferences: Preferences, group: TaskGroup) -> None:
        self.start, self.conversation, self.preferences, self._group = start, conversation, preferences, group
        self.screen = Screen(start.terminal.env)
        self.history = Messages(start.engine.places.state, start.terminal.folder)
        self.box, self.questions = Box(self.history), Questions()
        self.transcript = self._new_transcript(preferences.thinking == "shown")
        self.commands_running: list[str] = []
        self.generated: set[str] = set()  # messages that commands wrote, which are not the user's to recall
        self.ready = anyio.Event()  # a model is set up, or the user chose not to
        self.hand_over = False
        self.editor: anyio.CancelScope | None = None
        self._hint, self._hint_until = "", 0.0
        self._reading = anyio.Lock()  # events wait while a conversation is being opened and shown
        self._shown_already: list[Json] = []
        self.screen.before_frame = self._prepare_question

    def _new_transcript(self, show_thinking: bool) -> Transcript:
        transcript = Transcript(self.screen.print, lambda: self.screen.width, self.key_name("expand"))
        transcript.show_thinking = show_thinking
        return transcript

    def keys(self, action: str) -> list[str]:
        keys = self.preferences.keys.get(action, ACTIONS[action][0])
        return [keys] if isinstance(keys, str) else keys

    def key_name(self, action: str) -> str:
        name = next(iter(self.keys(action)), "no key")
        for ours, spoken in (("escape ", "alt+"), ("escape", "esc"), ("c-", "ctrl+"), ("s-", "shift+")):
            name = name.replace(ours, spoken)
        return name

    def spawn(self, work: Callable[..., Awaitable[object]], *args: Any) -> None:
        """Runs `work` beside the input."""

        async def run() -> None:
            with self._surviving():
                await work(*args)
            self.screen.invalidate()

        self._group.start_soon(run)

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """One thing that cannot be done or shown must not end a running task."""
        try:
            yield
        except (RequestFailed, DusError) as error:
            if str(error) != "Stopped.":
                self.transcript.notice(str(error), "error" if error.status else "info")
        except Exception as error:
            self.transcript.notice(
                f"Something failed: {error!r}{self.start.engine.record_crash('repl', error)}", "error"
            )

    def leave(self) -> None:
        if self.editor:  # the screen cannot close while the editor has the terminal
            self.editor.cancel()
        if self.screen.is_running and not self.screen.is_done:
            self.screen.exit()

    @property
    def busy(self) -> bool:
        return self.conversation.working or bool(self.commands_running)

    @property
    def hint(self) -> str:
        """A few words beside the status line, for a moment."""
        return self._hint if time.monotonic() < self._hint_until else ""

    @hint.setter
    def hint(self, text: str) -> None:
        self._hint, self._hint_until = text, time.monotonic() + 2
        self.screen.invalidate()

    async def animate(self) -> None:
        moved = False
        while True:
            await anyio.sleep(0.1)
            unsettled = (card := self.questions.current) and not card.focused and not card.set_aside
            moving = bool(unsettled or self.hint or (self.busy and not self.questions.current))
            if moving or moved:
                self.screen.invalidate()
            moved = moving

    # Showing a conversation

    async def begin(self) -> None:
        """What happens at the start without holding up the input."""
        conversation = self.conversation
        try:
            async with self._reading:
                await self._show_conversation()
            for warning in filter(None, (self.start.terminal.declined, conversation.client.warning)):
                self.transcript.notice(warning, "warning")
            fresh = not conversation.kept
            await conversation.list_commands()
            if not await conversation.find_model() and "setup" in conversation.commands:
                await self.run_command("setup")
                await conversation.find_model()
        finally:
            self.ready.set()
        self.screen.invalidate()
        if fresh and (home := await conversation.quietly("home")) and home["view"] and not conversation.kept:
            self.transcript.view(home["view"])

    async def switch(self, resume: str, clear: bool = False) -> None:
        left, working = self.conversation.id, self.conversation.working
        async with self._reading:
            await self.conversation.open(resume)
            if clear:
                self.screen.clear()
            await self._show_conversation()
        if working and left != self.conversation.id:
            self.transcript.notice(f"The earlier task goes on. /resume {left} shows it.")
        await self.conversation.list_commands()
        await self.conversation.find_model()

    async def _show_conversation(self, again: bool = False) -> None:
        conversation, home = self.conversation, str(self.start.engine.places.user)
        transcript = self.transcript = self._new_transcript(self.transcript.show_thinking)
        folder = conversation.folder
        folder = "~" + folder.removeprefix(home) if f"{folder}/".startswith(f"{home}/") else folder
        facts = ["the conversation now ends so" if again else folder, f"session {conversation.id}" * conversation.kept]
        title = [(f"{ACCENT} {BOLD}", "Duscode"), *((DIM, f" · {fact}") for fact in facts if fact)]
        transcript.block([clip(title, self.screen.width)])
        events, more = await conversation.history(_REPLAYED_AGAIN if again else _REPLAYED)
        if more and not again:
            transcript.notice("Earlier messages are not shown. /export has them all.")
        transcript.replay(events, conversation.working)
        self._shown_already = events
        if not again:
            self.questions.waiting.clear()
            for asked in conversation.questions_at_opening:
                self._ask(asked)

    async def follow(self) -> None:
        """Until the connection ends."""
        client, due = self.conversation.client, 0.0
        with suppress(anyio.EndOfStream, anyio.ClosedResourceError):
            while events := await client.batch():
                while time.monotonic() < due and _AWAITED.isdisjoint(event["type"] for event in events):
                    await anyio.sleep(_FRAME / 8)
                    events += client.drain()
                async with self._reading:
                    shown, self._shown_already = set(map(_identity, self._shown_already)), []
                    for event in events + client.drain():
                        if event["type"] == "repl.reached":
                            event["reached"].set()
                        elif event["session"] == self.conversation.id:
                            with self._surviving():
                                await self._handle(event, bool(shown) and _identity(event) in shown)
                self.screen.invalidate()
                due = time.monotonic() + _FRAME

    async def catch_up(self) -> None:
        """Until the events so far are shown, so that a command's output comes after what it caused."""
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError), anyio.move_on_after(2):
            self.conversation.client.deliver({"type": "repl.reached", "reached": (reached := anyio.Event())})
            await reached.wait()

    async def _handle(self, event: Json, shown: bool) -> None:
        self.conversation.follow(event)
        if not shown:
            self.transcript.handle(event)
        match event["type"]:
            case "approval.asked" | "question.asked":
                self._ask(event)
            case "question.answered":
                self._withdraw(event["id"], event["answer"])
            case "message.added" if event["text"] not in self.generated:
                self.history.keep(event["text"])
            case "messages.returned":
                self.box.give_back(*event["texts"], images=event["images"], attachments=event["attachments"])
            case "history.changed":
                await self.conversation.refresh()
                await self._show_conversation(again=True)
            case "settings.changed" if self.ready.is_set():
                self.spawn(self.conversation.find_model)
            case "task.ended":
                self.spawn(self.conversation.refresh)
                if event["outcome"] != "stopped" and not self.conversation.waiting:
                    self._ring(_AWAY)

    def _ring(self, after_idle: float) -> None:
        keyboard = self.screen.keyboard
        idle = time.monotonic() - keyboard.last_key >= after_idle
        if self.preferences.bell and (idle if keyboard.focused is None else not keyboard.focused):
            self.screen.control("\a")

    # Questions

    def _ask(self, asked: Json) -> None:
        expected = bool(self.commands_running) and not asked["call"]
        self.questions.add(Question(asked, partial(self.spawn, self._answer), expected, self.questions.field))
        if not expected:
            self._ring(0)

    async def _answer(self, question: Question, answer: Json) -> None:
        self.transcript.block(question.outcome(answer, self.screen.width))
        await self.conversation.request("session/answer", id=question.asked["id"], **answer)

    def _withdraw(self, id: str, answer: Json | None) -> None:
        """The task was stopped, or another UI answered."""
        typed = self.questions.field.text
        if question := self.questions.remove(id):
            self.transcript.block(question.outcome(answer or {}, self.screen.width))
            if question.focused and question.takes_words and not question.asked["secret"]:
                self.box.give_back(typed)

    async def pick(self, title: str, options: list[Option]) -> str:
        """The id of the option that the user chooses; empty if they choose none."""
        asked, picked, answers = Asked(title=title, options=options).model_dump(), anyio.Event(), list[Json]()

        def respond(_: Question, answer: Json) -> None:
            answers.append(answer)
            picked.set()

        asked["id"] = f"pick-{id(asked)}"
        self.questions.add(Question(asked, respond, True, self.questions.field))
        self.screen.invalidate()
        await picked.wait()
        return str(answers[0].get("option", ""))

    def _prepare_question(self) -> None:
        """Nothing of a card is cut off: what the window cannot hold goes to the scrollback."""
        drafting = bool(self.box.buffer.text) or self.screen.layout.is_searching
        self.questions.settle_focus(self.screen.keyboard.last_key, drafting)
        width, height = self.screen.width, self.screen.height
        question = self.questions.current
        if (
            question
            and not question.printed
            and len(question.top(width) + question.choices(width, height)) > height - 7
        ):
            question.printed = True
            self.transcript.block(question.top(width))
            self.transcript.printed_diffs.add(question.asked["call"])
        self.focus()

    def focus(self) -> None:
        layout, buffer = self.screen.layout, self.questions.field if self.questions.active else self.box.buffer
        if not layout.is_searching and layout.current_buffer is not buffer:
            layout.focus(buffer)
            self.screen.vi_state.input_mode = InputMode.INSERT

    # Acting

    async def send(self, message: Message, intent: str | None = None) -> None:
        try:
            await self.ready.wait()
            await self.conversation.send(message.text, message.images, intent, message.attachments)
        except BaseException:
            self.box.give_back(message.text)
            raise

    async def run_command(self, line: str) -> None:
        running = self.conversation.request("command/run", line=line, data=False)
        output = await self.while_running(f"/{line.split()[0]}", running)
        await self.catch_up()
        if output["switch"]:
            await self.switch(output["switch"])
        if output["view"] and output["view"].get("text") != output["switch"]:  # a bare id is for scripts
            self.transcript.view(output["view"])
        if output["draft"]:
            self.box.give_back(output["draft"])
        if output["send"]:
            self.generated.add(output["send"])
            await self.send(Message(output["send"], []), "queue")
        await self.conversation.refresh()

    async def run_shell(self, command: str) -> None:
        call = self.conversation.request("session/call", tool="bash", args={"command": command})
        if title := (await self.while_running("", call))["title"]:
            self.history.keep(f"!{title}")
        await self.conversation.refresh()

    async def while_running(self, name: str, request: Awaitable[Json]) -> Json:
        self.commands_running.append(name)
        try:
            return await request
        finally:
            self.commands_running.remove(name)

    async def stop(self) -> None:
        await self.conversation.request("session/stop")


def _identity(event: Json) -> tuple[str, object]:
    """The same for an event and for its twin from the log."""
    return event["type"], event.get("entry") or event.get("call") or (event["seq"], event.get("text"))
