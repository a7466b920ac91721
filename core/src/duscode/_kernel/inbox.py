"""Messages sent during a task. Each is delivered exactly once, or handed back, or held until somebody is there."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from duscode._kernel.settings import merged
from duscode.errors import DusError
from duscode.events import Event, InboxChanged, Intent, MessagesReturned, Waiting
from duscode.messages import User

if TYPE_CHECKING:
    from duscode._kernel.session import Session
    from duscode._kernel.task import Task

Fate = Literal["steered", "started", "returned", "withdrawn"]


class MessageLeft(Event):
    """What became of a waiting message. Each has exactly one of these."""

    type: str = "message.left"
    id: str
    fate: Fate


@dataclass(eq=False)
class Sender:
    """One client of a session."""

    env: Mapping[str, str] | None
    attended: bool
    settings: dict[str, Any] = field(default_factory=dict)  # that hold only for the work which this client starts

    def fits(self, session: "Session") -> bool:
        return merged(session.settings.values, self.settings) == session.settings.values

    def take_over(self, session: "Session") -> None:
        """The work that a client starts has that client's environment, and waits only if the client answers."""
        session.attended = self.attended
        session.inbox.end_loan()
        if self.env and self.env != session.env:
            session.env = self.env
            session._enter(session.folder, session.settings.overrides)
            session.models.forget()
            session.refresh()
        if self.settings:
            before = session.settings.overrides
            session.settings.overrides = merged(before, self.settings)
            session.inbox.loan = self, before, session.settings.overrides
            session.configure()


@dataclass(eq=False)
class Letter:
    message: User
    intent: Intent | None  # None until it is triaged
    id: str = field(default_factory=lambda: os.urandom(3).hex())
    sender: Sender | None = None
    held: bool = False  # its task was cut short, so it does not start until a person takes the session up again


class Inbox:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.letters: list[Letter] = []  # call `announce` after changing it
        self.senders: list[Sender] = []  # that are attached now
        #: Whose settings are in force, with the session's overrides without and with them.
        self.loan: tuple[Sender, dict[str, Any], dict[str, Any]] | None = None

    def end_loan(self) -> None:
        """Takes a client's own settings off again. One that was changed meanwhile stays as it was chosen."""
        if not self.loan:
            return
        (sender, before, lent), self.loan, now = self.loan, None, self._session.settings.overrides
        sender.settings = {key: value for key, value in sender.settings.items() if now.get(key) == lent.get(key)}
        kept = {key: value for key, value in now.items() if key not in sender.settings}
        self._session.settings.overrides = before | kept
        with suppress(DusError):  # the next task reports settings that are wrong, and does not start
            self._session.configure()

    @property
    def waiting(self) -> list[Waiting]:
        redact = self._session.redactor
        return [Waiting(id=one.id, text=redact(one.message.text), intent=one.intent) for one in self.letters]

    def add(self, message: User, intent: Intent | None, sender: Sender | None = None) -> Letter:
        self.letters.append(letter := Letter(message, intent, sender=sender))
        self.announce()
        return letter

    def remove(self, letter: Letter, fate: Fate = "withdrawn") -> None:
        self._session.emit(MessageLeft(id=letter.id, fate=fate))
        self.letters.remove(letter)
        self.announce()

    def release(self) -> None:
        for letter in self.letters:
            letter.held = False

    async def deliver(self, task: "Task") -> bool:
        """Puts the messages that steer into the conversation, and leaves the rest queued. True if any did."""
        steered = False
        while letter := next((letter for letter in self.letters if letter.intent != "queue"), None):
            if letter.intent is None:
                triaged = await self._session.hooks.first("triage", task=task, message=letter.message)
                letter.intent = letter.intent or triaged or "steer"  # the user may have decided meanwhile
                self.announce()
                continue
            await self._session.add_message(letter.message.model_copy(update={"steer": True}))
            steered = True
            if letter in self.letters:
                self.remove(letter, "steered")
        return steered

    def take_next(self) -> User | None:
        """Called whenever a task has ended."""
        self.end_loan()
        if not (letter := next((letter for letter in self.letters if not letter.held), None)):
            return None
        self.remove(letter, "started")
        if letter.sender:
            with suppress(DusError):  # the task reports settings that are wrong
                letter.sender.take_over(self._session)
        return letter.message

    def hand_back(self) -> None:
        """To a person, or to the client that sent it. What nobody is here to take is held."""
        person = any(sender.attended for sender in self.senders)
        returned = [letter for letter in self.letters if person or letter.sender in self.senders]
        for letter in self.letters:
            letter.intent, letter.held = "queue", True
        if returned:
            self._session.emit(MessagesReturned.of(*(letter.message for letter in returned)))
        elif self.letters:
            self.announce()
        for letter in returned:
            self.remove(letter, "returned")

    def announce(self) -> None:
        self._session.emit(InboxChanged(waiting=self.waiting))
