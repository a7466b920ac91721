"""Messages sent during a task. Each is delivered exactly once, or handed back."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from duscode.events import InboxChanged, Intent, MessagesReturned, Waiting
from duscode.messages import User

if TYPE_CHECKING:
    from duscode._kernel.session import Session
    from duscode._kernel.task import Task


@dataclass(eq=False)
class Letter:
    message: User
    intent: Intent | None  # None until it is triaged
    id: str = field(default_factory=lambda: os.urandom(3).hex())


class Inbox:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.letters: list[Letter] = []  # call `announce` after changing it

    @property
    def may_steer(self) -> bool:
        return any(letter.intent != "queue" for letter in self.letters)

    def add(self, message: User, intent: Intent | None) -> Letter:
        self.letters.append(letter := Letter(message, intent))
        self.announce()
        return letter

    async def deliver(self, task: "Task") -> bool:
        """Puts the messages that steer into the conversation, and leaves the rest queued. True if any did."""
        steered = False
        for letter in [letter for letter in self.letters if letter.intent != "queue"]:
            if letter.intent is None:
                triaged = await self._session.hooks.first("triage", task=task, message=letter.message)
                letter.intent = letter.intent or triaged or "steer"  # the user may have decided meanwhile
            if letter.intent == "steer" and letter in self.letters:
                await self._session.add_message(letter.message.model_copy(update={"steer": True}))
                self.letters = [other for other in self.letters if other is not letter]
                steered = True
            self.announce()
        return steered

    def take_next(self) -> User | None:
        if not self.letters:
            return None
        letter = self.letters.pop(0)
        self.announce()
        return letter.message

    def hand_back(self) -> None:
        if letters := self.letters:
            self.letters = []
            self._session.emit(MessagesReturned(texts=[letter.message.text for letter in letters]))
            self.announce()

    @property
    def waiting(self) -> list[Waiting]:
        redact = self._session.redactor
        return [Waiting(id=one.id, text=redact(one.message.text), intent=one.intent) for one in self.letters]

    def announce(self) -> None:
        self._session.emit(InboxChanged(waiting=self.waiting))
