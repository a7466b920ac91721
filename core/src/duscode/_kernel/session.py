"""A session: one conversation in one checkout. It is what a plugin is handed to reach everything else."""

import os
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import anyio

from duscode._kernel import process
from duscode._kernel.calls import run_call
from duscode._kernel.catalogue import Catalogue
from duscode._kernel.inbox import Inbox
from duscode._kernel.log import Log
from duscode._kernel.loop import run_task
from duscode._kernel.models import Models
from duscode._kernel.output import MAX_BYTES, capped
from duscode._kernel.plugins import Dispatcher
from duscode._kernel.questions import Questions
from duscode._kernel.redaction import SHORTEST_SECRET, Redactor
from duscode._kernel.scopes import Scope
from duscode._kernel.settings import CoreSettings, Stack, merged
from duscode._kernel.task import Task
from duscode.errors import DusError
from duscode.events import Answer, Asked, Event, Intent, MessageAdded, Notice, Shown, StatusChanged, TaskEnded
from duscode.messages import Attachment, Fact, Note, User
from duscode.tools import Call, Origin
from duscode.views import View

if TYPE_CHECKING:
    from duscode._kernel.engine import Engine

T = TypeVar("T")
REPLAYABLE_EVENTS = 2000


class Session(Scope):
    def __init__(
        self,
        engine: "Engine",
        log: Log,
        redactor: Redactor,
        folder: Path,
        env: Mapping[str, str],
        overrides: Mapping[str, Any],
        owner: "Session | None",
    ) -> None:
        super().__init__(engine._group, lambda source, error: self.hooks.crashed(source, error))
        self.engine, self.log, self.redactor, self.id = engine, log, redactor, log.header.id
        self.env = self.process_env = env  # its client's; and the same without keys
        self.owner = owner  # the session that it works for, whose user answers its questions
        self.attended = False  # whether anybody can answer
        self.task: Task | None = None
        self.hooks, self.tools, self.models = Dispatcher(self), Catalogue(self), Models(self)
        self.inbox, self.questions = Inbox(self), Questions(self)
        self.status: dict[str, str] = {}
        self.recent: deque[dict[str, Any]] = deque(maxlen=REPLAYABLE_EVENTS)
        self.listeners: list[Callable[[dict[str, Any]], None]] = []
        self.output_folder = engine.places.state / "output" / self.id  # whole outputs, free to read
        self.seq = 0
        self.ran_commands = False
        self._services: dict[type, Any] = {}
        self._said: set[str] = set()
        self._idle = anyio.Event()
        self._enter(folder, overrides)

    # Where it is, and its settings

    def _enter(self, folder: Path, overrides: Mapping[str, Any]) -> None:
        self.folder, self.checkout = folder, self.engine.checkout(folder)
        self.project = self.checkout.project
        self.settings = Stack(self.checkout, self.env, overrides)
        self._services = {}

    def move(self, folder: Path) -> None:
        """Goes on in another folder, such as a worktree, also when it is reopened."""
        self._enter(folder, self.settings.overrides)
        self.remember("folder", str(folder))
        self.refresh()

    def refresh(self) -> None:
        """Takes up changed settings, tools and secrets. Every task starts with this."""
        if self.settings.reload():
            self.models.forget()
        self.tools.forget()
        wanted = self.settings(CoreSettings).judgement
        switches = wanted if isinstance(wanted, dict) else dict.fromkeys(self.engine.plugins.habits, wanted)
        self.hooks.skipped = {f"habit:{name}" for name, on in switches.items() if not on}
        secrets = self.hooks.collect("secrets")
        self.redactor.add(secret.value for secret in secrets)
        keys = {s.value for s in secrets if s.withhold and len(s.value) >= SHORTEST_SECRET}
        self.process_env = {n: value for n, value in self.env.items() if not any(key in value for key in keys)}
        failures = [f"The plugin '{name}' did not load: {why}" for name, why in self.engine.plugins.failed.items()]
        for warning in (*failures, *self.settings.warnings):
            self.notify(warning, "warning", once=True)

    def configure(self, **values: Any) -> None:
        """Changes settings for this session only, as flags do."""
        overrides = merged(self.settings.overrides, values)
        self.settings.check(merged(self.settings.values, overrides), values, "the request")
        self.settings.overrides = overrides
        self.refresh()
        self.emit(Event(type="settings.changed"))

    def service(self, contract: Callable[..., T]) -> T | None:
        """The installed implementation of a protocol in `duscode.contracts`, if there is one."""
        if contract not in self._services:
            found = (s.make(self) for s in self.hooks.collect("services") if s.contract is contract)
            self._services[contract] = next(found, None)  # type: ignore[index]
        return self._services[contract]  # type: ignore[no-any-return,index]

    @property
    def result_limit(self) -> int:
        """Bytes that one result may take: about a quarter of a small window."""
        return min(MAX_BYTES, max(2048, self.task.model.window)) if self.task and self.task.routed else MAX_BYTES

    # Telling the user, the model and the log

    def emit(self, event: Event) -> None:
        event.session = self.id
        event.seq = self.seq = self.seq + 1
        event = self.redactor.seal(event)[0]
        data = event.model_dump(mode="json")
        if event.lasting and self.log.kept:
            with suppress(DusError):  # the next message reports a full disk
                self.remember("event", data)
        self.recent.append(data)
        for listener in list(self.listeners):
            listener(data)
        self.hooks.collect("on_event", event=event)

    def notify(self, text: str, level: Literal["info", "warning", "error"] = "info", once: bool = False) -> None:
        if text not in self._said:
            self._said.update([text] if once else [])
            self.emit(Notice(text=text, level=level))

    def show(self, view: View, key: str = "") -> None:
        self.emit(Shown(view=view, key=key))

    def set_status(self, key: str, text: str) -> None:
        if self.status.get(key, "") != text:
            self.status[key] = text
            self.emit(StatusChanged(key=key, text=text))

    async def ask(self, question: Asked) -> Answer | None:
        """Waits for the user. None at once when there is nobody to ask."""
        if self.owner:
            return await self.owner.ask(self.redactor.seal(question)[0])
        return await self.questions.ask(question) if self.attended else None

    def note(self, text: str) -> None:
        """Tells the model something at its next step."""
        self.log.append(Note(text=text))

    def remember(self, name: str, data: Any) -> None:
        """Keeps JSON data in the log, on this branch. `log.facts(name)` gives it back."""
        self.log.append(Fact(name=name, data=data))

    async def add_message(self, message: User) -> User:
        await self.hooks.gather("before_message", message=message)
        limit = 4 * self.result_limit
        attachments = [Attachment(name=a.name, text=capped(self, a.text, limit)) for a in message.attachments]
        message = self.log.append(message.model_copy(update={"attachments": attachments}))
        self.emit(added(message))
        return message

    # Acting

    async def call(self, tool: str, args: dict[str, Any], origin: Origin = "plugin") -> Call:
        """Runs a tool through the gate, as the model would. The model is not told."""
        call = Call(self, f"{origin}_{os.urandom(6).hex()}", tool, args, origin)
        await run_call(call)
        return call

    async def start(self, launch: process.Launch) -> process.Process:
        return await process.start(self, launch)

    def send(self, message: User, intent: Intent | None = None) -> None:
        """Starts a task, or leaves the message for the one that is running."""
        if self.task:
            self.inbox.add(message, intent)
        else:
            self.task, self._idle = Task(self, message), anyio.Event()
            self._group.start_soon(self._work, self.task, self._idle)

    async def _work(self, task: Task, idle: anyio.Event) -> None:
        try:
            self.last_report = report = await run_task(task)
            out_of_turns = task.outcome == "limit" and 0 < task.step_limit <= task.steps  # the next task gets its own
            if task.outcome != "done" and not out_of_turns:
                self.inbox.hand_back()
            self.task = None
            self.emit(report)
            if not self.task and (message := self.inbox.take_next()):
                self.send(message)
        finally:
            idle.set()

    async def run(self, message: User) -> TaskEnded:
        """One task to its end, for a plugin that drives a session. Cancelling it stops the task."""
        await self.wait()
        self.send(message)
        try:
            await self._idle.wait()
        except BaseException:
            await self.stop()
            raise
        return self.last_report

    async def wait(self) -> None:
        """Until no task is running."""
        while self.task:
            await self._idle.wait()

    async def stop(self) -> None:
        with anyio.CancelScope(shield=True):
            while self.task:
                self.task._cancel.cancel()
                await self._idle.wait()

    async def close(self) -> None:
        await self.stop()
        await super().close()
        self.log.close()
        self.engine.sessions.pop(self.id, None)


def added(message: User) -> MessageAdded:
    names = [attachment.name for attachment in message.attachments] + ["image"] * len(message.images)
    return MessageAdded(entry=message.id, text=message.text, attachments=names, steer=message.steer)
